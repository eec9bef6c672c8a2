"""16 integers, repeated and grouped into windows of 4: nothing but the pipeline's overhead."""

import numpy as np

from benchmarks import SCALE

UNIT, TARGET = "elements", 15
NUMBERS = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 0, 0, 2, 2, 0, 0]
REPEATS = 5_000 * SCALE


def prepare(folder):
    """There are no files."""


def grouped(dataset_class):
    ds = dataset_class.from_tensor_slices(np.array(NUMBERS)).repeat(REPEATS)
    return ds.group_by_window(lambda x: x % 3, lambda _, xs: xs.batch(4), 4)


def feedline(folder):
    import feedline as fl

    return grouped(fl.Dataset).prefetch().__iter__


def tensorflow(folder, ahead):
    import tensorflow as tf

    return grouped(tf.data.Dataset).prefetch(ahead).__iter__


def count(batch):
    return len(batch)


def checksum(batch):
    return int(np.sum(batch))
