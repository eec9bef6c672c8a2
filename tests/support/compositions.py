"""Random pipelines, written once for any library with tf.data's methods.

Between two operators the elements are always int64 scalars, so any may follow any.
"""

import random
from types import SimpleNamespace

import numpy as np

import feedline as fl

FEEDLINE = SimpleNamespace(
    Dataset=fl.Dataset, arange=np.arange, sum=np.sum, size=np.size, int64=np.int64
)


def _operators(lib, rng):
    Dataset = lib.Dataset
    a, b, c = rng.randint(1, 5), rng.randint(1, 4), rng.randint(1, 3)
    flag, calls = rng.random() < 0.5, rng.choice([None, 2, -1])

    def run_of(x):
        return lib.arange(x % 5) + x

    def weighed(rows):
        """One number that depends on a batch's size and on where each value stands."""
        return lib.sum(rows * (lib.arange(lib.int64(lib.size(rows))) + 1)) % 97

    def each_row(ds):
        return ds.unbatch().map(weighed)

    return {
        "map": lambda ds: ds.map(lambda x: (x * a + b) % 31, calls),
        "filter": lambda ds: ds.filter(lambda x: x % (a + 1) != 0),
        "take": lambda ds: ds.take(a * 5),
        "skip": lambda ds: ds.skip(b),
        "shard": lambda ds: ds.shard(c, a % c),
        "repeat": lambda ds: ds.repeat(c),
        "take_while": lambda ds: ds.take_while(lambda x: x != 17 + a),
        "unique": lambda ds: ds.unique(),
        "enumerate": lambda ds: ds.enumerate(a).map(lambda n, x: n * 3 + x),
        "batch": lambda ds: ds.batch(a, flag).map(weighed),
        "batch_twice": lambda ds: each_row(ds.batch(b, True).batch(c)),
        "rebatch": lambda ds: ds.batch(a).rebatch([b, c] if a % 2 else b, flag).map(weighed),
        "unbatch": lambda ds: ds.map(run_of).unbatch(),
        "padded_batch": lambda ds: each_row(
            ds.map(run_of).padded_batch(b, [6] if flag else None, np.int64(a), c == 1)
        ),
        "ragged_batch": lambda ds: each_row(ds.map(run_of).ragged_batch(b, flag)),
        "bucket": lambda ds: each_row(
            ds.map(run_of).bucket_by_sequence_length(
                lib.size,
                [2, 4, 7],
                [a, b, c, 2],
                pad_to_bucket_boundary=flag,
                drop_remainder=a == 2,
            )
        ),
        "window": lambda ds: ds.window(a, b, c, flag).flat_map(lambda w: w.batch(9)).map(weighed),
        "group_by_window": lambda ds: ds.group_by_window(
            lambda x: x % b - 1, lambda key, xs: xs.batch(c).map(lambda v: weighed(v) + key), a
        ),
        "window_size_func": lambda ds: ds.group_by_window(
            lambda x: x % b, lambda _, xs: xs.batch(9), window_size_func=lambda key: key + c
        ).map(weighed),
        "flat_map": lambda ds: ds.flat_map(lambda x: Dataset.range(x, x + x % 3)),
        "interleave": lambda ds: ds.interleave(
            lambda x: Dataset.range(x, x + x % 7), b, c, calls and min(calls, b)
        ),
        "zip": lambda ds: Dataset.zip((ds, ds.skip(b))).map(lambda x, y: 2 * x + y),
        "concatenate": lambda ds: ds.concatenate(Dataset.range(a)),
        "choose": lambda ds: Dataset.choose_from_datasets(
            [ds, Dataset.range(a * 2)], Dataset.range(40).map(lambda n: n * n // b % 2), flag
        ),
        "scan": lambda ds: ds.scan(np.int64(a), lambda state, x: ((state + x) % 23, state)),
        "cache": lambda ds: ds.cache(),
        "prefetch": lambda ds: ds.prefetch(rng.choice([1, 5, -1])),
    }


def _random_operators(rng):
    size, seed = rng.randint(2, 9), rng.choice([None, 1])
    return {
        "shuffle": lambda ds: ds.shuffle(size, seed),
        "random_map": lambda ds: ds.random_map(lambda x, r: x + r.integers(3), seed),
        "sample": lambda ds: fl.Dataset.sample_from_datasets([ds, fl.Dataset.range(size)], seed=1),
        "nested_shuffle": lambda ds: ds.interleave(
            lambda x: fl.Dataset.range(x, x + x % 4).shuffle(3, seed), 2
        ),
    }


def compose(lib, seed, shuffled=False):
    """A dataset and the names of its operators. A seed gives the same one for each library."""
    rng = random.Random(seed)
    numbers = np.array([rng.randrange(30) for _ in range(rng.randint(0, 25))], np.int64)
    ds, names = lib.Dataset.from_tensor_slices(numbers), []
    if shuffled and rng.random() < 0.2:
        ds = ds.global_shuffle(3)
    for _ in range(rng.randint(1, 5)):
        is_random = shuffled and rng.random() < 0.4
        operators = _random_operators(rng) if is_random else _operators(lib, rng)
        name = rng.choice(sorted(operators))
        if name == "shard" and shuffled:
            continue  # It refuses an unseeded shuffle.
        ds = operators[name](ds)
        names.append(name)
    return ds, names
