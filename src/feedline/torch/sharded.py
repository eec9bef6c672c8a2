"""An embedding table spread over the ranks of a `torch.distributed` group."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from feedline.backports import Self
from feedline.errors import CheckpointError
from feedline.io.files import PathArg
from feedline.tables.keys import Int64s, join_strings, split_strings, string_lengths
from feedline.tables.shards import PARTITIONS, Arrays, Route, Shards, owners, partitions_of
from feedline.tables.table import EmbeddingTable

T = TypeVar("T")


class ShardedTable(EmbeddingTable):
    """An `EmbeddingTable` in which each rank of `group` holds a share of the keys.

    A call acts as one table's would on the ranks' arguments joined in order of rank. So every
    rank must make the same calls in the same order, with empty ids if it has none. The exceptions
    are `len`, `export`, `state_dict` and `load_state_dict`, which see this rank's shard alone.
    The group must handle CPU tensors, as gloo does.
    """

    def __init__(self, dim: int, *, group: "dist.ProcessGroup | None" = None, **options: Any):
        super().__init__(dim, **options)
        self._shards = _Ranks(group)
        settings = self._shards.gather(self._store.settings.to_json())
        for rank, other in enumerate(settings):
            if other != settings[0]:
                raise ValueError(f"rank 0 has the settings {settings[0]}, but rank {rank} {other}")

    @classmethod
    def load(
        cls, path: PathArg, *increments: PathArg, group: "dist.ProcessGroup | None" = None
    ) -> Self:
        """Reads this rank's share of a table that was saved on any number of ranks."""
        return cls._load([path, *increments], _Ranks(group))

    @property
    def world_size(self) -> int:
        """The number of shards."""
        return self._shards.count

    def total_size(self) -> int:
        """The number of keys in all shards. Every rank must call it."""
        with self._lock:
            return sum(self._shards.gather(len(self)))


class _Ranks(Shards):
    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self.group = group
        self.rank = dist.get_rank(group)
        self.count = dist.get_world_size(group)
        if not 1 <= self.count <= PARTITIONS:
            raise ValueError(f"this process must be in a group of at most {PARTITIONS} ranks")
        if "cpu:" not in dist.get_backend_config(group):
            raise ValueError(
                "a sharded table needs a group that handles CPU tensors: "
                "pass group=torch.distributed.new_group(backend='gloo')"
            )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def route(self, keys: Arrays, values: Arrays = (), to_rank: int | None = None) -> Route:
        return _AllToAll(self, keys, values, to_rank)

    def is_like(self, other: Shards) -> bool:
        world = dist.group.WORLD
        return isinstance(other, _Ranks) and (other.group or world) is (self.group or world)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        dist.all_gather_object(values, value, self.group)
        return values

    def together(self, action: Callable[[], T]) -> T:
        try:
            result = action()
        except Exception as error:
            self.gather(f"rank {self.rank} failed: {error}")
            raise
        for failure in self.gather(""):
            if failure:
                raise CheckpointError(failure)
        return result

    def exchange(self, arrays: Arrays, sent: Int64s, received: Int64s) -> list[NDArray[Any]]:
        """Sends the next `sent[a, r]` rows of each array a to each rank r, in one collective call.

        Returns for each array the rows that came, by rank.
        """
        widths = np.array([[math.prod(each.shape[1:]) * each.itemsize] for each in arrays])
        out, back = sent * widths, received * widths
        parts = [_cut(array, sizes) for array, sizes in zip(arrays, out.tolist(), strict=True)]
        outgoing = np.concatenate([part[rank] for rank in range(self.count) for part in parts])
        incoming = np.empty(back.sum(), np.uint8)
        sizes = back.sum(0).tolist(), out.sum(0).tolist()
        dist.all_to_all_single(
            torch.from_numpy(incoming), torch.from_numpy(outgoing), *sizes, self.group
        )
        came = _cut(incoming, back.T.ravel().tolist())
        return [
            np.concatenate(came[at :: len(arrays)]).view(array.dtype).reshape(-1, *array.shape[1:])
            for at, array in enumerate(arrays)
        ]


def _cut(array: NDArray[Any], sizes: Sequence[int]) -> list[NDArray[np.uint8]]:
    data, stop = array.ravel().view(np.uint8), 0
    return [data[stop : (stop := stop + size)] for size in sizes]


class _AllToAll(Route):
    """Two collective calls take all tables' keys to their owners, and one brings values back."""

    def __init__(self, ranks: _Ranks, keys: Arrays, values: Arrays, to_rank: int | None) -> None:
        self._ranks, self._orders = ranks, []
        columns, texts, counts, text_sizes = [], [], [], []
        for each in keys:
            owner = owners(partitions_of(each), ranks.count)
            if to_rank is not None:
                owner[:] = to_rank
            # Stable, so that gradients are summed in the order that one process would use.
            self._orders.append(order := np.argsort(owner.astype(np.int16), kind="stable"))
            counts.append(np.bincount(owner, minlength=ranks.count))
            if each.dtype == object:
                texts.append(join_strings(each[order]))
                each = string_lengths(each)
                text_sizes.append(np.bincount(owner, each, ranks.count))
            columns.append(each[order])
        columns += [each[order] for each, order in zip(values, self._orders, strict=False)]
        sent = np.array(counts * (2 if values else 1) + text_sizes, np.int64)
        ones = np.ones((1, ranks.count), np.int64)
        received = ranks.exchange([sent.T], ones, ones)[0].T
        self._sent, self._received = sent[: len(keys)], received[: len(keys)]
        came = ranks.exchange(columns + texts, sent, received)
        text = iter(came[len(columns) :])
        own = [
            split_strings(next(text), numbers) if given.dtype == object else numbers
            for given, numbers in zip(keys, came, strict=False)
        ]
        super().__init__(own, came[len(keys) : len(columns)])

    def to_callers(self, values: Arrays) -> Arrays:
        returned = self._ranks.exchange(values, self._received, self._sent)
        arranged = [np.empty_like(each) for each in returned]
        for result, order, each in zip(arranged, self._orders, returned, strict=True):
            result[order] = each
        return arranged
