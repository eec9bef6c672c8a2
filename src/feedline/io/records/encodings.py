"""Text in the encoding that a user names, as UTF-8."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from feedline.io.records.base import Flaw

NOT_TEXT = "the text is not "


def checked_encoding(name: str) -> str:
    """The codec's own name, or "" for UTF-8, whose bytes can be cut into rows as they lie."""
    try:
        "".encode(name)  # Refuses codecs that are no text encodings, too.
    except LookupError:
        raise ValueError(f"{name!r} is not the name of a text encoding") from None
    name = codecs.lookup(name).name
    return "" if name in ("utf-8", "utf-8-sig") else name


def as_utf8(pieces: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """Raises `Flaw` after the text that precedes the first bad byte."""
    decoder = codecs.getincrementaldecoder(encoding)()
    for piece in chain(pieces, [b""]):
        before = decoder.getstate()
        try:
            yield decoder.decode(piece, not piece).encode()
        except UnicodeError:
            decoder.setstate(before)
            text = []
            with suppress(UnicodeError):
                for place in range(len(piece)):
                    text.append(decoder.decode(piece[place : place + 1]))
            yield "".join(text).encode(errors="replace")
            raise Flaw(NOT_TEXT + encoding.removesuffix("-sig")) from None
