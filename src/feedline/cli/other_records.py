"""Tells what it can about records that are neither Examples nor SequenceExamples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from feedline.cli.values import as_image, as_text
from feedline.io.examples.contents import record_type

_VARINT, _FIXED64, _BYTES = 0, 1, 2


def identify(records: Sequence[bytes]) -> str:
    """What some records of one source look like, in a few words."""
    if all(map(as_image, records)):
        return "image files"
    messages = [_fields(record) for record in records]
    if all(messages):
        if all(map(_is_event, messages)):
            return "TensorBoard events"
        if all(map(_is_example_list, messages)):
            return "ExampleListWithContext messages: Examples in field 1, their context in field 2"
        numbers = sorted({field.field_number for message in messages for field in message})
        if numbers[-1] < 10_000 and not all(_is_plain_text(record) for record in records):
            listed = ", ".join(map(str, numbers[:20]))
            return f"protocol buffers of another type, with fields numbered {listed}"
    return "text" if all(as_text(record) is not None for record in records) else "unknown bytes"


class _Field(NamedTuple):
    field_number: int
    wire_type: int
    data: Any


def _fields(record: bytes) -> list[Any]:
    from google.protobuf import empty_pb2, message

    from feedline.io.messages import unknown_fields

    try:
        parsed = empty_pb2.Empty.FromString(record)
    except message.DecodeError:
        return []
    # Old releases' fields live only as long as their message.
    return [_Field(each.field_number, each.wire_type, each.data) for each in unknown_fields(parsed)]


def _is_plain_text(record: bytes) -> bool:
    text = as_text(record)
    return text is not None and text.isprintable()


def _is_event(fields: list[Any]) -> bool:
    """An Event has a time, perhaps a step, and its content."""
    shape = {field.field_number: field.wire_type for field in fields}
    timed = shape.pop(1, None) == _FIXED64 and shape.pop(2, _VARINT) == _VARINT
    return timed and set(shape.values()) == {_BYTES} and max(shape) <= 10


def _is_example_list(fields: list[Any]) -> bool:
    return all(
        field.field_number in (1, 2)
        and field.wire_type == _BYTES
        and record_type(field.data) == "example"
        for field in fields
    )
