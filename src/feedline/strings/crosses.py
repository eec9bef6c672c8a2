"""Feature crosses: for each row, every choice of one value from each input."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline.strings.arrays import even_splits, int64s, packed, packing, public
from feedline.strings.formatting import as_string
from feedline.strings.hashing import fingerprints
from feedline.strings.joining import join
from feedline.values import ragged_arrays, sparse_arrays
from feedline.values.arrays import Array, to_array
from feedline.values.packed_strings import PackedStrings
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

_DEFAULT_KEY = 0xDECAFCAFFE


@public
def cross(inputs: Sequence[Any], separator: bytes | str = b"_X_") -> RaggedTensor:
    """Each choice as its values joined by `separator`, in a ragged value with a row for each row.

    `inputs` are dense, ragged or sparse matrices of strings or integers, with equally many rows.
    """
    choices, splits = ragged_arrays.crossed(_rows(inputs, packing(as_string), packed))
    return RaggedTensor(packing(join)(choices, separator), splits)


def cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None
) -> RaggedTensor:
    """As `cross`, with TensorFlow's int64 hash of each choice, modulo any `num_buckets`."""
    if not 0 <= operator.index(num_buckets) < 2**63:
        raise ValueError(f"num_buckets must be from 0 to 2**63 - 1, not {num_buckets}")
    rows = _rows(inputs, int64s, lambda strings: fingerprints(strings).view(np.int64))
    key = (_DEFAULT_KEY if hash_key is None else operator.index(hash_key)) % 2**64
    parts = [(np.asarray(each.values), int64s(each.row_splits)) for each in rows]
    return RaggedTensor(*native.cross_hashes(parts, key, int(num_buckets) or 2**63 - 1))


def _rows(
    inputs: Sequence[Any], of_integers: Callable[[Array], Any], of_strings: Callable[[Any], Any]
) -> list[RaggedTensor]:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError("inputs must be a list of one or more matrices")
    rows = list(map(_as_rows, inputs))
    if len(set(map(len, rows))) > 1:
        raise ValueError(f"the inputs of a cross differ in their rows: {list(map(len, rows))}")
    converters = [of_integers if each.dtype.kind in "iu" else of_strings for each in rows]
    pairs: Any = zip(rows, converters, strict=True)
    return [each.with_values(convert(each.values)) for each, convert in pairs]


def _as_rows(x: Any) -> RaggedTensor:
    x = x if isinstance(x, RaggedTensor | SparseTensor | PackedStrings) else to_array(x)
    if x.ndim != 2:
        raise ValueError(f"the inputs of a cross need two dimensions, not shape {x.shape}")
    if isinstance(x, SparseTensor):
        x = sparse_arrays.reorder(x)
        return RaggedTensor.from_value_rowids(x.values, x.indices[:, 0], x.shape[0])
    if isinstance(x, RaggedTensor):
        return x
    return RaggedTensor(x.reshape(x.size), even_splits(x.shape))
