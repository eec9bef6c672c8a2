"""Strings that hold raw or compressed arrays."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline import limits
from feedline.errors import ParseError
from feedline.io.codecs.checks import check_array_bytes, one_string, string_array
from feedline.values.placeholders import maker_of
from feedline.values.specs import TensorSpec


def decode_raw(
    input_bytes: Any,
    out_type: DTypeLike,
    little_endian: bool = True,
    fixed_length: int | None = None,
) -> NDArray[Any]:
    """Reads the bytes of each string as numbers, along a new last axis.

    The strings must be equally long, unless `fixed_length` pads or cuts them to that many bytes.
    """
    dtype = np.dtype(out_type)
    is_plain = type(input_bytes) is bytes and dtype.kind in "iuf" and fixed_length is None
    if is_plain and little_endian == np.little_endian and not len(input_bytes) % dtype.itemsize:
        return np.frombuffer(input_bytes, dtype).copy()
    strings = string_array(input_bytes)
    if dtype.kind in "OSU" or not dtype.itemsize:
        raise TypeError(f"out_type must be a type of number, not {dtype}")
    rows = [one_string(row) for row in strings.flat]
    if fixed_length is not None and (fixed_length <= 0 or fixed_length % dtype.itemsize):
        raise ValueError(
            f"fixed_length must be a positive multiple of {dtype.itemsize}, not {fixed_length}"
        )
    if rows and (maker := maker_of(rows[0])):
        count = fixed_length // dtype.itemsize if fixed_length else None
        return maker.make(TensorSpec((*strings.shape, count), dtype))  # type: ignore[no-any-return]
    if fixed_length is not None:
        check_array_bytes(len(rows) * fixed_length)
        rows = [row[:fixed_length].ljust(fixed_length, b"\0") for row in rows]
    size = len(rows[0]) if rows else fixed_length or 0
    if size % dtype.itemsize:
        raise ParseError(f"{size:,} bytes are not a whole number of {dtype} values", index=0)
    for index, row in enumerate(rows):
        if len(row) != size:
            raise ParseError(
                f"Strings must be equally long, but string {index} has {len(row):,} bytes and "
                f"the first has {size:,}; fixed_length pads or cuts them",
                index=index,
            )
    joined = bytearray().join(rows)
    values = np.frombuffer(joined, dtype)
    if dtype.kind == "b":
        values = values.view(np.uint8) != 0
    if little_endian != np.little_endian:
        values.byteswap(inplace=True)
    return values.reshape(*strings.shape, size // dtype.itemsize)


def decode_compressed(bytes: Any, compression_type: str = "") -> Any:
    """Inflates a string, or each of an array. The type is "ZLIB", "GZIP", or "" for none."""
    if compression_type not in ("", "ZLIB", "GZIP"):
        raise ValueError(f"compression_type must be '', 'ZLIB' or 'GZIP', not {compression_type!r}")
    return inflate(bytes, compression_type)


def inflate(compressed: Any, compression_type: str, expected_bytes: int | None = None) -> Any:
    """As `decode_compressed`. Where the size of a result is known, it stops there."""
    room = limits.max_inflated_bytes
    bound = f"feedline.limits.max_inflated_bytes ({room:,})"
    if expected_bytes is not None:
        if expected_bytes > room:
            raise ParseError(f"A value of {expected_bytes:,} bytes is past {bound}")
        room, bound = expected_bytes, f"the {expected_bytes:,} bytes of its shape"
    strings = string_array(compressed)
    inflated = np.empty(strings.size, object)
    for index, string in enumerate(map(one_string, strings.flat)):
        if compression_type and not maker_of(string):
            string = _inflate(string, compression_type, index, room, bound)
        inflated[index] = string
    return inflated.reshape(strings.shape)[()]


def _inflate(stream: bytes, compression_type: str, index: int, room: int, bound: str) -> bytes:
    from isal import igzip_lib

    def refusal(cause: object) -> ParseError:
        return ParseError(f"Cannot inflate this {compression_type} string: {cause}", index=index)

    gzip = compression_type == "GZIP"
    members: list[bytes] = []
    position = 0
    # A gzip string may hold several members. Feeding growing pieces keeps that linear.
    while position < len(stream):
        if members and not gzip:
            raise refusal(f"{len(stream) - position:,} bytes follow its end")
        inflater = igzip_lib.IgzipDecompressor(
            igzip_lib.DECOMP_GZIP if gzip else igzip_lib.DECOMP_ZLIB
        )
        piece_size = 4096 if members else len(stream)
        while not inflater.eof:
            piece = stream[position : position + piece_size]
            if not piece:
                raise refusal("it is cut short")
            try:
                members.append(inflater.decompress(piece, room + 1))
            except igzip_lib.IsalError as error:  # type: ignore[misc]
                raise refusal(error) from None
            room -= len(members[-1])
            if room < 0:
                raise refusal(f"it grows past {bound}")
            position += len(piece)
            piece_size *= 2
        position -= len(inflater.unused_data)
    return b"".join(members)
