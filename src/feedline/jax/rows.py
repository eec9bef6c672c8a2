"""Which rows of a global array a sharding gives to this process."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from feedline.machine.ranks import Ranks


class _Layout(NamedTuple):
    ranks: Ranks
    own_pieces: list[int]
    """Of the equal pieces into which the sharding cuts the first axis."""
    splits_later_axes: bool


def spans_processes(sharding: Any) -> bool:
    return isinstance(sharding, jax.sharding.Sharding) and not sharding.is_fully_addressable


@functools.lru_cache(64)
def _layout(sharding: Any) -> _Layout:
    """Processes that hold the same rows are one data-parallel rank."""
    axes = sharding.spec if hasattr(sharding, "spec") else getattr(sharding, "shape", ())
    shape = (len(sharding.device_set),) * max(len(axes), 1)
    height = sharding.shard_shape(shape)[0]
    pieces: dict[int, set[int]] = {}
    columns: dict[int, set[tuple[int, ...]]] = {}
    for device, index in sharding.devices_indices_map(shape).items():
        first, *later = (axis.start or 0 for axis in index)
        pieces.setdefault(device.process_index, set()).add(first // height)
        columns.setdefault(device.process_index, set()).add(tuple(later))
    if jax.process_index() not in pieces:
        raise ValueError(f"process {jax.process_index()} has no device in the sharding")
    shares = sorted({tuple(sorted(each)) for each in pieces.values()})
    if {len(share) * len(shares) for share in shares} != {shape[0] // height}:
        raise ValueError(
            "the sharding gives processes rows that overlap in part, or unequal numbers of them: "
            "arrange the mesh so that each process's devices form a block of it"
        )
    own = sorted(pieces[jax.process_index()])
    is_split = len(set(map(frozenset, columns.values()))) > 1
    return _Layout((shares.index(tuple(own)), len(shares)), own, is_split)


def splits_later_axes(sharding: Any) -> bool:
    return _layout(sharding).splits_later_axes


def data_parallel_ranks(shardings: list[Any]) -> Ranks:
    """By the sharding that divides the rows the most. `joined` holds each array against it."""
    found = [_layout(sharding).ranks for sharding in shardings]
    return max(found, key=lambda ranks: ranks[1], default=(0, 1))


def joined(array: np.ndarray[Any, Any], sharding: Any, ranks: Ranks) -> Any:
    """The global array of which `array` is this process's rows, whole in every other axis."""
    if not array.ndim:
        return jax.make_array_from_callback((), sharding, lambda _: array)
    layout = _layout(sharding)
    if layout.ranks != ranks:
        raise ValueError(
            "this process has share {} of {} of the rows, but the value's sharding wants share "
            "{} of {}: shard the first axis of every array alike".format(*ranks, *layout.ranks)
        )
    height = len(array) // len(layout.own_pieces)

    def piece(index: Any) -> Any:
        start = layout.own_pieces.index((index[0].start or 0) // height) * height if height else 0
        return array[(slice(start, start + height), *index[1:])]

    return jax.make_array_from_callback((len(array) * ranks[1], *array.shape[1:]), sharding, piece)
