"""`CsvDataset` over 50,000 rows of clicks, each a label, 13 floats and 26 strings: batch 1,024."""

import zlib

import numpy as np

from benchmarks.workloads import clicks, convert

UNIT, TARGET, DATA = "rows", 1, "convert"
DEFAULTS = [0] + [0.0] * len(clicks.FLOATS) + [""] * len(clicks.IDS)


def path(folder):
    return str(convert.table(folder, convert.SIZES[0]))


def feedline(folder):
    import feedline as fl

    ds = fl.CsvDataset(path(folder), DEFAULTS, header=True).batch(1024).prefetch()
    return lambda: ds


def tensorflow(folder, ahead):
    import tensorflow as tf

    ds = tf.data.experimental.CsvDataset(path(folder), DEFAULTS, header=True)
    ds = ds.batch(1024).prefetch(ahead)
    return lambda: ds


def count(batch):
    return len(batch[0])


def checksum(batch):
    columns = map(np.asarray, batch)
    return sum(zlib.crc32(b",".join(each) if each.dtype == object else each) for each in columns)
