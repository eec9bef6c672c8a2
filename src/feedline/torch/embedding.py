"""PyTorch modules over growing embedding tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from feedline.tables.bags import Bags, Combiner, check_combiner, check_same_layout
from feedline.tables.frozen import FrozenTable
from feedline.tables.keys import Keys, as_keys
from feedline.tables.table import EmbeddingTable
from feedline.torch.handle import never_compiled
from feedline.torch.table_module import Request, TableModule
from feedline.torch.tensors import Ragged, jagged
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor


class _OneTable(TableModule):
    def __init__(self, dim: int | EmbeddingTable, **options: Any) -> None:
        super().__init__()
        if isinstance(dim, EmbeddingTable) and options:
            raise TypeError(f"{', '.join(options)} cannot be set on a table that is already made")
        self._table_is_implied = not isinstance(dim, EmbeddingTable)
        self.table = dim if isinstance(dim, EmbeddingTable) else EmbeddingTable(dim, **options)

    def extra_repr(self) -> str:
        return repr(self.table)

    def _named_tables(self) -> dict[str, EmbeddingTable]:
        return {"table": self.table}


class Embedding(_OneTable):
    """Like `torch.nn.Embedding`, for ids with no known vocabulary.

    Pass `dim` and the options of `EmbeddingTable`, or a table. The table steps whenever a PyTorch
    optimizer that holds this module's parameters does, and as it does unless the table has an
    optimizer of its own. It grows only in training mode with gradients enabled, unless a call
    passes `insert`.
    """

    @never_compiled
    def forward(self, ids: Any, *, insert: bool | None = None) -> torch.Tensor:
        """Returns the rows of `ids`, of shape `ids.shape + (dim,)`; jagged if `ids` is."""
        if isinstance(ids, torch.Tensor) and ids.is_nested:
            ids = ids.contiguous()
            rows = self.forward(ids.values(), insert=insert)
            return jagged(rows, ids.offsets().to(rows.device), _to_numpy(ids.offsets()))
        ids = _to_numpy(ids)
        if isinstance(ids, RaggedTensor | SparseTensor):
            raise TypeError("pass ragged and sparse ids to an EmbeddingBag, or their values here")
        bags = Bags.of_each(ids, self.table._settings)
        (rows,) = self._look_up([Request(self.table, bags)], insert)
        return _shaped(rows, bags.shape)


class EmbeddingBag(_OneTable):
    """An `Embedding` that pools each bag of ids into one row, as `lookup_pooled` does."""

    def __init__(self, dim: int | EmbeddingTable, mode: Combiner = "mean", **options: Any) -> None:
        super().__init__(dim, **options)
        self.mode = check_combiner(mode)

    @never_compiled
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
        feature = _Feature(self.table, ids, self.mode, per_sample_weights)
        return feature.finish(self._look_up([feature.request], insert)[0])


class EmbeddingBagCollection(TableModule):
    """An `EmbeddingBag` for each feature of a model, all in one native call each way.

    `tables` gives each feature's table, and features may share one. `mode` is one for all, or a
    dict by feature. Sharded tables make a fixed number of collective calls, however many they are.
    """

    def __init__(
        self, tables: Mapping[str, EmbeddingTable], mode: Combiner | Mapping[str, Combiner] = "sum"
    ) -> None:
        super().__init__()
        if not tables:
            raise ValueError("a collection needs at least one table")
        for name, table in tables.items():
            if not isinstance(table, EmbeddingTable):
                raise TypeError(f"{name!r} needs an EmbeddingTable, not {type(table).__name__}")
        modes = dict(mode) if isinstance(mode, Mapping) else dict.fromkeys(tables, mode)
        if set(modes) != set(tables):
            raise ValueError(f"mode is for {list(modes)}, but the features are {list(tables)}")
        self.tables = dict(tables)
        self.modes = {name: check_combiner(each) for name, each in modes.items()}

    @never_compiled
    def forward(
        self,
        ids: Mapping[str, Any],
        per_sample_weights: Mapping[str, Any] | None = None,
        *,
        concat: bool = False,
        insert: bool | None = None,
    ) -> Any:
        """Gives `{name: pooled}`, or with `concat` one `[batch, sum of dims]` tensor.

        Each feature's ids are as for an `EmbeddingBag`, or a vector with one id for each example.
        Other entries of `ids` are ignored, so it may be a whole batch.
        """
        features, weights = {}, per_sample_weights or {}
        if unknown := [name for name in weights if name not in self.tables]:
            raise ValueError(f"there are weights for {unknown}, but no such features")
        for name, table in self.tables.items():
            if name not in ids:
                raise KeyError(f"there are no ids for the feature {name!r}")
            try:
                values = _to_numpy(ids[name])
                if not isinstance(values, RaggedTensor | SparseTensor):
                    values = table._keys(values)
                    values = values[:, None] if values.ndim == 1 else values
                features[name] = _Feature(table, values, self.modes[name], weights.get(name))
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"in the feature {name!r}: {error}") from error
        if concat and len(shapes := {each.bags.shape for each in features.values()}) > 1:
            by_name = {name: each.bags.shape for name, each in features.items()}
            raise ValueError(f"concat needs as many bags of each feature, not {by_name}")
        requests = [each.request for each in features.values()]
        if concat and all(each.learned is None for each in features.values()):
            (joined,) = self._look_up(requests, insert, concat=True)
            return _shaped(joined, shapes.pop())
        results = zip(features.items(), self._look_up(requests, insert), strict=True)
        pooled = {name: feature.finish(rows) for (name, feature), rows in results}
        return torch.cat(list(pooled.values()), -1) if concat else pooled

    def extra_repr(self) -> str:
        return "\n".join(f"{name}: {table!r}" for name, table in self.tables.items())

    def _named_tables(self) -> dict[str, EmbeddingTable]:
        names: dict[EmbeddingTable, str] = {}
        for name, table in self.tables.items():
            names.setdefault(table, name)
        return {f"tables[{name}]": table for table, name in names.items()}


def plain_embedding(table: FrozenTable) -> tuple[torch.nn.Embedding, Keys]:
    """Returns an ordinary module with the table's rows, and the key of each row.

    Call it with `table.row_numbers(ids)`. Its last row, for ids that have none, is padding.
    """
    rows = torch.from_numpy(np.concatenate([table.rows(), np.zeros((1, table.dim), np.float32)]))
    return torch.nn.Embedding.from_pretrained(rows, padding_idx=len(table)), table.keys()  # type: ignore[no-untyped-call]


class _Feature:
    """Bags to pool. The kernel pools them, or PyTorch if their weights need a gradient."""

    def __init__(self, table: EmbeddingTable, ids: Any, mode: str, weights: Any) -> None:
        if isinstance(ids, RaggedTensor) and ids.ndim != 2:
            raise ValueError("ragged ids must have two dimensions; pass their values instead")
        host_weights = None if weights is None else _to_numpy(weights)
        self.mode, self.learned = mode, None
        if isinstance(weights, torch.Tensor) and weights.requires_grad:
            check_same_layout(ids, host_weights, "per_sample_weights")
            self.bags = bags = Bags.of(ids, table._settings)
            self.learned = bags.arrange(_flat_weights(weights))
            self.request = Request(table, Bags(bags.keys, None, bags.keys.shape, bags.keys.shape))
        else:
            self.bags, factors = table._bags(ids, mode, host_weights)
            self.request = Request(table, self.bags, factors)

    def finish(self, rows: torch.Tensor) -> torch.Tensor:
        if self.learned is not None:
            factors = self._factors(self.learned.to(rows))
            # On CUDA, `embedding_bag` has no gradient for weights of bfloat16.
            is_weighed_first = factors.requires_grad and factors.dtype == torch.bfloat16
            rows = torch.nn.functional.embedding_bag(
                torch.arange(len(rows), device=rows.device),
                rows * factors[:, None] if is_weighed_first else rows,
                torch.as_tensor(self.bags.splits, device=rows.device)[:-1],
                mode="sum",
                per_sample_weights=None if is_weighed_first else factors,
            )
        return _shaped(rows, self.bags.shape)

    def _factors(self, weights: torch.Tensor) -> torch.Tensor:
        if self.mode == "sum":
            return weights
        bag = torch.as_tensor(self.bags.owners(), device=weights.device)
        terms = weights if self.mode == "mean" else weights**2
        totals = terms.new_zeros(len(self.bags)).index_add(0, bag, terms)[bag]
        divisors = totals.where(totals != 0, 1)
        return weights * (totals != 0) / (divisors if self.mode == "mean" else divisors.sqrt())


def _shaped(rows: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return rows if len(shape) == 1 else rows.reshape(*shape, rows.shape[1])


def _flat_weights(weights: torch.Tensor) -> torch.Tensor:
    if not weights.is_nested:
        return weights.coalesce().values() if weights.is_sparse else weights
    weights = weights.contiguous().values()
    if torch.is_grad_enabled() and not weights.requires_grad:
        raise RuntimeError("before PyTorch 2.3, weights that are learned cannot be jagged")
    return weights


def _to_numpy(value: Any) -> Any:
    """Undoes what a `Loader` does to a value."""
    if isinstance(value, Ragged):
        return RaggedTensor(_to_numpy(value.values), _to_numpy(value.row_splits))
    if not isinstance(value, torch.Tensor):
        return value
    if value.is_nested:
        nested: Any = value
        if nested.layout != torch.jagged or nested._lengths is not None or nested._ragged_idx != 1:
            nested = nested.contiguous()
            return RaggedTensor(_to_numpy(nested.values()), _to_numpy(nested.offsets()))
        # Its methods go through a dispatcher in Python, which takes longer than a small lookup.
        return RaggedTensor(_to_numpy(nested._values), _to_numpy(nested._offsets))
    if value.is_sparse:
        # Coalescing would add up ids, but autograd reaches the values in no other way.
        value = value.coalesce() if value.requires_grad else value
        return SparseTensor(_to_numpy(value._indices().T), _to_numpy(value._values()), value.shape)
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


def _with_offsets(keys: Keys, offsets: Any) -> RaggedTensor:
    if keys.ndim != 1 or np.ndim(offsets) != 1:
        raise ValueError("with offsets, both the ids and the offsets must have one dimension")
    return RaggedTensor(keys, np.append(as_keys(offsets, strings=False), len(keys)))
