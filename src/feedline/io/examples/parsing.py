"""TensorFlow's parsing functions, over a cache of compiled parsers."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from feedline._native import examples as native
from feedline.io.examples.features import Features
from feedline.io.examples.parser import ExampleParser
from feedline.io.examples.sequence_parser import Parts, SequenceExampleParser

_Parser = TypeVar("_Parser")

_MOST_PARSERS = 128

# Keyed by the specs' content, so a spec that was edited or rebuilt finds the right parser.
_parsers: dict[bytes | None, ExampleParser] = {}
_sequence_parsers: dict[bytes | None, SequenceExampleParser] = {}


def parse_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """Parses a batch of Examples, or a single one, into a dict with the keys of `features`.

    A batch is a list or a 1-d object array of bytes. `example_names` and `name` are ignored.
    """
    return parser_for(features)(serialized)


def parse_single_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """Parses one Example into a dict with the keys of `features`."""
    return parser_for(features).parse_one(serialized)


def parse_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> Parts:
    """Parses a batch of SequenceExamples, or a single one.

    Returns the context, the feature lists, and the number of steps before padding of each list
    that is a `FixedLenSequenceFeature`.
    """
    return sequence_parser_for(context_features, sequence_features)(serialized)


def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Parses one SequenceExample into its context and its feature lists."""
    return sequence_parser_for(context_features, sequence_features).parse_one(serialized)[:2]


def spec_key(features: Features) -> bytes | None:
    """Equal for specs of equal content and order, or None if a part is of an unknown sort."""
    return native.spec_key(features, _plain)


def parser_for(features: Features) -> ExampleParser:
    key = native.spec_key(features, _plain)
    return _parsers.get(key) or _compile(_parsers, key, ExampleParser, features)


def sequence_parser_for(*specs: Features | None) -> SequenceExampleParser:
    key = native.spec_key(specs, _plain)
    cache = _sequence_parsers
    return cache.get(key) or _compile(cache, key, SequenceExampleParser, *specs)


def _compile(
    cache: dict[bytes | None, _Parser], key: bytes | None, make: Callable[..., _Parser], *specs: Any
) -> _Parser:
    parser = make(*specs)
    if key is not None:
        if len(cache) >= _MOST_PARSERS:
            cache.clear()
        cache[key] = parser
    return parser


def _plain(value: Any) -> object:
    """The content of a part of a spec as builtin types, or None if it is of an unknown sort."""
    if isinstance(value, np.ndarray | np.generic):
        content = value.tolist() if value.dtype.kind in "OT" else value.tobytes()
        return value.dtype.type, value.dtype.str, value.shape, content
    if isinstance(value, Mapping):
        return dict(value)
    return None
