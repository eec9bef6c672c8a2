"""An embedding table spread over the ranks of a `torch.distributed` group."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from feedline.backports import Self
from feedline.errors import CheckpointError
from feedline.io.files import PathArg
from feedline.tables.keys import Keys, join_strings, split_strings, string_lengths
from feedline.tables.shards import PARTITIONS, Route, Shards, owners, partitions_of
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

    def route(self, keys: Keys) -> Route:
        return _AllToAll(keys, self)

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

    def exchange(self, values: NDArray[Any], sent: list[int], received: list[int]) -> NDArray[Any]:
        """Sends the next `sent[r]` of `values` to each rank r; returns what came, by rank."""
        result = np.empty((sum(received), *values.shape[1:]), values.dtype)
        dist.all_to_all_single(
            torch.from_numpy(result), torch.from_numpy(values), received, sent, self.group
        )
        return result


class _AllToAll(Route):
    def __init__(self, keys: Keys, ranks: _Ranks) -> None:
        self._ranks = ranks
        owner = owners(partitions_of(keys), ranks.count)
        # Stable, so that gradients are summed in the order that one process would use.
        self._order = np.argsort(owner.astype(np.int16), kind="stable")
        self._sent, self._received = self._agree(np.bincount(owner, minlength=ranks.count))
        if keys.dtype != object:
            super().__init__(self.to_owners(keys))
            return
        lengths = string_lengths(keys)
        sizes = self._agree(np.bincount(owner, lengths, ranks.count).astype(np.int64))
        text = ranks.exchange(join_strings(keys[self._order]), *sizes)
        super().__init__(split_strings(text, self.to_owners(lengths)))

    def to_owners(self, values: NDArray[Any]) -> NDArray[Any]:
        return self._ranks.exchange(values[self._order], self._sent, self._received)

    def to_callers(self, values: NDArray[Any]) -> NDArray[Any]:
        returned = self._ranks.exchange(values, self._received, self._sent)
        arranged = np.empty_like(returned)
        arranged[self._order] = returned
        return arranged

    def _agree(self, sent: NDArray[Any]) -> tuple[list[int], list[int]]:
        ones = [1] * self._ranks.count
        return sent.tolist(), self._ranks.exchange(sent, ones, ones).tolist()
