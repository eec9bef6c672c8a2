"""The clicks records in a true permutation, against feedline's own buffered shuffle."""

import os

import numpy as np

from benchmarks.workloads import clicks, clicks_per_record

DATA, UNIT, TARGET, PEER = "clicks", "records", 0.5, "buffered"
count, checksum, buffered = clicks.count, clicks.checksum, clicks_per_record.feedline


def feedline(folder):
    import feedline as fl

    os.environ["FEEDLINE_CACHE_DIR"] = str(folder / "indexes")
    spec = clicks.features(fl.io, np.int64, np.float32)
    ds = fl.TFRecordDataset(clicks.files(folder)).parse_example(spec)
    ds = ds.global_shuffle(seed=0).batch(1024).prefetch()
    return lambda: ds
