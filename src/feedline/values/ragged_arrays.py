"""Joining, gathering and broadcasting of values that may be ragged or dense.

Axes are counted from the start. A dense dimension is treated as a ragged one of uniform length, so
a result may have more ragged dimensions than it needs: `with_ragged_rank` settles that.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.values.arrays import Array, concatenated_ranges, splits_from_lengths
from feedline.values.ragged import RaggedTensor


def ragged_rank(x: Any) -> int:
    return x.ragged_rank if isinstance(x, RaggedTensor) else 0


def as_rows(x: Any) -> RaggedTensor:
    return x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)


def with_ragged_rank(x: Any, rank: int) -> Any:
    """The same value with so many ragged dimensions. Those that become dense must be even."""
    if ragged_rank(x) == rank:
        return x
    if rank:
        rows = as_rows(x)
        return rows.with_values(with_ragged_rank(rows.values, rank - 1))
    values = with_ragged_rank(x.values, 0)
    width = x.uniform_row_length or x.row_lengths().max(initial=0)
    if (x.row_lengths() != width).any():
        raise ValueError("the rows differ in length")
    return values.reshape(len(x), width, *values.shape[1:])


def shared_rows(parts: Sequence[Any]) -> list[RaggedTensor]:
    """The parts, whose rows must be equally many and equally long."""
    rows = list(map(as_rows, parts))
    if not all(np.array_equal(each.row_splits, rows[0].row_splits) for each in rows):
        raise ValueError("the rows of the values do not match in number and length")
    return rows


def expand_dims(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return np.expand_dims(x, axis)
    if axis > 1:
        return x.with_values(expand_dims(x.values, axis - 1))
    count, width = (len(x), 1) if axis else (1, len(x))
    return RaggedTensor.from_uniform_row_length(x, width, count)


def squeeze(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return x.squeeze(axis)
    if axis > 1:
        return x.with_values(squeeze(x.values, axis - 1))
    if np.any(x.row_lengths(axis) != 1):
        raise ValueError("only a dimension of size 1 can be squeezed")
    return x.values


def concat(parts: Sequence[Any], axis: int) -> Any:
    """The parts must have one ragged rank."""
    if not isinstance(parts[0], RaggedTensor):
        return np.concatenate(parts, axis)
    if axis > 1:
        values = [part.values for part in shared_rows(parts)]
        return RaggedTensor(concat(values, axis - 1), parts[0].row_splits)
    lengths = np.concatenate([part.row_lengths() for part in parts])
    whole = RaggedTensor(concat([part.values for part in parts], 0), splits_from_lengths(lengths))
    if not axis:
        return whole
    if len(set(map(len, parts))) > 1:
        raise ValueError("the values do not have the same number of rows")
    mixed = whole[np.arange(len(whole)).reshape(len(parts), len(parts[0])).T.ravel()]
    return RaggedTensor(mixed.values, mixed.row_splits[:: len(parts)].copy())


def tile(x: Any, multiples: Sequence[int]) -> Any:
    if len(multiples) != x.ndim or min(multiples) < 0:
        raise ValueError(f"a value of {x.ndim} dimensions cannot be tiled by {multiples}")
    if not isinstance(x, RaggedTensor):
        return np.tile(x, multiples)
    rows = np.tile(np.arange(len(x)), multiples[0])
    starts, lengths, times = x.row_starts()[rows], x.row_lengths()[rows], multiples[1]
    values = tile(x.values, [1, *multiples[2:]])
    places = concatenated_ranges(starts.repeat(times), lengths.repeat(times))
    return RaggedTensor(values[places], splits_from_lengths(lengths * times))


def boolean_mask(x: Any, mask: Any) -> Any:
    """What the mask keeps along its last dimension. Its other dimensions stay."""
    if mask.ndim == 1:
        if len(mask) != len(x):
            raise ValueError(f"a mask of {len(mask)} does not fit {len(x)} rows")
        return x[mask]
    rows, mask = shared_rows([x, mask])
    values = boolean_mask(rows.values, mask.values)
    is_last = mask.ndim == 2
    splits = splits_from_lengths(mask.values)[rows.row_splits] if is_last else rows.row_splits
    return RaggedTensor(values, splits)


def _checked(indices: Array, lengths: Any) -> Array:
    if (outside := (indices < 0) | (indices >= lengths)).any():
        raise ValueError(f"index {indices[outside][0]} is out of range")
    return indices.astype(np.int64)


def gather(x: Any, indices: Any, axis: int, batch_dims: int) -> Any:
    return _gather_in_rows(expand_dims(x, 0), expand_dims(indices, 0), axis, batch_dims)[0]


def _gather_in_rows(x: Any, indices: Any, axis: int, batch_dims: int) -> Any:
    """A gather for each row of `x`, by that row of `indices`."""
    rows = as_rows(x)
    if batch_dims:
        inner = shared_rows([rows, indices])[1].values
        return rows.with_values(_gather_in_rows(rows.values, inner, axis - 1, batch_dims - 1))
    if axis:
        inner = indices[rows.value_rowids()]
        return rows.with_values(_gather_in_rows(rows.values, inner, axis - 1, 0))
    if indices.ndim == 1:
        return rows.values[rows.row_starts() + _checked(indices, rows.row_lengths())]
    indices = with_ragged_rank(indices, indices.ndim - 1)
    owners = indices.flat_indices()[0]
    places = rows.row_starts()[owners] + _checked(indices.flat_values, rows.row_lengths()[owners])
    return indices.with_flat_values(rows.values[places])


def gather_nd(x: Any, indices: Any) -> Any:
    if indices.ndim == 1:
        return gather_nd(x, indices[None])[0]
    if indices.ndim > 2:
        rows = as_rows(indices)
        return rows.with_values(gather_nd(x, rows.values))
    x, places = expand_dims(x, 0), np.zeros(len(indices), np.int64)
    for column in indices.T:
        rows = as_rows(x)
        x = rows.values
        places = rows.row_starts()[places] + _checked(column, rows.row_lengths()[places])
    return x[places]


def broadcast(parts: Sequence[Any], rank: int, depth: int) -> list[Any]:
    """The parts with `rank` dimensions, and the same rows in `depth` ragged ones.

    Their dense dimensions are left for NumPy to broadcast.
    """
    padded = []
    for part in parts:
        for _ in range(rank + 1 - part.ndim):
            part = expand_dims(part, 0)
        padded.append(with_ragged_rank(part, depth + 1))
    return [each.values for each in _broadcast_rows(padded)]


def _broadcast_rows(parts: list[Any]) -> list[Any]:
    """The parts have equally many rows. Rows of uniform length 1 are stretched to the others."""
    if not isinstance(parts[0], RaggedTensor):
        return parts
    model = shared_rows([part for part in parts if part.uniform_row_length != 1] or parts)[0]
    is_stretched = [part.uniform_row_length == 1 != model.uniform_row_length for part in parts]
    values = [
        part.values[model.value_rowids()] if stretch else part.values
        for part, stretch in zip(parts, is_stretched, strict=True)
    ]
    return list(map(model.with_values, _broadcast_rows(values)))


def crossed(parts: Sequence[RaggedTensor]) -> tuple[list[Array], Array]:
    """Row by row, every choice of one value from each part: the choices, and where rows split."""
    if len(set(map(len, parts))) > 1:
        raise ValueError("the values do not have the same number of rows")
    counts = np.prod([part.row_lengths() for part in parts], axis=0)
    owners, rest = np.arange(len(counts)).repeat(counts), concatenated_ranges(0, counts)
    choices = []
    for part in reversed(parts):
        rest, place = np.divmod(rest, part.row_lengths()[owners])
        choices.append(part.values[part.row_starts()[owners] + place])
    return choices[::-1], splits_from_lengths(counts)
