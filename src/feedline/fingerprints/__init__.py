"""Fingerprints of code, values and files, by which a file cache tells that it is current."""
