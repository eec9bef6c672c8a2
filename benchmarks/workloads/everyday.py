"""Pipelines of records, arrays and Parquet as people write them, with the same code for both.

On feedline the functions are NumPy's. On `feedline.tf` and TensorFlow they are the very same.
"""

from functools import partial

import numpy as np

from benchmarks import SCALE, pipelines, side_by_side
from benchmarks.pipelines import arrays
from benchmarks.workloads import clicks

RECORDS, SEQUENCES, TABLE_ROWS, SEQUENCE_LENGTH = (
    60_000 * SCALE,
    30_000 * SCALE,
    1_000_000 * SCALE,
    128,
)
CASES = pipelines.Cases()
case = CASES.add()
run = partial(side_by_side.run, CASES, summary=pipelines.first_leaf_summary)


def prepare(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    import feedline as fl

    clicks.write_files(folder, 4, RECORDS // 4)
    rng = np.random.default_rng(0)
    lengths = np.ceil(rng.lognormal(5, 0.8, SEQUENCES)).astype(np.int64)
    tokens = fl.RaggedTensor.from_row_lengths(rng.integers(1, 50_000, lengths.sum()), lengths)
    with fl.io.TFRecordWriter(folder / "tokens") as writer:
        writer.write_many(fl.io.serialize_examples({"tokens": tokens}))
    ids = {
        name: rng.integers(0, 30_000, (SEQUENCES, SEQUENCE_LENGTH))
        for name in ("ids", "mask", "types")
    }
    with fl.io.TFRecordWriter(folder / "sentences") as writer:
        writer.write_many(fl.io.serialize_examples({"label": rng.integers(0, 2, SEQUENCES), **ids}))
    pq.write_table(
        pa.table(clicks.columns(TABLE_ROWS, 0)), folder / "table", row_group_size=100_000
    )


@case
def straight_port(lib):
    positive = lib.clicks().map(lambda example: lib.ops.maximum(example["dense_0"], 0))
    return positive.shuffle(100).batch(256)


@case
def parse_and_shuffle(lib):
    return lib.clicks().shuffle(10_000, seed=0).batch(256)


@case
def features_and_label(lib):
    features = lib.click_features

    def parse(record):
        example = lib.io.parse_single_example(record, features)
        label = example.pop("label")
        return example, label

    return lib.records("clicks-*").map(parse, lib.calls).shuffle(10_000, seed=0).batch(256)


@case
def cache(lib):
    return lib.clicks("clicks-0").cache().shuffle(10_000, seed=0).repeat(10).batch(256)


@case
def unbatch(lib):
    features = lib.click_features
    batches = lib.records("clicks-*").batch(1024)
    batches = batches.map(lambda records: lib.io.parse_example(records, features), lib.calls)
    return batches.unbatch().shuffle(10_000, seed=0).batch(256)


@case
def filter(lib):
    return lib.clicks().filter(lambda example: example["label"] == 1).batch(256)


@case
def mixture(lib):
    sources = [lib.clicks(f"clicks-{number}") for number in range(4)]
    return lib.data.Dataset.sample_from_datasets(sources, [0.4, 0.3, 0.2, 0.1], seed=0).batch(256)


@case
def interleave(lib):
    features, names = (
        lib.click_features,
        lib.data.Dataset.list_files(f"{lib.folder}/clicks-*", seed=0),
    )
    records = names.interleave(lib.data.TFRecordDataset, 4, num_parallel_calls=lib.calls)
    parsed = records.map(lambda record: lib.io.parse_single_example(record, features), lib.calls)
    return parsed.ignore_errors().batch(256)


@case
def window(lib):
    series = lib.data.Dataset.from_tensor_slices(np.arange(20_000 * SCALE, dtype=np.float32))
    windows = series.window(33, shift=1, drop_remainder=True).flat_map(lambda each: each.batch(33))
    return windows.map(lambda each: (each[:-1], each[-1])).shuffle(1000, seed=0).batch(64)


@case
def padded_batch(lib):
    return lib.tokens().shuffle(10_000, seed=0).padded_batch(64)


@case
def pack(lib):
    if lib.name == "feedline":
        return lib.tokens().pack(2048, "concatenate", drop_remainder=True).batch(8)
    return lib.tokens().map(lambda x: x["tokens"]).rebatch(2048, drop_remainder=True).batch(8)


@CASES.add(is_alike=False)
def pack_against_hand_batched(lib):
    """TensorFlow's side is rewritten for speed, and gives no segment ids or positions."""
    if lib.name == "feedline":
        return pack(lib)
    feature = {"tokens": lib.io.RaggedFeature(lib.ops.int64)}
    batches = lib.records("tokens").batch(1024)
    flat = batches.map(lambda x: lib.io.parse_example(x, feature)["tokens"].flat_values, lib.calls)
    return flat.rebatch(2048, drop_remainder=True).batch(8)


@case
def small_maps(lib):
    ds = lib.data.Dataset.range(100_000 * SCALE)
    for function in (lambda x: x + 1, lambda x: x * 2, lambda x: x % 1000):
        ds = ds.map(function, lib.calls)
    return ds.batch(256)


@case
def parse_and_cast(lib):
    fixed, int64 = lib.io.FixedLenFeature, lib.ops.int64
    features = {name: fixed([SEQUENCE_LENGTH], int64) for name in ("ids", "mask", "types")}
    features["label"] = fixed([], int64)

    def decode(record):
        example = lib.io.parse_single_example(record, features)
        return {name: lib.cast(value, lib.ops.int32) for name, value in example.items()}

    return lib.records("sentences").shuffle(1000, seed=0).map(decode, lib.calls).batch(256)


@case
def arrays_shuffled(lib):
    ds = lib.data.Dataset.from_tensor_slices(arrays(60_000 * SCALE, 28, 28))
    return ds.shuffle(10_000, seed=0).batch(128)


@case
def arrays_scaled(lib):
    ds = lib.data.Dataset.from_tensor_slices(arrays(30_000 * SCALE, 28, 28))
    ds = ds.map(lambda image, label: (lib.cast(image, lib.ops.float32) / 256, label), lib.calls)
    return ds.cache().shuffle(10_000, seed=0).repeat(3).batch(128)


@case
def zipped(lib):
    slices = map(lib.data.Dataset.from_tensor_slices, arrays(100_000 * SCALE, 16))
    return lib.data.Dataset.zip(tuple(slices)).shuffle(10_000, seed=0).batch(128)


@case
def parquet(lib):
    if lib.name == "feedline":
        return lib.data.ParquetDataset(lib.folder / "table").batch(1024)
    import pyarrow.parquet as pq

    def batches():
        for batch in pq.ParquetFile(lib.folder / "table").iter_batches(1024):
            yield {
                name: column.to_numpy()
                for name, column in zip(batch.column_names, batch.columns, strict=True)
            }

    kinds = {
        name: lib.ops.TensorSpec([None], each.dtype) for name, each in lib.click_features.items()
    }
    return lib.data.Dataset.from_generator(batches, output_signature=kinds)


def report(folder):
    return side_by_side.compare(folder, "everyday", "tensorflow", ("feedline", "feedline.tf"))
