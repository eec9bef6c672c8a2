"""Three Parquet corpora mixed, filtered, tokenized and packed, on one rank of many."""

import time
from itertools import islice, product

import numpy as np

from benchmarks import harness

WEIGHTS = {"web": 0.6, "code": 0.3, "books": 0.1}
FILES, DOCUMENTS, GROUP = 4, 25_000, 1000
LENGTH, ROWS = 2048, 8
"""Of a row, and the rows that a lane gives to each step."""
SETUPS = [(64, 1), (64, 8), (64, 64), (1024, 1024)]
"""Lanes and ranks."""
SECONDS = 5


def prepare(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("etaoinshrd"), 5)) for _ in range(5000)])
    for name, number in product(WEIGHTS, range(FILES)):
        text = " ".join(rng.choice(words, 250 * DOCUMENTS))
        ends = rng.lognormal(6.4, 0.9, DOCUMENTS).astype(int).cumsum()
        table = pa.table({"text": [text[a:b] for a, b in zip([0, *ends], ends, strict=False)]})
        (folder / name).mkdir(exist_ok=True)
        pq.write_table(table, folder / name / f"{number}.parquet", row_group_size=GROUP)


def is_long(document):
    return len(document["text"]) > 200


def tokens_of(text):
    return np.frombuffer(text, np.uint8).astype(np.int32)


def dataset(folder, lanes, ranks):
    import feedline as fl

    corpora = {name: fl.ParquetDataset(f"{folder}/{name}/*.parquet").repeat() for name in WEIGHTS}
    mixture = fl.Dataset.sample_from_datasets(corpora, WEIGHTS, seed=0)
    tokens = mixture.filter(is_long).map(lambda document: tokens_of(document["text"]))
    rows = tokens.pack(LENGTH, "concatenate").lanes(lanes)
    return rows.distribute(ROWS * lanes, ranks // 2, ranks)


def feedline(folder, lanes, ranks, workers=0):
    batches = dataset(folder, lanes, ranks)
    return (each["tokens"].size for each in (batches.prefetch(workers=2) if workers else batches))


def tokenized(document):
    return {"input_ids": tokens_of(document["text"].encode())} if is_long(document) else None


def zephon(folder, lanes, ranks, runner):
    from zephon import Pipeline
    from zephon.io import Dataset
    from zephon.work import StaticMixtureWorkSource

    corpora = [Dataset.from_path(name, f"{folder}/{name}") for name in WEIGHTS]
    source = StaticMixtureWorkSource(corpora, WEIGHTS, exhausted_policy="repeat")
    rows = Pipeline(source).map_transform(tokenized).pack_flat(LENGTH, algorithm="wrap")
    ranking = {"world_size": ranks, "global_rank": ranks // 2, "canonical_replicas": lanes}
    batches = rows.batch(ROWS).options(runner=runner, aggregate_dir=f"{folder}/zephon", **ranking)
    return (batch.to_training(dtype=np.int32)["input_ids"].size for batch in batches)


def rate(folder, library, *settings):
    """Tokens a second after the first two batches, and the peak memory."""
    sizes = globals()[library](folder, *settings)
    list(islice(sizes, 2))
    count, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < SECONDS:
        count += next(sizes)
    sizes.close()
    return count / seconds, harness.peak_megabytes()


def state_bytes(folder, lanes, ranks):
    import pickle

    with iter(dataset(folder, lanes, ranks)) as batches:
        list(islice(batches, 20))
        return len(pickle.dumps(batches.state_dict()))


def report(folder):
    def measured(*settings):
        return harness.in_process("lanes", "rate", str(folder), *settings)

    runner = max(["inline", "threads", "process"], key=lambda r: measured("zephon", 64, 8, r)[0])
    lines = [f"Zephon is fastest with runner={runner!r}"]
    for setup in SETUPS:
        pairs = [(measured("feedline", *setup), measured("zephon", *setup, runner)) for _ in "123"]
        (ours, memory), (theirs, their_memory) = min(pairs, key=lambda p: p[0][0] / p[1][0])
        state = harness.in_process("lanes", "state_bytes", str(folder), *setup)
        in_workers = measured("feedline", *setup, 2)[0]
        lines.append(
            f"{setup[0]} lanes, one rank of {setup[1]}: {ours / 1e6:.1f}M tokens/s in "
            f"{memory:.0f} MB with a state of {state / 1e3:.1f} kB "
            f"({in_workers / 1e6:.1f}M with 2 workers); Zephon {theirs / 1e6:.1f}M in "
            f"{their_memory:.0f} MB: {ours / theirs:.1f}x (target 5x)"
        )
    return lines
