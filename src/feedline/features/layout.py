"""Where a feature's stored arrays lie in an Example, for writing and for parsing."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from feedline.errors import ParseError, SpecError
from feedline.features.places import Path, locate, subject, unreadable
from feedline.features.tensor_info import TensorInfo, checked_array
from feedline.io.examples import ExampleParser, FixedLenFeature, RaggedFeature, serialize_example
from feedline.io.examples.contents import outline
from feedline.io.examples.conversion import rounded_float32
from feedline.io.heap import trimmer
from feedline.values import nest
from feedline.values.arrays import Array, DType
from feedline.values.columns import RaggedColumn
from feedline.values.elements import owned, shared
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor

_LONE_KEY = "value"
"""The key of a feature that is in no dict."""


class Field:
    """One stored array. In two or more sequences, it takes a key for each inner one's lengths."""

    def __init__(self, path: Path, info: TensorInfo, needs_key: bool = False) -> None:
        self.path, self.info = path, info
        self.needs_key = needs_key and not info.optional
        self.key = self.values_key = "/".join(path) or _LONE_KEY
        self.wire_dtype = _wire_dtype(path, info.dtype)
        self.needs_cast = info.dtype is not bytes and info.dtype != self.wire_dtype
        self.length_keys = [
            f"{self.key}/ragged_row_lengths_{level}" for level in range(info.sequence_rank - 1)
        ]
        self.flat_shape = info.shape
        if self.length_keys:
            self.values_key = f"{self.key}/ragged_flat_values"
            self.flat_shape = (None, *info.shape[info.sequence_rank :])
        self.is_fixed = all(self.flat_shape) and not info.optional
        self.reshape_to = [-1 if size is None else size for size in self.flat_shape]
        self.item_size = math.prod(self.reshape_to[1:]) * (self.flat_shape[:1] == (None,))
        """The values for each step along the first axis, if that is the one that varies."""
        if self.flat_shape.count(None) + (0 in self.flat_shape) > 1:
            raise SpecError(
                f"{subject(path)} has shape {info.shape} with its sequences, which a flat list of "
                "values does not tell. Give its Tensor encoding='bytes', or use a Sequence for "
                "each size that varies."
            )

    def parse_spec(self) -> Any:
        if self.is_fixed:
            return FixedLenFeature(self.reshape_to, self.wire_dtype)
        partitions: list[Any] = [RaggedFeature.RowLengths(key) for key in self.length_keys]
        if partitions:
            partitions += map(RaggedFeature.UniformRowLength, self.reshape_to[1:])
        return RaggedFeature(self.wire_dtype, self.values_key, partitions, np.int64)

    def column(self, parsed: Any, records: list[bytes]) -> Any:
        """The values of many records: an array if their shape is fixed, or else ragged rows."""
        if self.is_fixed:
            return self._cast(parsed)
        if self._fits_all_rows(parsed):
            values = self._cast(parsed.values).reshape(self.reshape_to)
            return RaggedColumn.of_splits(values, parsed.row_splits // self.item_size)
        rows = zip(shared(parsed), records, strict=True)
        return [self.value(owned(row), record) for row, record in rows]

    def _fits_all_rows(self, parsed: RaggedTensor) -> bool:
        """Whether each is some whole items, and none needs its record looked at."""
        if not self.item_size or self.length_keys or self.info.optional:
            return False
        lengths = parsed.row_lengths()
        return not (lengths % self.item_size).any() and (not self.needs_key or bool(lengths.all()))

    def value(self, parsed: Any, record: bytes) -> Any:
        if self.is_fixed:
            return self._cast(parsed)
        if self.needs_key and not len(parsed):
            self._check_key(record)
        if isinstance(parsed, RaggedTensor):
            if self.info.shape[0] not in (None, len(parsed)):
                raise self._miscounted(f"{len(parsed)} rows")
            return parsed.with_flat_values(self._cast(parsed.flat_values))
        if self.info.optional and not len(parsed) and not self._is_stored_empty(record):
            return None
        try:
            array = parsed.reshape(self.reshape_to)
        except ValueError:
            raise self._miscounted(f"{len(parsed)} values") from None
        return self._cast(array if array.ndim else array[()])

    def _miscounted(self, found: str) -> ParseError:
        return unreadable(self.path, f"{found} do not make shape {self.info.shape}")

    def _check_key(self, record: bytes) -> None:
        keys = (outline(record) or [{}])[0]
        if self.values_key not in keys:
            cause = f"the record lacks the key {self.values_key!r}. It has {sorted(keys)[:30]}"
            raise unreadable(self.path, cause)

    def _is_stored_empty(self, record: bytes) -> bool:
        if all(self.flat_shape):
            return False
        found = outline(record)
        return found is not None and bool(found[0].get(self.key, (0, 0))[0])

    def _cast(self, values: Any) -> Any:
        if not self.needs_cast:
            return values
        dtype = self.info.dtype
        converted = values.astype(dtype)
        if dtype.kind in "iu" and dtype.itemsize < 8 and (converted != values).any():
            wrong = np.extract(converted != values, values)[0]
            raise unreadable(self.path, f"the stored value {wrong} does not fit in {dtype}")
        return converted

    def write(self, value: Any, lists: dict[str, Any]) -> None:
        info = self.info
        if value is None and info.optional:
            return
        for key in self.length_keys:
            lists[key] = np.array([len(row) for row in value], np.int64)
            value = list(chain.from_iterable(value))
        if info.sequence_rank and not len(value) and not math.prod(self.reshape_to) > 0:
            array = np.empty(0, info.np_dtype)
        else:
            array = checked_array(value, self.flat_shape, info.dtype)
        lists[self.values_key] = self._on_wire(array)

    def _on_wire(self, array: Array) -> Array:
        if array.dtype == np.uint64:
            return array.view(np.int64)
        return rounded_float32(array) if array.dtype == np.float64 else array


def _wire_dtype(path: Path, dtype: DType) -> Any:
    if dtype is bytes:
        return bytes
    if dtype.kind in "biu":
        return np.int64
    if dtype.kind == "f":
        return np.float32
    raise SpecError(f"{subject(path)}: an Example holds {dtype} only with encoding='bytes'")


class Layout:
    """All the fields of a nest of stored infos. It may be shared by threads."""

    def __init__(self, infos: Nest, require_keys: bool = False) -> None:
        self.tree = nest.map_with_paths(partial(Field, needs_key=require_keys), infos)
        self.fields: list[Field] = nest.flatten(self.tree)
        owners: dict[str, Field] = {}
        for field in self.fields:
            for key in {field.key, field.values_key, *field.length_keys}:
                if owners.setdefault(key, field) is not field:
                    raise SpecError(
                        f"the features at {owners[key].path} and {field.path} would both be "
                        f"stored under the key {key!r}: rename one"
                    )
        spec = {field.key: field.parse_spec() for field in self.fields}
        try:
            self.parser = ExampleParser(spec) if spec else None
        except ValueError as error:
            raise SpecError(f"no Example can hold these features. {error}") from None
        self._makes_many_strings = any(
            field.info.dtype is bytes and field.info.sequence_rank for field in self.fields
        )

    def serialize(self, encoded: Nest) -> bytes:
        lists: dict[str, Any] = {}
        for field in self.fields:
            try:
                field.write(_value_at(encoded, field.path), lists)
            except (TypeError, ValueError) as error:
                for key in reversed(field.path):
                    locate(error, key)
                raise
        return serialize_example(lists)

    def parse(self, record: bytes) -> Nest:
        parsed = self.parser.parse_one(record) if self.parser else {}
        if self._makes_many_strings:
            trimmer.allocated(len(record))
        return nest.map_structure(lambda field: field.value(parsed[field.key], record), self.tree)

    def parse_columns(self, records: list[bytes]) -> Nest:
        parsed = self.parser.parse_batch(records) if self.parser else {}
        if self._makes_many_strings:
            trimmer.allocated(sum(map(len, records)))
        return nest.map_structure(lambda field: field.column(parsed[field.key], records), self.tree)


def _value_at(encoded: Nest, path: Path) -> Any:
    for key in path:
        if not isinstance(encoded, Mapping) or key not in encoded:
            raise ValueError("encode_example left out what get_serialized_info declares")
        encoded = encoded[key]
    return encoded
