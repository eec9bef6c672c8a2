"""TensorFlow's Example messages, for code that builds or inspects records as protocol buffers.

They are ordinary protobuf classes, built on first use. `feedline.io.serialize_example` is quicker.
"""

from typing import Any

from feedline.io.examples.protos import MESSAGES, message_classes

BytesList: Any
Example: Any
ExampleParserConfiguration: Any
Feature: Any
FeatureList: Any
FeatureLists: Any
Features: Any
FloatList: Any
Int64List: Any
SequenceExample: Any

__all__ = [
    "BytesList",
    "Example",
    "ExampleParserConfiguration",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
]


def __getattr__(name: str) -> Any:
    if name not in MESSAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = message_classes()[name]
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
