"""Kills, full disks, Ctrl-C, a soak and the limits. `python -m drills` runs the long forms."""
