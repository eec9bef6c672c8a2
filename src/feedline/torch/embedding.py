"""PyTorch modules over a growing embedding table."""

import copy
import functools
import re
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np
import torch
import torch.distributed as dist

from feedline.backports import Self
from feedline.tables.bags import Bags, check_combiner, check_same_layout
from feedline.tables.keys import Keys, as_keys
from feedline.tables.table import Combiner, EmbeddingTable
from feedline.torch.embedding_gradients import Gradients, Lookup, current_pass, step_tables
from feedline.torch.tensors import Ragged, jagged
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

P = ParamSpec("P")

_origins: "weakref.WeakKeyDictionary[Any, tuple[Any, int, int]]" = weakref.WeakKeyDictionary()
"""For a copied module: the original's table, and its own steps and handle's version back then."""


def _never_compiled(method: Callable[P, torch.Tensor]) -> Callable[P, torch.Tensor]:
    """`torch.compiler.disable`, without the second that it takes to import the compiler."""
    if not hasattr(torch.compiler, "is_compiling"):  # PyTorch 2.2.
        return torch.compiler.disable(method)  # type: ignore[no-untyped-call, no-any-return]

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> torch.Tensor:
        chosen = method
        if torch.compiler.is_compiling():
            chosen = torch.compiler.disable(method)  # type: ignore[no-untyped-call]
        return chosen(*args, **kwargs)

    return call


class _TableModule(torch.nn.Module):
    def __init__(self, dim: int | EmbeddingTable, **options: Any) -> None:
        super().__init__()
        if isinstance(dim, EmbeddingTable) and options:
            raise TypeError(f"{', '.join(options)} cannot be set on a table that is already made")
        self._table_is_implied = not isinstance(dim, EmbeddingTable)
        self.table = dim if isinstance(dim, EmbeddingTable) else EmbeddingTable(dim, **options)
        self.handle = torch.nn.Parameter(torch.zeros(()))
        self._gradients = Gradients(self.table, self.handle)

    def step(self) -> None:
        """Applies the table's gradients now, for a loop that has no PyTorch optimizer."""
        step_tables([(self._gradients, None)])

    def extra_repr(self) -> str:
        return repr(self.table)

    def _lookup(self, keys: Keys, insert: bool | None) -> torch.Tensor:
        self._refuse_stale_average()
        if current_pass() >= 0:
            insert = False  # `torch.utils.checkpoint` repeats a lookup that has been counted.
        elif insert is None:
            insert = self.training and self.handle.requires_grad and _will_be_differentiated()
        if insert and self._table_is_implied and dist.is_available() and dist.is_initialized():
            _refuse_diverging_copies()
        if self._gradients.table is not self.table or self._gradients.handle is not self.handle:
            self._gradients = Gradients(self.table, self.handle)
        # The caller may reuse its array of ids before backward.
        rows: torch.Tensor = Lookup.apply(self.handle, self._gradients, keys.flatten(), insert)  # type: ignore[no-untyped-call]
        return rows

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))  # type: ignore[no-untyped-call]
        _origins[twin] = weakref.ref(self.table), twin.table._store.updates, twin.handle._version
        return twin

    def _refuse_stale_average(self) -> None:
        """A moving average of the parameters writes to a copy's handle, and not to its table."""
        if found := _origins.get(self):
            origin, updates, version = found[0](), *found[1:]
            is_behind = (
                origin is not None and self.table._store.updates == updates < origin._store.updates
            )
            if is_behind and self.handle._version != version:
                raise RuntimeError(
                    "this copy's parameters follow a model that is being trained, but its table "
                    "cannot be averaged: share the trained one, with copy.table = model.table"
                )

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # A distributed checkpoint keeps one tensor for each name, from whichever rank it chooses.
        shards = self.table._shards
        shard = f"shard_{shards.rank}_of_{shards.count}." if shards.count > 1 else ""
        for name, array in self.table.state_dict().items():
            destination[f"{prefix}table.{shard}{name}"] = torch.from_numpy(array)

    def _load_from_state_dict(
        self, state: Any, prefix: str, metadata: Any, strict: bool, missing: list[str], *rest: Any
    ) -> None:
        start = f"{prefix}table."
        shards: dict[str, dict[str, Any]] = {}
        for name, value in state.items():
            if found := re.fullmatch(rf"{re.escape(start)}(shard_\d+_of_\d+\.|)(.*)", name):
                shards.setdefault(found[1], {})[found[2]] = value.numpy(force=True)
        if shards:
            self.table._load_states(list(shards.values()))
            self._gradients.clear()
            _origins.pop(self, None)
        else:
            missing.append(f"{start}header")
        others = {name: value for name, value in state.items() if not name.startswith(start)}
        super()._load_from_state_dict(others, prefix, metadata, strict, missing, *rest)


class Embedding(_TableModule):
    """Like `torch.nn.Embedding`, for ids with no known vocabulary.

    Pass `dim` and the options of `EmbeddingTable`, or a table. The table steps whenever a PyTorch
    optimizer that holds this module's parameters does, and as it does unless the table has an
    optimizer of its own. It grows only in training mode with gradients enabled, unless a call
    passes `insert`.
    """

    @_never_compiled
    def forward(self, ids: Any, *, insert: bool | None = None) -> torch.Tensor:
        """Returns the rows of `ids`, of shape `ids.shape + (dim,)`; jagged if `ids` is."""
        if isinstance(ids, torch.Tensor) and ids.is_nested:
            ids = ids.contiguous()
            rows = self.forward(ids.values(), insert=insert)
            return jagged(rows, ids.offsets().to(rows.device), _to_numpy(ids.offsets()))
        ids = _to_numpy(ids)
        if isinstance(ids, RaggedTensor | SparseTensor):
            raise TypeError("pass ragged and sparse ids to an EmbeddingBag, or their values here")
        keys = as_keys(ids, self.table.key_dtype is bytes)
        return self._lookup(keys, insert).reshape(*keys.shape, self.table.dim)


class EmbeddingBag(_TableModule):
    """An `Embedding` that pools each bag of ids into one row, as `lookup_pooled` does."""

    def __init__(self, dim: int | EmbeddingTable, mode: Combiner = "mean", **options: Any) -> None:
        super().__init__(dim, **options)
        self.mode = check_combiner(mode)

    @_never_compiled
    def forward(
        self,
        ids: Any,
        offsets: Any = None,
        per_sample_weights: Any = None,
        *,
        insert: bool | None = None,
    ) -> torch.Tensor:
        """Pools along the last axis of dense, ragged, jagged or sparse `ids`.

        As in `torch.nn.EmbeddingBag`, `ids` may instead be flat, with `offsets` giving the start
        of each bag. A tensor of weights takes part in autograd.
        """
        ids, strings = _to_numpy(ids), self.table.key_dtype is bytes
        if offsets is not None:
            ids = _with_offsets(as_keys(ids, strings), _to_numpy(offsets))
        if isinstance(ids, RaggedTensor) and ids.ndim != 2:
            raise ValueError("ragged ids must have two dimensions; pass their values instead")
        check_same_layout(ids, _to_numpy(per_sample_weights), "per_sample_weights")
        bags = Bags.of(ids, strings, self.table.dim)
        factors = self._factors(bags, per_sample_weights)
        rows = self._lookup(bags.keys, insert)
        # On CUDA, `embedding_bag` has no gradient for weights of bfloat16.
        is_weighed_first = factors.requires_grad and factors.dtype == torch.bfloat16
        pooled = torch.nn.functional.embedding_bag(
            torch.arange(len(bags.keys), device=factors.device),
            rows * factors[:, None] if is_weighed_first else rows,
            torch.as_tensor(bags.splits[:-1], device=factors.device),
            mode="sum",
            per_sample_weights=None if is_weighed_first else factors,
        )
        return pooled.reshape(*bags.shape, self.table.dim)

    def _factors(self, bags: Bags, weights: Any) -> torch.Tensor:
        if not (isinstance(weights, torch.Tensor) and weights.requires_grad):
            return torch.from_numpy(bags.factors(self.mode, _to_numpy(weights))).to(self.handle)
        if weights.is_nested:
            weights = weights.contiguous().values()
            if torch.is_grad_enabled() and not weights.requires_grad:
                raise RuntimeError("before PyTorch 2.3, weights that are learned cannot be jagged")
        elif weights.is_sparse:
            weights = weights.coalesce().values()
        factors: torch.Tensor = bags.arrange(weights).to(self.handle)
        if self.mode == "sum":
            return factors
        bag = torch.as_tensor(bags.owners(), device=factors.device)
        terms = factors if self.mode == "mean" else factors**2
        totals = terms.new_zeros(len(bags.splits) - 1).index_add(0, bag, terms)[bag]
        divisors = totals.where(totals != 0, 1)
        return factors * (totals != 0) / (divisors if self.mode == "mean" else divisors.sqrt())


def _will_be_differentiated() -> bool:
    """Reentrant `torch.utils.checkpoint` turns off both kinds of gradients, and `no_grad` one."""
    is_checkpointed = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    return torch.is_grad_enabled() or is_checkpointed


def _to_numpy(value: Any) -> Any:
    """Undoes what a `Loader` does to a value."""
    if isinstance(value, Ragged):
        return RaggedTensor(_to_numpy(value.values), _to_numpy(value.row_splits))
    if not isinstance(value, torch.Tensor):
        return value
    if value.is_nested:
        nested: Any = value.contiguous()
        return RaggedTensor(_to_numpy(nested.values()), _to_numpy(nested.offsets()))
    if value.is_sparse:
        # Coalescing would add up ids, but autograd reaches the values in no other way.
        value = value.coalesce() if value.requires_grad else value
        return SparseTensor(_to_numpy(value._indices().T), _to_numpy(value._values()), value.shape)
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


def _with_offsets(keys: Keys, offsets: Any) -> RaggedTensor:
    if keys.ndim != 1 or np.ndim(offsets) != 1:
        raise ValueError("with offsets, both the ids and the offsets must have one dimension")
    return RaggedTensor(keys, np.append(as_keys(offsets, strings=False), len(keys)))


def _refuse_diverging_copies() -> None:
    if dist.get_world_size() > 1:
        raise RuntimeError(
            "each rank would train a different table: give this module a "
            "feedline.torch.ShardedTable, or an EmbeddingTable if the ranks are meant to differ"
        )
