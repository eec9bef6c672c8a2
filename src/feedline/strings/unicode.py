"""Between encoded strings and their code points.

`errors` says what becomes of malformed text: "replace" puts `replacement_char` for it, "ignore"
drops it, and "strict" raises `ParseError`. With `replace_control_characters`, the code points below
32 are replaced or dropped too.
"""

import codecs
import re
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline._native.strings import Texts
from feedline.errors import ParseError
from feedline.strings.arrays import int64s, join_rows, listed, map_strings, public, texts_of
from feedline.strings.splitting import Parts, split_with
from feedline.values.arrays import Array, integers, splits_from_lengths
from feedline.values.ragged import RaggedTensor

_REPLACEMENT = 0xFFFD
_SURROGATE = 0xD800
_MARKED = "feedline.marked"


def _mark(error: Any) -> tuple[str, int]:
    """No text decodes to a surrogate, so one can stand for so many malformed bytes."""
    return chr(_SURROGATE + error.end - error.start), error.end


codecs.register_error(_MARKED, _mark)


def _check_errors(errors: str) -> None:
    if errors not in ("replace", "ignore", "strict"):
        raise ValueError(f"errors must be 'replace', 'ignore' or 'strict', not {errors!r}")


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


def _splits(rows: list[Any]) -> Array:
    return splits_from_lengths(np.fromiter(map(len, rows), np.int64))


class _Decoder:
    """Sound UTF-8 is read natively. Python's codecs take damaged text and other encodings."""

    def __init__(self, encoding: str, errors: str, replacement: int, controls: bool) -> None:
        _check_errors(errors)
        self.encoding, self.errors = encoding, errors
        self.is_native = _is_utf8(encoding) and not controls
        self.unwanted = re.compile("[\0-\x1f\ud800-\udbff]" if controls else "[\ud800-\udbff]")
        self.replacement = "" if errors == "ignore" else chr(replacement)

    def marked(self, strings: Texts) -> list[str]:
        errors = "strict" if self.errors == "strict" else _MARKED
        texts: list[str] = []
        try:
            for string in listed(strings):
                texts.append(string.decode(self.encoding, errors))
        except UnicodeDecodeError as error:
            raise ParseError(f"String {len(texts)}: {error}", index=len(texts)) from None
        return texts

    def texts(self, strings: Texts) -> list[str]:
        texts = self.marked(strings)
        if not self.unwanted.search("".join(texts)):
            return texts
        return [self.unwanted.sub(lambda _: self.replacement, text) for text in texts]

    def points(self, strings: Texts) -> Parts:
        if self.is_native and (found := native.code_points(strings)):
            return found
        texts = self.texts(strings)
        points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
        return points.astype(np.int32), _splits(texts)

    def characters(self, strings: Texts) -> Parts:
        if self.is_native and (found := native.split_characters(strings)):
            return found
        texts = self.texts(strings)
        return texts_of([c.encode(self.encoding) for c in "".join(texts)]), _splits(texts)

    def offsets(self, strings: Texts) -> Parts:
        if self.is_native and (found := native.split_characters(strings)):
            characters, splits = found
            starts = splits_from_lengths(native.lengths(characters, False))
            return starts[:-1] - starts[splits[:-1]].repeat(np.diff(splits)), splits
        rows: list[list[int]] = []
        for text in self.marked(strings):
            rows.append([])
            offset = 0
            for character in text:
                if self.replacement or not self.unwanted.match(character):
                    rows[-1].append(offset)
                malformed = ord(character) - _SURROGATE
                offset += malformed if 0 < malformed < 8 else len(character.encode(self.encoding))
        return np.array([each for row in rows for each in row], np.int64), _splits(rows)


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
) -> Any:
    """Splits into int32 code points. `errors` is "replace", "ignore" or "strict"."""
    decoder = _Decoder(input_encoding, errors, replacement_char, replace_control_characters)
    return split_with(decoder.points, input, np.int32)


@public
def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = _REPLACEMENT
) -> Any:
    """Splits into strings of one character."""
    decoder = _Decoder(input_encoding, errors, replacement_char, False)
    return split_with(decoder.characters, input, bytes)


def unicode_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replace_control_characters: bool = False,
) -> Any:
    """The byte at which each result of `unicode_decode` or `unicode_split` starts, as int64."""
    decoder = _Decoder(input_encoding, errors, _REPLACEMENT, replace_control_characters)
    return split_with(decoder.offsets, input, np.int64)


@public
def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
) -> Any:
    """Each string in another encoding."""
    decoder = _Decoder(input_encoding, errors, replacement_char, replace_control_characters)

    def convert(strings: Texts) -> Texts:
        if decoder.is_native and _is_utf8(output_encoding) and native.code_points(strings):
            return strings
        if errors == "strict" and replace_control_characters:
            for index, text in enumerate(decoder.marked(strings)):
                if decoder.unwanted.search(text):
                    raise ParseError(f"String {index} has a control character", index=index)
        return texts_of([text.encode(output_encoding) for text in decoder.texts(strings)])

    return map_strings(convert, input, bytes)


@public
def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", replacement_char: int = _REPLACEMENT
) -> Any:
    """Joins the code points along the last axis. `errors` is "replace", "ignore" or "strict"."""
    _check_errors(errors)
    ragged = isinstance(input, RaggedTensor)
    points = integers(input.flat_values if ragged else input, "input", np.int64)
    if not points.ndim:
        raise ValueError("input must have an axis of code points")
    is_bad = (points < 0) | (points > 0x10FFFF) | (points >> 11 == _SURROGATE >> 11)
    if errors == "strict" and is_bad.any():
        raise ValueError(f"{points[is_bad][0]} is not the code point of a character")
    if errors == "replace" and is_bad.any():
        points = np.where(is_bad, ord(chr(replacement_char)), points)

    def encode(values: Array, splits: Array) -> Texts:
        texts = native.encode_rows(int64s(values), splits)
        if _is_utf8(output_encoding):
            return texts
        return texts_of([text.decode().encode(output_encoding) for text in listed(texts)])

    return join_rows(encode, input.with_flat_values(points) if ragged else points)
