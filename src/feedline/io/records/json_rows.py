"""JSON objects, one a line or all in one array."""

import codecs
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from feedline import limits
from feedline.errors import ParseError
from feedline.io.records.base import Flaw
from feedline.io.records.compression import checked_compression
from feedline.io.records.element_format import ElementFormat
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split, check_end
from feedline.io.records.text_lines import check_is_text
from feedline.io.tabular.csv_rows import split_rows
from feedline.wording import quoted

TOO_DEEP = "a value is nested deeper than feedline.limits.max_nesting"

_BLANK = b" \t\r\n"
_HEAD_BYTES = 4096
_BEFORE_ITEM = re.compile(r"(?:\xef\xbb\xbf)?[ \t\r\n]*(.?)[ \t\r\n]*", re.DOTALL)
_LONGEST_TOKEN = 16
"""An error this near the end of a buffer may be only that the buffer ends."""
# It has only to find where values end, so it makes no numbers of their digits.
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode


@dataclass(frozen=True)
class JsonFormat(ElementFormat):
    """A record is the text of one object. A file that starts with `[` is an array of them.

    Its offset is that of what precedes it: blank lines, or the array's bracket or comma.
    """

    compression_type: str | None = None
    encoding: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression_type", checked_compression(self.compression_type))

    def describe(self) -> str:
        return "json" + (self.encoding and f" in {self.encoding}")

    def is_array(self, stream: Stream, offset: int = 0) -> bool:
        file = stream.file
        answer = _answers(file.path, file.size, file.version, self)
        if not (offset and answer):
            if offset:
                stream = Stream(file, stream.compression, _HEAD_BYTES, self.encoding)
            head = bytes(stream.peek(0, _HEAD_BYTES))
            if self.compression_type is None:
                check_is_text(head)
            answer[:] = [_bare(head).startswith(b"[")]
        return answer[0]

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        cut = _items if self.is_array(stream, offset) else _lines
        limit = limits.max_record_bytes
        size = min(size, limit + 1)
        while True:
            data = stream.peek(offset, size)
            is_short = len(data) < size
            records, ends = cut(data, not offset, is_short and not stream.damage, max_records)
            if records:
                return Split(records, np.array([0, *ends], np.int64) + offset)
            if is_short:
                check_end(stream, offset)
                return None
            if len(data) > limit:
                raise Flaw(f"the row is longer than feedline.limits.max_record_bytes ({limit})")
            size = min(4 * size, limit + 1)

    def unwrap(self, span: bytes, offset: int) -> bytes:
        text = _bare(span)
        # A line keeps its end, and an item of an array has none.
        is_item = text.startswith(b"," if offset else b"[") and not span.endswith((b"\n", b"\r"))
        return text[1:].lstrip(_BLANK) if is_item else text

    def element(self, record: bytes) -> dict[str, Any]:
        """As `json.loads` gives it."""
        try:
            value = _decode(record.decode("utf-8-sig"))
            if type(value) is not dict:
                raise ValueError(f"{quoted(record.decode())} is not an object")
            if record.count(b"[") + record.count(b"{") > limits.max_nesting:
                _check_depth(value)
        except (ValueError, RecursionError) as error:
            raise ParseError(cause_of(error, record)) from None
        return value


def cause_of(error: Exception, row: bytes) -> str:
    """Why a row could not be read, in words for its owner."""
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, UnicodeEncodeError):
        return "a string has half of a surrogate pair, which UTF-8 cannot hold"
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start} of the row is not UTF-8; name the file's encoding"
    if isinstance(error, json.JSONDecodeError):
        error = ValueError(f"{error.msg}, at character {error.pos + 1} of {quoted(row.decode())}")
    return f"{error}; JSON Lines has one whole object on each line"


def object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python's parser would drop one of two values with the same key."""
    found = dict(pairs)
    if len(found) < len(pairs):
        repeated = next(key for key, _ in pairs if found.pop(key, pairs) is pairs)
        raise ValueError(f"the key {quoted(repeated)} comes twice in an object")
    return found


_decode = json.JSONDecoder(object_pairs_hook=object_of).decode


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(limits.max_nesting):
        inside = (each.values() if type(each) is dict else each for each in level)
        level = [each for items in inside for each in items if type(each) in (dict, list)]
        if not level:
            return
    raise RecursionError


@lru_cache(1024)
def _answers(*version_of_file: Any) -> list[bool]:
    return []


def _bare(text: bytes) -> bytes:
    return text.removeprefix(codecs.BOM_UTF8).strip(_BLANK)


def _lines(
    data: memoryview, is_first: bool, is_last: bool, most: int
) -> tuple[list[bytes], list[int]]:
    """The lines that are not blank, and where each ends."""
    rows = split_rows(data, ord(","), False, is_last, True, most)
    kept = [(text, n) for n, text in enumerate(map(_bare, rows.texts), 1) if text]
    if not kept and len(rows.texts) == most:
        records, ends = _lines(data, is_first, is_last, 4 * most)
        return records[:most], ends[:most]
    return [text for text, _ in kept], rows.bounds[[n for _, n in kept]].tolist()


def _items(
    data: memoryview, is_first: bool, is_last: bool, most: int
) -> tuple[list[bytes], list[int]]:
    """The whole items of an array, and where each ends. Damage after some is left for later."""
    text = str(data, "latin-1")  # A character for each byte, so that places are offsets.
    records: list[bytes] = []
    ends = [0]
    try:
        while len(records) < most:
            if not (span := _next_item(text, ends[-1], is_first and not records, is_last)):
                break
            records.append(bytes(data[span[0] : span[1]]))
            ends.append(span[1])
    except Flaw:
        if not records:
            raise
    return records, ends[1:]


def _next_item(text: str, at: int, is_first: bool, is_last: bool) -> tuple[int, int] | None:
    """None where the array ends, or the text does before the item."""
    before: Any = _BEFORE_ITEM.match(text, at)
    mark, start = before[1], before.end()
    if is_first and text.startswith("]", start):
        return _next_item(text, start, False, is_last)
    if mark == "]":
        if start < len(text):
            raise Flaw("more text follows the array; each row must be an object, and not a list")
        return None
    if mark not in ("", "[" if is_first else ","):
        raise Flaw(f"the array has {quoted(text[before.start(1) :][:20])} where a comma should be")
    try:
        end = _skip_value(text, start)[1]
        # A number that reaches the end of the text may go on.
        if is_last or text[end - 1] == "}" or end < len(text) - _LONGEST_TOKEN:
            return start, end
    except RecursionError:
        raise Flaw(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        is_open = error.msg.startswith("Unterminated")
        reach = 1 if is_last else _LONGEST_TOKEN
        if not is_open and error.pos <= len(text) - reach:
            near = text[max(error.pos - 20, start) : error.pos + 20].encode("latin-1")
            raise Flaw(f"{error.msg}, near {quoted(near.decode(errors='replace'))}") from None
    if is_last:
        raise Flaw("the file is cut short: its array is not closed")
    return None
