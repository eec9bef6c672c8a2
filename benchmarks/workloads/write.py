"""30,000 click records, from columns in memory to a closed file, a slice at a time."""

import numpy as np

from benchmarks import SCALE
from benchmarks.workloads import clicks

UNIT, TARGET = "records", 15
RECORDS = 30_000 * SCALE
SLICE = 2048


def prepare(folder):
    """The columns are made in memory."""


def feedline(folder):
    import feedline as fl

    columns = clicks.columns(RECORDS, 0)

    def write():
        with fl.io.TFRecordWriter(folder / "feedline") as writer:
            for start in range(0, RECORDS, SLICE):
                rows = {name: column[start : start + SLICE] for name, column in columns.items()}
                writer.write_many(fl.io.serialize_examples(rows))
        return [folder / "feedline"]

    return write


def tensorflow(folder):
    import tensorflow as tf

    columns = clicks.columns(RECORDS, 0)

    def write():
        # Filling a message in place is quicker than the nested constructors of the tutorials.
        lists = {name: column.tolist() for name, column in columns.items()}
        with tf.io.TFRecordWriter(str(folder / "tensorflow")) as writer:
            for row in range(RECORDS):
                example = tf.train.Example()
                feature = example.features.feature
                for name in clicks.FLOATS:
                    feature[name].float_list.value.append(lists[name][row])
                for name in ["label", *clicks.IDS]:
                    feature[name].int64_list.value.append(lists[name][row])
                writer.write(example.SerializeToString())
        return [folder / "tensorflow"]

    return write


def count(path):
    return RECORDS


def checksum(path):
    import feedline as fl

    spec = clicks.features(fl.io, np.int64, np.float32)
    return sum(map(clicks.checksum, fl.TFRecordDataset(path).parse_example(spec).batch(1024)))
