"""A small pipeline for each stage. Saved fixtures rest on these: add cases, but change none."""

import numpy as np
from support.pipelines import failing_at, slow

import feedline as fl
from feedline import Dataset


def numbers(count=11):
    return Dataset.range(count)


def generated(count=11):
    return Dataset.from_generator(lambda: ({"x": np.full(2, n)} for n in range(count)))


def sequences():
    return numbers(12).map(lambda n: np.arange(n * 7 % 5 + 1) + 10 * n)


class Pairs(fl.Processor):
    def __init__(self):
        self.waiting = []

    def process(self, element):
        self.waiting.append(element)
        if len(self.waiting) == 2:
            yield np.array(self.waiting)
            yield np.array(self.waiting[::-1])
            self.waiting = []

    def flush(self):
        return [np.array(self.waiting * 2)] if self.waiting else []


def noisy(x, rng):
    return x + rng.bit_generator.random_raw() % 1000 / 1000


def bucketed(**arguments):
    return sequences().bucket_by_sequence_length(len, [3, 6], [2, 3, 2], **arguments)


def grouped(source, key, **arguments):
    return source.group_by_window(key, lambda _, xs: xs.batch(2), 3, **arguments)


PIPELINES = {
    "range": lambda: Dataset.range(3, 20, 2),
    "counter": Dataset.counter,
    "random": Dataset.random,
    "from_tensors": lambda: Dataset.from_tensors({"a": [1, 2], "b": "x"}).repeat(3),
    "from_tensor_slices": lambda: Dataset.from_tensor_slices((np.eye(6), list("abcdef"))),
    "from_generator": generated,
    "generator_map": lambda: generated().map(lambda e: e["x"] * 2),
    "map": lambda: numbers().map(lambda x: x * x),
    "parallel_map": lambda: numbers().map(slow, num_parallel_calls=3),
    "autotuned_map": lambda: numbers().map(slow, num_parallel_calls=fl.AUTOTUNE),
    "random_map": lambda: numbers(5).random_map(noisy, seed=1, num_parallel_calls=2).repeat(2),
    "unseeded_random_map": lambda: numbers().random_map(noisy),
    "filter": lambda: numbers(20).filter(lambda x: x % 3 > 0),
    "take_while": lambda: numbers().take_while(lambda x: x < 7),
    "unique": lambda: numbers(20).map(lambda x: x * x % 13).unique(),
    "take_skip_shard": lambda: numbers(40).skip(3).shard(3, 1).take(9),
    "enumerate": lambda: numbers().enumerate(5),
    "repeat": lambda: numbers(4).shuffle(3).repeat(3),
    "shuffle": lambda: numbers().shuffle(4),
    "fixed_shuffle": lambda: numbers(5).shuffle(9, reshuffle_each_iteration=False).repeat(2),
    "global_shuffle": lambda: numbers(6).random_map(noisy).global_shuffle().repeat(2),
    "batch": lambda: numbers(17).batch(2).batch(2, drop_remainder=True),
    "parallel_batch": lambda: numbers().batch(2, num_parallel_calls=2),
    "sliced_batch": lambda: Dataset.from_tensor_slices(np.eye(9)).shuffle(4).batch(2),
    "collate": lambda: sequences().batch(2, collate=np.concatenate),
    "padded_batch": lambda: sequences().padded_batch(2),
    "ragged_batch": lambda: sequences().ragged_batch(2),
    "sparse_batch": lambda: sequences().sparse_batch(2, [6]),
    "unbatch": lambda: sequences().take(4).unbatch(),
    "generator_unbatch": lambda: generated(5).unbatch(),
    "rebatch": lambda: sequences().rebatch([4, 3]),
    "pack": lambda: sequences().pack(6, open_rows=2),
    "pack_split": lambda: sequences().pack(4, overlong="split"),
    "pack_concatenate": lambda: sequences().map(lambda x: {"a": x, "b": -x}).pack(4, "concatenate"),
    "generator_pack": lambda: generated().pack(5),
    "bucket": bucketed,
    "bucket_to_boundary": lambda: bucketed(pad_to_bucket_boundary=True, drop_remainder=True),
    "window": lambda: numbers().enumerate().window(3, 2, 2),
    "window_with_gaps": lambda: generated(14).window(2, 3).flat_map(lambda w: w["x"]),
    "group_by_window": lambda: grouped(numbers(17), lambda x: x % 3),
    "capped_groups": lambda: grouped(numbers(15), lambda x: x * x % 5, max_open_groups=2),
    "generator_groups": lambda: grouped(generated(), lambda e: e["x"][0] % 2),
    "flat_map": lambda: numbers(5).flat_map(lambda n: Dataset.range(n).shuffle(3)),
    "interleave": lambda: numbers(6).interleave(Dataset.range, 3, 2),
    "parallel_interleave": lambda: numbers(6).interleave(Dataset.range, 3, 1, fl.AUTOTUNE),
    "endless_interleave": lambda: numbers(3).interleave(
        lambda n: Dataset.range(10 * n, 10 * n + 4).shuffle(3).repeat(), num_parallel_calls=2
    ),
    "doubly_nested": lambda: numbers(4).interleave(
        lambda n: Dataset.range(n + 1).shuffle(2).flat_map(lambda m: numbers(m).random_map(noisy)),
        2,
    ),
    "generator_interleave": lambda: generated(5).interleave(Dataset.from_tensor_slices, 2),
    "interleaved_generators": lambda: numbers(5).interleave(lambda n: generated(n), 2),
    "datasets_as_elements": lambda: Dataset.from_tensor_slices(
        [numbers(5).shuffle(3), numbers(4).shuffle(2).repeat(2)]
    ).interleave(lambda dataset: dataset),
    "zip": lambda: Dataset.zip({"a": numbers().shuffle(3), "b": (generated(), Dataset.random())}),
    "concatenate": lambda: numbers(3).concatenate(numbers(0)).concatenate(numbers(5).shuffle(3)),
    "choose": lambda: Dataset.choose_from_datasets(
        [numbers(3), numbers(9).shuffle(3)], numbers(2).repeat(), stop_on_empty_dataset=False
    ),
    "sample": lambda: Dataset.sample_from_datasets([numbers(4), numbers(8).shuffle(3)], [1, 2]),
    "sample_with_generator": lambda: Dataset.sample_from_datasets(
        [generated(4), numbers(6).map(lambda n: {"x": np.full(2, -n)})], seed=3
    ),
    "sample_by_stream": lambda: Dataset.sample_from_datasets(
        [numbers(4), numbers(8)], Dataset.from_tensors([0.5, 0.5]).repeat()
    ),
    "rejection_resample": lambda: numbers(20).rejection_resample(lambda x: x % 2, [0.2, 0.8]),
    "scan": lambda: numbers().scan(np.zeros(2), lambda state, x: (state + x, state)),
    "process": lambda: numbers().process(Pairs),
    "cache": lambda: numbers(5).shuffle(4).cache().repeat(3),
    "distribute": lambda: numbers(15).shuffle(4, 0).map(slow, 2).distribute(4, 1, 2, "pad"),
    "assert_cardinality": lambda: numbers().filter(lambda x: x < 9).assert_cardinality(9),
    "ignore_errors": lambda: numbers().map(failing_at(0, 4, 5), 2).ignore_errors(),
}
