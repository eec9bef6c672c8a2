"""`imagenet` with random brightness, contrast, saturation and hue."""

from benchmarks.workloads import imagenet
from benchmarks.workloads.imagenet import DATA, PEER, TARGET, TOLERANCE, UNIT, checksum, count

__all__ = ["DATA", "PEER", "TARGET", "TOLERANCE", "UNIT", "checksum", "count"]


def feedline(folder):
    return imagenet.feedline(folder, jitters=True)


def dali(folder, layout):
    return imagenet.dali(folder, layout, jitters=True)
