import bz2
import gzip
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.records import PACKERS, addresses, drain, saved

from feedline import limits
from feedline.errors import DataLossError
from feedline.io.records import FixedLengthFormat, RecordTable, TextLineFormat

each_compression = pytest.mark.parametrize("compression", PACKERS)


def check_every_access(format, path, expected, plain=True):
    assert drain(format.open(path)) == expected
    assert format.count(path) == len(expected)
    places = addresses(format.open(path))
    for number, offset in places[:: len(places) // 4 + 1]:
        assert drain(format.open(path, number, offset)) == expected[number:]
    numbers, offsets = [n for n, _ in places], [o for _, o in places]
    assert format.read_at(path, numbers[::-1], offsets[::-1]) == expected[::-1]
    if plain:
        assert RecordTable(format, [path]).read(numbers[::-1]) == expected[::-1]


@each_compression
@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"\n", [b""]),
        (b"a\r\n\r\nb\0\xff\nlast", [b"a", b"", b"b\0\xff", b"last"]),
        (b"a\r\r\nb\rc\n\r", [b"a", b"b\rc"]),
        (b"\xef\xbb\xbfa\n\xef\xbb\xbfb", [b"a", b"\xef\xbb\xbfb"]),
        (b"\xef\xbb\xbf", []),
        (b"x^2 + y\nHK\n", [b"x^2 + y", b"HK"]),
        (b"x^", [b"x^"]),
    ],
)
def test_text_lines(tmp_path, compression, data, lines):
    path = saved(tmp_path / "a", PACKERS[compression](data))
    check_every_access(TextLineFormat(), path, lines, plain=not compression)


@each_compression
def test_long_and_many_lines(tmp_path, compression):
    lines = [b"%d" % i * (i % 50) for i in range(5000)] + [b"y" * 3_000_000, b"z"]
    path = saved(tmp_path / "a", PACKERS[compression](b"\r\n".join(lines)))
    check_every_access(TextLineFormat(), path, lines, plain=not compression)


def test_a_cut_compressed_file_gives_no_half_line(tmp_path):
    rng = random.Random(0)
    lines = [rng.randbytes(20).hex().encode() for _ in range(2000)]
    data = gzip.compress(b"\n".join(lines))
    *found, error = drain(TextLineFormat().open(saved(tmp_path / "a", data[: len(data) // 2])))
    assert found == lines[: len(found)]
    assert len(found) == error.record > 900


def test_text_that_cannot_be_read_as_lines_names_the_cause(tmp_path, monkeypatch):
    for data, cause in ("a\nb".encode("utf-16"), "UTF-16"), (bz2.compress(b"a"), "bzip2"):
        (error,) = drain(TextLineFormat().open(saved(tmp_path / "a", data)))
        assert cause in str(error)
        assert b"\n".join(drain(TextLineFormat("").open(tmp_path / "a"))) == data
    monkeypatch.setattr(limits, "max_record_bytes", 4)
    first, error = drain(TextLineFormat().open(saved(tmp_path / "a", b"four\nfive!\n")))
    assert first == b"four"
    assert "max_record_bytes" in str(error)


@settings(max_examples=40)
@given(
    size=st.sampled_from([1, 3, 40_000]),
    count=st.integers(0, 9),
    header=st.sampled_from([0, 5, 70_000]),
    footer=st.sampled_from([0, 5, 70_000]),
    compression=st.sampled_from(list(PACKERS)),
)
def test_fixed_length_records(tmp_path_factory, size, count, header, footer, compression):
    records = [bytes([i]).ljust(size, b"\0") for i in range(count)]
    data = PACKERS[compression](b"h" * header + b"".join(records) + b"f" * footer)
    path = saved(tmp_path_factory.mktemp("fixed") / "a", data)
    check_every_access(FixedLengthFormat(size, header, footer), path, records, not compression)


@each_compression
def test_fixed_length_files_of_the_wrong_size(tmp_path, compression):
    format = FixedLengthFormat(2, 1, 1)
    for data, records, cause in (b"haabf", [b"aa"], "1 bytes are left"), (b"h", [], "fewer than"):
        path = saved(tmp_path / "a", PACKERS[compression](data))
        *found, error = drain(format.open(path))
        assert found == records
        assert cause in str(error)
        with pytest.raises(DataLossError, match=cause):
            format.count(path)


def test_fixed_length_settings():
    assert FixedLengthFormat(2, None, 1).describe() == "records of 2 bytes, header 0, footer 1"
    for sizes in (0,), (1, -1), (1, 0, -1), (2**40,):
        with pytest.raises(ValueError, match="_bytes"):
            FixedLengthFormat(*sizes)
