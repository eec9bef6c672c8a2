"""Values as bytes, for checkpoints and caches. Decoding never runs code that the bytes choose.

The format is described in docs/formats.md. Tags and their fields never change meaning.
"""

import dataclasses
import functools
import inspect
import re
import sys
from collections import OrderedDict, UserDict, defaultdict, namedtuple
from collections.abc import Callable, Iterable, Mapping
from types import MemberDescriptorType
from typing import Any

import msgpack
import numpy as np

from feedline import limits
from feedline.values.arrays import OBJECT, Array, bytes_array
from feedline.values.elements import RaggedRow
from feedline.values.ragged import RaggedTensor
from feedline.values.records import Record, field_names, fields_of, from_fields
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import DatasetSpec, RaggedTensorSpec, SparseTensorSpec, TensorSpec

_MAGIC = b"FLV"
_VERSION = 1
_HEADER = _MAGIC + bytes([_VERSION])

_LIST = 0
_TUPLE = 1
_DICT = 2
_ORDERED_DICT = 3
_DEFAULT_DICT = 4
_NAMEDTUPLE = 5
_SET = 6
_FROZENSET = 7
_BIG_INT = 8
_COMPLEX = 9
_BYTEARRAY = 10
_SCALAR = 11
_ARRAY = 12
_OBJECT_ARRAY = 13
_RAGGED = 14
_SPARSE = 15
_DTYPE = 16
_BUILTIN_TYPE = 17
_TENSOR_SPEC = 18
_RAGGED_SPEC = 19
_SPARSE_SPEC = 20
_DATASET_SPEC = 21
_OTHER = 22
_RECORD = 23
_RAGGED_ROW = 24

_PLAIN = frozenset({type(None), bool, float, str, bytes})
_PLAIN_OR_INT = _PLAIN | {int}
_SPEC_TAGS = {
    TensorSpec: _TENSOR_SPEC,
    RaggedTensorSpec: _RAGGED_SPEC,
    SparseTensorSpec: _SPARSE_SPEC,
    DatasetSpec: _DATASET_SPEC,
}
_BUILTIN_TYPES = {
    kind.__name__: kind for kind in (bool, bytes, dict, float, int, list, object, set, str, tuple)
}
_NUMPY_DTYPE = re.compile(r"[<>|][biufcSUVmM]\d+(\[\w+\])?")


def encode_value(value: Any, encode_other: Callable[[Any], Any] | None = None) -> bytes:
    """`value` as bytes; the same value always gives the same bytes.

    `encode_other(obj)` returns an encodable stand-in for an object of any other type, or raises
    TypeError.
    """
    tree = _Encoder(encode_other).encode(value, 0)
    data: bytes = _HEADER + msgpack.packb(tree, unicode_errors="surrogatepass")
    _check_size(data)
    return data


def decode_value(data: bytes, decode_other: Callable[[Any], Any] | None = None) -> Any:
    """The inverse of `encode_value`, with writable arrays. Malformed data is a ValueError.

    `decode_other(stand_in)` reverses `encode_other`; its own errors pass through.
    """
    _check_size(data)
    if len(data) < len(_HEADER) or data[: len(_MAGIC)] != _MAGIC:
        raise ValueError("not a value stored by feedline")
    if data[len(_MAGIC)] != _VERSION:
        raise ValueError(
            f"the stored value has format version {data[len(_MAGIC)]}, "
            f"and this release reads version {_VERSION}"
        )
    decoder = _Decoder(decode_other)
    try:
        tree = msgpack.unpackb(memoryview(data)[len(_HEADER) :], unicode_errors="surrogatepass")
        return decoder.decode(tree, 0)
    except (ValueError, TypeError, LookupError, OverflowError, AttributeError) as error:
        if decoder.in_callback:
            raise
        raise ValueError(f"the stored value cannot be read: {str(error) or repr(error)}") from error


def _check_size(data: bytes) -> None:
    if len(data) > limits.max_inflated_bytes:
        raise ValueError(
            f"a stored value of {len(data)} bytes is larger than limits.max_inflated_bytes "
            f"({limits.max_inflated_bytes})"
        )


def _deeper(depth: int) -> int:
    if depth > limits.max_nesting:
        raise ValueError(f"a value is nested deeper than limits.max_nesting ({limits.max_nesting})")
    return depth + 1


class _Encoder:
    """Turns a value into what msgpack holds: plain values, maps, and lists led by a tag."""

    def __init__(self, encode_other: Callable[[Any], Any] | None) -> None:
        self.encode_other = encode_other

    def encode(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is int:
            if -(2**63) <= value < 2**64:
                return value
            return [_BIG_INT, value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)]
        depth = _deeper(depth)
        if kind is np.ndarray or kind is np.memmap:
            if value.dtype == OBJECT:
                return self.tagged(_OBJECT_ARRAY, [value.shape, *value.ravel().tolist()], depth)
            if not value.dtype.hasobject:
                return [_ARRAY, _describe_dtype(value.dtype), value.shape, value.tobytes()]
        elif isinstance(value, np.generic) and not value.dtype.hasobject:
            array = np.asarray(value)
            return [_SCALAR, _describe_dtype(array.dtype), array.tobytes()]
        elif kind is dict and set(map(type, value)) <= {str}:
            return {key: self.encode(child, depth) for key, child in value.items()}
        return self.encode_compound(value, depth)

    def encode_compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list or kind is tuple:
            return self.tagged(_LIST if kind is list else _TUPLE, value, depth)
        if kind is dict or kind is OrderedDict:
            return self.tagged(_DICT if kind is dict else _ORDERED_DICT, _items(value), depth)
        if kind is defaultdict and value.default_factory in (None, *_BUILTIN_TYPES.values()):
            return self.tagged(_DEFAULT_DICT, [value.default_factory, *_items(value)], depth)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            names = [kind.__module__, kind.__qualname__, " ".join(kind._fields)]
            return self.tagged(_NAMEDTUPLE, [*names, *value], depth)
        if isinstance(value, Record):
            header = kind.__module__, kind.__qualname__, isinstance(value, Mapping)
            return self.tagged(_RECORD, [*header, *_items(fields_of(value))], depth)
        if kind is RaggedRow:
            return self.tagged(_RAGGED_ROW, [np.asarray(value)], depth)
        if kind is set or kind is frozenset:
            members = [self.encode(member, depth) for member in value]
            members.sort(key=functools.partial(msgpack.packb, unicode_errors="surrogatepass"))
            return [_SET if kind is set else _FROZENSET, *members]
        if kind is RaggedTensor:
            width = value.uniform_row_length
            fields = [value.values, value.row_splits, None if width is None else int(width)]
            return self.tagged(_RAGGED, fields, depth)
        if kind is SparseTensor:
            return self.tagged(_SPARSE, [value.indices, value.values, value.dense_shape], depth)
        if kind in _SPEC_TAGS:
            return self.tagged(_SPEC_TAGS[kind], value.arguments(), depth)
        if kind is complex:
            return [_COMPLEX, value.real, value.imag]
        if kind is bytearray:
            return [_BYTEARRAY, bytes(value)]
        if isinstance(value, np.dtype) and not value.hasobject:
            return [_DTYPE, _describe_dtype(value)]
        if kind is type and value in _BUILTIN_TYPES.values():
            return [_BUILTIN_TYPE, value.__name__]
        if self.encode_other is None:
            raise TypeError(f"a {kind.__module__}.{kind.__qualname__} cannot be stored as data")
        return [_OTHER, self.encode(self.encode_other(value), depth)]

    def tagged(self, tag: int, fields: Any, depth: int) -> list[Any]:
        kinds = set(map(type, fields))
        if kinds <= _PLAIN or (kinds == {int} and min(fields) >= -(2**63) and max(fields) < 2**64):
            return [tag, *fields]
        return [tag, *[self.encode(field, depth) for field in fields]]


def _items(mapping: dict[Any, Any]) -> list[Any]:
    return [part for item in mapping.items() for part in item]


class _Decoder:
    def __init__(self, decode_other: Callable[[Any], Any] | None) -> None:
        self.decode_other = decode_other
        self.in_callback = False

    def decode(self, tree: Any, depth: int) -> Any:
        kind = type(tree)
        if kind in _PLAIN_OR_INT:
            return tree
        if kind is dict:
            depth = _deeper(depth)
            return {key: self.decode(child, depth) for key, child in tree.items()}
        if kind is not list or not tree or type(tree[0]) is not int:
            raise ValueError("a tag is missing")
        tag, *fields = tree
        if tag in _FROM_RAW_FIELDS:
            return _FROM_RAW_FIELDS[tag](*fields)
        depth = _deeper(depth)
        if not set(map(type, fields)) <= _PLAIN_OR_INT:
            fields = [self.decode(field, depth) for field in fields]
        if tag in _FROM_VALUES:
            return _FROM_VALUES[tag](fields)
        if tag != _OTHER:
            raise ValueError(f"tag {tag} is unknown")
        if self.decode_other is None:
            raise ValueError("it holds an object that is not plain data")
        (stand_in,) = fields
        self.in_callback = True
        value = self.decode_other(stand_in)
        self.in_callback = False
        return value


def _describe_dtype(dtype: np.dtype[Any]) -> Any:
    if dtype.type.__module__ == "ml_dtypes":
        return dtype.type.__name__
    if dtype.names is None:
        return dtype.str
    fields: Any = dtype.fields
    return [
        dtype.itemsize,
        *[
            [name, _describe_dtype(dtype[name].base), dtype[name].shape, fields[name][1]]
            for name in dtype.names
        ],
    ]


def _dtype(description: Any, depth: int = 0) -> np.dtype[Any]:
    if isinstance(description, str):
        return _named_dtype(description)
    itemsize, *fields = description
    layout: Any = {
        "names": [field[0] for field in fields],
        "formats": [(_dtype(field[1], _deeper(depth)), tuple(field[2])) for field in fields],
        "offsets": [field[3] for field in fields],
        "itemsize": itemsize,
    }
    return np.dtype(layout)  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=256)
def _named_dtype(name: str) -> np.dtype[Any]:
    if _NUMPY_DTYPE.fullmatch(name):
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ValueError(f"dtype {name!r} is unknown, or needs the package ml_dtypes") from None
    kind = vars(ml_dtypes).get(name)
    if not isinstance(kind, type) or not issubclass(kind, np.generic):
        raise ValueError(f"dtype {name!r} is unknown")
    return np.dtype(kind)


def _shape(sizes: Any) -> tuple[int, ...]:
    if not all(type(size) is int and size >= 0 for size in sizes):
        raise ValueError("a shape has a size that is not a natural number")
    return tuple(sizes)


def _array(dtype: Any, shape: Any, data: Any) -> Array:
    return np.frombuffer(data, _dtype(dtype)).reshape(_shape(shape)).copy()


def _scalar(dtype: Any, data: Any) -> Any:
    return _array(dtype, (), data)[()]


def _pairs(fields: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(fields[::2], fields[1::2], strict=True)


def _imported(module: str, name: str) -> Any:
    """Only namespaces are read, and no constructor is called: either could run code."""
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = vars(kind).get(part) if isinstance(kind, type | type(sys)) else None
    return kind


def _record(stored: list[Any]) -> Any:
    module, name, is_mapping, *items = stored
    fields, kind = dict(_pairs(items)), _imported(module, name)
    is_inert = isinstance(kind, type) and not hasattr(kind, "__del__")
    if is_mapping:
        return from_fields(kind if is_inert and issubclass(kind, UserDict) else UserDict, fields)
    if not is_inert or field_names(kind) != tuple(fields) or _has_setters(kind, fields):
        kind = _rebuilt_dataclass(module, name, tuple(fields))
    return from_fields(kind, fields)


def _has_setters(kind: type, names: Iterable[str]) -> bool:
    members = [type(inspect.getattr_static(kind, name, None)) for name in names]
    return any(hasattr(each, "__set__") and each is not MemberDescriptorType for each in members)


@functools.lru_cache(maxsize=256)
def _rebuilt_dataclass(module: str, name: str, fields: tuple[str, ...]) -> type:
    if any(field.startswith("__") for field in fields):
        raise ValueError(f"{fields} cannot be the fields of a dataclass")
    kind = dataclasses.make_dataclass(name.rpartition(".")[2], fields)
    kind.__module__, kind.__qualname__ = module, name
    return kind


def _namedtuple(fields: list[Any]) -> Any:
    module, name, joined, *items = fields
    names = tuple(joined.split())
    if len(names) != len(items):
        raise ValueError(f"{name} has {len(names)} fields but {len(items)} values")
    kind = _imported(module, name)
    is_tuple = isinstance(kind, type) and issubclass(kind, tuple)
    if not is_tuple or getattr(kind, "_fields", None) != names:
        kind = rebuilt_namedtuple(module, name, names)
    return tuple.__new__(kind, items)


@functools.lru_cache(maxsize=256)
def rebuilt_namedtuple(module: str, name: str, fields: tuple[str, ...]) -> type:
    kind = namedtuple(name.rpartition(".")[2], fields, rename=True, module=module)  # type: ignore[misc]
    if kind._fields != fields:
        raise ValueError(f"{fields} cannot be the fields of a namedtuple")
    kind.__qualname__ = name
    return kind


def _ragged(fields: list[Any]) -> RaggedTensor:
    values, splits, width = fields
    ragged = RaggedTensor.from_row_splits(values, splits)
    if width is not None and (type(width) is not int or (ragged.row_lengths() != width).any()):
        raise ValueError(f"the rows of a ragged value do not all have length {width}")
    return RaggedTensor(ragged.values, ragged.row_splits, width)


def _sparse(fields: list[Any]) -> SparseTensor:
    sparse = SparseTensor(*fields)
    sparse.validate()
    return sparse


def _bytes(data: Any) -> bytes:
    if type(data) is not bytes:
        raise ValueError(f"bytes were expected, not {type(data).__name__}")
    return data


_FROM_RAW_FIELDS: dict[int, Callable[..., Any]] = {
    _ARRAY: _array,
    _SCALAR: _scalar,
    _BIG_INT: lambda data: int.from_bytes(_bytes(data), "little", signed=True),
    _BYTEARRAY: lambda data: bytearray(_bytes(data)),
    _COMPLEX: lambda real, imaginary: complex(real, imaginary),
    _DTYPE: lambda description: _dtype(description),
    _BUILTIN_TYPE: lambda name: _BUILTIN_TYPES[name],
}
_FROM_VALUES: dict[int, Callable[[list[Any]], Any]] = {
    _LIST: list,
    _TUPLE: tuple,
    _SET: set,
    _FROZENSET: frozenset,
    _DICT: lambda fields: dict(_pairs(fields)),
    _ORDERED_DICT: lambda fields: OrderedDict(_pairs(fields)),
    _DEFAULT_DICT: lambda fields: defaultdict(fields[0], _pairs(fields[1:])),
    _NAMEDTUPLE: _namedtuple,
    _OBJECT_ARRAY: lambda fields: bytes_array(fields[1:]).reshape(_shape(fields[0])),
    _RECORD: _record,
    _RAGGED_ROW: lambda fields: np.atleast_1d(fields[0]).view(RaggedRow),
    _RAGGED: _ragged,
    _SPARSE: _sparse,
    _TENSOR_SPEC: lambda fields: TensorSpec(*fields),
    _RAGGED_SPEC: lambda fields: RaggedTensorSpec(*fields),
    _SPARSE_SPEC: lambda fields: SparseTensorSpec(*fields),
    _DATASET_SPEC: lambda fields: DatasetSpec(*fields),
}
