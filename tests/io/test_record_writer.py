import gc
import gzip
import os
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.records import drain, framed, in_fork, random_records, written

from feedline import limits
from feedline.io.files import atomic, expand_paths
from feedline.io.records import TFRecordFormat, TFRecordOptions, TFRecordWriter


def test_every_way_of_writing_gives_the_same_bytes(tmp_path):
    records = random_records(100)
    mixed = [*records[:50], "é", bytearray(b"a"), memoryview(b"b"), np.bytes_(b"c"), *records[50:]]
    expected = framed([*records[:50], "é".encode(), b"a", b"b", b"c", *records[50:]])
    for given in mixed, iter(mixed), tuple(mixed):
        written(tmp_path / "a", given)
        assert (tmp_path / "a").read_bytes() == expected
    with TFRecordWriter(tmp_path / "a") as writer:
        reused = bytearray(b"first")
        writer.write(reused)
        reused[:] = b"other"
        writer.write_many(np.array(records, object))
        writer.write(b"last")
    assert (tmp_path / "a").read_bytes() == framed([b"first", *records, b"last"])


@pytest.mark.parametrize(
    ("arguments", "unpack"),
    [
        ({"options": "GZIP"}, gzip.decompress),
        ({"compression_type": "zlib"}, zlib.decompress),
        (
            {"options": TFRecordOptions("GZIP", compression_level=9, window_bits=12)},
            gzip.decompress,
        ),
        ({"options": TFRecordOptions()}, bytes),
    ],
)
def test_compression(tmp_path, arguments, unpack):
    for records in [], random_records(50):
        with TFRecordWriter(tmp_path / "a", **arguments) as writer:
            for record in records:
                writer.write(record)
                writer.flush()
        assert unpack((tmp_path / "a").read_bytes()) == framed(records)


def test_bad_arguments_write_nothing(tmp_path, monkeypatch):
    for options in "snappy", TFRecordOptions("GZIP", compression_level=99):
        with pytest.raises(ValueError, match=r"snappy|99"):
            TFRecordWriter(tmp_path / "a", options)
    assert not os.listdir(tmp_path)
    monkeypatch.setattr(limits, "max_record_bytes", 3)
    with TFRecordWriter(tmp_path / "a") as writer:
        for record in 5, {"a": 1}, np.zeros(2):
            with pytest.raises(TypeError, match="serialize it first"):
                writer.write(record)
        with pytest.raises(TypeError, match="use write"):
            writer.write_many(b"abc")
        with pytest.raises(ValueError, match="max_record_bytes"):
            writer.write_many([b"four"] * 100)
    writer.close()
    with pytest.raises(ValueError, match="closed"):
        writer.write(b"")
    assert (tmp_path / "a").read_bytes() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can start a sync and not wait")
def test_the_disk_is_given_each_part_of_a_long_file_once_and_early(tmp_path, monkeypatch):
    spans, real = [], atomic._LIBC.sync_file_range

    def sync_file_range(descriptor, start, size, flags):
        spans.append((start.value, size.value, real(descriptor, start, size, flags)))

    monkeypatch.setattr(atomic._LIBC, "sync_file_range", sync_file_range)
    records = [bytes([number]) * 50_000 for number in range(100)]
    with TFRecordWriter(tmp_path / "a") as writer:
        writer.write_many(records)
        assert spans == [(0, 2 << 20, 0), (2 << 20, 2 << 20, 0)]
    assert (tmp_path / "a").read_bytes() == framed(records)


def test_the_file_appears_only_when_complete(tmp_path):
    with pytest.raises(KeyError), TFRecordWriter(tmp_path / "a") as writer:  # noqa: PT012
        writer.write(b"x")
        writer.flush()
        with pytest.raises(FileNotFoundError):
            expand_paths(tmp_path / "*")
        raise KeyError
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_writer_that_is_never_closed_keeps_its_records_and_warns(tmp_path, compression):
    writer = TFRecordWriter(tmp_path / "a", compression)
    writer.write(b"x")
    with pytest.warns(RuntimeWarning, match="never closed") as warned:  # noqa: PT031
        del writer
        gc.collect()
    (kept,) = tmp_path.iterdir()
    assert kept.name != "a"
    assert str(kept) in str(warned[0].message)
    assert drain(TFRecordFormat().open(kept)) == [b"x"]


def run(program, folder):
    program = "from feedline.io.records import TFRecordWriter\n" + program
    return subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )


def test_a_writer_left_open_at_exit_warns(tmp_path):
    assert "never closed" in run("w = TFRecordWriter('a'); w.write(b'x')", tmp_path).stderr


def test_a_failed_write_raises_again_on_close_and_leaves_nothing(tmp_path):
    program = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
writer = TFRecordWriter("full")
for call in lambda: writer.write(bytes(1 << 20)), writer.close:
    try:
        call()
    except OSError as error:
        print(error)
"""
    first, second = run(program, tmp_path).stdout.splitlines()
    assert "File too large" in first
    assert first.endswith("/full'")
    assert "an earlier write failed" in second
    assert not os.listdir(tmp_path)


def test_threads_and_forks_neither_lose_nor_repeat_records(tmp_path):
    records = [b"%100d" % i for i in range(40_000)]
    writers = [TFRecordWriter(tmp_path / "a")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(writers[0].write_many, [iter(records[i::4]) for i in range(4)]))
    assert in_fork(lambda: writers.clear() or True)
    writers[0].close()
    assert sorted(drain(TFRecordFormat().open(tmp_path / "a"))) == records
