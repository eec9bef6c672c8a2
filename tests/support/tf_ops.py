"""Compares a use of `feedline.tf` with real TensorFlow: eagerly, traced, by row and by block."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

import feedline as fl
import feedline.tf as ours
from feedline.tf.core import blocks, structures, tracing
from feedline.tf.core.conversion import as_value
from feedline.values.spec_types import fits

ROWS = 3


def array(*shape, dtype="float32", low=-5, high=5):
    """An input. A size that is a range differs from row to row, alike in all inputs."""

    def make(rng, row):
        sizes = [size[row % len(size)] if isinstance(size, range) else size for size in shape]
        if dtype == "string":
            words = np.array([b"", b"a", b"b", b"Ab c", b"\xc3\xa9t\xc3\xa9", b"z\0"], object)
            return words[rng.integers(len(words), size=sizes), ...]
        if dtype == "bool":
            return np.asarray(rng.random(sizes) < 0.5)
        if "int" in dtype:
            return np.asarray(rng.integers(max(low, np.iinfo(dtype).min), high, sizes), dtype)
        values = rng.uniform(low, high, sizes)
        return np.asarray(
            values + 1j * rng.uniform(low, high, sizes) * ("complex" in dtype)
            if "complex" in dtype
            else values,
            dtype,
        )

    return make


def rows(*values):
    """An input whose rows are given: arrays, bytes, or feedline's ragged or sparse values."""
    return lambda rng, row: blocks.as_data(values[row % len(values)])


@dataclass
class Case:
    name: str
    function: Callable
    """Called as `function(tf, *inputs)` with either library."""
    inputs: list = field(default_factory=list)
    """Each is called as `make(rng, row)`; see `array` and `rows`."""
    tolerance: float = 1e-6
    """Relative and absolute, against TensorFlow. Rows and blocks must agree to the bit."""
    fails: bool = False
    """Whether both libraries must raise."""
    by_block: bool = False
    """Whether every op that it traces must have a batch rule."""
    same_static_shapes: bool = True
    """If false, the traced shapes need only be true, and not as well known as TensorFlow's."""


def case(name, function, *inputs, **settings):
    return Case(name, function, list(inputs), **settings)


def cases(table):
    """Decorates a test that takes `case`."""
    return pytest.mark.parametrize("case", table, ids=[each.name for each in table])


def _real(tf, data):
    if isinstance(data, fl.RaggedTensor):
        return tf.RaggedTensor.from_nested_row_splits(
            _real(tf, data.flat_values), data.nested_row_splits
        )
    if isinstance(data, fl.SparseTensor):
        return tf.SparseTensor(data.indices, _real(tf, data.values), data.dense_shape)
    return tf.constant(data, tf.string if data.dtype == object else None)


def _arrays(value):
    """A result of either library, or a kernel's data, as its kind and its arrays."""
    value = value.data if isinstance(value, tracing.Value) else value
    if hasattr(value, "nested_row_splits"):
        kind, parts = "ragged", [value.flat_values, *value.nested_row_splits]
    elif hasattr(value, "dense_shape"):
        kind, parts = "sparse", [value.indices, value.values, value.dense_shape]
    else:
        kind, parts = "dense", [value]
    parts = [blocks.as_data(each.numpy() if hasattr(each, "numpy") else each) for each in parts]
    return kind, list(map(np.asarray, parts))


def assert_same(found, expected, tolerance=0.0):
    assert len(found) == len(expected)
    for (kind, parts), (their_kind, their_parts) in zip(
        map(_arrays, found), map(_arrays, expected), strict=True
    ):
        assert (kind, len(parts)) == (their_kind, len(their_parts))
        for mine, theirs in zip(parts, their_parts, strict=True):
            assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
            if mine.dtype == object:
                assert mine.tolist() == theirs.tolist()
            elif tolerance and mine.dtype.kind in "fcV":
                wide = np.complex128 if mine.dtype.kind == "c" else np.float64
                np.testing.assert_allclose(
                    mine.astype(wide), theirs.astype(wide), tolerance, tolerance
                )
            else:
                np.testing.assert_array_equal(mine, theirs)


def _flat(result):
    return [leaf for leaf in structures.leaves(result) if leaf is not None]


def _trace(case, specs):
    def run(function, values):
        return tracing.as_values(function(ours, *values))

    return tracing.trace(case.function, specs, run)


def _input_specs(elements):
    """The inputs' types as the rows show them, and with all sizes unknown."""
    alike = []
    for column in zip(*elements, strict=True):
        specs = [as_value(data).spec for data in column]
        sizes = zip(*[spec.shape for spec in specs], strict=True)
        alike.append(specs[0].with_shape([s[0] if len(set(s)) == 1 else None for s in sizes]))
    return alike, [spec.with_shape([None] * len(spec.shape)) for spec in alike]


def _real_shapes(tf, case, specs):
    def real(spec):
        dtype = tf.string if spec.dtype is bytes else spec.dtype
        return getattr(tf, type(spec).__name__)(spec.shape, dtype, *spec.arguments()[2:])

    function = tf.function(lambda *inputs: case.function(tf, *inputs), autograph=True)
    outputs = _flat(function.get_concrete_function(*map(real, specs)).structured_outputs)
    return [None if each.shape.rank is None else tuple(each.shape) for each in outputs]


def _check_traced(traced, elements, eager):
    program = traced.program
    by_row = [program.run(element) for element in elements]
    for found, expected in zip(by_row, eager, strict=True):
        assert_same(found, expected)
        for data, value in zip(found, tracing.values_in(traced.result), strict=True):
            assert fits(tuple(data.shape), value.spec.shape), "the static shape is untrue"
    # Each input comes as a list, in its densest form, and as shared by rows that are all alike.
    lists = [[blocks.as_leaf(data) for data in each] for each in zip(*elements, strict=True)]
    forms = [(lists, by_row), (list(map(_densest, lists)), by_row)]
    for shared in range(len(lists)):
        alike = [_densest(each[:1] * ROWS) for each in lists]
        alike[shared] = blocks.Shared(elements[0][shared])
        forms.append((alike, by_row[:1] * ROWS))
    for inputs, expected in forms:
        outputs = [blocks.rows_of(each, ROWS) for each in program.run_block(ROWS, inputs)]
        assert_same([*itertools.chain(*zip(*outputs, strict=True))], [*itertools.chain(*expected)])


def _densest(column):
    if (whole := blocks.as_stacked(column, ROWS)) is not None:
        return whole
    flat = blocks.as_uneven(column)
    return column if flat is None else blocks.uneven(*flat)


def check(case, tf=None):
    """Given no TensorFlow, it only checks that feedline's ways of running agree."""
    rng = np.random.default_rng(0)
    elements = [[make(rng, row) for make in case.inputs] for row in range(ROWS)]
    alike, unknown = _input_specs(elements)
    if case.fails:
        if tf is not None:
            with pytest.raises((tf.errors.OpError, TypeError, ValueError, IndexError)):
                case.function(tf, *[_real(tf, data) for data in elements[0]])
        with pytest.raises((TypeError, ValueError)):
            case.function(ours, *map(as_value, elements[0]))
        with pytest.raises((TypeError, ValueError)):
            _trace(case, alike).program.run(elements[0])
        return
    eager = [
        tracing.values_in(tracing.as_values(case.function(ours, *map(as_value, each))))
        for each in elements
    ]
    traced = _trace(case, alike)
    if tf is not None:
        for element, found in zip(elements, eager, strict=True):
            expected = _flat(case.function(tf, *[_real(tf, data) for data in element]))
            expected = [e if tf.is_tensor(e) else tf.constant(e) for e in expected]
            assert_same(found, expected, case.tolerance)
        if case.same_static_shapes:
            shapes = [value.spec.shape for value in tracing.values_in(traced.result)]
            for mine, theirs in zip(shapes, _real_shapes(tf, case, alike), strict=True):
                assert fits(mine, theirs, strict=True), f"TensorFlow knows {theirs}, not {mine}"
    if case.by_block:
        assert [call.op.name for call in traced.program.all_calls() if not call.op.batch] == []
    _check_traced(traced, elements, eager)
    try:
        traced = _trace(case, unknown)
    except (TypeError, ValueError):
        if tf is not None:  # Some ops need a static size, but only those that do in TensorFlow.
            with pytest.raises((TypeError, ValueError)):
                _real_shapes(tf, case, unknown)
    else:
        _check_traced(traced, elements, eager)
