import gc
import gzip
import os
import pickle
import random
import tracemalloc
import zlib

import pytest
from support.portable import portable_kernels
from support.records import (
    PACKERS,
    addresses,
    crc32c,
    drain,
    flipped,
    framed,
    header,
    random_records,
    saved,
)

from feedline import limits
from feedline._native import records as native
from feedline.errors import DataLossError
from feedline.io.files import local
from feedline.io.records import TFRecordFormat, TFRecordWriter

FORMAT = TFRecordFormat()
RECORDS = [b"abc", b"", b"\0" * 40, b"last one"]
each_compression = pytest.mark.parametrize("compression", PACKERS)


@pytest.fixture
def read(tmp_path):
    return lambda data, format=FORMAT: drain(format.open(saved(tmp_path / "data", data)))


@pytest.mark.parametrize("portable", [False, True])
def test_crc32c_at_every_length_and_alignment(portable):
    data = memoryview(random.Random(0).randbytes(20_000))
    with portable_kernels(portable):
        assert native.crc32c(b"123456789") == 0xE3069283
        for size in [*range(400), 6143, 6144, 6145, 6240, 12_288, 19_000]:
            piece = data[size % 8 :][:size]
            assert native.crc32c(piece) == crc32c(piece)


def test_every_lane_length_agrees_with_the_portable_path():
    data = memoryview(random.Random(1).randbytes(7000))
    fast = [native.crc32c(data[:n]) for n in range(7000)]
    with portable_kernels():
        assert [native.crc32c(data[:n]) for n in range(7000)] == fast


def test_known_frames(read):
    data = bytes.fromhex(
        "0000000000000000 29039807 d8ea82a2 0300000000000000 b099490e 616263 6e57f121"
    )
    assert read(data) == [b"", b"abc"]


@each_compression
def test_compression_is_told_by_content_or_named_in_any_case(read, compression):
    data = PACKERS[compression](framed(RECORDS))
    assert read(data) == read(data, TFRecordFormat(compression.lower())) == RECORDS
    assert read(b"", TFRecordFormat(compression)) == read(PACKERS[compression](b"")) == []


@each_compression
def test_a_wrong_compression_type_names_the_remedy(read, compression):
    for other in PACKERS.keys() - {compression}:
        (error,) = read(PACKERS[compression](framed(RECORDS)), TFRecordFormat(other))
        assert "leave compression_type unset" in str(error)


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78, 0x0178])
def test_a_length_that_looks_like_a_compression_header(tmp_path, length):
    with TFRecordWriter(tmp_path / "data") as writer:
        writer.write(bytes(length))
    assert drain(FORMAT.open(tmp_path / "data")) == [bytes(length)]


@each_compression
def test_records_of_all_sizes_and_resuming_at_each(tmp_path, compression):
    big = random.Random(0).randbytes(1_500_000)
    records = [*random_records(3000, 700), big, b"", big[:70_000], bytes(3_000_000), b"end"]
    path = tmp_path / "data"
    with TFRecordWriter(path, compression) as writer:
        writer.write_many(records)
    assert drain(FORMAT.open(path)) == records
    assert FORMAT.count(path) == len(records)
    places = addresses(FORMAT.open(path))
    for number, offset in places[::997] + places[-5:]:
        assert drain(FORMAT.open(path, number, offset)) == records[number:]
    wanted = [*random.Random(1).choices(places, k=300), *places[-5:], places[0], places[0]]
    assert FORMAT.read_at(path, *zip(*wanted, strict=True)) == [records[n] for n, _ in wanted]


def test_a_cut_at_any_byte(read):
    data = framed(RECORDS)
    ends = [len(framed(RECORDS[:n])) for n in range(len(RECORDS) + 1)]
    for size in range(len(data)):
        whole = sum(end <= size for end in ends) - 1
        events = read(data[:size])
        if size not in ends:
            error = events.pop()
            assert (error.record, error.offset) == (whole, ends[whole])
            assert "cut short" in str(error)
        assert events == RECORDS[:whole]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_compressed_stream_cut_at_any_byte(read, compression):
    data = PACKERS[compression](framed(RECORDS))
    for size in range(1, len(data)):
        *records, error = read(data[:size])
        inflated = zlib.decompressobj(47).decompress(data[:size])
        assert "cut short" in str(error)
        assert records == RECORDS[: len(records)]
        assert len(records) == sum(len(framed(RECORDS[: n + 1])) <= len(inflated) for n in range(4))


@each_compression
def test_any_flipped_bit_is_found_and_a_new_reader_continues_alike(tmp_path, compression):
    data = PACKERS[compression](framed(RECORDS))
    unchecked = range(4, 10) if compression == "GZIP" else ()  # Time and system, in the header.
    for position in range(len(data)):
        path = saved(tmp_path / "data", flipped(data, position))
        events = drain(FORMAT.open(path))
        assert events == RECORDS or position not in unchecked
        assert any(isinstance(e, DataLossError) for e in events) or events == RECORDS
        assert compression or events != RECORDS
        assert all(e in RECORDS for e in events if isinstance(e, bytes))

        hopped, reader = [], FORMAT.open(path)
        while not reader.finished:
            reader = FORMAT.open(path, reader.number, reader.offset)
            try:
                hopped += block.records if (block := reader.read_block()) else []
            except DataLossError as error:
                hopped.append(error)
        assert list(map(repr, hopped)) == list(map(repr, events))


@each_compression
def test_reading_goes_on_after_a_bad_data_checksum(read, tmp_path, compression):
    records = random_records(9, seed=3)
    offset = len(framed(records[:5]))
    events = read(PACKERS[compression](flipped(framed(records), offset + 13)))
    error = events.pop(5)
    assert events == records[:5] + records[6:]
    assert (error.path, error.record, error.offset) == (str(tmp_path / "data"), 5, offset)
    assert str(error) == f"{error.path}: record 5 at offset {offset}: the data checksum is wrong"
    assert FORMAT.count(error.path) == 9
    with pytest.raises(DataLossError, match=r"record 5 .* data checksum"):
        FORMAT.read_at(error.path, [0, 5], [0, offset])


def test_a_bad_length_checksum_ends_the_file(read):
    first, error = read(flipped(framed(RECORDS), 20))
    assert first == b"abc"
    assert "length checksum is wrong; the rest of the file is unreadable" in str(error)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_wrong_stream_checksum_comes_after_every_record(tmp_path, read, compression):
    records = random_records(4000, 600)
    with TFRecordWriter(tmp_path / "good", compression) as writer:
        writer.write_many(records)
    *found, error = read(flipped((tmp_path / "good").read_bytes(), -2))
    assert found == records
    assert f"the {compression} stream is damaged" in str(error)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_concatenated_streams(read, compression):
    data, pack = framed(RECORDS), PACKERS[compression]
    assert read(pack(data[:5]) + pack(b"") + pack(data[5:])) == RECORDS
    for junk in b"j", b"junk", bytes(16):
        *records, error = read(pack(data) + junk)
        assert records == RECORDS
        assert f"from byte {len(pack(data))} " in str(error)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
        (header(2**60) + b"abc", "cut short"),
        (header(2**64 - 1) + b"abcd", "cut short"),
        (header(2**30) + b"abc", "cut short"),
        (gzip.compress(header(2**60) + b"abc", mtime=0), "max_record_bytes"),
        (gzip.compress(header(2**30) + b"abc", mtime=0), "cut short"),
        (b"name,age\nAda,36\n", "but text"),
        (b"\x28\xb5\x2f\xfd" + bytes(20), "ZSTD stream is cut short"),
        (b"\xfd7zXZ\x00" + bytes(20), "xz file"),
        (bytes(16), "may not be a TFRecord file"),
    ],
)
def test_other_files_are_refused_without_a_large_allocation(read, tmp_path, data, cause):
    read(gzip.compress(b""))
    tracemalloc.start()
    (error,) = read(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cause in str(error)
    assert peak < 2 << 20
    with pytest.raises(DataLossError, match=cause):
        FORMAT.count(tmp_path / "data")


@each_compression
def test_the_record_limit_is_read_when_used(read, monkeypatch, compression):
    monkeypatch.setattr(limits, "max_record_bytes", 39)
    *records, error = read(PACKERS[compression](framed(RECORDS)))
    assert records == RECORDS[:2]
    assert "max_record_bytes" in str(error)


@each_compression
def test_an_offset_past_the_end_is_not_a_clean_end(tmp_path, compression):
    path = saved(tmp_path / "data", PACKERS[compression](framed(RECORDS)))
    (error,) = drain(FORMAT.open(path, 9, 1000))
    assert "ends before this record" in str(error)


@each_compression
def test_a_reader_stays_in_place_after_an_os_error(tmp_path, compression):
    records, path = random_records(3000, 700), tmp_path / "data"
    reader = FORMAT.open(path)
    with pytest.raises(FileNotFoundError, match="data"):
        reader.read_block()
    with TFRecordWriter(path, compression) as writer:
        writer.write_many(records)
    found = reader.read_block().records
    path.rename(tmp_path / "away")
    with pytest.raises(FileNotFoundError):  # noqa: PT012
        while True:
            found += reader.read_block().records
    (tmp_path / "away").rename(path)
    assert found + drain(reader) == records


@pytest.mark.parametrize("change", ["replace", "truncate"])
def test_a_file_that_changes_is_an_os_error(tmp_path, change):
    data = framed([b"x" * 100]) * 5000
    path = saved(tmp_path / "data", data)
    reader = FORMAT.open(path)
    reader.read_block()
    if change == "replace":
        os.replace(saved(tmp_path / "new", framed([b"y" * 100]) * 5000), path)
    else:
        os.truncate(path, len(data) // 2)
    with pytest.raises(OSError, match=r"changed while it was being read.*data"):
        reader.read_block()


@each_compression
def test_readers_keep_a_bounded_number_of_files_open(tmp_path, compression, monkeypatch):
    path = saved(tmp_path / "data", PACKERS[compression](framed([b"x" * 100]) * 2000))
    gc.collect()
    monkeypatch.setattr(local, "_MOST_KEPT_OPEN", len(local._kept_open) + 10)
    before = len(os.listdir("/dev/fd"))
    readers = [FORMAT.open(path) for _ in range(50)]
    assert all(reader.read_block() for reader in readers)
    assert len(os.listdir("/dev/fd")) == before + 10
    for reader in readers[:5]:
        while reader.read_block():
            pass
    assert len(os.listdir("/dev/fd")) == before + 5
    del readers, reader
    assert len(os.listdir("/dev/fd")) == before


def test_folders_and_pipes_are_explained(tmp_path):
    with pytest.raises(IsADirectoryError, match="pattern"):
        FORMAT.open(tmp_path).read_block()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="save it to a file"):
        FORMAT.open(tmp_path / "pipe").read_block()


def test_formats_are_values():
    assert pickle.loads(pickle.dumps(TFRecordFormat("gzip"))) == TFRecordFormat("GZIP")
    assert TFRecordFormat("GZIP").describe() == FORMAT.describe() == "tfrecord"
    with pytest.raises(ValueError, match="lz4"):
        TFRecordFormat("lz4")
