"""The type of the elements, from `dataset_spec.pb`, and an element from its stored tensors."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline import limits
from feedline.errors import ParseError
from feedline.io.codecs.tensors import dtype_numbered, packed_strings, parse_tensor
from feedline.io.messages import Field, build_messages
from feedline.values import nest
from feedline.values.codec import rebuilt_namedtuple
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.specs import RaggedTensorSpec, SparseTensorSpec, TensorSpec, check_value

_SPARSE, _RAGGED = 1, 3
"""TensorFlow's numbers for these classes of spec."""

# Only the fields that are read.
_MESSAGES = {
    "Dim": [Field("size", 1, "int64")],
    "Shape": [Field("dim", 2, "Dim", repeated=True), Field("unknown_rank", 3, "bool")],
    "TensorSpec": [Field("shape", 2, "Shape"), Field("dtype", 3, "int32")],
    "TypeSpec": [Field("kind", 1, "int32"), Field("state", 2, "Value"), Field("name", 3, "string")],
    "Tuple": [Field("values", 1, "Value", repeated=True)],
    "Pair": [Field("key", 1, "string"), Field("value", 2, "Value")],
    "Dict": [Field("pairs", 1, "Pair", repeated=True)],
    "NamedTuple": [Field("name", 1, "string"), Field("pairs", 2, "Pair", repeated=True)],
    "Value": [
        Field("number", 12, "sint64", oneof="kind"),
        Field("shape", 31, "Shape", oneof="kind"),
        Field("dtype", 32, "int32", oneof="kind"),
        Field("tensor", 33, "TensorSpec", oneof="kind"),
        Field("other", 34, "TypeSpec", oneof="kind"),
        Field("tuple", 52, "Tuple", oneof="kind"),
        Field("dict", 53, "Dict", oneof="kind"),
        Field("named_tuple", 54, "NamedTuple", oneof="kind"),
    ],
    "Metadata": [
        Field("run_id", 2, "string"),
        Field("version", 4, "int64"),
        Field("dtypes", 5, "int32", repeated=True),
        Field("length", 6, "int64"),
        Field("is_finished", 1000, "bool"),
    ],
    "Packed": [Field("content", 4, "bytes")],
    "Variant": [Field("tensors", 3, "bytes", repeated=True)],
}


@functools.cache
def _classes() -> dict[str, Any]:
    return build_messages("feedline.tf_saved", _MESSAGES, module=__name__)


def parsed(message: str, data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _classes()[message].FromString(data)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise ParseError(f"these {len(data):,} bytes are not what TensorFlow writes") from None


@functools.lru_cache(64)
def spec_in(data: bytes) -> Nest:
    try:
        return _spec(parsed("Value", data), 0)
    except (TypeError, ValueError) as error:
        raise ParseError(str(error)) from None


def _spec(value: Any, depth: int) -> Nest:
    if depth > limits.max_nesting:
        raise ValueError("the elements are nested deeper than feedline.limits.max_nesting")
    kind, other = value.WhichOneof("kind"), value.other
    if kind == "tensor":
        return TensorSpec(_shape(value.tensor.shape), dtype_numbered(value.tensor.dtype))
    if kind == "tuple":
        return tuple(_spec(each, depth + 1) for each in value.tuple.values)
    if kind in ("dict", "named_tuple"):
        specs = {pair.key: _spec(pair.value, depth + 1) for pair in getattr(value, kind).pairs}
        if kind == "dict":
            return dict(sorted(specs.items()))
        return rebuilt_namedtuple(__name__, value.named_tuple.name, tuple(specs))(*specs.values())
    if other.name.endswith("NoneTensorSpec"):
        return None
    if other.kind not in (_SPARSE, _RAGGED):
        raise ValueError(f"the elements hold a {other.name or 'value'}, which cannot be read")
    shape, dtype, *rest = other.state.tuple.values
    common = _shape(shape.shape), dtype_numbered(dtype.dtype)
    if other.kind == _SPARSE:
        return SparseTensorSpec(*common)
    rank, splits = rest
    if not rank.number:
        return _RaggedRowSpec(*common)
    return RaggedTensorSpec(*common, rank.number, dtype_numbered(splits.dtype))


class _RaggedRowSpec(TensorSpec):
    """A plain array, which is stored as a ragged tensor is."""


def public_spec(spec: Nest) -> Nest:
    def public(leaf: Any) -> Any:
        return TensorSpec(leaf.shape, leaf.dtype) if type(leaf) is _RaggedRowSpec else leaf

    return nest.map_structure(public, spec)


def _shape(shape: Any) -> list[int | None] | None:
    return None if shape.unknown_rank else [None if d.size < 0 else d.size for d in shape.dim]


def tensor_count(spec: Nest) -> int:
    return sum(leaf is not None for leaf in nest.flatten(spec))


def element_of(spec: Nest, tensors: Iterator[bytes]) -> Nest:
    try:
        leaves = [leaf and _value(leaf, next(tensors)) for leaf in nest.flatten(spec)]
    except (TypeError, ValueError, IndexError) as error:
        raise ParseError(f"the element does not fit dataset_spec.pb: {error}") from None
    return nest.pack_sequence_as(spec, leaves)


def _value(spec: Any, tensor: bytes) -> Any:
    if type(spec) is TensorSpec:
        value = parse_tensor(tensor, spec.dtype)
        check_value(spec, value)
        return value
    if isinstance(spec, SparseTensorSpec):
        (indices,), (values,), (shape,) = _variants(tensor, 3)
        parts = zip((indices, values, shape), (np.int64, spec.dtype, np.int64), strict=True)
        return SparseTensor(*(parse_tensor(*part) for part in parts))
    ((*levels, flat),) = _variants(tensor, 1)
    value = parse_tensor(flat, spec.dtype)
    for splits in reversed(levels):
        dtype = getattr(spec, "row_splits_dtype", np.int64)
        value = RaggedTensor.from_row_splits(value, parse_tensor(splits, dtype))
    return value


def _variants(tensor: bytes, count: int) -> list[Any]:
    """The serialized tensors in each."""
    packed = packed_strings(parsed("Packed", tensor).content, count)
    return [parsed("Variant", each).tensors for each in packed]
