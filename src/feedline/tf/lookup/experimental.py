"""`tf.lookup.experimental`: tables that are filled first, and then only read."""

from typing import Any

import numpy as np

from feedline.tf.arrays import concat, constant, gather
from feedline.tf.core import dtypes
from feedline.tf.core.api import unsupported
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.graph import current_graph
from feedline.tf.errors import InvalidArgumentError, UnimplementedError
from feedline.tf.lookup.tables import KeyValueTensorInitializer, StaticHashTable
from feedline.tf.missing import refusing

__all__ = ["DenseHashTable", "MutableHashTable"]
__getattr__ = refusing("tf.lookup.experimental")


class MutableHashTable:
    """It cannot change once a traced function reads it, since that function keeps a copy."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: Any = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self.key_dtype, self.value_dtype = as_dtype(key_dtype), as_dtype(value_dtype)
        self.name = name
        self._default = convert_to_tensor(default_value, self.value_dtype)
        self._entries: dict[Any, Any] = {}
        self._reader: tuple[StaticHashTable, Any] | None = None
        self._is_traced = False

    def _changing(self, keys: Any) -> Any:
        if self._is_traced or current_graph() is not None:
            raise UnimplementedError(
                "a table cannot change in a traced function, or after one has read it: "
                "fill it first, or keep the state in Dataset.scan"
            )
        self._reader = None
        return np.asarray(convert_to_tensor(keys, self.key_dtype))

    def insert(self, keys: Any, values: Any, name: Any = None) -> None:
        keys, values = self._changing(keys), np.asarray(convert_to_tensor(values, self.value_dtype))
        if values.shape != (shape := (*keys.shape, *self._default.dims)):
            raise InvalidArgumentError(f"values must have the shape {shape}, not {values.shape}")
        rows = values.reshape(keys.size, *self._default.dims)
        self._entries.update(zip(keys.ravel().tolist(), rows, strict=True))

    def remove(self, keys: Any, name: Any = None) -> None:
        for key in self._changing(keys).ravel().tolist():
            self._entries.pop(key, None)

    def size(self, name: Any = None) -> Any:
        self._is_traced |= current_graph() is not None
        return convert_to_tensor(len(self._entries), dtypes.int64)

    def export(self, name: Any = None) -> tuple[Any, Any]:
        count = int(self.size())
        values = np.array(list(self._entries.values()), self.value_dtype.storage)
        keys = constant(list(self._entries), self.key_dtype)
        return keys, constant(values.reshape(count, *self._default.dims))

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: Any = None) -> Any:
        unsupported("lookup", dynamic_default_values=dynamic_default_values is not None)
        count = int(self.size())
        if self._reader is None:
            known, values = self.export()
            places = StaticHashTable(KeyValueTensorInitializer(known, np.arange(count)), count)
            self._reader = places, concat([values, self._default[None]], 0)
        places, values = self._reader
        return gather(values, places.lookup(keys))

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)


class DenseHashTable(MutableHashTable):
    """`export` gives the entries alone, without empty buckets."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: Any = None,
        name: Any = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        is_vector = convert_to_tensor(empty_key).shape.rank != 0
        unsupported("lookup.experimental.DenseHashTable", empty_key=is_vector)
        super().__init__(key_dtype, value_dtype, default_value, name)

    insert_or_assign = MutableHashTable.insert
    erase = MutableHashTable.remove
