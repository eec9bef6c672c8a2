import os
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command import feedline
from support.records import written

import feedline as fl
from feedline.io.records import RecordTable, TFRecordFormat
from feedline.io.records.json_rows import JsonFormat

RECORDS = [b"%d" % number * number for number in range(100)]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def scans(monkeypatch):
    """The files that are scanned."""
    paths = []
    for kind in TFRecordFormat, JsonFormat:

        def scan(self, file, advance, scan=kind.scan):
            paths.append(file.path)
            return scan(self, file, advance)

        monkeypatch.setattr(kind, "scan", scan)
    return paths


@pytest.mark.parametrize("is_url", [False, True])
def test_ranks_divide_the_files_that_are_to_be_indexed(tmp_path, monkeypatch, is_url):
    if is_url:
        monkeypatch.setenv("FEEDLINE_CACHE_DIR", f"memory://{uuid.uuid4().hex}")
    paths = [written(tmp_path / f"part-{n}", RECORDS) for n in range(8)]
    scanned, started, scan = [], threading.Semaphore(0), TFRecordFormat.scan
    all_at_work = threading.Barrier(8, timeout=60)

    def slow_scan(self, file, advance):
        scanned.append(file.path)
        started.release()
        all_at_work.wait()  # A rank scans four at once, so it takes both.
        return scan(self, file, advance)

    monkeypatch.setattr(TFRecordFormat, "scan", slow_scan)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(len, RecordTable(TFRecordFormat(), paths))
        assert all(started.acquire(timeout=60) for _ in range(4))
        second = pool.submit(len, RecordTable(TFRecordFormat(), paths))
        assert (first.result(), second.result()) == (800, 800)
    assert sorted(scanned) == paths


def test_a_writer_leaves_an_index_that_serves_copies_too(tmp_path, scans):
    with fl.io.TFRecordWriter(tmp_path / "a" / "part-0", index=True) as writer:
        writer.write(RECORDS[0])
        writer.write_many(RECORDS[1:])
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    for folder in "ab":
        dataset = fl.TFRecordDataset(tmp_path / folder / "*")
        assert (len(dataset), dataset[57], scans) == (100, RECORDS[57], [])
    written(tmp_path / "a" / "part-0", RECORDS[::-1])  # The same size, and other offsets.
    assert (fl.TFRecordDataset(tmp_path / "a" / "*")[57], len(scans)) == (RECORDS[42], 1)
    with pytest.raises(ValueError, match="compressed"):
        fl.io.TFRecordWriter(tmp_path / "c", "GZIP", index=True)


def test_an_index_beside_text_is_of_one_version(tmp_path, scans):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"a": 1}\n{"a": 2}\n')
    assert "beside the data" in feedline("index", path, "--beside").output
    shutil.rmtree(tmp_path / "cache")
    assert (fl.JsonLinesDataset(path)[1], len(scans)) == ({"a": 2}, 1)
    os.utime(path, (1, 1))  # Nothing but a scan would show that a line end has moved.
    assert (len(fl.JsonLinesDataset(path)), len(scans)) == (2, 2)


def test_a_damaged_index_beside_the_data_is_passed_over(tmp_path, scans):
    feedline("index", path := written(tmp_path / "part-0", RECORDS), "--beside")
    shutil.rmtree(tmp_path / "cache")
    (index,) = (tmp_path / ".feedline").iterdir()
    index.write_bytes(index.read_bytes()[:-4])
    assert (len(fl.TFRecordDataset(path)), len(scans)) == (100, 2)
