"""Ops that move a tensor's values to other places."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.rules import (
    as_flat,
    by_axis,
    dense,
    per_row,
    places_in_rows,
    require_within,
    rows_from,
)
from feedline.tf.arrays.shaping import static_axes, static_axis
from feedline.tf.arrays.windows import ALL, cut
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import Shared, as_uneven, first_of, stacked, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import Dims, axis_in
from feedline.tf.core.value import Value


def _order(perm: Any, rank: int) -> list[int]:
    axes = range(rank)[::-1] if perm is None else perm
    if sorted(order := [axis_in(axis, rank) for axis in axes]) != list(range(rank)):
        raise ValueError(f"{list(perm)} is not an order of {rank} axes")
    return order


def _transpose(x: Any, perm: Any = None, *, conjugate: bool) -> Any:
    moved = x.T if perm is None else x.transpose(perm.tolist())
    return moved.conj() if conjugate else moved


def _transposed_shape(x: Value, perm: Value | None = None, **_: Any) -> Any:
    axes = None if perm is None else known_sizes(perm) if perm.shape.is_fully_defined() else [None]
    if axes is not None and (None in axes or not x.shape):
        return [None] * len(x.dims if x.shape or perm is None else known_sizes(perm))
    return [x.dims[axis] for axis in _order(axes, len(x.dims))]


def _transpose_whole(x: Any, perm: Any = None, *, conjugate: bool) -> Any:
    order = np.array([-1, *_order(perm, x.ndim - 1)]) + 1
    return _transpose(x, order, conjugate=conjugate)


def _transpose_uneven(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    if len(inputs) < 2 or type(inputs[1]) is not Shared or inputs[1].data[:1].tolist() != [0]:
        return None
    flat = as_uneven(inputs[0])
    return flat and uneven(kernel(flat[0], inputs[1].data, **attributes), flat[1])


_TRANSPOSE = Op(
    "transpose",
    _transpose,
    shape=_transposed_shape,
    batch=first_of(dense(_transpose_whole, 1), _transpose_uneven),
    moves=1,
)


@api
def transpose(a: Any, perm: Any = None, conjugate: bool = False) -> Any:
    tensor, order = convert_to_tensor(a), [] if perm is None else [as_integers(perm, "perm")]
    return _TRANSPOSE(tensor, *order, conjugate=bool(conjugate) and tensor.dtype.is_complex)


def _reversing(rank: int, axis: tuple[int, ...]) -> tuple[slice, ...]:
    if len(axes := {axis_in(each, rank) for each in axis}) < len(axis):
        raise ValueError(f"{list(axis)} names an axis twice")
    return tuple(slice(None, None, -1) if each in axes else ALL for each in range(rank))


def _reverse_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    flat = as_uneven(inputs[0])
    return flat and cut(uneven(*flat), count, _reversing(flat[0].ndim, attributes["axis"]))


_REVERSE = Op(
    "reverse",
    lambda x, axis: x[_reversing(x.ndim, axis)],
    batch=first_of(by_axis(), _reverse_rows),
    moves=1,
)


@api
def reverse(tensor: Any, axis: Any) -> Any:
    if as_integers(axis, "axis").shape.rank != 1:
        raise ValueError("reverse takes a list of axes")
    return _REVERSE(convert_to_tensor(tensor), axis=static_axes(axis))


def _reverse_sequence(x: Any, lengths: Any, seq_axis: int, batch_axis: int) -> Any:
    moved = np.moveaxis(x, (batch_axis, seq_axis), (0, 1))
    if lengths.shape != moved.shape[:1]:
        raise ValueError(f"{len(moved)} lengths are needed, not a tensor of shape {lengths.shape}")
    require_within(lengths, moved.shape[1] + 1)
    places, ends = np.arange(moved.shape[1]), lengths[:, None].astype(np.int64)
    picked = moved[
        np.arange(len(moved))[:, None], np.where(places < ends, ends - 1 - places, places)
    ]
    return np.moveaxis(picked, (0, 1), (batch_axis, seq_axis))


_REVERSE_SEQUENCE = Op("reverse_sequence", _reverse_sequence)


@api
def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: Any = None, batch_axis: Any = None
) -> Any:
    return _REVERSE_SEQUENCE(
        convert_to_tensor(input),
        as_integers(seq_lengths, "seq_lengths"),
        seq_axis=static_axis(seq_axis),
        batch_axis=static_axis(0 if batch_axis is None else batch_axis),
    )


def _roll(x: Any, shift: Any, axis: tuple[int, ...]) -> Any:
    if shift.ndim > 1 or shift.size != len(axis):
        raise ValueError("shift and axis must have one size")
    return np.roll(x, shift.ravel().tolist(), [axis_in(each, x.ndim) for each in axis])


def _roll_uneven(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    flat, axes = as_flat(inputs[0], count), attributes["axis"]
    if flat is None or len(axes) != 1 or axis_in(axes[0], flat[0].ndim):
        return None
    shifts = per_row(inputs[1], count, 0)
    shifts = per_row(inputs[1], count, 1) if shifts is None else shifts
    if shifts is None or shifts.size != count:
        return None
    values, splits = flat
    lengths = np.diff(splits)
    places = places_in_rows(lengths) - np.repeat(shifts.ravel(), lengths)
    places = places % np.repeat(lengths, lengths) + np.repeat(splits[:-1], lengths)
    return rows_from(values[places], lengths)


_ROLL = Op("roll", _roll, batch=first_of(by_axis(), _roll_uneven))


@api
def roll(input: Any, shift: Any, axis: Any) -> Any:
    return _ROLL(convert_to_tensor(input), as_integers(shift, "shift"), axis=static_axes(axis))


def _regrouped(sizes: Dims, block: int, is_to_depth: bool) -> Any:
    if len(sizes) != 4:
        raise ValueError(f"a batch of images is needed, not the shape {sizes}")
    result = [sizes[0]]
    for size, factor, shrinks in zip(
        sizes[1:],
        (block, block, block**2),
        (is_to_depth, is_to_depth, not is_to_depth),
        strict=True,
    ):
        if shrinks and size is not None and size % factor:
            raise ValueError(f"the shape {sizes} does not divide into blocks of {block}")
        result.append(None if size is None else size // factor if shrinks else size * factor)
    return result


def _regroup(x: Any, block: int, is_to_depth: bool, row_axes: int = 0) -> Any:
    *outer, height, width, depth = x.shape
    result = _regrouped(x.shape[row_axes:], block, is_to_depth)[1:]
    if is_to_depth:
        x = x.reshape(*outer, height // block, block, width // block, block, depth)
    else:
        x = x.reshape(*outer, height, width, block, block, depth // block**2)
    return x.swapaxes(-4, -3).reshape(*outer, *result)


_REGROUP = Op(
    "space_and_depth",
    _regroup,
    shape=lambda x, **attributes: _regrouped(x.spec.shape or (None,) * 4, **attributes),
    batch=stacked(lambda x, **attributes: _regroup(x, row_axes=1, **attributes)),
)


def _between_space_and_depth(op: str, input: Any, block_size: int, data_format: str) -> Any:
    unsupported(op, data_format=data_format != "NHWC")
    if block_size < 2:
        raise ValueError(f"block_size must be at least 2, not {block_size}")
    is_to_depth = op == "nn.space_to_depth"
    return _REGROUP(convert_to_tensor(input), block=int(block_size), is_to_depth=is_to_depth)


@api
def space_to_depth(input: Any, block_size: int, data_format: str = "NHWC") -> Any:
    return _between_space_and_depth("nn.space_to_depth", input, block_size, data_format)


@api
def depth_to_space(input: Any, block_size: int, data_format: str = "NHWC") -> Any:
    return _between_space_and_depth("nn.depth_to_space", input, block_size, data_format)
