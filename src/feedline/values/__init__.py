"""Nests, ragged and sparse values, and their specs."""
