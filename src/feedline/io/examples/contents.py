"""What a record holds, read with no spec."""

from typing import Any, Literal

from feedline._native import examples as native
from feedline.errors import ParseError
from feedline.io.examples.columns import as_record, malformed
from feedline.values.arrays import Array

RecordType = Literal["example", "sequence_example", "other"]
RECORD_TYPES: tuple[RecordType, ...] = ("example", "sequence_example", "other")
"""In the order in which native code numbers them."""

Outline = tuple[dict[str, tuple[int, int]], dict[str, list[tuple[int, int]]]]
"""The (kind, count) of each feature, and of each step of each feature list."""


def decode_example(record: Any) -> dict[str, Array | None]:
    """Every feature of an Example as a flat array, or as None if it has no kind.

    Of a SequenceExample, this is the context.
    """
    return decode_sequence_example(record)[0]


def decode_sequence_example(
    record: Any,
) -> tuple[dict[str, Array | None], dict[str, list[Array | None]]]:
    """The context as `decode_example` gives it, and each feature list as a list of its steps."""
    try:
        return native.decode(as_record(record))[:2]
    except ValueError as error:
        raise ParseError(malformed(str(error))) from None


def record_type(record: Any) -> RecordType:
    """Whether a record looks like an Example, a SequenceExample, or something else.

    Records do not name their type. A SequenceExample with no feature lists is an Example, and so
    is an empty record.
    """
    return RECORD_TYPES[native.by_key([as_record(record)], False)[0][0]]


def outline(record: bytes) -> Outline | None:
    """None for a record that is neither an Example nor a SequenceExample."""
    try:
        features, lists, is_irregular = native.outline(record)
    except ValueError:
        return None
    return None if is_irregular and record_type(record) == "other" else (features, lists)
