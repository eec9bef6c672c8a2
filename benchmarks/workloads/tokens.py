"""100,000 token lists of mean length 250: shuffle 10,000, parse, bucket by length and pad."""

import numpy as np

from benchmarks import SCALE

UNIT, TARGET = "records", 25
RECORDS = 100_000 * SCALE
BOUNDARIES, BATCH_SIZES = [64, 128, 256, 512, 1024], [64] * 6


def prepare(folder):
    import feedline as fl

    rng, sigma = np.random.default_rng(0), 0.8
    lengths = np.ceil(rng.lognormal(np.log(250) - sigma**2 / 2, sigma, RECORDS)).astype(np.int64)
    tokens = fl.RaggedTensor.from_row_lengths(rng.integers(1, 50_000, lengths.sum()), lengths)
    with fl.io.TFRecordWriter(folder / "tokens") as writer:
        writer.write_many(fl.io.serialize_examples({"tokens": tokens}))


def feedline(folder):
    import feedline as fl

    spec = {"tokens": fl.io.FixedLenSequenceFeature([], np.int64, allow_missing=True)}
    ds = fl.TFRecordDataset(folder / "tokens").shuffle(10_000, seed=0).parse_example(spec)
    ds = ds.bucket_by_sequence_length(lambda x: len(x["tokens"]), BOUNDARIES, BATCH_SIZES)
    return ds.prefetch().__iter__


def tensorflow(folder, calls, ahead):
    import tensorflow as tf

    spec = {"tokens": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)}
    ds = tf.data.TFRecordDataset(str(folder / "tokens")).shuffle(10_000, seed=0)
    ds = ds.map(lambda record: tf.io.parse_single_example(record, spec), calls)
    ds = ds.bucket_by_sequence_length(lambda x: tf.shape(x["tokens"])[0], BOUNDARIES, BATCH_SIZES)
    return ds.prefetch(ahead).__iter__


def count(batch):
    return len(batch["tokens"])


def checksum(batch):
    return int(np.sum(batch["tokens"]))
