import gzip
import tracemalloc
import zlib

import numpy as np
import pytest

from feedline import limits
from feedline.errors import ParseError
from feedline.io import codecs


def test_decode_raw():
    values = codecs.decode_raw([b"\1\0\0\0", b"\0\1\2\0"], np.int16)
    assert values.tolist() == [[1, 0], [256, 2]]
    assert values.flags.writeable
    assert codecs.decode_raw(b"\1\0", np.int16, little_endian=False).tolist() == [256]
    assert codecs.decode_raw(b"\0\7", bool).view(np.uint8).tolist() == [0, 1]
    padded = codecs.decode_raw([b"\1", b"\1\2\3"], np.uint8, fixed_length=2)
    assert padded.tolist() == [[1, 0], [1, 2]]
    assert codecs.decode_raw([], np.int32).shape == (0, 0)


def test_decode_raw_refuses_what_does_not_fit():
    with pytest.raises(ParseError, match="3 bytes are not a whole number of int16"):
        codecs.decode_raw(b"abc", np.int16)
    with pytest.raises(ParseError, match="string 1 has 1 bytes") as caught:
        codecs.decode_raw([b"ab", b"c", b"def"], np.uint8)
    assert caught.value.index == 1
    with pytest.raises(TypeError, match="type of number"):
        codecs.decode_raw(bytes(8), object)
    with pytest.raises(ParseError, match="max_padded_bytes"):
        codecs.decode_raw(b"", np.uint8, fixed_length=2**40)


def test_decode_compressed_keeps_shape_and_trailing_zeros():
    assert codecs.decode_compressed(zlib.compress(b"a\0"), "ZLIB") == b"a\0"
    assert codecs.decode_compressed([[gzip.compress(b"a\0")]], "GZIP").tolist() == [[b"a\0"]]
    assert codecs.decode_compressed(b"", "ZLIB") == b""


def test_every_gzip_member_is_read():
    rng = np.random.default_rng(0)
    parts = [rng.bytes(size) for size in [0, 1, 30000, 2, 0, *range(4060, 4090)]]
    assert codecs.decode_compressed(b"".join(map(gzip.compress, parts)), "GZIP") == b"".join(parts)


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (zlib.compress(b"abc")[:-2], "cut short"),
        (zlib.compress(b"abc")[:-1] + b"?", "checksum"),
        (zlib.compress(b"abc") + b"xy", "2 bytes follow its end"),
        (b"plain text", "Cannot inflate this ZLIB string"),
    ],
)
def test_damaged_streams(stream, cause):
    with pytest.raises(ParseError, match=cause) as caught:
        codecs.decode_compressed([zlib.compress(b""), stream], "ZLIB")
    assert caught.value.index == 1


@pytest.mark.parametrize(
    "array",
    [np.arange(6, dtype=">i2").reshape(2, 3).T, np.zeros((0, 3)), np.array([b"a\0", b""], object)],
)
def test_tensor_round_trip(array):
    parsed = codecs.parse_tensor(codecs.serialize_tensor(array), array.dtype.newbyteorder("="))
    assert (parsed.shape, parsed.tolist()) == (array.shape, array.tolist())
    assert parsed.flags.writeable


def test_a_scalar_tensor_parses_to_a_scalar():
    assert codecs.parse_tensor(codecs.serialize_tensor("é"), bytes) == "é".encode()
    assert type(codecs.parse_tensor(codecs.serialize_tensor(7), np.int64)) is np.int64


@pytest.mark.parametrize(
    ("serialized", "cause"),
    [
        (b"\xff", "not a serialized tensor"),
        (codecs.serialize_tensor(1.5), "holds float64, not uint8"),
        (b'\x08\4\x12\4\x12\2\x08\3"\2ab', "2 bytes for 3 values"),
        (b"\x08\4\x12\2\x18\1", "unknown or impossible shape"),
        (b"\x08\4\x12\x09\x12\7\x08\x80\x80\x80\x80\x80\x20", "max_padded_bytes"),
        (b"\x08\4\x38\1\x38\2", "lists 2 values, not 1"),
        (b"\x08\4\x38\x80\2", "values that are not uint8"),
    ],
)
def test_malformed_tensors(serialized, cause):
    with pytest.raises(ParseError, match=cause):
        codecs.parse_tensor(serialized, np.uint8)


def test_inflating_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "max_inflated_bytes", 1000)
    assert codecs.decode_compressed(zlib.compress(bytes(1000)), "ZLIB") == bytes(1000)
    streams = [("ZLIB", zlib.compress(bytes(2**24))), ("GZIP", gzip.compress(bytes(600)) * 2)]
    tracemalloc.start()
    try:
        for kind, stream in streams:
            with pytest.raises(ParseError, match="max_inflated_bytes"):
                codecs.decode_compressed(stream, kind)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
