"""Divides digits among clients, with a skew of labels."""

import numpy as np

import feedline as fl

NUM_CLIENTS = 20


def made_up_digits():
    """A thousand noisy copies of ten random pictures."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=1000)
    strokes = rng.random((10, 784)) < 0.1
    kept, noise = rng.random((2, 1000, 784)) < [[[0.25]], [[0.1]]]
    images = ((strokes[labels] & kept) | noise).astype(np.float32) - 0.5
    records = fl.io.serialize_examples({"image_floats": images, "image_class": labels})
    return fl.Dataset.from_tensor_slices(np.array(records, object))


def prepare(path, folder):
    """Writes test.tfrecord, with every fifth record, and clients.sqlite, with the others."""
    if not (folder / "clients.sqlite").exists():
        records = fl.TFRecordDataset(path) if path else made_up_digits()
        with fl.io.TFRecordWriter(folder / "test.tfrecord") as writer:
            writer.write_many(list(records.shard(5, 0)))
        others = records.enumerate().filter(lambda n, _: n % 5 != 0).map(lambda _, record: record)
        fl.federated.partition_dirichlet(
            others, folder / "clients.sqlite", NUM_CLIENTS, "image_class", alpha=0.5
        )
    return fl.federated.ClientData.from_sqlite(folder / "clients.sqlite")
