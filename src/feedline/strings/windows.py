"""Stretches of a string, and of a row of strings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline.strings.arrays import broadcast, even_splits, int64s, map_strings, packed, public
from feedline.strings.elementwise import is_by_character
from feedline.values.arrays import Array, as_bytes, integers
from feedline.values.packed_strings import PackedStrings
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import TensorSpec


@public
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE") -> Any:
    """Up to `len` units from `pos` on, which counts from the end if negative. All three broadcast.

    `unit` is "BYTE", for which a negative `len` takes the rest, or "UTF8_CHAR".
    """
    by_character, bounds = is_by_character(unit), [integers(pos, "pos"), integers(len, "len")]
    if bounds[0].ndim or bounds[1].ndim:
        if isinstance(input, RaggedTensor):
            raise ValueError("A ragged value takes one pos and one len")
        strings = packed(input)
        shape = np.broadcast_shapes(strings.shape, bounds[0].shape, bounds[1].shape)
        if maker := maker_of(input):
            return maker.make(TensorSpec(shape, bytes))
        input, bounds = broadcast(strings, shape), [np.broadcast_to(b, shape) for b in bounds]
    starts, lengths = map(int64s, bounds)
    return map_strings(lambda x: native.substr(x, starts, lengths, by_character), input, bytes)


@public
def ngrams(
    data: Any,
    ngram_width: int | Sequence[int],
    separator: bytes | str = b" ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
) -> Any:
    """Joins each run of `ngram_width` strings along the last axis, for one width after another.

    `pad_values`, one string or a left and a right one, go at the ends: one fewer than the width, or
    at most `padding_width`. With `preserve_short_sequences`, a shorter row is joined whole.
    """
    widths: list[int] = np.ravel(ngram_width).tolist()
    if min(widths, default=0) < 1 or (padding_width is not None and padding_width < 1):
        raise ValueError("ngram_width and padding_width must be at least 1")
    if pad_values is None and padding_width is not None:
        raise ValueError("padding_width needs pad_values")
    left, right = (b"", b"") if pad_values is None else np.broadcast_to(packed(pad_values), 2)
    most = 0 if pad_values is None else int(padding_width or max(widths))
    settings = widths, as_bytes(separator), left, right, most, bool(preserve_short_sequences)

    def of_splits(values: Any, splits: Array) -> tuple[native.Texts, Array]:
        return native.ngrams(packed(values).texts, int64s(splits), *settings)

    def of_rows(value: Any) -> Any:
        if not isinstance(value, RaggedTensor):
            if not (strings := packed(value)).ndim:
                raise ValueError("data must have an axis of strings")
            *outer, length = strings.shape
            texts, splits = of_splits(strings, even_splits(strings.shape))
            if 0 in outer:  # A row of this length tells the result's.
                _, splits = of_splits([b""] * length, even_splits([length]))
            return PackedStrings(texts, (*outer, int(splits[1])))
        if value.ndim > 2:
            return value.with_values(of_rows(value.values))
        texts, splits = of_splits(value.values, value.row_splits)
        return RaggedTensor(PackedStrings(texts), splits.astype(value.row_splits.dtype, copy=False))

    return of_rows(data)
