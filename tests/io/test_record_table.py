import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.records import (
    addresses,
    flipped,
    framed,
    header,
    in_fork,
    random_records,
    saved,
    written,
)

from feedline.errors import DataLossError
from feedline.io import gfile
from feedline.io.records import RecordTable, TFRecordFormat, offset_store

FORMAT = TFRecordFormat()
LENGTHS = [0, 1, 700, 0, 40, 300]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "indexes"


@pytest.fixture
def scans(monkeypatch):
    scanned, scan = [], TFRecordFormat.scan

    def counted(self, file, advance):
        scanned.append(os.path.basename(file.path))
        return scan(self, file, advance)

    monkeypatch.setattr(TFRecordFormat, "scan", counted)
    return scanned


@pytest.fixture
def shards(tmp_path):
    parts = [random_records(n, 200_000 if n == 40 else 2000, n) for n in LENGTHS]
    paths = [written(tmp_path / str(i), part) for i, part in enumerate(parts)]
    return paths, [record for part in parts for record in part]


@pytest.mark.parametrize("memory_entries", [1 << 23, 400, 0])
def test_item_i_is_the_ith_record_from_any_thread(shards, monkeypatch, memory_entries):
    monkeypatch.setattr(offset_store, "_MEMORY_ENTRIES", memory_entries)
    paths, records = shards
    batches = np.random.default_rng(0).integers(len(records), size=(20, 100))
    for table in RecordTable(FORMAT, paths), RecordTable(FORMAT, paths, LENGTHS):
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(table.read, batches))
        assert found == [[records[i] for i in batch] for batch in batches]
        assert (len(table), table.lengths, table.read([])) == (len(records), LENGTHS, [])
        assert table.read(np.arange(len(records))) == records
        assert table.locate(705) == (paths[4], *addresses(FORMAT.open(paths[4]))[4])
        assert pickle.loads(pickle.dumps(table)).read([3]) == [records[3]]


def test_a_fork_does_not_disturb_spilled_indexes(shards, monkeypatch):
    monkeypatch.setattr(offset_store, "_MEMORY_ENTRIES", 0)
    paths, records = shards
    table = RecordTable(FORMAT, paths, LENGTHS)
    table.read([5])
    assert in_fork(lambda: table.read([5, 1000]) == [records[5], records[1000]])
    assert table.read([705, 5]) == [records[705], records[5]]


def test_bad_indices(shards):
    table = RecordTable(FORMAT, shards[0])
    for index in -1, len(table):
        with pytest.raises(IndexError, match="out of range"):
            table.read([0, index])
    with pytest.raises(TypeError, match="integers"):
        table.read([0.5])
    assert len(RecordTable(FORMAT, [])) == 0


def test_only_touched_files_are_indexed_and_only_once(shards, scans):
    table = RecordTable(FORMAT, shards[0], LENGTHS)
    assert (len(table), scans) == (sum(LENGTHS), [])
    table.read([1, 2])
    RecordTable(FORMAT, shards[0], LENGTHS).read([3])
    assert scans == ["2"]


def test_a_stale_index_is_never_used(tmp_path):
    filler = [bytes(1000)] * 100
    path = written(tmp_path / "a", [*filler[:20], b"ab", b"c", *filler])
    old = RecordTable(FORMAT, [path])
    assert old.read([20]) == [b"ab"]
    modified = os.stat(path).st_mtime_ns + 1000
    written(path, [*filler[:20], b"a", b"bc", *filler])
    os.utime(path, ns=(modified, modified))
    assert RecordTable(FORMAT, [path]).read([20, 21]) == [b"a", b"bc"]
    with pytest.raises(OSError, match="changed"):
        old.read([20])
    written(path, [b"a", b"bc", *filler[:20], *filler])
    os.utime(path, ns=(modified, modified))
    assert RecordTable(FORMAT, [path]).read([0]) == [b"a"]


def test_a_damaged_index_is_built_again(tmp_path, cache, scans):
    path = written(tmp_path / "a", [b"a", b"bc"])
    FORMAT.count(path)
    (entry,) = cache.iterdir()
    good = entry.read_bytes()
    assert good[:12] + good[32:] == b"FLINDEX\n" + np.array([1, 0, 17, 18], "<u4").tobytes()
    for bad in [flipped(good, i) for i in range(0, len(good), 3)] + [good[:-4], good[:9], b""]:
        entry.write_bytes(bad)
        scans.clear()
        assert RecordTable(FORMAT, [path]).read([1, 0]) == [b"bc", b"a"]
        assert (scans, entry.read_bytes()) == (["a"], good)


def test_racing_builders_leave_one_index_a_file(shards, cache):
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda _: RecordTable(FORMAT, shards[0]).lengths, range(6)))
    assert found == [LENGTHS] * 6
    assert len(os.listdir(cache)) == len(LENGTHS)


def test_a_cache_that_cannot_be_written(shards, tmp_path):
    saved(tmp_path / "cache", b"a file, not a folder")
    assert RecordTable(FORMAT, shards[0]).lengths == LENGTHS


def test_a_cache_at_a_url(shards, monkeypatch, scans):
    url = f"memory://{uuid.uuid4().hex}"
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", url)
    assert FORMAT.count(shards[0][2]) == FORMAT.count(shards[0][2]) == 700
    assert (scans, len(gfile.listdir(f"{url}/indexes"))) == (["2"], 1)


def test_compressed_files_are_refused_with_the_remedy(tmp_path):
    with pytest.raises(ValueError, match=r"a is GZIP-compressed.*Unpack"):
        len(RecordTable(FORMAT, [written(tmp_path / "a", [b""], "GZIP")]))


def test_one_bad_record_spoils_no_other(tmp_path):
    records = [b"zero", b"one", b"two"]
    path = saved(tmp_path / "a", flipped(framed(records), 33))
    table = RecordTable(FORMAT, [path])
    with pytest.raises(DataLossError, match="data checksum") as caught:
        table.read([2, 1, 0])
    assert (caught.value.path, caught.value.record, caught.value.offset) == table.locate(1)
    assert table.read([2, 0]) == [b"two", b"zero"]


def test_a_cut_file_serves_the_records_before_the_cut(tmp_path):
    path = saved(tmp_path / "a", framed([b"zero", b"one", b"two"])[:30])
    table = RecordTable(FORMAT, [path], [3])
    assert table.read([0]) == [b"zero"]
    with pytest.raises(DataLossError, match="cut short") as caught:
        table.read([0, 2])
    assert (caught.value.path, caught.value.record) == (path, 2)


@pytest.mark.parametrize("expected", [1, 3])
def test_a_file_of_another_length_than_stated(tmp_path, expected):
    table = RecordTable(FORMAT, [written(tmp_path / "a", [b"", b""])], [expected])
    with pytest.raises(DataLossError, match=f"/a holds 2 records, but {expected} were") as caught:
        table.read([0])
    assert caught.value.record == 0


@pytest.mark.parametrize("data", [b"version https://git-lfs.github.com/spec/v1\n", header(2**60)])
def test_indexing_other_files_fails_promptly(tmp_path, data):
    with pytest.raises(DataLossError, match="/a: record 0"):
        len(RecordTable(FORMAT, [saved(tmp_path / "a", data)]))
