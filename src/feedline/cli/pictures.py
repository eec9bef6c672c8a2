"""Finds pictures that were cut short before they were stored, which no record's checksum shows."""

from collections.abc import Iterator
from contextlib import suppress

from feedline._native import examples as native
from feedline.errors import ParseError
from feedline.io.codecs import decode_image, image_info
from feedline.io.codecs.headers import JPEG_START, PNG_START
from feedline.io.examples.contents import decode_sequence_example

_STARTS_AND_ENDS = ((JPEG_START, b"\xff\xd9"), (PNG_START, b"IEND\xaeB`\x82"))


def cut_pictures(records: list[bytes]) -> dict[int, str]:
    """By the place of each record that has such a picture, the feature and the cause."""
    causes = {place: _cause(records[place]) for place in _unfinished(records)}
    return {place: cause for place, cause in causes.items() if cause}


def _unfinished(records: list[bytes]) -> list[int]:
    """Only a picture that does not end as it should is decoded, which costs far more than this."""
    return native.with_unfinished_files(records, _STARTS_AND_ENDS)


def _cause(record: bytes) -> str | None:
    for key, value in _strings(record):
        if value.startswith((JPEG_START, PNG_START)) and _unfinished([value]):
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
