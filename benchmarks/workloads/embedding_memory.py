"""Peak memory of a table as it grows to 10 million keys, is saved, and is loaded again."""

import time

import numpy as np

from benchmarks.harness import peak_megabytes

KEYS, BATCH, DIM = 10_000_000, 20_000, 8
MAX_BYTES_PER_KEY = 40


def prepare(folder):
    """There are no files."""


def report(folder):
    from feedline.tables import Adagrad, EmbeddingTable

    rng, path = np.random.default_rng(0), folder / "table.safetensors"
    start, table = peak_megabytes(), EmbeddingTable(DIM, optimizer=Adagrad())
    for _ in range(KEYS // BATCH):
        table.lookup(rng.integers(-(2**63), 2**63, BATCH))
    grown, began = peak_megabytes() - start, time.perf_counter()
    table.save(path)
    saved, saving = peak_megabytes() - start, time.perf_counter() - began
    del table
    began = time.perf_counter()
    table = EmbeddingTable.load(path)
    loaded, loading = peak_megabytes() - start, time.perf_counter() - began
    path.unlink()
    rows_and_slots = len(table) * 2 * DIM * 4 / 1e6
    overhead = (grown - rows_and_slots) * 1e6 / len(table)
    return [
        f"{len(table):,} keys: {overhead:.1f} bytes a key beyond {rows_and_slots:.0f} MB of rows "
        f"and slots (target {MAX_BYTES_PER_KEY})",
        f"peak {grown:.0f} MB after growing, {saved:.0f} after saving ({saving:.1f} s), "
        f"{loaded:.0f} after loading ({loading:.1f} s)",
    ]
