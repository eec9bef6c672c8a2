"""Parsing Examples and SequenceExamples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.io.examples import ExampleParser, FixedLenFeature, SequenceExampleParser
from feedline.io.examples.parsing import parser_for, sequence_parser_for
from feedline.io.examples.protos import message_classes
from feedline.strings.arrays import edit_strings
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_leaf, elementwise
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.io.features import own_features
from feedline.values.spec_types import RaggedTensorSpec


def _flat(*parts: Any) -> list[Any]:
    return [value for part in parts for value in part.values()]


def _result_specs(serialized: Value, parser: Any) -> list[Any]:
    shape = serialized.spec.shape
    found = parser.output_spec((None,) if shape is None else shape)
    specs = _in_order(found, parser) if type(found) is dict else _flat(*found)
    if shape is not None:
        return specs
    if any(type(spec) is RaggedTensorSpec for spec in specs):
        raise ValueError("a RaggedFeature needs records of a known rank: use tf.ensure_shape")
    return [spec.with_shape(None) for spec in specs]


def _in_order(parsed: dict[str, Any], parser: ExampleParser) -> list[Any]:
    return list(map(parsed.__getitem__, parser.features))


def _parse_one(serialized: Any, parser: ExampleParser) -> list[Any]:
    return _in_order(parser.parse_one(as_leaf(serialized)), parser)


def _parse_records(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    parser = attributes["parser"]
    parsed = parser._parse_columns(inputs[0])
    if type(parsed) is list:
        return [[row[name] for row in parsed] for name in parser.features]
    return parsed.parts


def _parse_batches(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """Batches of dense features can be parsed as one, since nothing in them is padded."""
    (batches,), parser = inputs, attributes["parser"]
    is_dense = all(type(each) is FixedLenFeature for each in parser.features.values())
    if type(batches) is not np.ndarray or batches.ndim != 2 or not is_dense:
        return None
    parsed = kernel(batches.ravel(), parser)
    return [each.reshape(*batches.shape, *each.shape[1:]) for each in parsed]


def _parse_sequences(serialized: Any, parser: SequenceExampleParser) -> list[Any]:
    return _flat(*parser(as_leaf(serialized)))


_PARSE_ONE = Op(
    "parse_single_example",
    _parse_one,
    spec=lambda serialized, parser: _in_order(parser.output_spec(), parser),
    batch=_parse_records,
)
_PARSE = Op(
    "parse_example",
    lambda serialized, parser: _in_order(parser(as_leaf(serialized)), parser),
    spec=_result_specs,
    batch=_parse_batches,
    takes_packed=True,
)
_PARSE_ONE_SEQUENCE = Op(
    "parse_single_sequence_example",
    lambda serialized, parser: _flat(*parser.parse_one(as_leaf(serialized))),
    spec=lambda serialized, parser: _flat(*parser.output_spec()),
    batch=lambda kernel, count, inputs, attributes: attributes["parser"]._parse_columns(inputs[0]),
)
_PARSE_SEQUENCES = Op("parse_sequence_example", _parse_sequences, spec=_result_specs)


def _from_json(text: bytes) -> bytes:
    from google.protobuf import json_format

    try:
        example = json_format.Parse(text, message_classes()["Example"]())
    except json_format.ParseError as error:
        raise ValueError(str(error)) from None
    return bytes(example.SerializeToString(deterministic=True))


_FROM_JSON = Op("decode_json_example", lambda x: edit_strings(_from_json, x), batch=elementwise)


@api
def decode_json_example(json_examples: Any) -> Any:
    return _FROM_JSON(convert_to_tensor(json_examples, dtypes.string))


def _one_record(serialized: Any) -> Value:
    record = convert_to_tensor(serialized, dtypes.string)
    if record.shape.rank:
        raise ValueError(f"one record is a scalar, not of shape {record.shape}")
    return record


@api
def parse_example(serialized: Any, features: Any, example_names: Any = None) -> dict[str, Any]:
    records = convert_to_tensor(serialized, dtypes.string)
    parser = parser_for(own_features(features))
    op = _PARSE_ONE if records.shape.rank == 0 else _PARSE
    return dict(zip(parser.features, op(records, parser=parser), strict=True))


@api
def parse_single_example(serialized: Any, features: Any, example_names: Any = None) -> Any:
    parser = parser_for(own_features(features))
    values = _PARSE_ONE(_one_record(serialized), parser=parser)
    return dict(zip(parser.features, values, strict=True))


def _sequence_parts(op: Op, records: Value, *features: Any) -> tuple[dict[str, Any], ...]:
    parser = sequence_parser_for(*map(own_features, features))
    values = iter(op(records, parser=parser))
    return tuple({name: next(values) for name in part} for part in parser.output_spec())


@api
def parse_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_names: Any = None,
) -> Any:
    records = convert_to_tensor(serialized, dtypes.string)
    op = _PARSE_ONE_SEQUENCE if records.shape.rank == 0 else _PARSE_SEQUENCES
    return _sequence_parts(op, records, context_features, sequence_features)


@api
def parse_single_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_name: Any = None,
) -> Any:
    record = _one_record(serialized)
    return _sequence_parts(_PARSE_ONE_SEQUENCE, record, context_features, sequence_features)[:2]
