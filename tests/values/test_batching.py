from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.values import assert_same, dtypes, fixed_shapes, kinds, random_leaf, rngs

from feedline import limits
from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.batching import (
    batch_spec,
    ragged_batch_spec,
    sparse_stack,
    stack,
)
from feedline.values.collating import ragged_stack
from feedline.values.elements import shared
from feedline.values.padding import Padding
from feedline.values.ragged import RaggedTensor
from feedline.values.rows import (
    concat_rows,
    num_rows,
    pad_rows,
    slice_rows,
    take_rows,
    unbatch_spec,
    unstack,
)
from feedline.values.sparse import SparseTensor
from feedline.values.specs import TensorSpec, check_value, merge_specs, spec_of

Pair = namedtuple("Pair", "left right")


def arrays_in(value):
    for leaf in nest.flatten(value):
        if isinstance(leaf, RaggedTensor):
            yield from (leaf.flat_values, *leaf.nested_row_splits)
        elif isinstance(leaf, SparseTensor):
            yield from (leaf.indices, leaf.values, leaf.dense_shape)
        elif isinstance(leaf, np.ndarray):
            yield leaf


def assert_fresh(result, source):
    for array in arrays_in(result):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in arrays_in(source))


@given(rngs, kinds, fixed_shapes, dtypes, st.integers(1, 5))
def test_row_functions_agree_with_stack(rng, kind, shape, dtype, count):
    elements = [
        shared(OrderedDict(z=Pair(random_leaf(rng, kind, shape, dtype), ()), a={"n": np.int8(n)}))
        for n in range(count)
    ]
    batch = stack(elements)
    assert_fresh(batch, tuple(elements))
    assert num_rows(batch) == count
    rows = unstack(batch)
    if kind != "sparse":
        assert_same(rows, elements)
    assert_same(stack(rows), batch)
    assert_same(unstack(batch, 1, 3), rows[1:3])

    picks = rng.integers(-count, count, 4)
    taken = take_rows(shared(batch), picks)
    assert_same(taken, stack([rows[pick] for pick in picks]))
    assert_fresh(taken, batch)
    cut = int(rng.integers(count + 1))
    joined = concat_rows([slice_rows(batch, 0, cut), slice_rows(batch, cut, count)])
    assert_same(joined, batch)
    assert_fresh(joined, batch)
    padded = pad_rows(batch, count + 2)
    assert num_rows(padded) == count + 2
    assert_same(slice_rows(padded, 0, count), batch)
    assert num_rows(take_rows(batch, [])) == 0

    spec = spec_of(elements[0])
    for element in elements:
        spec = merge_specs(spec, spec_of(element))
    check_value(batch_spec(spec, count), batch)
    assert unbatch_spec(batch_spec(spec, None)) == spec


def test_strings_keep_every_byte():
    strings = [bytes(4096), b"end\0", b"\xff\xfe", b""]
    assert stack(strings).tolist() == strings
    assert Padding()([strings, strings[:1]]).tolist() == [strings, [strings[0], b"", b"", b""]]


def test_other_objects_become_an_object_array():
    things = [None, {1}, range(3), [{"a": 1}]]
    batch = stack(things)
    assert batch.shape == (4,)
    assert all(row is thing for row, thing in zip(unstack(batch), things, strict=True))


def test_padding_rows_are_blank():
    batch = (np.array([b"a"], object), np.ones((1, 2)), RaggedTensor.constant([[1]]))
    strings, numbers, ragged = pad_rows(batch, 2)
    assert (strings.tolist(), numbers.tolist()) == ([b"a", b""], [[1, 1], [0, 0]])
    assert ragged.to_list() == [[1], []]
    with pytest.raises(ValueError, match="cannot be padded"):
        pad_rows(batch, 0)


def test_sparse_entries_need_not_be_in_row_order():
    batch = SparseTensor([[1, 0], [0, 1]], [5, 6], [2, 2])
    assert [row.to_dense().tolist() for row in unstack(batch)] == [[0, 6], [5, 0]]
    assert take_rows(batch, [1, 1]).to_dense().tolist() == [[5, 0], [5, 0]]
    with pytest.raises(IndexError):
        take_rows(batch, [2])


@pytest.mark.parametrize("batcher", [stack, lambda elements: Padding()(elements), ragged_stack])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.float32(1), np.float64(1)),
        (np.ones(2, np.int32), np.ones(2, np.int64)),
        (np.int64(1), b"1"),
        (np.int64(1), object()),
        (np.array([b"a"], object), np.array([1])),
    ],
)
def test_dtypes_are_never_promoted(batcher, first, second):
    with pytest.raises(SpecError, match=r"element\['x'\].*one dtype"):
        batcher([{"x": first}, {"x": second}])


def test_an_empty_list_goes_with_any_dtype():
    assert Padding()([[], [b"a"]]).tolist() == [[b""], [b"a"]]
    assert ragged_stack([[], [1]]).dtype == np.int64


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([{"x": np.ones(1)}, {"x": np.ones(2)}], r"element\['x'\].*\(1,\).*\(2,\).*padded_batch"),
        ([{"x": 1}, {"y": 1}], "structures differ"),
        ([{"x": 1}, {"x": 1, "y": 1}], "structures differ"),
        ([(1, 2), (1,)], "structures differ"),
        ([1, (1,)], "structures differ"),
        ([(1,), {0: 1}], "structures differ"),
        ([], "at least one"),
    ],
)
def test_stack_says_what_differs(elements, message):
    with pytest.raises(ValueError, match=message):
        stack(elements)


def test_rows_must_exist_and_agree():
    with pytest.raises(ValueError, match=r"element\['a'\] has 1 but element\['b'\] has 2"):
        num_rows({"a": np.ones(1), "b": np.ones(2)})
    with pytest.raises(ValueError, match=r"element\[1\] is a single bytes"):
        unstack((np.ones(3), b"abc"))
    with pytest.raises(SpecError, match="no rows"):
        unbatch_spec(TensorSpec((), bytes))


@pytest.mark.parametrize(
    "shapes", [3, [3], {"a": 3, "b": (3,)}, {"a": np.array([3]), "b": [np.int32(3)]}]
)
def test_padded_shapes_in_loose_forms(shapes):
    padding = Padding(shapes, {"a": -1, "b": "pad"})
    element = {"a": np.array([1], np.int32), "b": np.array([b"x"], object)}
    batch = padding([element])
    assert (batch["a"].tolist(), batch["b"].tolist()) == ([[1, -1, -1]], [[b"x", b"pad", b"pad"]])
    assert padding.spec(spec_of(element), 1) == spec_of(batch)


@pytest.mark.parametrize(
    ("shapes", "values", "message"),
    [
        (1, None, r"element\[0\] has shape \(2,\), which does not fit"),
        ([None, None], None, "does not fit"),
        (([2], [2]), None, "padded_shapes do not match"),
        ([[2]], None, "needs a tuple or dict"),
        (None, 0.5, "0.5 would change"),
        (None, 256, "256 would change"),
        (None, b"", "padding_values does not suit"),
        (None, [1, 2], "must be a scalar"),
        (2**40, None, "max_padded_bytes"),
    ],
)
def test_padding_refuses(shapes, values, message):
    with pytest.raises((ValueError, SpecError), match=message):
        Padding(shapes, values)([(np.ones(2, np.uint8),)])


def test_the_padding_limit_is_read_when_used(monkeypatch):
    monkeypatch.setattr(limits, "max_padded_bytes", 8)
    with pytest.raises(ValueError, match="max_padded_bytes"):
        Padding()([np.ones(2)])


def test_ragged_stack_gives_one_type_whatever_meets_in_a_batch():
    expected = ragged_batch_spec((TensorSpec((None, 2), np.float64), TensorSpec((), bytes)), None)
    for lengths in ([1, 1], [0, 3], [0]):
        batch = ragged_stack([(np.ones((n, 2)), b"id") for n in lengths])
        check_value(expected, batch)
        assert batch[0].ragged_rank == 2


def test_sparse_stack_needs_arrays_that_fit():
    with pytest.raises(ValueError, match="does not fit row_shape"):
        sparse_stack([np.ones(3)], [2])
    with pytest.raises(SpecError, match="single arrays"):
        sparse_stack([(np.ones(3),)], [3])
