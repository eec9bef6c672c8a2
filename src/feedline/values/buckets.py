"""Numbers to the ranges that they fall in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

_FEW_BOUNDARIES, _MANY_VALUES = 32, 1024


def bucketize(input: Any, boundaries: Sequence[float]) -> Any:
    """For each number, how many of the sorted `boundaries` are not above it, as int32.

    It takes a number, an array, or a ragged or sparse value. As in TensorFlow, the boundaries are
    rounded to float32, and NaN is in the last bucket.
    """
    if isinstance(input, RaggedTensor | SparseTensor):
        return input.with_values(bucketize(input.values, boundaries))
    edges, values = np.asarray(boundaries, np.float32), np.asarray(input)
    if edges.ndim != 1 or np.isnan(edges).any() or (edges[1:] < edges[:-1]).any():
        raise ValueError(f"boundaries must be a sorted list of numbers, not {boundaries}")
    if values.dtype.kind not in "iuf":
        raise TypeError(f"bucketize takes integers or floats, not {values.dtype}")
    if values.dtype.kind != "f" or values.itemsize < 4:
        values = values.astype(np.float32)
    if len(edges) > _FEW_BOUNDARIES or values.size < _MANY_VALUES:
        return edges.searchsorted(values, "right").astype(np.int32)
    # Comparisons run on vectors, where a search would mispredict its branches.
    buckets = np.full(values.shape, len(edges), np.uint8)
    for edge in edges:
        buckets -= (values < edge).view(np.uint8)
    return buckets.astype(np.int32)
