"""Encoding many rows at once gives the bytes, and decoding the values, of going one by one."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import feedline as fl
from feedline.testing.equality import assert_equal
from feedline.values import columns
from feedline.values.alike_values import decode_alike, encode_alike
from feedline.values.codec import decode_value, encode_value

RNG = np.random.default_rng(0)
Pair = namedtuple("Pair", "first second")


def numbers(dtype, *shape):
    return (RNG.normal(size=(20, *shape)) * 100).astype(np.int64).astype(dtype)


BATCHES = {
    "scalars": numbers(np.int64),
    "bools": numbers(np.int8, 3) > 0,
    "dict": {"b": numbers(np.float32, 2, 3), "a": numbers(np.int8) > 0, 3: numbers(np.complex64)},
    "nested": (numbers(np.uint8, 300), {"x": (numbers(np.float16),), "y": ()}),
    "strided": numbers(np.int32, 4, 6)[:, ::-1, ::2],
}


@pytest.mark.parametrize("name", BATCHES)
def test_alike_rows(name):
    column = columns.from_batch(BATCHES[name], 20)
    records = list(map(encode_value, columns.rows(column)))
    assert encode_alike(column) == records
    if name != "nested":  # An empty tuple has no column of its own.
        assert encode_alike(columns.rows(column)) == records
        assert list(map(encode_value, columns.rows(decode_alike(records, None)))) == records


@pytest.mark.parametrize(
    "odd",
    [
        {"a": np.uint32(1), "b": np.int8([1, 2])},
        {"c": np.int32(1), "b": np.int8([1, 2])},
        {"b": np.int8([1, 2]), "a": np.int32(1)},
        {"a": np.int32(1), "b": np.int8([1, 2, 3])},
        OrderedDict(a=np.int32(1), b=np.int8([1, 2])),
        Pair(np.int32(1), b"x"),
    ],
)
def test_one_row_of_another_type_is_noticed(odd, tmp_path):
    rows = [{"a": np.int32(n), "b": np.int8([n, 2])} for n in range(40)]
    rows[33] = odd
    assert encode_alike(rows) is None
    assert decode_alike(list(map(encode_value, rows)), None) is None
    cached = fl.Dataset.range(40).map(lambda n: rows[n]).cache(tmp_path)
    for found in list(cached.prefetch()), list(cached.prefetch()):
        assert_equal(tuple(found), tuple([decode_value(encode_value(row)) for row in rows]))
