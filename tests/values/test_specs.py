import pickle
from collections import OrderedDict

import numpy as np
import pytest
from support.values import assert_same

from feedline.errors import SpecError
from feedline.values.elements import bytes_array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.specs import (
    DatasetSpec,
    RaggedTensorSpec,
    SparseTensorSpec,
    TensorSpec,
    as_dtype,
    check_value,
    conform,
    merge_specs,
    spec_of,
)

SPECS = [
    TensorSpec((), bytes),
    TensorSpec((), object),
    TensorSpec((), np.float64),
    TensorSpec(None, np.float64),
    TensorSpec((None,), np.float64),
    SparseTensorSpec((None,), np.float64),
    RaggedTensorSpec((2, None, 3), bytes),
    RaggedTensorSpec((2, None, 3), bytes, 1),
    RaggedTensorSpec((2, None, 3), bytes, 1, np.int32),
    DatasetSpec(OrderedDict(key=TensorSpec((1,), np.int64))),
]


@pytest.mark.parametrize("spec", SPECS)
def test_specs_compare_by_value(spec):
    copy = pickle.loads(pickle.dumps(spec))
    assert hash(copy) == hash(spec)
    assert [other for other in SPECS if other == copy] == [spec]
    assert spec.is_assignable_from(copy)
    assert spec.is_compatible_with(copy)


def test_spellings():
    assert TensorSpec([-1, np.int32(2)], "int32") == TensorSpec((None, 2), np.int32)
    for string in (bytes, str, "string", np.bytes_, np.object_, np.dtype("U3"), np.dtype(object)):
        assert as_dtype(string) is bytes
    assert repr(TensorSpec([None], bytes)) == "TensorSpec(shape=(None,), dtype=bytes)"
    assert str(SPECS[-1]) == "<key=int64[1]>*"
    with pytest.raises(SpecError, match=r"element\['a'\] must be a spec"):
        DatasetSpec({"a": np.int32})


def test_compatible_goes_both_ways_and_assignable_one():
    loose, exact = TensorSpec([None], np.int64), TensorSpec([2], np.int64)
    assert (loose.is_assignable_from(exact), exact.is_assignable_from(loose)) == (True, False)
    assert exact.is_compatible_with(loose)
    assert (exact.is_compatible_with([1, 2]), exact.is_compatible_with([1])) == (True, False)
    assert DatasetSpec({"a": exact}).is_compatible_with(DatasetSpec({"a": loose}))
    assert not DatasetSpec({"a": exact}).is_compatible_with(DatasetSpec({"b": exact}))


def test_merge():
    merged = merge_specs(spec_of((np.ones((1, 2)), [1])), spec_of((np.ones((3, 2)), 1)))
    assert merged == (TensorSpec((None, 2), np.float64), TensorSpec(None, np.int64))
    with pytest.raises(SpecError, match=r"element\['a'\].*int64.*bytes"):
        merge_specs(spec_of({"a": 1}), spec_of({"a": "1"}))
    with pytest.raises(SpecError, match="structures differ"):
        merge_specs(spec_of({"a": 1}), spec_of({"b": 1}))


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (TensorSpec((), np.int32), np.int64(1)),
        (TensorSpec((2,), np.float64), np.ones(3)),
        (TensorSpec((1,), bytes), b"a"),
        (TensorSpec((1,), bytes), bytes_array([None])),
        (TensorSpec((), np.int64), (np.int64(1),)),
        (TensorSpec(None, np.int64), RaggedTensor.constant([[1]])),
        (RaggedTensorSpec((None, 2), np.int64), RaggedTensor.constant([[1, 2], [3]])),
        (SparseTensorSpec((3,), np.int64), SparseTensor([[0]], [1], [2])),
        (DatasetSpec(TensorSpec((), np.int64)), np.int64(1)),
        ((TensorSpec((), np.int64),), np.int64(1)),
    ],
)
def test_check_value_names_the_leaf(spec, value):
    with pytest.raises(SpecError, match=r"element\['x'\]"):
        check_value({"x": spec}, {"x": value})


@pytest.mark.parametrize(
    ("spec", "value", "expected"),
    [
        (TensorSpec((), np.int32), 1, np.int32(1)),
        (TensorSpec((), np.float32), 0.1, np.float32(0.1)),
        (TensorSpec((), np.float32), np.inf, np.float32(np.inf)),
        (TensorSpec((), np.uint64), 2**64 - 1, np.uint64(2**64 - 1)),
        (TensorSpec((2,), np.uint64), [1, 2**64 - 1], np.array([1, 2**64 - 1], np.uint64)),
        (TensorSpec((None,), np.uint8), (1, 2.0), np.array([1, 2], np.uint8)),
        (TensorSpec((None, 4), np.int32), [], np.zeros((0, 4), np.int32)),
        (TensorSpec((), bytes), "é", "é".encode()),
        (TensorSpec((), bytes), bytearray(b"a"), b"a"),
        (TensorSpec(None, bytes), [], bytes_array([])),
        (TensorSpec((), object), {"a": 1}, {"a": 1}),
        ((TensorSpec((), bool), TensorSpec((), bytes)), [True, "a"], (np.True_, b"a")),
        (OrderedDict(a=TensorSpec((), bytes)), {"a": b""}, OrderedDict(a=b"")),
        (
            RaggedTensorSpec((None, None), np.int8, 1, np.int32),
            [[1], []],
            RaggedTensor(np.int8([1]), np.int32([0, 1, 1])),
        ),
        (
            SparseTensorSpec(None, np.int8),
            SparseTensor([[0]], [1], [2]),
            SparseTensor([[0]], np.int8([1]), [2]),
        ),
    ],
)
def test_conform(spec, value, expected):
    result = conform(spec, value)
    assert_same(result, expected)
    check_value(spec, result)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.int32, 1.5),
        (np.int32, np.nan),
        (np.int32, np.array([2**40])),
        (np.int64, 2**63),
        (np.int64, 2.0**63),
        (np.int64, 2**70),
        (np.uint8, -1),
        (np.float32, 1e300),
        (np.float32, 1j),
        (bool, 2),
        (np.int32, "1"),
        (np.int32, None),
        (bytes, 1),
        (bytes, [None]),
    ],
)
def test_conform_refuses_to_change_a_value(dtype, value):
    with pytest.raises(SpecError, match=r"element\[0\] should be"):
        conform((TensorSpec(None, dtype),), (value,))


def test_conform_copies_a_buffer_that_the_generator_reuses():
    buffer = np.zeros(2)
    assert not np.shares_memory(conform(TensorSpec((2,), np.float64), buffer), buffer)
