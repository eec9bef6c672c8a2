import os
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from support.records import drain, flipped, framed, in_fork, random_records, saved

from feedline import limits
from feedline.errors import DataLossError
from feedline.io import gfile
from feedline.io.files import read_file
from feedline.io.records import ArrayRecordFormat, ParquetFormat, RecordTable, array_record

RECORDS = random_records(2500, 1500)
each_format = pytest.mark.parametrize("format", [ArrayRecordFormat(), ParquetFormat()], ids=repr)


def write(format, path, records):
    if format == ParquetFormat():
        table = pa.table({"data": pa.array(records, pa.binary())})
        pq.write_table(table, path, row_group_size=900, write_page_checksum=True)
    else:
        writer = ArrayRecordWriter(str(path), "group_size:1")
        for record in records:
            writer.write(record)
        writer.close()
    return str(path)


@each_format
@pytest.mark.parametrize("remote", [False, True])
def test_in_order_by_address_and_by_index(tmp_path, format, remote):
    path, empty = write(format, tmp_path / "a", RECORDS), write(format, tmp_path / "b", [])
    if remote:
        gfile.copy(path, path := f"memory://{uuid.uuid4().hex}")
    assert (format.count(path), drain(format.open(empty))) == (2500, [])
    for start in 0, 899, 900, 1777, 2500:
        assert drain(format.open(path, start, start)) == RECORDS[start:]
    wanted = [2499, 0, 900, 0]
    assert format.read_at(path, wanted, wanted) == [RECORDS[i] for i in wanted]
    table = RecordTable(format, [path, empty, path])
    indices = np.random.default_rng(0).integers(5000, size=300)
    assert table.read(indices) == [RECORDS[i % 2500] for i in indices]
    assert (table.lengths, table.locate(2503)) == ([2500, 0, 2500], (path, 3, 3))
    assert in_fork(lambda: table.read(indices) == [RECORDS[i % 2500] for i in indices])
    with pytest.raises(DataLossError, match="holds 2500 records, but 9 were"):
        RecordTable(format, [path], [9]).read([0])


@each_format
def test_damage_and_failures_to_read_are_told_apart(tmp_path, format):
    data = read_file(write(format, tmp_path / "a", RECORDS))
    for bad in b"", data[: len(data) // 2], framed([b"other"]):
        (error,) = drain(format.open(saved(tmp_path / "bad", bad)))
        assert error.path == str(tmp_path / "bad")
    with pytest.raises(FileNotFoundError, match="missing"):
        format.open(tmp_path / "missing").read_block()

    reader = format.open(tmp_path / "a")
    reader.read_block()
    os.truncate(tmp_path / "a", 1000)
    with pytest.raises(OSError, match="changed while"):
        drain(reader)


@each_format
def test_a_flipped_bit_comes_after_the_records_before_it(tmp_path, format):
    data = read_file(write(format, tmp_path / "a", RECORDS))
    path = saved(tmp_path / "a", flipped(data, data.index(RECORDS[1000][:30])))
    events = drain(format.open(path))
    error = next(event for event in events if isinstance(event, DataLossError))
    assert events[: error.record] == RECORDS[: error.record]
    assert error.record == (900 if format == ParquetFormat() else 1000)
    assert events[-700:] == RECORDS[-700:]
    table = RecordTable(format, [path])
    with pytest.raises(DataLossError) as caught:
        table.read([2400, 3, 1000, 5])
    assert (caught.value.path, caught.value.record) == (path, 1000)
    assert table.read([2400, 3]) == [RECORDS[2400], RECORDS[3]]


@each_format
def test_many_readers_hold_few_descriptors(tmp_path, format, monkeypatch):
    monkeypatch.setattr(array_record._open_readers, "_capacity", 64)
    path = write(format, tmp_path / "a", RECORDS[:3])
    before = len(os.listdir("/dev/fd"))
    readers = [format.open(path) for _ in range(200)]
    assert all(reader.read_block() for reader in readers)
    assert len(os.listdir("/dev/fd")) <= before + 64
    readers.clear()
    assert len(os.listdir("/dev/fd")) <= before


def test_parquet_that_is_not_a_column_of_records(tmp_path):
    for columns in {"a": [1]}, {"a": [b""], "b": [b""]}, {"a": ["text"]}, {"a": [[b""]]}:
        pq.write_table(pa.table(columns), tmp_path / "a")
        with pytest.raises(DataLossError, match="binary"):
            ParquetFormat().count(tmp_path / "a")
    path = write(ParquetFormat(), tmp_path / "a", [b"a", b"b", None, b"c"])
    a, b, error, c = drain(ParquetFormat().open(path))
    assert (a, b, error.record, c) == (b"a", b"b", 2, b"c")


@pytest.mark.parametrize("options", ["zstd", "uncompressed", "transpose", "pad_to_block_boundary"])
def test_an_array_record_chunk_past_the_limit_is_refused(tmp_path, monkeypatch, options):
    records = RECORDS[:1000] + [bytes(20_000)] * 100 + RECORDS[:150]
    writer = ArrayRecordWriter(path := str(tmp_path / "a"), f"group_size:100,{options}")
    for record in records:
        writer.write(record)
    writer.close()
    assert drain(ArrayRecordFormat().open(path)) == records
    monkeypatch.setattr(limits, "max_inflated_bytes", 1_000_000)
    events = drain(ArrayRecordFormat().open(path))
    assert "1000 to 1099 inflates to 2000000 bytes, more than" in str(events.pop(1000))
    assert events == records[:1000] + records[1100:]
    with pytest.raises(DataLossError, match="max_inflated_bytes"):
        RecordTable(ArrayRecordFormat(), [path]).read([3, 1050])


def test_parquet_rows_past_the_limit_are_refused(tmp_path, monkeypatch):
    records = [b"a", b"b", bytes(3000), bytes(3001), b"c"]
    pq.write_table(pa.table({"data": records}), path := tmp_path / "a", row_group_size=2)
    monkeypatch.setattr(limits, "max_inflated_bytes", 2000)
    a, b, error, c = drain(ParquetFormat().open(path))
    assert (a, b, error.record, c) == (b"a", b"b", 2, b"c")
    with pytest.raises(DataLossError, match=r"row group 1 .*max_inflated_bytes"):
        RecordTable(ParquetFormat(), [path]).read([0, 3])


@pytest.mark.parametrize("kinds", [3, 400], ids=["in a dictionary", "stated by the footer"])
def test_a_row_group_past_the_limit_is_never_held_whole(tmp_path, monkeypatch, kinds):
    records = [b"%d" % (n % kinds) + bytes(100_000) for n in range(400)]
    pq.write_table(pa.table({"data": records}), path := tmp_path / "a")
    monkeypatch.setattr(limits, "max_inflated_bytes", 4 << 20)
    table, before = RecordTable(ParquetFormat(), [path]), pa.total_allocated_bytes()
    for wanted in [399, 0, 200, 0], [7]:
        assert table.read(wanted) == [records[n] for n in wanted]
        assert pa.total_allocated_bytes() - before < 4 << 20


@pytest.mark.parametrize("limit", [2**31, 1000], ids=["kept", "too large to keep"])
def test_parquet_written_from_views_is_read_by_position(tmp_path, monkeypatch, limit):
    records = [b"%020d" % n for n in range(10_000)]
    pq.write_table(pa.table({"data": pa.array(records, pa.binary_view())}), path := tmp_path / "a")
    monkeypatch.setattr(limits, "max_inflated_bytes", limit)
    wanted = [9999, 3, 0, 3]
    assert RecordTable(ParquetFormat(), [path]).read(wanted) == [records[n] for n in wanted]


def test_the_corpus(corpus):
    array_records, parquets = [*corpus.rglob("*.array_record-*")], [*corpus.rglob("*.parquet-*")]
    assert array_records
    assert parquets
    for path in array_records:
        assert drain(ArrayRecordFormat().open(path)) == ArrayRecordReader(str(path)).read_all()
    for path in parquets:
        assert drain(ParquetFormat().open(path)) == pq.read_table(path)["data"].to_pylist()
