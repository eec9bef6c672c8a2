"""Short chains of stages, with small batches and short passes, on the data of `operators`."""

from functools import partial, reduce

import numpy as np

from benchmarks import SCALE, pipelines, side_by_side
from benchmarks.workloads.operators import CSV_DEFAULTS, LABELS, ROWS, lines, slices

DATA = "operators"
CASES = pipelines.Cases()
case = CASES.add(tolerance=1e-6)
run = partial(side_by_side.run, CASES)


def id_lists(lib):
    ids = lib.io.FixedLenSequenceFeature([], lib.ops.int64, allow_missing=True)
    return lib.parsed("lists", {"ids": ids})


# Batches


@case
def unbatch_small(lib):
    return slices(lib).batch(4).unbatch().batch(64)


@case
def map_after_batch(lib):
    return slices(lib).batch(32).map(lambda rows, labels: (rows * 2, labels), lib.calls)


@case
def shuffle_batches(lib):
    return slices(lib).batch(16).shuffle(100)


@case
def batch_of_batches(lib):
    return slices(lib).batch(8).batch(4)


@case
def batch_of_one(lib):
    return slices(lib, 5000).shuffle(5000).batch(1)


@case
def parallel_batch(lib):
    return slices(lib).batch(64, num_parallel_calls=lib.calls)


@case
def smaller_batches(lib):
    return slices(lib).batch(256).rebatch(32)


@case
def padded_matrices(lib):
    numbers = lib.data.Dataset.range(5000 * SCALE)
    return numbers.map(lambda n: lib.ops.ones([n % 9 + 1, 4]), lib.calls).padded_batch(32)


@case
def buckets(lib):
    length = len if lib.ops is np else lambda ids: lib.ops.shape(ids)[0]
    return id_lists(lib).bucket_by_sequence_length(lambda x: length(x["ids"]), [5, 10], [32] * 3)


@case
def parse_small_batches(lib):
    features = {"ids": lib.io.VarLenFeature(lib.ops.int64)}
    batches = lib.records("lists").batch(16)
    return batches.map(lambda records: lib.io.parse_example(records, features), lib.calls)


# Choosing and joining


@case
def filter_half(lib):
    return slices(lib).filter(lambda _, label: label < 5).batch(64)


@case
def filter_rare(lib):
    return slices(lib).filter(lambda _, label: label < 1).batch(64)


@case
def skip_and_take(lib):
    return lib.records("lists").skip(15_000 * SCALE).take(3000 * SCALE).batch(64)


@case
def ignore_errors(lib):
    return id_lists(lib).ignore_errors().padded_batch(32)


@case
def many_sources(lib):
    sources = [slices(lib, 400) for _ in range(50)]
    return lib.data.Dataset.sample_from_datasets(sources, seed=0).batch(64)


@case
def many_concatenated(lib):
    parts = [slices(lib, 500) for _ in range(40)]
    return reduce(lambda first, second: first.concatenate(second), parts).batch(64)


@case
def zip_with_counter(lib):
    return lib.data.Dataset.zip(slices(lib), lib.data.Dataset.counter()).batch(64)


@case
def shuffled_strings(lib):
    users = np.array([b"user%d" % number for number in range(len(LABELS))], object)
    rows = lib.data.Dataset.from_tensor_slices({"user": users, "label": LABELS})
    return rows.shuffle(1000).batch(64)


@case
def shuffled_csv(lib):
    rows = lib.data.experimental.CsvDataset(f"{lib.folder}/table", CSV_DEFAULTS)
    return rows.shuffle(1000).batch(64)


@case
def parallel_reads(lib):
    return lib.data.TFRecordDataset([f"{lib.folder}/lists"] * 4, num_parallel_reads=4).batch(64)


# Passes


@case
def short_shuffled_passes(lib):
    return slices(lib, 100).shuffle(100).repeat(200 * SCALE).batch(64)


@case
def short_batched_passes(lib):
    return slices(lib, 100).shuffle(100).batch(32).repeat(200 * SCALE)


@case
def cached_lines(lib):
    return lines(lib, "text").cache().repeat(3).batch(64)


@case
def cached_batches(lib):
    return slices(lib).batch(16).cache().repeat(5)


# Nested datasets


@case
def labelled_lines(lib):
    def labelled(label):
        return lines(lib, "text").skip(1).map(lambda line: (line, label))

    return lib.data.Dataset.range(3).interleave(labelled, 3).batch(64)


@case
def interleaved_ranges(lib):
    numbers = lib.data.Dataset.range
    return numbers(200 * SCALE).interleave(lambda _: numbers(100), 16, 4, lib.calls).batch(64)


@case
def sliced_batches(lib):
    rows = lib.data.Dataset.from_tensor_slices
    return slices(lib).batch(10).flat_map(lambda a, b: rows({"a": a, "b": b})).batch(64)


@case
def shuffled_in_batches(lib):
    rows = lib.data.Dataset.from_tensor_slices
    return slices(lib).batch(200).flat_map(lambda a, b: rows((a, b)).shuffle(200)).batch(64)


@case
def windows_of_numbers(lib):
    windows = lib.data.Dataset.range(8000 * SCALE).window(10, 1, drop_remainder=True)
    return windows.flat_map(lambda window: window.batch(10)).batch(32)


@case
def windows_of_dicts(lib):
    rows = lib.data.Dataset.from_tensor_slices({"a": ROWS[:4000], "b": LABELS[:4000]})
    windows = rows.window(5, 2, drop_remainder=True)
    return windows.flat_map(lambda window: lib.data.Dataset.zip(window).batch(5)).batch(32)


def report(folder):
    return side_by_side.compare(folder, "chains", "tensorflow", ("feedline", "feedline.tf"))
