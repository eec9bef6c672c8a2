"""Parquet to NumPy batches of 1,024 rows, beside pyarrow alone."""

import itertools
from functools import partial

import numpy as np

from benchmarks import SCALE, side_by_side
from benchmarks.workloads import clicks

BATCH = 1024
ROWS = {"numbers": 1_000_000, "small": 10_000, "strings": 300_000, "lists": 200_000}


def prepare(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, rows = np.random.default_rng(0), {name: count * SCALE for name, count in ROWS.items()}

    def words(kinds, repeats):
        return [f"word {n} " * repeats for n in rng.integers(0, kinds, rows["strings"]).tolist()]

    def lists(mean, draw):
        splits = np.cumsum([0, *rng.poisson(mean, rows["lists"])], dtype=np.int32)
        return pa.ListArray.from_arrays(splits, draw(splits[-1]))

    tables = {
        "numbers": clicks.columns(rows["numbers"], 0),
        "small": clicks.columns(rows["small"], 1),
        "strings": {"country": words(50, 1), "user": words(10**9, 1), "text": words(10**9, 12)},
        "lists": {
            "tokens": lists(60, partial(rng.integers, 0, 50_000)),
            "scores": lists(8, partial(rng.random, dtype=np.float32)),
        },
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / name, row_group_size=100_000)


def by_pyarrow(path, size, threads):
    """Decodes `size` rows at a time, or the whole file, and gives read-only views of them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def cutter(column):
        if not pa.types.is_list(column.type):
            column = column.cast(pa.binary()) if column.type == pa.string() else column
            values = column.to_numpy(zero_copy_only=False)
            return lambda start: values[start : start + BATCH]
        values, splits = column.values.to_numpy(), column.offsets.to_numpy()
        return lambda start: values[splits[start] : splits[min(start + BATCH, len(column))]]

    file = pq.ParquetFile(path)
    if size:
        parts = file.iter_batches(size, use_threads=threads)
    else:
        parts = file.read(use_threads=threads).to_batches()
    for part in parts:
        cutters = dict(zip(part.column_names, map(cutter, part.columns), strict=True))
        for start in range(0, len(part), BATCH):
            yield {name: cut(start) for name, cut in cutters.items()}


def case(name, folder, library):
    if library == "pyarrow":
        forms = itertools.product([8 * BATCH, 64 * BATCH, None], [True, False])
        return [partial(by_pyarrow, folder / name, *form) for form in forms]
    import feedline as fl

    rows = fl.ParquetDataset(folder / name)
    return [lambda: rows.ragged_batch(BATCH) if name == "lists" else rows.batch(BATCH)]


CASES = {name: partial(case, name) for name in ROWS}
run = partial(side_by_side.run, CASES)


def report(folder):
    return side_by_side.compare(folder, "parquet_batches", "pyarrow")
