"""`Loader`: a dataset's elements as JAX arrays, sent to their devices ahead of their use."""

import functools
from typing import Any

import jax
import numpy as np

from feedline.backports import add_note
from feedline.dataset.dataset import Dataset
from feedline.dataset.division import fitted, is_divided, require_division
from feedline.dataset.loader import BaseLoader
from feedline.engine.handle import node_of
from feedline.engine.node import UNKNOWN_CARDINALITY, Node
from feedline.jax.rows import data_parallel_ranks, joined, spans_processes, splits_later_axes
from feedline.machine.ranks import Ranks
from feedline.ops.distribute import Distribute
from feedline.ops.lane_batches import LaneBatches
from feedline.values import nest
from feedline.values.nest import Nest, Path, format_path


class Loader(BaseLoader):
    """Yields a dataset's elements as `jax.Array`s, one epoch a loop, and saves its position.

    `sharding` is a `Sharding` or a device, or a nest of them that matches the top of each element;
    None means the default device. A sharding that spans processes joins their slices into one
    global array, and `distribute` divides as it divides the first axis. Strings, ragged and sparse
    values and other objects stay on the host. `workers` adds a `prefetch(workers=)`.
    """

    def __init__(
        self, dataset: Dataset, sharding: Any = None, *, prefetch: int = 2, workers: int = 0
    ) -> None:
        spanning = list(filter(spans_processes, jax.tree_util.tree_leaves(sharding)))
        ranks = data_parallel_ranks(spanning)
        put = functools.partial(_put, ranks, _common_numbers(node_of(dataset, "dataset")), sharding)
        super().__init__(dataset, put, _as_it_is, prefetch, workers)
        if spanning:
            if not is_divided(self._stage) and any(map(splits_later_axes, spanning)):
                raise ValueError(
                    "the sharding splits an axis other than the first among processes, and the "
                    "pipeline does not say which rows are this one's: end it with distribute"
                )
            require_division(self._stage, ranks, "the sharding")
            processes = len({device.process_index for device in spanning[0].device_set})
            self._stage = fitted(self._stage, ranks, processes, "the sharding", allows_whole=False)
            for stage in self._stage.walk():
                if isinstance(stage, Distribute):
                    _require_equal_slices(stage)

    def _ranks(self) -> tuple[int, int]:
        return jax.process_index(), jax.process_count()


def _require_equal_slices(stage: Distribute) -> None:
    """JAX derives the global shape from each process's own slice, and does not compare them."""
    problem = "a sharding that spans processes needs slices of one size, but"
    if stage.batch_size % stage.world_size:
        raise ValueError(
            f"{problem} {stage.world_size} ranks do not divide a batch of {stage.batch_size}"
        )
    if stage.remainder == "short" and stage.world_size > 1:
        count = stage.input.cardinality()
        # A last batch of lanes is even only if it is whole, or each rank has as many of them.
        unit = stage.world_size
        if isinstance(stage, LaneBatches):
            lanes = stage.lanes.count
            is_level = len(set(stage.lanes.lengths(0))) == 1
            count = count if is_level else UNKNOWN_CARDINALITY
            unit = stage.batch_size if lanes % stage.world_size else lanes
        if count == UNKNOWN_CARDINALITY or (count > 0 and count % unit):
            raise ValueError(f'{problem} the last may differ: pass remainder="drop" or "pad"')


def _common_numbers(plan: Node) -> Path | None:
    """Where an element has single numbers that are the same on all ranks; () means anywhere."""
    if not any(node.is_portioned and node.traits.runs_user_code for node in plan.walk()):
        return ()
    while plan.traits.is_transparent:
        plan = plan.input
    return (0,) if plan.name == "enumerate" else None


def _as_it_is(element: Nest) -> Nest:
    return element


class _Unsent:
    """A leaf for this process's own devices."""

    def __init__(self, array: Any, sharding: Any, path: Path) -> None:
        self.array, self.sharding, self.path = array, sharding, path


def _put(ranks: Ranks, common: Path | None, sharding: Any, element: Nest) -> Nest:
    """One call for all leaves takes a fraction of the time that a call for each does."""
    element = _prepared(ranks, common, sharding, (), element)
    leaves: list[Any] = []
    nest.map_structure(leaves.append, element)
    unsent = [leaf for leaf in leaves if type(leaf) is _Unsent]
    arrays, shardings = [each.array for each in unsent], [each.sharding for each in unsent]
    try:
        sent = iter(jax.device_put(arrays, shardings))
    except ValueError:
        for each in unsent:
            try:
                jax.device_put(each.array, each.sharding)
            except ValueError as error:
                _note_path(error, each.path)
                raise
        raise
    return nest.map_structure(lambda leaf: next(sent) if type(leaf) is _Unsent else leaf, element)


def _note_path(error: Exception, path: Path) -> None:
    add_note(error, f"while sending {format_path(path)} to its devices")


def _prepared(ranks: Ranks, common: Path | None, sharding: Any, path: Path, value: Nest) -> Nest:
    if sharding is not None and nest.is_nested(sharding):
        nest.check_same_level(value, sharding, path)
    if type(value) is not np.ndarray and nest.is_nested(value):
        parts = nest.opened(value)
        part = nest.opened(sharding).__getitem__ if nest.is_nested(sharding) else lambda _: sharding
        children = [
            _prepared(ranks, common, part(key), (*path, key), parts[key])
            for key in nest.keys(parts)
        ]
        return nest.rebuild(value, children)
    is_global = spans_processes(sharding)
    if isinstance(value, jax.Array) and not (is_global and value.is_fully_addressable):
        return _Unsent(value, sharding, path)
    if not isinstance(value, (np.ndarray, np.generic, jax.Array)) or not _is_numeric(value.dtype):
        return value
    try:  # A context manager would take as long as the rest.
        array = _narrowed(np.asarray(value))
        if not is_global:
            return _Unsent(array, sharding, path)
        if not array.ndim and ranks[1] > 1 and common not in ((), path):
            raise ValueError(
                "a single number that a function made of this rank's rows would be taken for "
                "that of all ranks: give it the shape (1,) and shard it, or use one device"
            )
        return joined(array, sharding, ranks)
    except ValueError as error:
        _note_path(error, path)
        raise


@functools.cache
def _is_numeric(dtype: np.dtype[Any]) -> bool:
    is_number = jax.numpy.issubdtype(dtype, np.number) and dtype.kind != "m"
    return bool(is_number or dtype == np.bool_)


def _narrowed(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Unless 64-bit types are enabled, JAX would wrap large integers without a word."""
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")))
    narrow = array.astype(dtype, copy=False)
    if dtype.kind in "iu" and dtype.itemsize < array.itemsize and np.count_nonzero(narrow != array):
        raise ValueError(
            f"{array[narrow != array].flat[0]} does not fit in {dtype}, to which JAX narrows "
            f"{array.dtype}: turn on jax_enable_x64, or reduce the values in a map"
        )
    return narrow
