"""Finds pictures that were cut short before they were stored, which no record's checksum shows."""

from collections.abc import Iterator
from contextlib import suppress

from feedline.errors import ParseError
from feedline.io import decode_image, image_info
from feedline.io.codecs.headers import JPEG_START, PNG_START
from feedline.io.examples.contents import decode_sequence_example

_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")


def cut_picture(record: bytes) -> str | None:
    """The feature and the cause, for the first such picture."""
    if JPEG_START not in record and PNG_START not in record:
        return None
    for key, value in _strings(record):
        # Only one that does not end as it should is decoded, as that costs far more than reading.
        if value.startswith((JPEG_START, PNG_START)) and not value.endswith(_ENDINGS):
            with suppress(ParseError):  # Without a header, it is other data with the same start.
                if not value.startswith(PNG_START):  # Those eight bytes are proof enough.
                    image_info(value)
                try:
                    decode_image(value)
                except ParseError as error:
                    return f"{key!r}: {error}"
    return None


def _strings(record: bytes) -> Iterator[tuple[str, bytes]]:
    try:
        context, lists = decode_sequence_example(record)
    except ParseError:
        yield "the record", record
        return
    steps = [(key, step) for key, each in lists.items() for step in each]
    for key, values in [*context.items(), *steps]:
        if values is not None and values.dtype == object:
            yield from ((key, value) for value in values)
