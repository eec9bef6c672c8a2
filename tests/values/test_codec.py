import sys
from collections import OrderedDict, defaultdict, namedtuple
from decimal import DecimalTuple
from fractions import Fraction
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.values import assert_same

from feedline import limits
from feedline.values.codec import decode_value, encode_value
from feedline.values.elements import bytes_array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.specs import DatasetSpec, RaggedTensorSpec, SparseTensorSpec, TensorSpec

Pair = namedtuple("Pair", "left right")

# The stored fixture holds this list. Add new cases to MORE.
STORED = [
    *(None, True, -1, 2**64 - 1, 2**64, -(2**100), 0.1, 1j, "é\ud800", b"\0", bytearray(b"a")),
    *([1, [2]], (1, (2,)), {"b": 1, "a": {}}, {1: 2, (3,): None}, OrderedDict(b=1, a=2)),
    *(defaultdict(list, a=[1]), {3, "a"}, frozenset({b"a"}), DecimalTuple(0, (1,), 2)),
    *(np.float32(0.1), np.True_, np.arange(6, dtype=np.int16).reshape(2, 3), np.dtype("f2")),
    bytes_array([b"a\0", b""]).reshape(2, 1),
    RaggedTensor.constant([[[1], []], []]),
    SparseTensor([[0, 1]], [b"a"], [2, 2]),
    DatasetSpec({"a": (TensorSpec(None, bytes), SparseTensorSpec([None], np.int8))}),
    RaggedTensorSpec([2, None, 3], object, 1, np.int32),
]
MORE = [
    *[np.ones((2, 1), code) for code in [*"?bhilBHILefdFD", "S3", "U3", "V3", ">i4", "M8[ns]"]],
    *(np.zeros((0, 3)), np.array(1), np.arange(6).reshape(2, 3).T, np.timedelta64(1, "s")),
    *(np.bytes_(b""), np.str_(""), np.str_("a"), np.array(None), bytes_array([(1,), [2], {}])),
    np.ones(2, [("a", "i4"), ("b", [("c", "f4", (2,))])]),
    [2**70, 1],
    Pair(1, Pair(2, 3)),
]


@pytest.mark.parametrize("value", STORED + MORE, ids=lambda value: type(value).__name__)
def test_round_trip(value):
    decoded = decode_value(encode_value(value))
    assert_same(decoded, value)
    if isinstance(value, np.ndarray):
        assert decoded.flags.writeable


def test_the_stored_format_does_not_change():
    stored = Path(__file__).with_name("values-v1.bin").read_bytes()
    assert_same(decode_value(stored), STORED)
    assert encode_value(STORED) == stored


def test_a_uniform_row_length_is_kept():
    ragged = RaggedTensor.from_uniform_row_length([1, 2], 2)
    assert decode_value(encode_value(ragged)).shape == (1, 2)


def test_an_unknown_namedtuple_is_rebuilt_without_importing():
    data = encode_value([namedtuple("Local", "a b", module="this")(1, 2)] * 2)
    first, second = decode_value(data)
    assert (type(first).__name__, first._asdict()) == ("Local", {"a": 1, "b": 2})
    assert type(first) is type(second)
    assert encode_value([first, second]) == data
    assert "this" not in sys.modules


def test_other_objects_need_a_stand_in():
    value = {"a": bytes_array([Fraction(1, 3)])}
    with pytest.raises(TypeError, match=r"fractions\.Fraction"):
        encode_value(value)
    data = encode_value(value, lambda fraction: fraction.as_integer_ratio())
    assert_same(decode_value(data, lambda ratio: Fraction(*ratio)), value)
    with pytest.raises(ValueError, match="not plain data"):
        decode_value(data)
    with pytest.raises(KeyError):
        decode_value(data, {}.__getitem__)


def test_every_cut_is_refused():
    data = encode_value(STORED)
    for length in range(len(data)):
        with pytest.raises(ValueError, match="stored"):
            decode_value(data[:length])


@settings(max_examples=1000)
@given(st.integers(0, 10**6), st.integers(0, 255))
def test_a_changed_byte_raises_nothing_but_value_error(place, byte):
    data = bytearray(encode_value(STORED))
    data[place % len(data)] = byte
    try:
        decoded = decode_value(bytes(data))
    except ValueError:
        return
    assert len(decoded) <= len(data)


@pytest.mark.parametrize(
    "tree",
    [
        [12, "|O8", [1], bytes(8)],
        [12, "O", [1], bytes(8)],
        [12, [8, ["a", "|O8", [], 0]], [1], bytes(8)],
        [12, "<i8", [2**40], bytes(8)],
        [12, "<i8", [-1], bytes(8)],
        [10, 2**40],
        [5, "os", "system", "a;b", 1],
        [5, "os", "not a name", "a", 1],
        [4, "not callable"],
        [14, [0, 1], [0, 0, 5], None],
        [15, [0, [0, 7]], [0, 1], [0, 2]],
        [17, "eval"],
        [99],
        msgpack.ExtType(1, b""),
    ],
)
def test_malformed_values_are_refused(tree):
    with pytest.raises(ValueError, match="cannot be read"):
        decode_value(b"FLV\1" + msgpack.packb(tree))


def test_a_later_version_is_named():
    with pytest.raises(ValueError, match="version 2"):
        decode_value(b"FLV\2\0")


def test_limits_hold_in_both_directions(monkeypatch):
    deep = [[[[bytes(100)]]]]
    data = encode_value(deep)
    for name, limit in (("max_nesting", 2), ("max_inflated_bytes", 50)):
        with monkeypatch.context() as patch:
            patch.setattr(limits, name, limit)
            for function, argument in ((encode_value, deep), (decode_value, data)):
                with pytest.raises(ValueError, match=name):
                    function(argument)
    with pytest.raises(ValueError, match="cannot be read"):
        decode_value(b"FLV\1" + b"\x92\0" * 100_000)
