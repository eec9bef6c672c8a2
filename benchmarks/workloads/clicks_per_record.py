"""The clicks records, with the parse written before the shuffle."""

import numpy as np

from benchmarks.workloads import clicks

DATA, UNIT, TARGET = "clicks", "records", 100
count, checksum = clicks.count, clicks.checksum


def feedline(folder):
    import feedline as fl

    spec = clicks.features(fl.io, np.int64, np.float32)
    ds = fl.TFRecordDataset(clicks.files(folder)).parse_example(spec)
    ds = ds.shuffle(10_000, seed=0).batch(1024).prefetch()
    return lambda: ds


def tensorflow(folder, reads, calls, ahead):
    import tensorflow as tf

    spec = clicks.features(tf.io, tf.int64, tf.float32)
    ds = tf.data.TFRecordDataset(clicks.files(folder), num_parallel_reads=reads)
    ds = ds.map(lambda record: tf.io.parse_single_example(record, spec), calls)
    ds = ds.shuffle(10_000, seed=0).batch(1024).prefetch(ahead)
    return lambda: ds
