"""Random pipelines over one rank's share of the data, for each way of dividing it."""

import numpy as np

import feedline as fl
from feedline import Dataset

RANKS = 4
EACH = 24


def build_folder(folder):
    """Its examples are in order, in as many shards as there are ranks."""
    folder.mkdir(exist_ok=True)
    for rank in range(RANKS):
        with fl.io.TFRecordWriter(folder / f"ids-train.tfrecord-{rank:05}-of-{RANKS:05}") as writer:
            ids = np.arange(rank * EACH, (rank + 1) * EACH)
            writer.write_many(fl.io.serialize_examples({"id": ids}))
    lengths = ", ".join([f'"{EACH}"'] * RANKS)
    (folder / "dataset_info.json").write_text(
        '{"name": "ids", "version": "1.0.0", "fileFormat": "tfrecord", '
        f'"splits": [{{"name": "train", "shardLengths": [{lengths}]}}]}}'
    )
    return folder


def _loaded(folder, split, **config):
    config = fl.ReadConfig(**config)
    examples = fl.load(folder, split, features={"id": np.int64}, read_config=config)
    return examples.map(lambda example: example["id"] % EACH)


# Every rank gets the numbers below EACH, so only its draws can tell it from another.
DIVISIONS = {
    "shard": lambda _, rank: Dataset.range(RANKS * EACH).shard(RANKS, rank).map(lambda n: n // 4),
    "even_splits": lambda folder, rank: _loaded(folder, fl.even_splits("train", RANKS)[rank]),
    "input_context": lambda folder, rank: _loaded(
        folder, "train", input_context=fl.InputContext(RANKS, rank)
    ),
    "distribute": lambda _, rank: (
        Dataset.range(RANKS * EACH).distribute(RANKS, rank, RANKS).unbatch().map(lambda n: n // 4)
    ),
    "twice": lambda _, rank: (
        Dataset.range(RANKS * EACH).shard(2, rank // 2).shard(2, rank % 2).map(lambda n: n // 4)
    ),
}


def _draw(_, rng):
    return rng.bit_generator.random_raw() % 1000


def _mixed(ds):
    return Dataset.sample_from_datasets([ds, ds.map(lambda n: -n)], seed=0)


DRAWS = {
    "shuffle": lambda ds: ds.shuffle(8, seed=0),
    "fixed_shuffle": lambda ds: ds.shuffle(8, seed=0, reshuffle_each_iteration=False),
    "random_map": lambda ds: ds.random_map(_draw, seed=0),
    "mixture": _mixed,
    "resample": lambda ds: ds.rejection_resample(lambda n: n % 2, [0.3, 0.7], [0.5, 0.5], seed=0),
    "zipped_seeds": lambda ds: Dataset.zip(ds, Dataset.random(seed=0)),
    "random_choices": lambda ds: Dataset.choose_from_datasets(
        [ds, ds.map(lambda n: -n)], Dataset.random(seed=0).map(lambda n: n % 2)
    ),
    "nested_shuffle": lambda ds: ds.flat_map(lambda _: Dataset.range(6).shuffle(6, seed=0)),
    "nested_random_map": lambda ds: ds.interleave(
        lambda _: Dataset.range(2).random_map(_draw, seed=0), 2
    ),
    "nested_mixture": lambda ds: ds.flat_map(lambda _: _mixed(Dataset.range(1, 9))),
    "nested_twice": lambda ds: ds.flat_map(
        lambda _: Dataset.range(2).flat_map(lambda _: Dataset.range(6).shuffle(6, seed=0))
    ),
}


def divided_cases(folder, rank):
    """By name, a function that builds each pipeline."""
    cases = {
        f"{division} {kind}": lambda divide=divide, draw=draw: draw(divide(folder, rank))
        for division, divide in DIVISIONS.items()
        for kind, draw in DRAWS.items()
    }
    whole = Dataset.range(RANKS * EACH)
    return cases | {
        "global_shuffle": lambda: DIVISIONS["shard"](folder, rank).global_shuffle(0),
        "inside a nested dataset": lambda: Dataset.range(2).flat_map(
            lambda _: whole.shard(RANKS, rank).map(lambda n: n // 4).shuffle(8, seed=0)
        ),
    }
