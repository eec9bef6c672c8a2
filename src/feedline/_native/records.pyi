"""Record framing and CRC-32C. Offsets come back as packed int64 values."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = bytes | bytearray | memoryview
_Int64s: TypeAlias = NDArray[np.int64]
# The path, size, modified_ns, inode or 0, and an open descriptor or -1.
_KnownFile: TypeAlias = tuple[bytes, int, int, int, int]

class PackedRecords:
    """A list that makes a `bytes` of a record only when it is asked for. It can hold any object."""

    def __init__(self, elements: list[Any], /) -> None: ...
    @property
    def nbytes(self) -> int:
        """The size of the records, in their blocks or out of them."""
    def grow_older(self, most_age: int, /) -> None:
        """Records that have seen more calls than that are copied out, and let their blocks go."""
    def is_all_bytes(self) -> bool: ...
    def to_list(self) -> list[Any]: ...
    def extend(self, more: PackedRecords, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    @overload
    def __getitem__(self, span: slice, /) -> PackedRecords: ...
    @overload
    def __getitem__(self, index: int, /) -> Any: ...
    def take(self, indices: _Int64s, /) -> PackedRecords: ...

def crc32c(data: _Data, /) -> int: ...
def stated_length(data: _Data, /) -> int | None:
    """The length in the TFRecord header that starts `data`; None if it is cut or damaged."""

def find_header(data: _Data, /) -> int | None:
    """The first position of an intact TFRecord header."""

def hop_frames(data: _Data, base: int, max_length: int, /) -> bytes:
    """The bounds, from `base`, of the frames whose headers are in `data`. Data is not checked."""

def split_frames(
    data: _Data, base: int, max_length: int, max_records: int, /
) -> tuple[list[bytes], bytes]:
    """The intact records that start `data`, and their bounds from `base`."""

def split_lines(
    data: _Data, base: int, max_length: int, max_records: int, /
) -> tuple[list[bytes], bytes]:
    """The lines of `data` that a line feed ends, and their bounds from `base`."""

def read_frames(
    file: _KnownFile, offset: int, size: int, max_length: int, /
) -> tuple[list[bytes], bytes]:
    """As `split_frames`, for the records that start in `size` bytes of a file.

    Gives no records if the file cannot be read or has changed.
    """

def read_packed(
    file: _KnownFile, offset: int, size: int, max_length: int, /
) -> tuple[PackedRecords, bytes]:
    """As `read_frames`, for the records that also end in those bytes."""

def read_spans(
    files: Sequence[_KnownFile],
    file_numbers: _Int64s,
    starts: _Int64s,
    ends: _Int64s,
    frames: bool,
    /,
) -> tuple[list[bytes], list[int]]:
    """The bytes of each span, or with `frames` the record in it, and the places that failed."""

def read_packed_spans(
    files: Sequence[_KnownFile], file_numbers: _Int64s, starts: _Int64s, ends: _Int64s, /
) -> PackedRecords | None:
    """As `read_spans` with `frames`. None if any place fails, or they are too large to pack."""

def read_int64_pairs(descriptor: int, positions: _Int64s, /) -> bytes:
    """The values at each position and the next, in a file of int64 values."""

def frame(
    records: list[bytes], first: int, max_bytes: int, max_length: int, /
) -> tuple[bytes, int]:
    """Frames about `max_bytes` of `records[first:]` and says how many that took.

    Stops before an item that is not `bytes` or is longer than `max_length`.
    """
