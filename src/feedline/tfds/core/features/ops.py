"""The parsing and the decoding of feedline's connectors, as ops.

Their attributes are JSON, which is the same in every process.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

from feedline import features
from feedline.features.decoding import Decoding, compile_decoding
from feedline.features.layout import Layout
from feedline.features.tensor_info import in_sequences, stored_dtype_name
from feedline.tf.core import dtypes
from feedline.tf.core.blocks import as_leaf, as_stacked
from feedline.tf.core.conversion import as_value, convert_to_tensor
from feedline.tf.core.op import Op
from feedline.tfds.core.features.tensor_info import or_default
from feedline.values import nest


@functools.lru_cache(256)
def _decoding(feature: str, is_batch: bool) -> Decoding:
    connector = features.FeatureConnector.from_json(json.loads(feature))
    return compile_decoding(connector, None, (None,) * is_batch)


def _decode(*stored: Any, feature: str, is_batch: bool) -> Any:
    decoding = _decoding(feature, is_batch)
    return decoding.one(nest.pack_sequence_as(decoding.stored, list(map(as_leaf, stored))))


def _decode_block(_: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    column = None if attributes["is_batch"] or len(inputs) > 1 else as_stacked(inputs[0], count)
    return None if column is None else _decoding(**attributes).column(column, count)


def _decoded_spec(*stored: Any, feature: str, is_batch: bool) -> Any:
    spec = _decoding(feature, is_batch).spec()
    length = (stored[0].spec.shape or (None,))[:1]
    return spec.with_shape((*length, *spec.shape[1:])) if is_batch else spec


_DECODE = Op("tfds decode", _decode, spec=_decoded_spec, batch=_decode_block)


def decode(connector: features.FeatureConnector, stored: Any, is_batch: bool) -> Any:
    """One value of a connector that has no parts, or with `is_batch` the items of a sequence."""
    infos = in_sequences(connector.get_serialized_info(), (None,) * is_batch)
    tensors = nest.map_structure(lambda i, x: as_value(x, dtype_hint=i.dtype), infos, stored)
    if isinstance(connector, features.Tensor) and (
        connector.get_serialized_info() == connector.get_tensor_info()
    ):
        return tensors
    for info, tensor in zip(nest.flatten(infos), nest.flatten(tensors), strict=True):
        if tensor.dtype != info.dtype or tensor.shape.rank not in (None, len(info.shape)):
            raise ValueError(
                f"{connector!r} is stored as {info.to_tensor_spec()}, not {tensor.spec}"
            )
    feature = json.dumps(connector.to_json(), sort_keys=True)
    return _DECODE(*nest.flatten(tensors), feature=feature, is_batch=is_batch)


@functools.lru_cache(64)
def _layout(fields: str) -> Layout:
    def info(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: info(child) for key, child in node.items()}
        shape, dtype, sequence_rank, optional = node
        return features.TensorInfo(shape, dtype, sequence_rank=sequence_rank, optional=optional)

    return Layout(info(json.loads(fields)))


def _parse(record: Any, fields: str) -> list[Any]:
    layout = _layout(fields)
    values = nest.flatten(layout.parse(record[()]))
    return [or_default(value, f.info) for value, f in zip(values, layout.fields, strict=True)]


def _parse_block(_: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    layout, records = _layout(**attributes), as_stacked(inputs[0], count)
    if records is None or any(field.info.optional for field in layout.fields):
        return None
    return nest.flatten(layout.parse_columns(records.tolist()))


def _parsed_specs(record: Any, fields: str) -> list[Any]:
    return [field.info.to_tensor_spec() for field in _layout(fields).fields]


_PARSE = Op("tfds parse", _parse, spec=_parsed_specs, batch=_parse_block)


def parse(infos: Any, record: Any) -> Any:
    """The stored values in one serialized Example."""

    def plain(info: features.TensorInfo) -> list[Any]:
        return [info.shape, stored_dtype_name(info.dtype), info.sequence_rank, info.optional]

    record = convert_to_tensor(record, dtypes.string)
    if record.shape.rank:
        raise ValueError(f"deserialize_example takes one record, not a batch of {record.shape}")
    fields = json.dumps(nest.map_structure(plain, infos), sort_keys=True)
    return nest.pack_sequence_as(infos, _PARSE(record, fields=fields))
