"""Ops on the parts of matrices, which are the last two axes of a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.creating import full
from feedline.tf.arrays.rules import as_flat, shared_if_alike
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import BatchRule, Kernel, Shared, as_stacked, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, of_one_type, static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import Dims, merged
from feedline.tf.core.value import Value
from feedline.tf.math import reduce_sum


def on_last_axes(axes: int, varying: int | None = None) -> BatchRule:
    """The batch rule of a kernel that works on so many last axes. `varying` is as in `stacked`."""

    def rule(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        leading = inputs[:varying]
        others = [shared_if_alike(each, count) for each in inputs[len(leading) :]]
        if any(type(each) is not Shared for each in others):
            return None
        arrays: list[Any] = [as_stacked(each, count) for each in leading]
        splits = None
        if any(each is None for each in arrays):
            flat: list[Any] = [as_flat(each, count) for each in leading]
            if any(each is None or not np.array_equal(each[1], flat[0][1]) for each in flat):
                return None
            arrays, splits = [each[0] for each in flat], flat[0][1]
        if any(each.ndim <= axes for each in arrays):
            return None
        results = kernel(*arrays, *[each.data for each in others], **attributes)
        if splits is None:
            return results
        is_single = isinstance(results, np.ndarray)
        return uneven(results, splits) if is_single else [uneven(x, splits) for x in results]

    return rule


def matrix_sizes(shape: Dims) -> tuple[Dims, Any, Any]:
    """The leading sizes, the rows and the columns."""
    if len(shape) < 2:
        raise ValueError(f"matrices are needed, not the shape {shape}")
    return shape[:-2], shape[-2], shape[-1]


def _transposed_shape(x: Value, conjugate: bool) -> Any:
    leading, rows, columns = matrix_sizes(x.dims)
    return (*leading, columns, rows)


_MATRIX_TRANSPOSE = Op(
    "matrix_transpose",
    # A copy, so that a constant is laid out for `matmul` once.
    lambda x, conjugate: (x.conj() if conjugate else x).swapaxes(-1, -2).copy(),
    shape=_transposed_shape,
    batch=on_last_axes(2),
)


@api
def matrix_transpose(a: Any, name: Any = None, conjugate: bool = False) -> Any:
    tensor = convert_to_tensor(a)
    return _MATRIX_TRANSPOSE(tensor, conjugate=bool(conjugate) and tensor.dtype.is_complex)


@api
def adjoint(matrix: Any) -> Any:
    return matrix_transpose(matrix, conjugate=True)


def _band_part(x: Any, lower: Any, upper: Any) -> Any:
    _, rows, columns = matrix_sizes(x.shape)
    below, above = int(lower.item()), int(upper.item())
    if below > rows or above > columns:
        raise ValueError(f"a band of {below} and {above} is wider than {rows} by {columns}")
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    is_kept = ((offsets >= -below) | (below < 0)) & ((offsets <= above) | (above < 0))
    return np.where(is_kept, x, np.zeros((), x.dtype))


_BAND_PART = Op("band_part", _band_part, batch=on_last_axes(2, 1))


@api
def band_part(input: Any, num_lower: Any, num_upper: Any) -> Any:
    widths = as_integers(num_lower, "num_lower"), as_integers(num_upper, "num_upper")
    return _BAND_PART(convert_to_tensor(input), *widths)


def _one_diagonal(op: str, k: Any) -> int:
    offsets = np.ravel(static(k, "k"))
    unsupported(f"linalg.{op}", k=len(set(offsets)) != 1)
    return int(offsets[0])


def _diagonal_length(rows: int | None, columns: int | None, k: int) -> int | None:
    if rows is None or columns is None:
        return None
    if k and not -rows < k < columns:
        raise ValueError(f"a matrix of {rows} by {columns} has no diagonal {k}")
    return min(rows + min(k, 0), columns - max(k, 0))


def _write_diagonal(matrix: Any, diagonal: Any, k: int) -> Any:
    leading, rows, columns = matrix_sizes(matrix.shape)
    merged((*leading, _diagonal_length(rows, columns, k)), diagonal.shape)
    places = np.arange(diagonal.shape[-1])
    matrix[..., places - min(k, 0), places + max(k, 0)] = diagonal
    return matrix


def _diag_shape(sizes: Dims, k: int, rows: int, columns: int) -> Any:
    if not sizes:
        raise ValueError("a diagonal cannot be a scalar")
    *leading, length = sizes
    if length is None:
        return (*leading, *[None if size == -1 else size for size in (rows, columns)])
    if rows == columns == -1:
        return (*leading, length + abs(k), length + abs(k))
    least = length - min(k, 0), length + max(k, 0)
    return (*leading, least[0] if rows == -1 else rows, least[1] if columns == -1 else columns)


_DIAG = Op(
    "diag",
    lambda x, padding, k, **sizes: _write_diagonal(
        full(_diag_shape(x.shape, k, **sizes), padding), x, k
    ),
    shape=lambda x, padding, **attributes: _diag_shape(x.dims, **attributes),
    batch=on_last_axes(1, 1),
)


@api
def diag(
    diagonal: Any,
    name: Any = None,
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Any:
    tensor = convert_to_tensor(diagonal)
    padding = bool(padding_value) if tensor.dtype.is_bool else padding_value
    return _DIAG(
        tensor,
        convert_to_tensor(padding, tensor.dtype),
        k=_one_diagonal("diag", k),
        rows=static(num_rows, "num_rows"),
        columns=static(num_cols, "num_cols"),
    )


def _diag_part_shape(sizes: Dims, k: int) -> Any:
    leading, rows, columns = matrix_sizes(sizes)
    return (*leading, _diagonal_length(rows, columns, k))


_DIAG_PART = Op(
    "diag_part",
    lambda x, k: x.diagonal(k, -2, -1).reshape(_diag_part_shape(x.shape, k)),
    shape=lambda x, k: _diag_part_shape(x.dims, k),
    batch=on_last_axes(2),
)


@api
def diag_part(
    input: Any, name: Any = None, k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Any:
    return _DIAG_PART(convert_to_tensor(input), k=_one_diagonal("diag_part", k))


_SET_DIAG = Op(
    "set_diag",
    lambda x, diagonal, k: _write_diagonal(x.copy(), diagonal, k),
    batch=on_last_axes(1),
)


@api
def set_diag(
    input: Any, diagonal: Any, name: Any = None, k: Any = 0, align: str = "RIGHT_LEFT"
) -> Any:
    return _SET_DIAG(*of_one_type(input, diagonal), k=_one_diagonal("set_diag", k))


@api
def trace(x: Any) -> Any:
    return reduce_sum(diag_part(x), -1)
