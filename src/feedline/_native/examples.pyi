"""Parsing and writing of Example and SequenceExample messages."""

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import NDArray

class Refused(Exception):
    """Arguments: reason, record, column, step, kind found, count found, cause. -1 is "none"."""

class Parser:
    """A column that is fixed gives an array, and a sparse one a `sparse_type`. Any other gives
    its values, which in a batch come as (values, row splits). A column of steps gives a tuple
    that ends with the splits of the steps into records.
    """

    def __init__(self, columns: list[Any], sparse_type: type, /) -> None: ...
    def parse_batch(self, records: Iterable[bytes], /) -> dict[Any, Any]: ...
    def parse_each(self, records: Iterable[bytes], /) -> list[dict[Any, Any]]: ...
    def parse_one(self, record: bytes, /) -> dict[Any, Any]: ...

# Key, kind, values, row splits or None, mask of the rows with no kind or None.
# Strings are a sequence of bytes, or a dict of their joined "text" and their int64 "bounds".
_Source = tuple[bytes, int, Any, NDArray[Any] | None, NDArray[Any] | None]

def write_examples(columns: list[_Source], count: int, /) -> list[bytes]: ...
def write_sequence_example(context: list[_Source], lists: list[_Source], /) -> bytes: ...
def write_feature(column: _Source, /) -> bytes:
    """Returns one Feature message."""

def decode(
    record: bytes, /
) -> tuple[dict[str, NDArray[Any] | None], dict[str, list[NDArray[Any] | None]], bool]:
    """Returns the features, the feature lists, and whether the record is irregular."""

def outline(
    record: bytes, /
) -> tuple[dict[str, tuple[int, int]], dict[str, list[tuple[int, int]]], bool]:
    """As `decode`, with (kind, count) in place of the values."""

# Key, whether it is a feature list, how often it had each (kind, count) and each number of steps,
# and the values of its first kind with the places where those of each Feature split.
_KeyColumn = tuple[
    str, bool, dict[tuple[int, int], int], dict[int, int], tuple[NDArray[Any], NDArray[Any]] | None
]

def by_key(records: Iterable[bytes], keeps_values: bool, /) -> tuple[bytes, list[_KeyColumn]]:
    """Each record's type (Example, SequenceExample, other), and what the first two hold."""

def with_unfinished_files(
    records: Iterable[bytes], starts_and_ends: tuple[tuple[bytes, bytes], ...], /
) -> list[int]:
    """The places of the records that are, or hold, a string with a start and without its end."""

def spec_key(spec: object, describe: Callable[[Any], object]) -> bytes | None:
    """Equal for specs of equal content. `describe` turns other objects into plain data or None."""
