"""The lookups that a table in training and a frozen one have in common."""

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.tables.bags import Bags, Combiner, check_same_layout, flat_values, with_outer_rows
from feedline.tables.keys import Keys, as_keys, recycled_rows
from feedline.tables.passes import Feature
from feedline.tables.rows import Floats
from feedline.tables.settings import Settings
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor


class Readable(abc.ABC):
    @property
    @abc.abstractmethod
    def _settings(self) -> Settings: ...

    @abc.abstractmethod
    def _fill(self, keys: Keys, feature: Feature, insert: bool) -> None:
        """Writes the feature's rows."""

    @abc.abstractmethod
    def contains(self, ids: Any) -> NDArray[np.bool_]: ...

    @property
    def dim(self) -> int:
        """The number of values in a row."""
        return self._settings.dim

    @property
    def key_dtype(self) -> type:
        """`np.int64` or `bytes`."""
        return bytes if self._settings.strings else np.int64

    @property
    def dtype(self) -> str:
        """How rows are kept: "float32", "float16" or "bfloat16". They are read as float32."""
        return self._settings.dtype

    @property
    def padding_idx(self) -> int | bytes | None:
        """The key that stands for no id."""
        key: int | bytes | None = self._settings.padding_idx
        return key

    def __contains__(self, key: int | bytes | str) -> bool:
        return bool(self.contains(key))

    def _keys(self, ids: Any) -> Keys:
        return as_keys(ids, self._settings.strings)

    def _bags(self, ids: Any, combiner: str, weights: Any) -> tuple[Bags, Floats | None]:
        check_same_layout(ids, weights, "weights")
        bags = Bags.of(ids, self._settings)
        return bags, bags.factors(combiner, weights)

    def _lookup(self, ids: Any, insert: bool) -> Any:
        if isinstance(ids, SparseTensor):
            raise TypeError("pass a SparseTensor to lookup_pooled, or its values to lookup")
        rows = self._pool(Bags.of_each(flat_values(ids), self._settings), None, insert)
        return ids.with_flat_values(rows) if isinstance(ids, RaggedTensor) else rows

    def _lookup_pooled(self, ids: Any, combiner: Combiner, weights: Any, insert: bool) -> Any:
        return with_outer_rows(ids, self._pool(*self._bags(ids, combiner, weights), insert))

    def _pool(self, bags: Bags, factors: Floats | None, insert: bool) -> Floats:
        rows = recycled_rows(len(bags), self.dim)
        self._fill(bags.keys, Feature(0, len(bags.keys), bags.splits, factors, rows), insert)
        return rows.reshape(*bags.shape, self.dim)
