"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays import expand_dims, squeeze
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import Shared, as_stacked
from feedline.tf.core.conversion import of_one_type, require_kind, static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import Dims, axis_in, broadcast, merged
from feedline.tf.core.value import Value
from feedline.tf.linalg.matrices import matrix_transpose, on_last_axes

_WORTH_PLANNING = 1 << 14
"""From this many multiplications on, `np.einsum` gains by looking for matrix products."""


def _in_order(*arrays: Any) -> list[Any]:
    """NumPy rounds differently for each layout in memory, and rows and blocks must agree."""
    return [np.asarray(each, order="C") for each in arrays]


def _product_shape(a: Dims, b: Dims) -> Dims:
    if len(a) < 2 or len(b) < 2:
        raise ValueError(f"matrices are needed, not the shapes {a} and {b}")
    merged(a[-1:], b[-2:-1])
    return (*broadcast(a[:-2], b[:-2]), a[-2], b[-1])


def _matmul(a: Any, b: Any) -> Any:
    if a.ndim < 2 or b.ndim < 2:
        _product_shape(a.shape, b.shape)
    return np.matmul(*_in_order(a, b))


def _matmul_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    arrays: list[Any] = [
        x.data[None] if type(x) is Shared else as_stacked(x, count) for x in inputs
    ]
    if any(each is None or each.ndim < 3 for each in arrays):
        return None
    rank = max(each.ndim for each in arrays)
    return kernel(*[each[(slice(None), *[None] * (rank - each.ndim))] for each in arrays])


_MATMUL = Op(
    "matmul", _matmul, shape=lambda a, b: _product_shape(a.dims, b.dims), batch=_matmul_rows
)


def _oriented(matrix: Any, transpose: bool, adjoint: bool) -> Any:
    if transpose and adjoint:
        raise ValueError("a matrix can be transposed or made adjoint, but not both")
    return matrix_transpose(matrix, conjugate=adjoint) if transpose or adjoint else matrix


@api
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
) -> Any:
    a, b = of_one_type(a, b)
    require_kind(a, "iufc", "matmul")
    unsupported("matmul", output_type=output_type is not None and a.dtype != output_type)
    return _MATMUL(_oriented(a, transpose_a, adjoint_a), _oriented(b, transpose_b, adjoint_b))


@api
def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
) -> Any:
    return squeeze(matmul(a, expand_dims(b, -1), transpose_a, adjoint_a=adjoint_a), -1)


def _contracted(a: Dims, b: Dims, axes: Any) -> tuple[list[int], list[int]]:
    if isinstance(axes, int):
        if not 0 <= axes <= min(len(a), len(b)):
            raise ValueError(f"the shapes {a} and {b} cannot be summed over {axes} axes")
        axes = range(-axes, 0), range(axes)
    first, second = (
        [axis_in(axis, len(sizes)) for axis in each]
        for each, sizes in zip(axes, (a, b), strict=True)
    )
    merged(tuple(a[axis] for axis in first), tuple(b[axis] for axis in second))
    return first, second


def _tensordot_shape(a: Value, b: Value, axes: Any) -> Any:
    pairs = zip((a.dims, b.dims), _contracted(a.dims, b.dims, axes), strict=True)
    return [size for sizes, gone in pairs for axis, size in enumerate(sizes) if axis not in gone]


def _tensordot(a: Any, b: Any, axes: Any) -> Any:
    a, b = _in_order(a, b)
    return np.tensordot(a, b, _contracted(a.shape, b.shape, axes))


_TENSORDOT = Op("tensordot", _tensordot, shape=_tensordot_shape)


@api
def tensordot(a: Any, b: Any, axes: Any) -> Any:
    a, b = of_one_type(a, b)
    require_kind(a, "iufc", "tensordot")
    if not isinstance(axes := static(axes, "axes"), int):
        axes = tuple(tuple(each) if isinstance(each, list) else (each,) for each in axes)
    return _TENSORDOT(a, b, axes=axes)


def _einsum_sizes(equation: str, shapes: Sequence[Dims]) -> tuple[dict[str, Any], Any]:
    """The size for each letter, and the result's shape."""
    given, arrow, result = equation.partition("->")
    letters: dict[str, Any] = {}
    spread: Dims = ()
    for term, shape in zip(given.split(","), shapes, strict=True):
        before, dots, after = term.partition("...")
        end = len(shape) - len(after)
        if end < len(before) or (end > len(before) and not dots):
            raise ValueError(f"{term!r} does not name the axes of the shape {shape}")
        spread = broadcast(spread, shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            (letters[letter],) = merged((letters.get(letter),), (size,)) or ()
    if not arrow:
        result = "..." + "".join(sorted(each for each in letters if given.count(each) == 1))
    before, dots, after = result.partition("...")
    if not letters.keys() >= set(before + after) or (spread and not dots):
        raise ValueError(f"the result of {equation!r} does not match its operands")
    return letters, (*map(letters.get, before), *spread, *map(letters.get, after))


def _einsum(*arrays: Any, equation: str) -> Any:
    letters, shape = _einsum_sizes(equation, [each.shape for each in arrays])
    is_large = max(math.prod(letters.values()), math.prod(shape)) >= _WORTH_PLANNING
    return np.einsum(equation, *_in_order(*arrays), optimize=is_large)


_EINSUM = Op(
    "einsum",
    _einsum,
    shape=lambda *xs, equation: _einsum_sizes(equation, [each.dims for each in xs])[1],
)


@api
def einsum(equation: str, *inputs: Any, optimize: Any = "greedy") -> Any:
    tensors = of_one_type(*inputs)
    require_kind(tensors[0], "iufc", "einsum")
    return _EINSUM(*tensors, equation=equation.replace(" ", ""))


def _cross(a: Any, b: Any) -> Any:
    if a.shape != b.shape or a.shape[-1:] != (3,):
        raise ValueError(f"one shape that ends in 3 is needed, not {a.shape} and {b.shape}")
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead]


_CROSS = Op(
    "cross", _cross, shape=lambda a, b: merged(a.spec.shape, b.spec.shape), batch=on_last_axes(1)
)


@api
def cross(a: Any, b: Any) -> Any:
    a, b = of_one_type(a, b)
    require_kind(a, "iuf", "cross")
    return _CROSS(a, b)
