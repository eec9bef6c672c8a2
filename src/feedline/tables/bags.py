"""Ids grouped into bags, each of which pools into one row."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from feedline import limits
from feedline.tables.keys import Int64s, Keys, as_keys
from feedline.tables.settings import Settings
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

Combiner = Literal["sum", "mean", "sqrtn"]
COMBINERS = ("sum", "mean", "sqrtn")


def flat_values(value: Any) -> Any:
    """The innermost values of a ragged or sparse value; any other value itself."""
    while isinstance(value, RaggedTensor | SparseTensor):
        value = value.values
    return value


def check_combiner(combiner: str) -> str:
    if combiner not in COMBINERS:
        raise ValueError(f"combiner must be 'sum', 'mean' or 'sqrtn', not {combiner!r}")
    return combiner


def check_same_layout(ids: Any, other: Any, name: str) -> None:
    """If `other` is ragged or sparse, its entries must stand where those of `ids` do."""
    if isinstance(other, RaggedTensor):
        if not (isinstance(ids, RaggedTensor) and np.array_equal(ids.row_splits, other.row_splits)):
            raise ValueError(f"{name} must have the same row splits as the ids")
        check_same_layout(ids.values, other.values, name)
    elif isinstance(other, SparseTensor) and not (
        isinstance(ids, SparseTensor) and np.array_equal(ids.indices, other.indices)
    ):
        raise ValueError(f"{name} must have the same indices as the ids")


@dataclass
class Bags:
    """Bag `b` holds `keys[splits[b]:splits[b + 1]]`; the bags fill an array of `shape`."""

    keys: Keys
    splits: Int64s | None
    """With none, each key is a bag."""
    shape: tuple[int, ...]
    ids_shape: tuple[int, ...]
    order: Int64s | None = None
    """Where each key stood in the input, if they were sorted or padding was left out."""

    def __len__(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def of(cls, ids: Any, settings: Settings) -> "Bags":
        """Makes a bag of each run along the last axis of a dense, ragged or sparse value."""
        return cls._of_runs(ids, settings.strings, settings.dim)._without(settings.padding_idx)

    @classmethod
    def of_each(cls, ids: Any, settings: Settings) -> "Bags":
        """Makes a bag of each id of a dense value."""
        keys = as_keys(ids, settings.strings)
        return cls(keys.ravel(), None, keys.shape, keys.shape)._without(settings.padding_idx)

    def _without(self, padding: int | bytes | None) -> "Bags":
        if padding is None:
            return self
        # In an array of objects, since NumPy would drop the NULs at the end of a string.
        is_kept = self.keys != np.array(padding, self.keys.dtype)
        kept, before = np.flatnonzero(is_kept), np.append(0, np.cumsum(is_kept))
        splits = before if self.splits is None else before[self.splits]
        order = kept if self.order is None else self.order[kept]
        return Bags(self.keys[kept], splits, self.shape, self.ids_shape, order)

    @classmethod
    def _of_runs(cls, ids: Any, strings: bool, dim: int) -> "Bags":
        keys = as_keys(flat_values(ids), strings)
        if isinstance(ids, SparseTensor):
            return cls._of_sparse(ids, keys, dim)
        if isinstance(ids, RaggedTensor) and keys.ndim == 1:
            splits = np.array(ids.nested_row_splits[-1], np.int64)
            if splits[0] != 0 or splits[-1] != len(keys) or (splits[1:] < splits[:-1]).any():
                raise ValueError(f"row splits must rise from 0 to the number of ids, {len(keys)}")
            return cls(keys, splits, (len(splits) - 1,), keys.shape)
        if not keys.ndim:
            raise ValueError("pooling needs ids with at least one dimension")
        splits = np.arange(math.prod(keys.shape[:-1]) + 1) * keys.shape[-1]
        return cls(keys.ravel(), splits, keys.shape[:-1], keys.shape)

    @classmethod
    def _of_sparse(cls, ids: SparseTensor, keys: Keys, dim: int) -> "Bags":
        ids.validate()
        shape = ids.shape[:-1]
        if math.prod(shape) * max(dim, 2) * 4 > limits.max_padded_bytes:
            raise ValueError(
                f"pooling into shape {(*shape, dim)} needs more than "
                f"feedline.limits.max_padded_bytes ({limits.max_padded_bytes})"
            )
        strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
        bag = ids.indices[:, :-1] @ strides
        order = np.argsort(bag, kind="stable")
        splits = np.searchsorted(bag[order], np.arange(math.prod(shape) + 1))
        return cls(keys[order], splits, shape, keys.shape, order)

    def owners(self) -> Int64s:
        """The bag of each key."""
        return np.repeat(np.arange(len(self)), 1 if self.splits is None else np.diff(self.splits))

    def arrange(self, weights: Any) -> Any:
        """Lines up an array or tensor of weights, one for each id, with `keys`."""
        if weights.ndim > 1 and tuple(weights.shape) != self.ids_shape:
            raise ValueError(f"weights need shape {self.ids_shape}, not {tuple(weights.shape)}")
        weights = weights.reshape(-1)
        if len(weights) != (count := math.prod(self.ids_shape)):
            raise ValueError(f"there are {count} ids but {len(weights)} weights")
        return weights if self.order is None else weights[self.order]

    def factors(self, combiner: str, weights: Any) -> NDArray[np.float32] | None:
        """What each key's row is multiplied by, or None for 1. A divisor of 0 gives zeros."""
        if weights is None:
            if check_combiner(combiner) == "sum" or self.splits is None:
                return None
            sizes = self.splits[1:] - self.splits[:-1]
            divisors = np.maximum(sizes if combiner == "mean" else np.sqrt(sizes), 1)
            return np.repeat((1 / divisors).astype(np.float32), sizes)
        factors = self.arrange(np.asarray(flat_values(weights), np.float64))
        if check_combiner(combiner) != "sum":
            bag = self.owners()
            if combiner == "mean":
                divisors = np.bincount(bag, factors)[bag]
            else:
                divisors = np.sqrt(np.bincount(bag, factors**2))[bag]
            factors = np.divide(factors, divisors, out=np.zeros_like(factors), where=divisors != 0)
        return np.asarray(factors, np.float32)


def with_outer_rows(ids: Any, pooled: NDArray[np.float32]) -> Any:
    """Puts pooled rows back into the ragged dimensions of `ids` that were not pooled."""
    if not isinstance(ids, RaggedTensor) or ids.ndim == 2:
        return pooled
    return ids.with_values(with_outer_rows(ids.values, pooled))
