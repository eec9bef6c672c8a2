"""400,000 click records in 8 files: shuffle 10,000, batch 1,024, then parse each batch."""

import numpy as np

from benchmarks import SCALE

UNIT, TARGET, MEMORY_MB = "records", 12, 150
RECORDS, FILES = 400_000 * SCALE, 8
FLOATS = [f"dense_{n}" for n in range(13)]
IDS = [f"sparse_{n}" for n in range(26)]


def columns(count, seed):
    rng = np.random.default_rng(seed)
    return {
        "label": rng.integers(0, 2, count),
        **{name: rng.random(count, np.float32) for name in FLOATS},
        **{name: rng.integers(0, 10_000_000, count) for name in IDS},
    }


def write_files(folder, count, records_in_each):
    import feedline as fl

    for number in range(count):
        with fl.io.TFRecordWriter(folder / f"clicks-{number}") as writer:
            writer.write_many(fl.io.serialize_examples(columns(records_in_each, number)))


def prepare(folder):
    write_files(folder, FILES, RECORDS // FILES)


def files(folder):
    return sorted(map(str, folder.glob("clicks-*")))


def features(io, int64, float32):
    kinds = {"label": int64} | dict.fromkeys(FLOATS, float32) | dict.fromkeys(IDS, int64)
    return {name: io.FixedLenFeature([], dtype) for name, dtype in kinds.items()}


def feedline(folder):
    import feedline as fl

    spec = features(fl.io, np.int64, np.float32)
    ds = fl.TFRecordDataset(files(folder)).shuffle(10_000, seed=0).batch(1024)
    ds = ds.map(lambda records: fl.io.parse_example(records, spec), fl.AUTOTUNE).prefetch()
    return lambda: ds


def tensorflow(folder, reads, calls, ahead):
    import tensorflow as tf

    spec = features(tf.io, tf.int64, tf.float32)
    ds = tf.data.TFRecordDataset(files(folder), num_parallel_reads=reads)
    ds = ds.shuffle(10_000, seed=0).batch(1024)
    ds = ds.map(lambda records: tf.io.parse_example(records, spec), calls).prefetch(ahead)
    return lambda: ds


def count(batch):
    return len(batch["label"])


def checksum(batch):
    """Floats count by their bits, so that the order of adding does not matter."""
    bits = [np.asarray(batch[name]).view(np.int32) for name in FLOATS]
    return sum(int(np.sum(column)) for column in [*bits, *(batch[k] for k in ["label", *IDS])])
