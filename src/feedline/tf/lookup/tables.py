"""Tables that never change."""

import os
from typing import Any

import numpy as np

from feedline import io, strings
from feedline.tf.core import dtypes
from feedline.tf.core.conversion import as_value, convert_to_tensor, static
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.value import value_of
from feedline.tf.errors import FailedPreconditionError, InvalidArgumentError
from feedline.tf.strings.elementwise import each_string, on_values
from feedline.values.arrays import Array, as_bytes, bytes_array


def _constant(value: Any, dtype: Any, role: str) -> Array:
    tensor = convert_to_tensor(value, dtype)
    if tensor.data is None:
        static(tensor, role)  # It refuses it.
    return tensor.data  # type: ignore[no-any-return]


class KeyValueTensorInitializer:
    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: Any = None,
    ) -> None:
        self._keys = _constant(keys, key_dtype, "a table's keys")
        self._values = _constant(values, value_dtype, "a table's values")
        self.key_dtype, self.value_dtype = as_dtype(self._keys.dtype), as_dtype(self._values.dtype)

    def _entries(self) -> tuple[Array, Array]:
        if self._keys.ndim != 1 or self._keys.shape != self._values.shape:
            shapes = f"{self._keys.shape} and {self._values.shape}"
            raise InvalidArgumentError(f"keys and values must be equal vectors, not {shapes}")
        return self._keys, self._values


class TextFileIndex:
    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer:
    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: Any = "\t",
        name: Any = None,
        value_index_offset: int = 0,
    ) -> None:
        self.key_dtype, self.value_dtype = as_dtype(key_dtype), as_dtype(value_dtype)
        self._fields = (key_index, self.key_dtype), (value_index, self.value_dtype)
        for index, dtype in self._fields:
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"{index} is neither a column nor a TextFileIndex")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(f"a line number is int64, not {dtype.name}")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be above 0, not {vocab_size}")
        self._path = os.fsdecode(static(filename, "a table's filename"))
        self._size, self._delimiter = vocab_size, as_bytes(delimiter)
        self._first_number = value_index_offset

    def _entries(self) -> tuple[Array, Array]:
        lines = io.read_file(self._path).split(b"\n")
        lines = [line.removesuffix(b"\r") for line in (lines if lines[-1] else lines[:-1])]
        if len(lines) < (self._size or 0):
            raise InvalidArgumentError(f"{self._path} has {len(lines)} lines, not {self._size}")
        lines = lines[: self._size]
        if b"" in lines:
            raise InvalidArgumentError(f"line {lines.index(b'') + 1} of {self._path} is empty")
        keys, values = (self._column(lines, *field) for field in self._fields)
        return keys, values

    def _column(self, lines: list[bytes], index: int, dtype: DType) -> Any:
        if index == TextFileIndex.LINE_NUMBER:
            return np.arange(len(lines), dtype=np.int64) + self._first_number
        try:
            texts = lines if index < 0 else [line.split(self._delimiter)[index] for line in lines]
            cells = bytes_array(texts)
            return cells if dtype is dtypes.string else strings.to_number(cells, dtype.storage)
        except IndexError:
            raise InvalidArgumentError(f"a line of {self._path} has no column {index}") from None
        except ValueError as error:
            raise InvalidArgumentError(f"{self._path}: {error}") from None


def _distinct(keys: Array, values: Array) -> tuple[Array, Array]:
    """A key may be repeated, but only with the same value."""
    listed = keys.tolist()
    last = dict(zip(listed, range(len(listed)), strict=True))
    if len(last) == len(listed):
        return keys, values
    for place, key in enumerate(listed):
        if place != last[key] and values[place] != values[last[key]]:
            raise FailedPreconditionError(f"the table has two values for the key {key!r}")
    places = list(last.values())
    return keys[places], values[places]


def _values_at(numbers: Any, values: Array, vocabulary: strings.Vocabulary) -> Any:
    """`values` either ends with the default, where -1 points, or lacks the numbers of buckets."""
    if len(values) > len(vocabulary):
        return values.take(numbers)
    if not len(values):
        return numbers
    return np.where(numbers < len(values), values.take(numbers, mode="clip"), numbers)


_LOOK_UP = each_string(
    "lookup",
    lambda keys, values, vocabulary: _values_at(vocabulary.lookup(keys), values, vocabulary),
    lambda keys, values, vocabulary: values.dtype,
)


class _Table:
    key_dtype: DType
    value_dtype: DType
    name: str
    _values: Array
    _vocabulary: strings.Vocabulary

    def _check_keys(self) -> None:
        if not (self.key_dtype.is_integer or self.key_dtype is dtypes.string):
            raise TypeError(f"a table's keys are strings or integers, not {self.key_dtype.name}")

    def lookup(self, keys: Any, name: Any = None) -> Any:
        keys = as_value(keys, dtype_hint=self.key_dtype)
        if keys.dtype is not self.key_dtype:
            raise TypeError(f"the table's keys are {self.key_dtype.name}, not {keys.dtype.name}")
        return on_values(_LOOK_UP, keys, value_of(self._values), vocabulary=self._vocabulary)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)


class StaticHashTable(_Table):
    """`export` gives the entries in the order in which they came."""

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: Any = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self.key_dtype, self.value_dtype = initializer.key_dtype, initializer.value_dtype
        self._check_keys()
        self.name = name or "hash_table"
        default = _constant(default_value, self.value_dtype, "a table's default_value")
        if default.ndim:
            raise ValueError(f"default_value must be a scalar, not of shape {default.shape}")
        self.default_value = value_of(default)
        self._keys, values = _distinct(*initializer._entries())
        self._values = np.concatenate([values, default[None]])
        self._vocabulary = strings.Vocabulary(self._keys)

    def size(self, name: Any = None) -> Any:
        return convert_to_tensor(len(self._keys), dtypes.int64)

    def export(self, name: Any = None) -> tuple[Any, Any]:
        return value_of(self._keys), value_of(self._values[:-1])


class StaticVocabularyTable(_Table):
    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: Any = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be above 0, not {num_oov_buckets}")
        if initializer is None:
            key_dtype = lookup_key_dtype or dtypes.string
            initializer = KeyValueTensorInitializer([], [], key_dtype, dtypes.int64)
        self.key_dtype = as_dtype(lookup_key_dtype or initializer.key_dtype)
        self.value_dtype, self.name = initializer.value_dtype, name or "string_to_id"
        self._check_keys()
        if self.key_dtype.is_integer != initializer.key_dtype.is_integer:
            raise TypeError(f"{initializer.key_dtype.name} keys cannot be {self.key_dtype.name}")
        if self.value_dtype is not dtypes.int64:
            raise TypeError(f"a vocabulary's values must be int64, not {self.value_dtype.name}")
        keys, self._values = _distinct(*initializer._entries())
        if (self._values == -1).any():
            raise ValueError("a vocabulary's value cannot be -1, which means a missing key")
        self._vocabulary = strings.Vocabulary(keys, num_oov_buckets=num_oov_buckets)

    def size(self, name: Any = None) -> Any:
        return convert_to_tensor(len(self._vocabulary), dtypes.int64)
