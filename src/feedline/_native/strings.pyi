"""Loops over many strings. Those that cut give the parts and their row splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native.tables import KeyIndex

_Int64s = NDArray[np.int64]

class Texts:
    """Strings end to end. They never change."""

    def __len__(self) -> int: ...
    def to_array(self) -> NDArray[Any]: ...
    def slice(self, start: int, stop: int, /) -> Texts: ...
    def take(self, places: _Int64s, /) -> Texts: ...
    def concat(self, second: Texts, /) -> Texts: ...

def pack(strings: bytes | NDArray[Any], /) -> Texts:
    """One string, or those of a contiguous object array. Any but `bytes` raise TypeError."""

def change_case(texts: Texts, to_upper: bool, /) -> Texts: ...
def is_ascii(texts: Texts, /) -> bool: ...
def lengths(texts: Texts, by_character: bool, /) -> NDArray[np.int32]: ...
def strip(texts: Texts, /) -> Texts: ...
def substr(texts: Texts, starts: _Int64s, lengths: _Int64s, by_character: bool, /) -> Texts:
    """There is a start and a length for each string, or one for all."""

def split(texts: Texts, separator: bytes, most_splits: int, /) -> tuple[Texts, _Int64s]: ...
def split_bytes(texts: Texts, /) -> tuple[Texts, _Int64s]: ...
def split_characters(texts: Texts, /) -> tuple[Texts, _Int64s] | None:
    """None unless all of the text is UTF-8, as for `code_points`."""

def code_points(texts: Texts, /) -> tuple[NDArray[np.int32], _Int64s] | None: ...
def join(parts: tuple[Texts, ...], count: int, separator: bytes, /) -> Texts:
    """Each part has `count` strings, or one for all."""

def join_rows(texts: Texts, splits: _Int64s, separator: bytes, /) -> Texts: ...
def encode_rows(points: _Int64s, splits: _Int64s, /) -> Texts:
    """As UTF-8, without the numbers that are no characters."""

def ngrams(
    texts: Texts,
    splits: _Int64s,
    widths: Sequence[int],
    separator: bytes,
    left: bytes,
    right: bytes,
    most_padding: int,
    keeps_short_rows: bool,
    /,
) -> tuple[Texts, _Int64s]: ...

class Regex:
    def __init__(
        self,
        program: Sequence[tuple[int, int, int]],
        sets: Sequence[Sequence[tuple[int, int]]],
        groups: int,
        /,
    ) -> None: ...
    def match_whole(self, texts: Texts, /) -> NDArray[np.bool_]: ...
    def replace(
        self, texts: Texts, rewrite: Sequence[tuple[bytes, int]], is_global: bool, /
    ) -> Texts:
        """`rewrite` has pairs of a literal and the group that follows it, or -1."""

def parse_int64(texts: Texts, /) -> _Int64s | None:
    """None unless all are such numbers, as for the floats."""

def parse_float32(texts: Texts, /) -> NDArray[np.float32] | None: ...
def parse_float64(texts: Texts, /) -> NDArray[np.float64] | None: ...
def decimals(numbers: _Int64s, /) -> Texts: ...
def fingerprints(texts: Texts, /) -> NDArray[np.uint64]: ...
def fast_buckets(texts: Texts, count: int, /) -> _Int64s: ...
def murmur_buckets(texts: Texts, count: int, /) -> _Int64s: ...
def strong_buckets(texts: Texts, count: int, key0: int, key1: int, /) -> _Int64s: ...
def cross_hashes(
    parts: Sequence[tuple[_Int64s, _Int64s]], key: int, count: int, /
) -> tuple[_Int64s, _Int64s]:
    """Each part is the values of one feature and their row splits."""

def insert(index: KeyIndex, texts: Texts, /) -> _Int64s: ...
def find(index: KeyIndex, texts: Texts, /) -> _Int64s: ...
