"""Targets for the kernels of embedding tables, and for the files that are mapped for serving."""

from contextlib import suppress

import numpy as np
from support import records

from feedline import CheckpointError, tables
from feedline._native import tables as native
from feedline.tables.keys import distinct, pack
from fuzz.harness import on_both_paths, pick, scratch_folder, target
from fuzz.loaders import _put_together, _taken_apart

_DTYPES = "float32", "float16", "bfloat16"
_RULES = tables.SGD, tables.Adagrad, tables.RowWiseAdagrad, tables.Adam, tables.FTRL


def _step_seeds():
    for kind in range(15):
        layout = {"splits": [0, 2, 2, 5], "first": 1, "count": 5, "column": 1, "dim": kind}
        yield {"kind": kind, "ids": [4, 4, -1, 7, 4, 9], "values": bytes(range(250)), **layout}


@target(_step_seeds, runs=600)
def table_steps(kind, ids, splits, first, count, column, dim, values):
    """Calls the kernels with bounds that Python has not checked."""

    def step():
        width, rule = dim % 20 + 1, pick(kind, _RULES)()
        keys, bounds = np.array(ids, np.int64).ravel(), np.array(splits, np.int64).ravel()
        keys = keys.astype("S").astype(object) if kind % 2 else keys
        table = tables.EmbeddingTable(
            width, key_dtype=keys.dtype, dtype=pick(kind, _DTYPES), optimizer=rule
        )
        floats = np.frombuffer(values[: len(values) // 4 * 4], np.float32)
        table.assign(keys[:2], np.resize(floats, (len(keys[:2]), width)))
        store, pooled = table._store, np.zeros((3, width + 2), np.float32)
        features, threads = [(first, count, bounds, None, pooled, column)], (2, [])
        native.look_up([(store.native, pack(keys), store.begin_lookup(keys), features)], threads)
        firsts, sums = np.zeros(len(keys), np.int64), np.zeros((len(keys), width), np.float32)
        ((found, _),) = native.sum_by_key([(pack(keys), features, firsts, sums)], threads)
        update = rule.rule, rule.constants(1), 0.5, 0.1, 0.9, 1
        native.apply([(store.native, pack(keys[firsts[:found]]), sums[:found], *update)], threads)
        unique, numbers = distinct(keys, pack(keys))
        assert unique[numbers].tolist() == keys.tolist()
        return np.nan_to_num(table.export().rows)

    with suppress(TypeError, OverflowError):  # The arguments are no integers of their size.
        on_both_paths(step, ValueError)


def _frozen_seeds():
    for dtype in _DTYPES:
        for keys in [3, -1, 8], [b"a", b"", b"ccc"]:
            table = tables.EmbeddingTable(2, key_dtype=type(keys[0]), dtype=dtype)
            table.lookup(keys)
            with scratch_folder() as folder:
                table.freeze(folder / "frozen")
                parts = _taken_apart(folder / "frozen")
            yield parts


@target(_frozen_seeds, runs=600)
def frozen_tables(header, tensors):
    with scratch_folder() as folder:
        try:
            table = tables.FrozenTable(records.saved(folder / "t", _put_together(header, tensors)))
        except CheckpointError:
            return
        assert table.lookup(table.keys()).shape == table.rows().shape
        table.lookup_pooled([[b"a", b"b"] if table.key_dtype is bytes else [3, 4]])
