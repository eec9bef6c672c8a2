"""The embedding table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from feedline.backports import Self
from feedline.errors import CheckpointError
from feedline.io.files import PathArg, as_path
from feedline.tables import checkpoint, eviction, frozen, passes, snapshot
from feedline.tables.bags import Bags, Combiner, check_same_layout, flat_values
from feedline.tables.checks import whole_number
from feedline.tables.keys import Int64s, Keys
from feedline.tables.locks import new_lock
from feedline.tables.optimizers import SGD, Optimizer, Step
from feedline.tables.passes import Batch, Feature
from feedline.tables.reading import Readable
from feedline.tables.rows import Floats
from feedline.tables.settings import BloomAdmission, CountAdmission, Settings
from feedline.tables.shards import Shards
from feedline.tables.store import Store
from feedline.values.placeholders import probing


class Export(NamedTuple):
    """A copy of a table's contents, sorted by key."""

    keys: Keys
    rows: Floats
    counts: Int64s
    last_seen: Int64s
    slots: dict[str, Floats]


class EmbeddingTable(Readable):
    """A row of `dim` values for every distinct key, added when the key is first seen.

    A new row is uniform in `[-init_scale, init_scale)` and depends only on `seed` and its key. Keys
    are `np.int64` or `bytes`. With no `optimizer`, it follows the PyTorch optimizer that holds its
    module, and otherwise steps by `SGD()`. With `admission`, a key gets its row only once it has
    been seen often enough. The key `padding_idx` never gets one, and is left out of bags. Rows are
    kept as `dtype`, which may be float16 or bfloat16. Each method is atomic between threads.
    """

    def __init__(
        self,
        dim: int,
        *,
        seed: int = 0,
        key_dtype: DTypeLike = np.int64,
        init_scale: float = 0.05,
        optimizer: Optimizer | None = None,
        admission: CountAdmission | BloomAdmission | None = None,
        padding_idx: int | bytes | str | None = None,
        dtype: Any = "float32",
    ) -> None:
        kind = np.dtype(key_dtype)
        name = "bytes" if kind.kind in "OSU" else kind.name
        rule = SGD() if optimizer is None else optimizer
        precision = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
        settings = Settings(
            dim, name, seed, init_scale, rule, admission, optimizer is None, precision, padding_idx
        )
        self._start(Store(settings), Shards())

    def _start(self, store: Store, shards: Shards) -> None:
        self._store = store
        self._shards = shards
        self._lock = new_lock()

    @property
    def _settings(self) -> Settings:
        return self._store.settings

    @property
    def optimizer(self) -> Optimizer:
        """The update rule. Assign another, or None to follow a PyTorch optimizer."""
        return self._store.settings.optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer | None) -> None:
        with self._lock:
            if optimizer is not None:
                checked = dataclasses.replace(self._store.settings, optimizer=optimizer)
                self._store.use(checked.optimizer)
            self._store.settings.follows = optimizer is None

    @property
    def learning_rate(self) -> float:
        """The optimizer's learning rate. Once you assign to it, PyTorch's no longer applies."""
        return self.optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        with self._lock:
            self.optimizer = dataclasses.replace(self.optimizer, learning_rate=rate)

    @property
    def clock(self) -> int:
        """The number of inserting lookups so far. Ages are measured by it."""
        return self._store.clock

    @property
    def extra(self) -> Any:
        """What was passed as `extra` to the save that this table was loaded from."""
        return self._store.extra

    def __len__(self) -> int:
        with self._lock:
            return len(self._store.index)

    def __repr__(self) -> str:
        keys = f"{len(self)} {self._store.settings.key_dtype} keys"
        return f"<{type(self).__name__} of {keys}, dim={self.dim}, {self.optimizer}>"

    def contains(self, ids: Any) -> NDArray[np.bool_]:
        """Returns, for each id, whether it has a row."""
        keys = self._keys(ids)
        with self._lock:
            route = self._shards.route([keys.ravel()])
            return route.to_callers([self._store.index.find(route.keys[0]) >= 0])[0].reshape(
                keys.shape
            )

    def lookup(self, ids: Any, *, insert: bool = True) -> Any:
        """Returns a copy of the rows of `ids`, of shape `ids.shape + (dim,)`; ragged if `ids` is.

        Unseen ids get a row, and every id is counted. With `insert=False` nothing changes. An id
        with no row reads as zeros.
        """
        return self._lookup(ids, insert)

    def lookup_pooled(
        self, ids: Any, combiner: Combiner = "mean", weights: Any = None, *, insert: bool = True
    ) -> Any:
        """Looks up dense, ragged or sparse `ids` and pools the rows along the last axis of `ids`.

        The weighted sum is divided by nothing ("sum"), by the sum of the weights ("mean") or by
        the root of the sum of their squares ("sqrtn"). An empty bag gives zeros.
        """
        return self._lookup_pooled(ids, combiner, weights, insert)

    def apply_gradients(self, ids: Any, gradients: Any) -> None:
        """Takes one optimizer step, given the gradient of the result of `lookup(ids)`.

        Gradients of equal ids are summed. Ids that have no row, such as evicted ones, are skipped.
        """
        check_same_layout(ids, gradients, "gradients")
        self._apply(Bags.of_each(flat_values(ids), self._settings), None, gradients)

    def apply_pooled_gradients(
        self, ids: Any, gradients: Any, combiner: Combiner = "mean", weights: Any = None
    ) -> None:
        """Like `apply_gradients`, for the result of `lookup_pooled(ids, combiner, weights)`."""
        self._apply(*self._bags(ids, combiner, weights), gradients)

    def assign(self, ids: Any, rows: ArrayLike) -> None:
        """Sets the rows of `ids`, adding those that are new whatever the admission rule."""
        bags = Bags.of_each(ids, self._settings)
        values = self._rows("rows", rows, bags.shape)
        if bags.order is not None:
            if np.delete(values, bags.order, axis=0).any():
                raise ValueError(f"the row of padding_idx, {self.padding_idx!r}, is always zeros")
            values = values[bags.order]
        with self._lock:
            route = self._shards.route([bags.keys], [values])
            self._store.assign(route.keys[0], route.values[0])

    def remove(self, ids: Any) -> int:
        """Forgets `ids`, and returns how many keys lost a row."""
        keys = self._keys(ids).ravel()
        with self._lock:
            (own,) = self._shards.route([keys]).keys
            return sum(self._shards.gather(self._store.remove(own)))

    def evict(
        self,
        *,
        max_age: int | None = None,
        min_count: int | None = None,
        max_size: int | None = None,
        by: Literal["age", "count"] = "age",
    ) -> Keys:
        """Removes keys and returns them, sorted.

        First go those unseen for more than `max_age` inserting lookups and those seen fewer than
        `min_count` times. Then, until `max_size` are left, go the oldest or the rarest (`by`).
        """
        if max_age is None and min_count is None and max_size is None:
            raise ValueError("evict needs max_age, min_count or max_size")
        if by not in ("age", "count"):
            raise ValueError(f"by must be 'age' or 'count', not {by!r}")
        age = None if max_age is None else whole_number("max_age", max_age)
        count = 0 if min_count is None else whole_number("min_count", min_count)
        size = None if max_size is None else whole_number("max_size", max_size)
        with self._lock:
            store, evicted = self._store, []
            if age is not None or min_count is not None:
                first_kept = 0 if age is None else store.clock - age
                store.waiting.remove(eviction.below(store.waiting, first_kept, count))
                keys = eviction.below(store.index, first_kept, count)
                store.index.remove(keys)
                evicted += self._shards.gather(keys)
            if size is not None:
                evicted.append(eviction.over_cap(store.index, self._shards, size, by))
                store.index.remove(evicted[-1])
        return np.sort(np.concatenate(evicted))

    def export(self) -> Export:
        """Returns a copy of the keys, sorted, with their rows, counts, last use and slots."""
        with self._lock:
            store, index = self._store, self._store.index
            rows = index.rows()
            rows = rows[np.argsort(index.keys(rows))]
            return Export(
                keys=index.keys(rows),
                rows=store.rows.gather(rows),
                counts=index.counts(rows),
                last_seen=index.last_seen(rows),
                slots={name: slot.gather(rows) for name, slot in store.slots.items()},
            )

    def freeze(self, path: PathArg) -> None:
        """Writes the keys and rows alone, for `FrozenTable`: as safetensors, or to `*.parquet`."""
        with self._lock:
            frozen.write(self._store, self._shards, as_path(path))

    def save(self, path: PathArg, *, incremental: bool = False, extra: Any = None) -> None:
        """Writes the table to `path` atomically, without copying it in memory.

        An incremental save holds what changed since this table's last save or load. `extra` is
        plain data and arrays, such as an iterator's `state_dict()`, to commit in the same write.
        """
        with self._lock:
            checkpoint.save(self._store, self._shards, as_path(path), incremental, extra)

    @classmethod
    def load(cls, path: PathArg, *increments: PathArg) -> Self:
        """Reads a full save, then the incremental saves made after it, in order."""
        return cls._load([path, *increments], Shards())

    @classmethod
    def _load(cls, paths: Sequence[PathArg], shards: Shards) -> Self:
        table = cls.__new__(cls)
        names = [as_path(path) for path in paths]
        table._start(shards.together(lambda: checkpoint.load(names, shards)), shards)
        return table

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """Returns a copy of the whole state as named arrays, for another library to store."""
        with self._lock:
            return snapshot.to_arrays(self._store, self._shards)

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Replaces the state and settings. `dim` and `key_dtype` must match, or nothing changes."""
        self._load_states([state])

    def _load_states(self, states: Sequence[Mapping[str, ArrayLike]]) -> None:
        store = snapshot.from_arrays(states, self._shards)
        found, own = store.settings, self._store.settings
        if (found.dim, found.key_dtype) != (own.dim, own.key_dtype):
            raise CheckpointError(
                f"the state has dim {found.dim} and {found.key_dtype} keys, "
                f"but this table has dim {own.dim} and {own.key_dtype} keys"
            )
        with self._lock:
            self._store = store

    def __getstate__(self) -> tuple[dict[str, NDArray[Any]], Shards]:
        return self.state_dict(), self._shards

    def __setstate__(self, state: tuple[dict[str, NDArray[Any]], Shards]) -> None:
        self._start(snapshot.from_arrays([state[0]], state[1]), state[1])

    def _rows(self, name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
        rows = np.asarray(values, np.float32, order="C")
        if rows.shape != (*shape, self.dim):
            raise ValueError(f"{name} must have shape {(*shape, self.dim)}, not {rows.shape}")
        return rows.reshape(-1, self.dim)

    def _fill(self, keys: Keys, feature: Feature, insert: bool) -> None:
        batch = Batch(keys, [feature])
        with self._lock:
            passes.look_up([self._store], self._shards, [batch], insert and not probing())

    def _apply(self, bags: Bags, factors: Floats | None, gradients: Any) -> None:
        rows = self._rows("gradients", flat_values(gradients), bags.shape)
        with self._lock:
            if self._shards.count == 1:
                feature = Feature(0, len(bags.keys), bags.splits, factors, rows)
                (sums,) = passes.sum_by_key([Batch(bags.keys, [feature])], [self.dim])
            else:  # Summed at the owners alone, in the order of one process, for the same bits.
                spread = rows[bags.owners()] * (1 if factors is None else factors[:, None])
                (sums,) = passes.sum_at_owners(self._shards, [bags.keys], [spread])
            passes.apply([(self._store, sums, Step(self.optimizer))])
