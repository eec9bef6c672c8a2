"""Random pipelines of every operator, over sources of every block form, with errors in them.

Saved fixtures rest on what each seed gives with `is_released=True`, so that must never change.
"""

import random
from functools import partial

import fsspec
import numpy as np

import feedline as fl
from feedline import Dataset

COUNT, BAD_RECORDS = 26, (4, 17)
FEATURES = {
    "id": fl.io.FixedLenFeature([], np.int64),
    "pair": fl.io.FixedLenFeature([2], np.float32),
    "run": fl.io.FixedLenSequenceFeature([], np.int64, allow_missing=True),
    "text": fl.io.FixedLenFeature([], bytes),
}
SPARSE_FEATURES = {"id": FEATURES["id"], "run": fl.io.VarLenFeature(np.int64)}


def example(number):
    run = np.arange(number, number + 1 + number % 4)
    pair = np.float32([number, -number])
    return {"id": np.int64(number), "pair": pair, "run": run, "text": b"t%d" % number}


def record(number, is_damaged=False):
    if is_damaged and number in BAD_RECORDS:
        return b"\xff\xff"
    return fl.io.serialize_example(example(number))


def write_data(root):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for name in "clean", "damaged":
        for shard, numbers in enumerate([range(9), range(9, 11), range(11, COUNT)]):
            with fl.io.TFRecordWriter(f"{root}/{name}-{shard}") as writer:
                writer.write_many([record(n, name == "damaged") for n in numbers])
    rows = [example(n) for n in range(COUNT)]
    with fsspec.open(f"{root}/rows.parquet", "wb") as file:
        table = pa.table({key: [row[key] for row in rows] for key in rows[0]})
        pq.write_table(table, file, row_group_size=10)
    features = {"steps": fl.features.Dataset({"id": np.int64, "text": fl.features.Text()})}
    episodes = [
        {"steps": [{"id": 5 * n + t, "text": "go"} for t in range(1 + n % 4)]} for n in range(9)
    ]
    fl.build(f"{root}/episodes/1.0.0", features, {"train": episodes})


def id_of(*element):
    """Of an element or of a batch, wherever `zip` and `enumerate` have put it."""
    found = element[0]
    while not (isinstance(found, dict) and "id" in found):
        found = element[-1] if isinstance(element, tuple) else element["main"]
        element = found
    return found["id"]


def parse(record):
    return fl.io.parse_single_example(record, FEATURES)


def same(*element):
    return element[0] if len(element) == 1 else element


def failing(modulus, *element):
    if id_of(*element) % modulus == 3:
        raise KeyError("refused")
    return same(*element)


def failing_rows(modulus, *batch):
    if (id_of(*batch) % modulus == 3).any():
        raise KeyError("refused")
    return same(*batch)


def is_kept(modulus, *element):
    return id_of(*element) % modulus != 1


def renumbered(*element):
    return example(int(id_of(*element)) * 7 % 29)


def noisy(element, rng):
    return example(int(id_of(element) + rng.bit_generator.random_raw() % 5))


def ids_of(*element):
    return {"id": id_of(*element)}


def run_of(*element):
    return example(int(id_of(*element)))["run"]


def few(*element):
    return Dataset.from_tensor_slices({"id": run_of(*element)})


def accumulate(total, element):
    return total + id_of(element), {"id": (total + id_of(element)) % 31}


class Doubling(fl.Processor):
    def __init__(self):
        self.count = 0

    def process(self, element):
        self.count += 1
        return [{"id": id_of(element) + self.count}] * (self.count % 3)


def _sources(root, rng, has_bad_records):
    name = "damaged" if has_bad_records and rng.random() < 0.5 else "clean"
    reads, calls = rng.choice([None, 2]), rng.choice([None, 2])
    pattern = f"{root}/{name}-*"

    def records():
        return fl.TFRecordDataset(pattern, num_parallel_reads=reads)

    def generated():
        return Dataset.from_generator(lambda: (record(n, name == "damaged") for n in range(COUNT)))

    def nested(function):
        return Dataset.list_files(pattern, shuffle=False).interleave(function, 2, 2, calls)

    def arrays():
        numbers = np.arange(COUNT)
        return Dataset.from_tensor_slices({"id": numbers, "pair": np.stack([numbers] * 2, 1)})

    def steps():
        episodes = fl.load(f"{root}/episodes/1.0.0", split="train")
        return episodes.interleave(lambda episode: episode["steps"], 3, 1, calls)

    return {
        "records": lambda: records().parse_example(FEATURES),
        "sparse": lambda: records().parse_example(SPARSE_FEATURES),
        "mapped_records": lambda: records().map(parse, calls),
        "batched_records": lambda: records().batch(5).parse_example(FEATURES).unbatch(),
        "permuted": lambda: fl.TFRecordDataset(pattern).parse_example(FEATURES).global_shuffle(1),
        "interleaved": lambda: nested(fl.TFRecordDataset).parse_example(FEATURES),
        "nested_parse": lambda: nested(lambda f: fl.TFRecordDataset(f).parse_example(FEATURES)),
        "generated_records": lambda: generated().parse_example(FEATURES),
        "generated": lambda: Dataset.from_generator(lambda: map(example, range(COUNT))),
        "arrays": arrays,
        "permuted_map": lambda: arrays().map(renumbered, calls).global_shuffle(2),
        "objects": lambda: Dataset.range(COUNT).map(example),
        "parquet": lambda: fl.ParquetDataset(f"{root}/rows.parquet"),
        "steps": steps,
    }


def _operators(rng, is_released):
    """Each takes a function that builds its input anew."""
    a, b, c = rng.randint(2, 6), rng.randint(1, 4), rng.randint(1, 3)
    flag, calls, seed = rng.random() < 0.5, rng.choice([None, 2, -1]), rng.randrange(9)
    method, size = rng.choice(["first_fit", "concatenate"]), rng.choice([1, 3, -1])

    def turns():
        return Dataset.from_tensor_slices(np.arange(40) * 7 // a % 2)

    def ids(make):
        return make().map(ids_of)

    def as_ids(batches):
        return batches.unbatch().map(lambda x: {"id": x})

    operators = {
        "map": lambda make: make().map(renumbered, calls),
        "failing_map": lambda make: make().map(partial(failing, a + 4), calls),
        "random_map": lambda make: make().random_map(noisy, seed, calls),
        "filter": lambda make: make().filter(partial(is_kept, a)),
        "take_while": lambda make: make().take_while(partial(is_kept, 20 + a)),
        "unique": lambda make: make().map(id_of).unique().map(example),
        "ignore_errors": lambda make: make().ignore_errors(),
        "take": lambda make: make().take(11 + 3 * a),
        "skip": lambda make: make().skip(b),
        "shard": lambda make: make().shard(c, a % c),
        "repeat": lambda make: make().repeat(c),
        "shuffle": lambda make: make().shuffle(a + b, seed),
        "whole_shuffle": lambda make: make().shuffle(5000, seed),
        "prefetch": lambda make: make().prefetch(size),
        "cache": lambda make: make().cache().repeat(2),
        "enumerate": lambda make: make().enumerate(a),
        "zip": lambda make: Dataset.zip((make().skip(b), make())),
        "zip_dict": lambda make: Dataset.zip({"main": make(), "n": Dataset.counter()}),
        "concatenate": lambda make: make().take(11 + a).concatenate(make()),
        "sample": lambda make: Dataset.sample_from_datasets([make(), make()], [a, b], seed, flag),
        "unlike_sample": lambda make: Dataset.sample_from_datasets(
            [make().map(renumbered), Dataset.range(9).map(example)], seed=seed
        ),
        "choose": lambda make: Dataset.choose_from_datasets([make(), make()], turns(), flag),
        "resample": lambda make: make().rejection_resample(
            lambda *element: id_of(*element) % 2, [0.4, 0.6], seed=seed
        ),
        "batch": lambda make: ids(make).batch(a, flag, calls).unbatch(),
        "rebatch": lambda make: ids(make).batch(a).rebatch([b, c], flag).unbatch(),
        "pack": lambda make: (
            make()
            .map(run_of)
            .pack(a + 2, method, open_rows=c)
            .map(lambda row: {"id": row["tokens"] @ row["segment_ids"] + row["positions"].sum()})
        ),
        "bucket": lambda make: (
            make()
            .map(renumbered)
            .bucket_by_sequence_length(lambda e: len(e["run"]), [3], [b, c])
            .unbatch()
        ),
        "window": lambda make: as_ids(
            ids(make).window(a, b, c, flag).flat_map(lambda window: window["id"].batch(9))
        ),
        "group": lambda make: make().group_by_window(
            lambda *element: id_of(*element) % b, lambda _, group: group, a
        ),
        "flat_map": lambda make: make().flat_map(few),
        "interleave": lambda make: make().interleave(few, b, c, calls and min(calls, b)),
        "scan": lambda make: make().scan(np.int64(a), accumulate),
        "process": lambda make: make().process(Doubling),
    }
    if not is_released:
        operators["batched_map"] = lambda make: make().map(
            partial(failing_rows, a + 4), calls, batched=True
        )
        operators["batched_filter"] = lambda make: make().filter(partial(is_kept, a), batched=True)
    return operators


def _endings(rng):
    size, rank = rng.randint(2, 5), rng.randrange(2)
    return {
        "plain": lambda ds: ds,
        "prefetched": lambda ds: ds.prefetch(),
        "shuffled": lambda ds: ds.shuffle(size + 2, 0),
        "batched": lambda ds: ds.ragged_batch(size),
        "shuffled_batches": lambda ds: ds.shuffle(7, 0).ragged_batch(size).shuffle(3, 0),
        "stacked": lambda ds: ds.map(ids_of).shuffle(6, 0).batch(size).prefetch(2),
        "distributed": lambda ds: ds.map(ids_of).shuffle(5, 0).distribute(2 * size, rank, 2),
    }


_COMMON = ["shuffle", "shuffle", "prefetch", "enumerate", "repeat", "take", "ignore_errors"]


def random_pipeline(root, seed, is_released=False, has_bad_records=True, between=lambda ds: ds):
    """A function that builds the pipeline, and its parts' names. `between` follows each part."""
    rng = random.Random(seed)

    def chosen(table, more=()):
        names.append(rng.choice([*sorted(table), *more]))
        return table[names[-1]]

    def then(part, *arguments):
        return lambda: between(part(*arguments))

    names = []
    make = then(chosen(_sources(root, rng, has_bad_records)))
    for _ in range(rng.randint(1, 4)):
        make = then(chosen(_operators(rng, is_released), _COMMON), make)
    ending = chosen(_endings(rng))
    return lambda: ending(make()), names


def operator_names():
    rng = random.Random(0)
    return {*_sources("", rng, False), *_operators(rng, False), *_endings(rng)}
