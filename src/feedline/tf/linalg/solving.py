"""Inverses, determinants and decompositions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.tf.core.api import api
from feedline.tf.core.conversion import DTypeError, convert_to_tensor, of_one_type, static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import Dims, broadcast, merged
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.linalg import matrices
from feedline.tf.linalg.matrices import matrix_sizes, on_last_axes
from feedline.tf.math.casting import cast

_RULE = on_last_axes(2)


def _floats(value: Any) -> Tensor:
    tensor = convert_to_tensor(value)
    if tensor.dtype.name not in ("float32", "float64", "complex64", "complex128"):
        raise DTypeError(f"floats of 32 or 64 bits are needed, not {tensor.dtype.name}")
    return tensor


def _square(x: Value) -> tuple[Dims, Any]:
    """The leading sizes, and the size of the square matrices."""
    leading, rows, columns = matrix_sizes(x.dims)
    return leading, *(merged((rows,), (columns,)) or ())  # type: ignore[return-value]


def _square_shape(x: Value) -> Any:
    leading, size = _square(x)
    return (*leading, size, size)


def _several(shapes: Callable[..., Any], count: int) -> Callable[..., Any]:
    """The rule for so many results of the input's type."""

    def specs(x: Value, **attributes: Any) -> Any:
        return tuple(map(x.spec.with_shape, shapes(x, **attributes) if x.shape else [None] * count))

    return specs


_INV = Op("inv", np.linalg.inv, shape=_square_shape, batch=_RULE)
_DET = Op("det", np.linalg.det, shape=lambda x: _square(x)[0], batch=_RULE)
_CHOLESKY = Op("cholesky", np.linalg.cholesky, shape=_square_shape, batch=_RULE)
_SLOGDET = Op(
    "slogdet", np.linalg.slogdet, spec=_several(lambda x: [_square(x)[0]] * 2, 2), batch=_RULE
)
_EIGH = Op(
    "eigh",
    np.linalg.eigh,
    spec=_several(lambda x: [_square_shape(x)[:-1], _square_shape(x)], 2),
    batch=_RULE,
)


@api
def inv(input: Any, adjoint: bool = False) -> Any:
    return _INV(_floats(matrices.adjoint(input) if adjoint else input))


@api
def det(input: Any) -> Any:
    return _DET(_floats(input))


class LogMatrixDeterminant(NamedTuple):
    sign: Any
    log_abs_determinant: Any


@api
def slogdet(input: Any) -> Any:
    return LogMatrixDeterminant(*_SLOGDET(_floats(input)))


@api
def cholesky(input: Any) -> Any:
    """A matrix that is not positive definite is an error, where TensorFlow gives NaNs."""
    return _CHOLESKY(_floats(input))


@api
def eigh(tensor: Any) -> Any:
    """The sign of each eigenvector is arbitrary, and may not be TensorFlow's."""
    return _EIGH(_floats(tensor))


@api
def eigvalsh(tensor: Any) -> Any:
    return eigh(tensor)[0]


def _solve(matrix: Any, rhs: Any) -> Any:
    if matrix.ndim != rhs.ndim:
        raise ValueError(f"the shapes {matrix.shape} and {rhs.shape} must have one rank")
    return np.linalg.solve(matrix, rhs)


def _solved_shape(matrix: Value, rhs: Value) -> Any:
    (leading, size), (others, rows, columns) = _square(matrix), matrix_sizes(rhs.dims)
    return (*broadcast(leading, others), *(merged((size,), (rows,)) or ()), columns)


_SOLVE = Op("solve", _solve, shape=_solved_shape, batch=_RULE)


@api
def solve(matrix: Any, rhs: Any, adjoint: bool = False) -> Any:
    matrix, rhs = of_one_type(matrix, rhs)
    return _SOLVE(_floats(matrices.adjoint(matrix) if adjoint else matrix), rhs)


@api
def triangular_solve(matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False) -> Any:
    return solve(matrices.band_part(matrix, *((-1, 0) if lower else (0, -1))), rhs, adjoint)


@api
def cholesky_solve(chol: Any, rhs: Any) -> Any:
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def _svd(x: Any, is_full: bool) -> Any:
    left, values, right = np.linalg.svd(x, is_full)
    return values, left, right.conj().swapaxes(-1, -2)


def _svd_shapes(x: Value, is_full: bool) -> Any:
    leading, rows, columns = matrix_sizes(x.dims)
    least = None if None in (rows, columns) else min(rows, columns)
    return [(*leading, least), *[(*leading, n, n if is_full else least) for n in (rows, columns)]]


_SVD = Op("svd", _svd, spec=_several(_svd_shapes, 3), batch=_RULE)


@api
def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """The signs of each pair of singular vectors are arbitrary, and may not be TensorFlow's."""
    values, left, right = _SVD(_floats(tensor), is_full=bool(full_matrices))
    values = cast(values, values.dtype.real_dtype)
    return (values, left, right) if compute_uv else values


def _pinv(x: Any, rcond: float | None) -> Any:
    return np.linalg.pinv(
        x, 10 * max(x.shape[-2:]) * np.finfo(x.dtype).eps if rcond is None else rcond
    )


def _pinv_shape(x: Value, rcond: float | None) -> Any:
    leading, rows, columns = matrix_sizes(x.dims)
    return (*leading, columns, rows)


_PINV = Op("pinv", _pinv, shape=_pinv_shape)


@api
def pinv(a: Any, rcond: Any = None, validate_args: bool = False) -> Any:
    return _PINV(_floats(a), rcond=static(rcond, "rcond"))
