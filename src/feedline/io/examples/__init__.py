"""Parsing and writing of tf.Example and tf.SequenceExample records."""

from feedline.io.examples.configuration import (
    extract_example_parser_configuration,
    features_from_configuration,
)
from feedline.io.examples.contents import decode_example, decode_sequence_example, record_type
from feedline.io.examples.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from feedline.io.examples.inference import infer_spec
from feedline.io.examples.parser import ExampleParser
from feedline.io.examples.parsing import (
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)
from feedline.io.examples.sequence_parser import SequenceExampleParser
from feedline.io.examples.serialize import (
    serialize_example,
    serialize_examples,
    serialize_sequence_example,
)
from feedline.io.examples.survey import Survey

__all__ = [
    "ExampleParser",
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "RaggedFeature",
    "SequenceExampleParser",
    "SparseFeature",
    "Survey",
    "VarLenFeature",
    "decode_example",
    "decode_sequence_example",
    "extract_example_parser_configuration",
    "features_from_configuration",
    "infer_spec",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "record_type",
    "serialize_example",
    "serialize_examples",
    "serialize_sequence_example",
]
