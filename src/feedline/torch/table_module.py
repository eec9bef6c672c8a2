"""What the modules over tables share: the handle, lookups under autograd, and the state."""

import copy
import re
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist

from feedline.backports import Self
from feedline.tables import passes
from feedline.tables.bags import Bags
from feedline.tables.keys import recycled_rows
from feedline.tables.locks import holding
from feedline.tables.passes import Batch, Feature
from feedline.tables.rows import Floats
from feedline.tables.table import EmbeddingTable
from feedline.torch import table_pieces
from feedline.torch.embedding_gradients import Gradients, current_pass, step_tables
from feedline.torch.handle import is_sharded
from feedline.values.placeholders import probing

_origins: "weakref.WeakKeyDictionary[Any, tuple[list[tuple[Any, int]], int]]"
_origins = weakref.WeakKeyDictionary()
"""For a copied module: the original's tables with their steps, and its handle's version then."""


class Request(NamedTuple):
    table: EmbeddingTable
    bags: Bags
    factors: Floats | None = None


class TableModule(torch.nn.Module):
    _table_is_implied = False

    def __init__(self) -> None:
        super().__init__()
        self.handle = torch.nn.Parameter(torch.zeros(1))
        self._gradients = Gradients([], self.handle)

    def _named_tables(self) -> dict[str, EmbeddingTable]:
        """Each table once, by its name in a state."""
        raise NotImplementedError

    def step(self) -> None:
        """Applies the gradients now, for a loop that has no PyTorch optimizer."""
        step_tables([(self._gradients, None)])

    def __setattr__(self, name: str, value: Any) -> None:
        # FSDP assigns its sharded parameter here, and for each pass a whole one.
        if name == "handle" and is_sharded(held := self._parameters.get(name)):
            vars(self)["_sharded_handle"] = None if is_sharded(value) else weakref.ref(held)
        super().__setattr__(name, value)

    def _look_up(
        self, requests: Sequence[Request], insert: bool | None, concat: bool = False
    ) -> tuple[torch.Tensor, ...]:
        """A matrix for each request, or one for all, with a row for each bag."""
        tables, handle = list(self._named_tables().values()), self.handle
        self._refuse_stale_average(tables)
        if current_pass() >= 0 or probing():
            insert = False  # `torch.utils.checkpoint` repeats a lookup that has been counted.
        elif insert is None:
            insert = self.training and handle.requires_grad and _will_be_differentiated()
        if insert and self._table_is_implied and dist.is_available() and dist.is_initialized():
            _refuse_diverging_copies()
        if self._gradients.tables != tables or self._gradients.handle is not handle:
            if not all(tables[0]._shards.is_like(table._shards) for table in tables):
                raise ValueError("all tables must be sharded over one group, or none of them")
            self._gradients = Gradients(tables, handle)
        if (sharded := vars(self).get("_sharded_handle")) and sharded() is not None:
            self._gradients.parameter = sharded()
        return _Lookup.apply(handle, self._gradients, requests, insert, concat)  # type: ignore[no-untyped-call, no-any-return]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if not self.handle.ndim:  # As release 0.1.0 pickled it.
            self.handle.data = self.handle.data.reshape(1)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))  # type: ignore[no-untyped-call]
        tables = [
            (weakref.ref(each), each._store.updates) for each in self._named_tables().values()
        ]
        _origins[twin] = tables, twin.handle._version
        return twin

    def _refuse_stale_average(self, tables: list[EmbeddingTable]) -> None:
        """A moving average of the parameters writes to a copy's handle, and not to its tables."""
        if (found := _origins.get(self)) and self.handle._version != found[1]:
            for table, (weak, updates) in zip(tables, found[0], strict=False):
                origin = weak()
                if origin is not None and table._store.updates == updates < origin._store.updates:
                    raise RuntimeError(
                        "this copy's parameters follow a model that is being trained, but its "
                        "table cannot be averaged: share the trained one, with copy.table = "
                        "model.table, or copy.tables = model.tables"
                    )

    def get_extra_state(self) -> Any:
        """The tables in the form that `torch.distributed.checkpoint` needs, if that is asking."""
        return table_pieces.for_checkpoint(self._named_tables())

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if destination[f"{prefix}_extra_state"] is not None:
            return
        del destination[f"{prefix}_extra_state"]
        if not (keep_vars or is_sharded(self.handle)):  # Only FSDP needs it to have an axis.
            destination[f"{prefix}handle"] = destination[f"{prefix}handle"].reshape(())
        for place, table in self._named_tables().items():
            # A distributed checkpoint keeps one tensor of each name, from a rank of its choice.
            shards = table._shards
            shard = f"shard_{shards.rank}_of_{shards.count}." if shards.count > 1 else ""
            for name, array in table.state_dict().items():
                destination[f"{prefix}{place}.{shard}{name}"] = torch.from_numpy(array)

    def _load_from_state_dict(
        self, state: Any, prefix: str, metadata: Any, strict: bool, missing: list[str], *rest: Any
    ) -> None:
        others = dict(state)
        pieces = dict(others.pop(f"{prefix}_extra_state", {}))
        for place, table in self._named_tables().items():
            shards: dict[str, dict[str, Any]] = {}
            pattern = re.compile(
                re.escape(f"{prefix}{place}.") + r"(shard_\d+_of_\d+\.|)((?:\w+\.)?\w+)"
            )
            for name, value in state.items():
                if found := pattern.fullmatch(name):
                    shards.setdefault(found[1], {})[found[2]] = value.numpy(force=True)
                    others.pop(name, None)
            if place in pieces:
                table._load_states(table_pieces.states_in(pieces.pop(place), table))
            elif shards:
                table._load_states(list(shards.values()))
            else:
                missing.append(f"{prefix}{place}.header")
                continue
            self._gradients.clear()
            _origins.pop(self, None)
        others |= {f"{prefix}{place}": value for place, value in pieces.items()}
        if (handle := others.get(f"{prefix}handle")) is not None and not handle.ndim:
            others[f"{prefix}handle"] = handle.reshape(self.handle.shape)
        super()._load_from_state_dict(others, prefix, metadata, strict, missing, *rest)


class _Lookup(torch.autograd.Function):
    """Pooled rows, on the device and in the dtype of the handle."""

    @staticmethod
    def forward(
        ctx: Any,
        handle: torch.Tensor,
        gradients: Gradients,
        requests: Sequence[Request],
        insert: bool,
        concat: bool,
    ) -> tuple[torch.Tensor, ...]:
        gradients.watch()
        ctx.set_materialize_grads(False)
        dims = [request.table.dim for request in requests]
        if concat:
            results = [recycled_rows(len(requests[0].bags), sum(dims))]
        else:
            results = [
                recycled_rows(len(r.bags), dim) for r, dim in zip(requests, dims, strict=True)
            ]
        by_table: dict[EmbeddingTable, list[tuple[int, int]]] = {t: [] for t in gradients.tables}
        column = 0
        for at, request in enumerate(requests):
            by_table[request.table].append((at, column))
            column += dims[at] * concat
        batches, ctx.gradients, ctx.asked = [], gradients, []
        for table, places in by_table.items():
            features, layouts, keys, first = [], [], [], 0
            for at, column in places:
                _, bags, factors = requests[at]
                layout, result = (first, len(bags.keys), bags.splits, factors), 0 if concat else at
                features.append(Feature(*layout, results[result], column))
                layouts.append((layout, result, column))
                keys.append(bags.keys)
                first += len(bags.keys)
            # A copy, since the caller may reuse its array of ids before backward.
            batches.append(batch := Batch(np.concatenate(keys), features))
            ctx.asked.append((table, batch.keys, batch.packed, layouts))
        with holding([table._lock for table in by_table]):
            stores = [table._store for table in by_table]
            passes.look_up(stores, gradients.tables[0]._shards, batches, insert)
        return tuple(torch.from_numpy(result).to(handle) for result in results)

    @staticmethod
    def backward(ctx: Any, *outputs: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        arrays = [None if each is None else _on_host(each) for each in outputs]
        batches = {}
        for table, keys, packed, layouts in ctx.asked:
            features = [
                Feature._make((*layout, arrays[result], column))
                for layout, result, column in layouts
                if arrays[result] is not None
            ]
            if features:
                batches[table] = Batch(keys, features, packed)
        sums = passes.sum_by_key(list(batches.values()), [table.dim for table in batches])
        ctx.gradients.add(dict(zip(batches, sums, strict=True)))
        return torch.zeros_like(ctx.gradients.handle), None, None, None, None


def _on_host(gradient: torch.Tensor) -> Floats:
    if gradient.is_cpu and gradient.dtype == torch.float32 and gradient.is_contiguous():
        return gradient.numpy(force=True)
    array = recycled_rows(*gradient.shape)
    torch.from_numpy(array).copy_(gradient.detach())
    return array


def _will_be_differentiated() -> bool:
    """Reentrant `torch.utils.checkpoint` turns off both kinds of gradients, and `no_grad` one."""
    is_checkpointed = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    return torch.is_grad_enabled() or is_checkpointed


def _refuse_diverging_copies() -> None:
    if dist.get_world_size() > 1:
        raise RuntimeError(
            "each rank would train a different table: give this module a "
            "feedline.torch.ShardedTable, or an EmbeddingTable if the ranks are meant to differ"
        )
