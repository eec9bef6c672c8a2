"""Reshaping, cutting and joining of sparse values. Axes are counted from the start."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.values.arrays import Array, filled
from feedline.values.sparse import SparseTensor


def _entries(x: SparseTensor, which: Array) -> SparseTensor:
    return SparseTensor(x.indices[which], x.values[which], x.dense_shape)


def reorder(x: SparseTensor) -> SparseTensor:
    """With its entries in the order that they have in a dense array."""
    return _entries(x, np.lexsort(x.indices.T[::-1])) if x.ndim else x


def retain(x: SparseTensor, mask: Array) -> SparseTensor:
    if mask.shape != x.values.shape:
        raise ValueError(f"a mask of shape {mask.shape} does not fit {len(x.values)} entries")
    return _entries(x, mask)


def filled_in(shape: Sequence[int], total: int) -> list[int]:
    """A shape of `total` values, with a size in place of any -1."""
    rest = math.prod([size for size in shape if size != -1])
    sizes = [total // rest if size == -1 and rest else size for size in shape]
    if list(shape).count(-1) > 1 or min(sizes, default=0) < 0 or math.prod(sizes) != total:
        raise ValueError(f"{total} values cannot have the shape {list(shape)}")
    return sizes


def reshape(x: SparseTensor, shape: Array) -> SparseTensor:
    sizes, places = filled_in(shape.tolist(), math.prod(x.shape)), x.places()
    indices = np.empty((len(places), len(sizes)), np.int64)
    for axis in reversed(range(len(sizes))):
        places, indices[:, axis] = np.divmod(places, sizes[axis])
    return SparseTensor(indices, x.values, np.array(sizes, np.int64))


def expand_dims(x: SparseTensor, axis: int) -> SparseTensor:
    indices = np.insert(x.indices, axis, 0, axis=1)
    return SparseTensor(indices, x.values, np.insert(x.dense_shape, axis, 1))


def transpose(x: SparseTensor, order: Sequence[int]) -> SparseTensor:
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"{list(order)} is no order of {x.ndim} dimensions")
    return reorder(SparseTensor(x.indices[:, order], x.values, x.dense_shape[list(order)]))


def concat(parts: Sequence[SparseTensor], axis: int, widens: bool = False) -> SparseTensor:
    """If it `widens`, the other dimensions may differ, and the result has the largest."""
    shapes = np.array([part.dense_shape for part in parts])
    shape, sizes = shapes.max(axis=0), shapes[:, axis]
    if not widens and np.delete(shapes != shape, axis, axis=1).any():
        raise ValueError(f"the shapes {shapes.tolist()} differ in other axes than {axis}")
    shape[axis] = sizes.sum()
    indices = np.concatenate([part.indices for part in parts])
    indices[:, axis] += (sizes.cumsum() - sizes).repeat([len(part.values) for part in parts])
    return reorder(SparseTensor(indices, np.concatenate([part.values for part in parts]), shape))


def crop(x: SparseTensor, start: Array, size: Array) -> SparseTensor:
    """The part of at most `size` that begins at `start`."""
    if not start.shape == size.shape == x.dense_shape.shape:
        raise ValueError(f"start and size must each have {x.ndim} numbers")
    shape, indices = np.minimum(size, x.dense_shape - start).clip(0), x.indices - start
    inside = ((indices >= 0) & (indices < shape)).all(axis=1)
    return SparseTensor(indices[inside], x.values[inside], shape)


def split(x: SparseTensor, count: int, axis: int) -> list[SparseTensor]:
    """The first parts are one longer if the dimension does not divide evenly."""
    if not 0 < count <= x.shape[axis]:
        raise ValueError(f"a dimension of {x.shape[axis]} cannot be split in {count}")
    length, longer = divmod(x.shape[axis], count)
    start, size, parts = np.zeros(x.ndim, np.int64), x.dense_shape.copy(), []
    for number in range(count):
        size[axis] = length + (number < longer)
        parts.append(crop(x, start, size))
        start[axis] += size[axis]
    return parts


def reset_shape(x: SparseTensor, shape: Any = None) -> SparseTensor:
    """With a shape that is no smaller, or by default the smallest that holds its entries."""
    if shape is None:
        shape = x.indices.max(axis=0, initial=-1) + 1
    elif shape.shape != x.dense_shape.shape or (shape < x.dense_shape).any():
        raise ValueError(f"the shape {shape.tolist()} does not hold {list(x.shape)}")
    return SparseTensor(x.indices, x.values, shape)


def fill_empty_rows(x: SparseTensor, default: Array) -> tuple[SparseTensor, Array]:
    """With an entry at the start of each row that had none, and a mask of those rows."""
    if ((x.indices[:, 0] < 0) | (x.indices[:, 0] >= x.shape[0])).any():
        raise ValueError(f"an index is outside the {x.shape[0]} rows")
    is_empty = filled(x.shape[:1], np.dtype(bool), True)
    is_empty[x.indices[:, 0]] = False
    added = np.zeros((is_empty.sum(), x.ndim), np.int64)
    added[:, 0] = np.flatnonzero(is_empty)
    values = np.concatenate([x.values, filled([len(added)], x.dtype, default)])
    whole = SparseTensor(np.concatenate([x.indices, added]), values, x.dense_shape)
    return _entries(whole, np.argsort(whole.indices[:, 0], kind="stable")), is_empty


def grouped(x: SparseTensor) -> tuple[Array, Array, Array]:
    """Its distinct indices in order, its values in that order, and where those of each split."""
    x = reorder(x)
    is_first = np.ones(len(x.values), bool)
    is_first[1:] = (x.indices[1:] != x.indices[:-1]).any(axis=1)
    return x.indices[is_first], x.values, np.append(np.flatnonzero(is_first), len(is_first))


def aligned(a: SparseTensor, b: SparseTensor) -> tuple[SparseTensor, SparseTensor]:
    """Both with the entries of either, in order. Those that one lacked are zero."""
    if a.shape != b.shape:
        raise ValueError(f"the shapes {list(a.shape)} and {list(b.shape)} differ")
    places = np.concatenate([a.places(), b.places()])
    _, firsts, where = np.unique(places, return_index=True, return_inverse=True)
    indices = np.concatenate([a.indices, b.indices])[firsts]
    values = filled((2, len(firsts)), a.dtype)
    np.add.at(values[0], where[: len(a.values)], a.values)
    np.add.at(values[1], where[len(a.values) :], b.values)
    first, second = (SparseTensor(indices, each, a.dense_shape) for each in values)
    return first, second
