"""Exact comparison of elements."""

from itertools import islice
from typing import Any

import numpy as np

from feedline.values import nest
from feedline.values.dataset_value import DatasetValue
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

_MOST_NESTED_ELEMENTS = 10_000


def assert_equal(actual: Any, expected: Any, where: str = "element") -> None:
    """Raises AssertionError, naming the place, unless types, shapes, dtypes and values are equal.

    NaN equals NaN, and nested datasets are compared by their first 10,000 elements.
    """
    if isinstance(actual, DatasetValue) and isinstance(expected, DatasetValue):
        actual, expected = (
            list(islice(each, _MOST_NESTED_ELEMENTS)) for each in (actual, expected)
        )
    if isinstance(actual, np.ndarray | np.generic) and isinstance(
        expected, np.ndarray | np.generic
    ):
        _assert_arrays_equal(np.asarray(actual), np.asarray(expected), where)
        return
    # By name, since a namedtuple that was restored in another process is a class of its own.
    _require(type(actual).__name__, type(expected).__name__, f"the type of {where}")
    actual, expected = nest.opened(actual), nest.opened(expected)
    if isinstance(actual, dict):
        _require(set(actual), set(expected), f"the keys of {where}")
        for key in actual:
            assert_equal(actual[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(actual, tuple | list):
        for index, pair in enumerate(zip(actual, expected, strict=False)):
            assert_equal(*pair, where=f"{where}[{index}]")
        _require(len(actual), len(expected), f"the length of {where}")
    elif isinstance(actual, RaggedTensor | SparseTensor):
        is_ragged = isinstance(actual, RaggedTensor)
        for part in ("values", "row_splits") if is_ragged else ("values", "indices", "dense_shape"):
            assert_equal(getattr(actual, part), getattr(expected, part), f"{where}.{part}")
    elif hasattr(actual, "__array__"):
        _assert_arrays_equal(np.asarray(actual), np.asarray(expected), where)
    elif actual == actual or expected == expected:
        _require(actual, expected, where)


def _assert_arrays_equal(actual: Any, expected: Any, where: str) -> None:
    _require(actual.dtype, expected.dtype, f"the dtype of {where}")
    _require(actual.shape, expected.shape, f"the shape of {where}")
    if actual.dtype == object:
        assert_equal(actual.ravel().tolist(), expected.ravel().tolist(), f"{where}.flat")
        return
    differs = (actual != expected) & ((actual == actual) | (expected == expected))
    if np.any(differs):
        index = tuple(np.argwhere(differs)[0].tolist())
        _require(actual[index], expected[index], where + (str(list(index)) if index else ""))


def _require(actual: Any, expected: Any, what: str) -> None:
    if actual != expected:
        raise AssertionError(f"{what} is {actual!r:.200}, not {expected!r:.200}")
