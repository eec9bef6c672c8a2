"""A split of a TFDS folder as a table. Tensors get their shape and type; media stay encoded."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import features
from feedline.cli.convert.record_input import converted_blocks
from feedline.cli.convert.table import Table, batch_of
from feedline.cli.convert.tfds_output import PRESENT
from feedline.cli.sources import RecordFile
from feedline.features.layout import Layout
from feedline.io.tabular.arrow import pa, pc
from feedline.values.ragged import RaggedTensor

Convert = Callable[[Any], Any]


def read_split(tree: Any, files: list[RecordFile]) -> Table:
    if not isinstance(_inside_sequences(tree)[0], features.FeaturesDict):
        tree = features.FeaturesDict({"value": tree})
    layout = Layout(tree.get_serialized_info())
    kind, to_python = _converter(tree, 0)
    flags = {
        each.name
        for each in kind
        if each.type == pa.bool_()
        and each.name.endswith(PRESENT)
        and kind.get_field_index(each.name.removesuffix(PRESENT)) >= 0
    }
    schema = pa.schema([each for each in kind if each.name not in flags])

    def convert(records: list[bytes]) -> Any:
        rows = pa.array([to_python(layout.parse(record)) for record in records], kind)
        columns = [
            pc.if_else(rows.field(name + PRESENT), rows.field(name), None)
            if name + PRESENT in flags
            else rows.field(name)
            for name in schema.names
        ]
        return batch_of(columns, schema)

    count = sum(file.length or 0 for file in files)
    return Table(schema, count, lambda: converted_blocks(files, convert), may_hide_text=True)


def _inside_sequences(feature: Any) -> tuple[Any, int]:
    depth = 0
    while isinstance(feature, features.Sequence):
        feature, depth = feature.feature, depth + 1
    return feature, depth


def _converter(feature: Any, depth: int) -> tuple[Any, Convert]:
    """The type of a feature in `depth` sequences, and what turns its stored form into that."""
    feature, inner = _inside_sequences(feature)
    depth += inner
    if isinstance(feature, features.FeaturesDict):
        return _struct({key: _converter(child, depth) for key, child in feature.items()})
    if isinstance(feature, features.Tensor) and feature.encoding is not features.Encoding.NONE:
        kind = _list_type(feature.get_tensor_info(), depth)
        return kind, lambda stored: _unpacked(feature, stored, depth)
    return _as_stored(feature.get_serialized_info(), depth)


def _as_stored(info: Any, depth: int) -> tuple[Any, Convert]:
    if isinstance(info, dict):
        return _struct({key: _as_stored(child, depth) for key, child in info.items()})
    return _list_type(info, depth), _to_python


def _struct(parts: dict[str, tuple[Any, Convert]]) -> tuple[Any, Convert]:
    # Parquet has no struct without fields.
    parts = {key: part for key, part in parts.items() if part[0] != pa.struct([])}
    kind = pa.struct([(key, kind) for key, (kind, _) in parts.items()])
    return kind, lambda stored: {key: convert(stored[key]) for key, (_, convert) in parts.items()}


def _list_type(info: Any, depth: int) -> Any:
    dtype, rank = info.dtype, depth + len(info.shape)
    if dtype is bytes:
        kind = pa.binary()
    elif dtype.kind in "biu" or dtype == np.float64:
        kind = pa.from_numpy_dtype(dtype)
    else:
        kind = pa.float64() if dtype == np.complex128 else pa.float32()
        rank += dtype.kind == "c"
    for _ in range(rank):
        kind = pa.list_(kind)
    return kind


def _unpacked(feature: Any, stored: Any, depth: int) -> Any:
    if not depth:
        return _to_python(feature.decode_example(stored))
    if isinstance(stored, dict):
        stored = [dict(zip(stored, row, strict=True)) for row in zip(*stored.values(), strict=True)]
    return [_unpacked(feature, item, depth - 1) for item in stored]


def _to_python(value: Any) -> Any:
    if isinstance(value, RaggedTensor):
        return value.to_list()
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind == "c":
        return np.stack([value.real, value.imag], axis=-1).tolist()
    return value.tolist()
