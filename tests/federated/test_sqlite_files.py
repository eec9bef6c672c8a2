import gc
import lzma
import multiprocessing
import os
import pickle
import shutil
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import fsspec
import numpy as np
import pytest
from support.federated import KEY, PUBLISHED_INDEXES, keys, mixed_rows, record, write_database

import feedline as fl
from feedline.federated import ClientData, write_sqlite
from feedline.federated.sqlite.building import building
from feedline.federated.sqlite.writer import Encoder, writing
from feedline.testing import assert_equal, assert_resumable

A_TRAIN = [n for n in range(0, 60, 3) if n % 5]


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def path(tmp_path):
    return write_database(tmp_path / "a file?#%41.sqlite", mixed_rows())


def execute(path, sql, values=()):
    with closing(sqlite3.connect(path)) as file, file:
        return file.execute(sql, values).fetchall()


def compressed(path, format=lzma.FORMAT_XZ):
    packed = path.with_name("packed.sqlite.lzma")
    packed.write_bytes(lzma.compress(path.read_bytes(), format, preset=0))
    return packed


LAYOUTS = {
    "published": PUBLISHED_INDEXES,
    "no index": "",
    "split only": "CREATE INDEX i ON examples (split_name);",
    "other order": """
        CREATE INDEX i ON examples (client_id, serialized_example_proto DESC);
        CREATE INDEX j ON client_metadata (client_id);""",
    "write-ahead log": f"PRAGMA journal_mode = WAL; {PUBLISHED_INDEXES}",
    "UTF-16": "",
    "clients without rowid": """
        DROP TABLE client_metadata;
        CREATE TABLE client_metadata (client_id TEXT, split_name TEXT, num_examples INTEGER,
            PRIMARY KEY (client_id, split_name)) WITHOUT ROWID;""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_are_read_in_rowid_order_and_left_alone(tmp_path, layout):
    encoding = "UTF-16" if layout == "UTF-16" else "UTF-8"
    path = write_database(tmp_path / "db", mixed_rows(), LAYOUTS[layout], encoding=encoding)
    before = path.read_bytes()
    clients = ClientData.from_sqlite(path)
    assert clients.splits == ("test", "train")
    assert keys(clients.dataset("a")) == list(range(0, 60, 3))
    assert keys(ClientData.from_sqlite(path, "train").dataset("a")) == A_TRAIN
    assert clients.split("test").example_counts() == {"a": 4, "b": 4, "c": 4}
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["db"])
    with pytest.raises(LookupError, match="no split 'dev'; they have 'test', 'train'"):
        ClientData.from_sqlite(path, "dev")
    with pytest.raises(LookupError):
        clients.split("train").split("test")


@pytest.mark.parametrize("layout", ["published", "no index", "split only"])
def test_the_work_to_open_a_client_does_not_grow_with_their_number(tmp_path, monkeypatch, layout):
    steps, connect = [], sqlite3.connect

    def counting(*args, **options):
        connection = connect(*args, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    def work(count):
        rows = [(split, str(n), b"x") for split in ("train", "test") for n in range(count)]
        path = write_database(tmp_path / str(count), rows, LAYOUTS[layout])
        ClientData.from_sqlite(path, "test")
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            assert list(ClientData.from_sqlite(path, "test").dataset(str(count - 1))) == [b"x"]
        return len(steps)

    assert 0 < work(3000) < 1.2 * work(30)


def test_a_file_with_no_index_is_read_without_a_cache_folder(tmp_path, monkeypatch):
    path = write_database(tmp_path / "db", mixed_rows(), "")
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(path))
    assert keys(ClientData.from_sqlite(path, "train").dataset("a")) == A_TRAIN


def test_a_cache_folder_that_starts_like_a_host(tmp_path, cache, monkeypatch):
    path = write_database(tmp_path / "db", mixed_rows(), "")
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", f"/{cache}")
    assert keys(ClientData.from_sqlite(path, "train").dataset("a")) == A_TRAIN


def test_names_stay_text(tmp_path):
    names = ["O'Neill", "x' OR '1'='1", 'a"; DROP TABLE examples; --', "%", "é", "", "A", "a", "07"]
    rows = [(name or "train", name, record(n)) for n, name in enumerate(names)]
    original = write_database(tmp_path / "db", rows, id_type="TEXT COLLATE NOCASE")
    ClientData.from_sqlite(original).to_sqlite(tmp_path / "copy")
    for path in original, tmp_path / "copy":
        assert ClientData.from_sqlite(path).client_ids == tuple(sorted(names))
        for n, name in enumerate(names):
            assert keys(ClientData.from_sqlite(path, name or "train").dataset(name)) == [n]
            assert keys(ClientData.from_sqlite(path).dataset(name)) == [n]


@pytest.mark.parametrize(("id_type", "seven"), [("INTEGER", 7), ("", 7), ("TEXT", b"7")])
def test_ids_that_were_not_stored_as_text(tmp_path, id_type, seven):
    path = write_database(tmp_path / "db", [("train", seven, record(1))], id_type=id_type)
    clients = ClientData.from_sqlite(path)
    assert (clients.client_ids, keys(clients.dataset("7")), "07" in clients) == (("7",), [1], False)


def test_rows_are_counted_whatever_the_metadata_says(path):
    execute(path, "UPDATE client_metadata SET num_examples = 1")
    clients = ClientData.from_sqlite(path)
    assert (clients.num_examples("a"), len(list(clients.all_clients()))) == (20, 60)


def test_rows_still_in_the_write_ahead_log_are_read(path):
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("INSERT INTO examples VALUES ('train', 'a', ?)", [record(100)])
        writer.commit()
        clients = ClientData.from_sqlite(path, "train")
        assert keys(clients.dataset("a")) == [*A_TRAIN, 100]
        with pytest.raises(OSError, match="Another program is writing it"):
            clients.to_sqlite(path)


def test_a_write_that_is_under_way_or_was_killed(path, tmp_path):
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("UPDATE examples SET client_id = 'z'")
        clients = ClientData.from_sqlite(path)
        assert clients.num_examples("a") == 20
        writer.commit()
        with pytest.raises(OSError, match="changed since it was opened"):
            clients.num_examples("a")

        writer.execute("PRAGMA cache_size = 1")  # So that uncommitted pages reach the file.
        writer.execute("UPDATE examples SET serialized_example_proto = zeroblob(9000)")
        for ending in "", "-journal":
            shutil.copy(f"{path}{ending}", tmp_path / f"killed{ending}")
    with pytest.raises(OSError, match=r"stopped while writing it.*killed"):
        ClientData.from_sqlite(tmp_path / "killed")
    execute(tmp_path / "killed", "SELECT * FROM examples")
    assert keys(ClientData.from_sqlite(tmp_path / "killed").dataset("a")) == []


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_signal_stops_a_long_statement(stop):
    def handler(*_):
        raise stop

    counting = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2e8) SELECT i FROM n"
    before = signal.signal(signal.SIGVTALRM, handler)
    try:
        with pytest.raises(stop) as raised, building("") as database:  # noqa: PT012
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            database.execute(f"SELECT count(*) FROM ({counting})")
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert str(raised.value.__context__) == "interrupted"


def test_random_access_and_resuming(path):
    def clients():
        return ClientData.from_sqlite(path, "train")

    dataset = clients().dataset("a")
    assert (len(dataset), keys([dataset[3], dataset[-1]])) == (16, [A_TRAIN[3], A_TRAIN[-1]])
    assert sorted(keys(clients().all_clients().global_shuffle(0))) == [
        n for n in range(60) if n % 5
    ]
    assert_resumable(
        lambda: clients().dataset("a").shuffle(5).parse_example(KEY).batch(3).prefetch()
    )
    assert_resumable(lambda: clients().all_clients().global_shuffle(1).batch(9), new_process=True)


def test_a_changed_file_is_noticed(path):
    clients = ClientData.from_sqlite(path)
    records, sent = iter(clients.dataset("a")), pickle.dumps(clients.dataset("a"))
    next(records)
    state = records.state_dict()
    os.utime(path, (0, 0))
    iter(ClientData.from_sqlite(path).dataset("a")).load_state_dict(state)
    execute(path, "UPDATE examples SET serialized_example_proto = ? WHERE rowid = 4", [record(9)])
    for stale in records, iter(pickle.loads(sent).ignore_errors()):
        with pytest.raises(OSError, match="changed since it was opened"):
            next(stale)
    with pytest.raises(fl.CheckpointError, match="other data"):
        iter(ClientData.from_sqlite(path).dataset("a")).load_state_dict(state)


def test_a_row_with_no_record_fails_alone(path, monkeypatch):
    execute(path, "UPDATE examples SET serialized_example_proto = NULL WHERE rowid = 7")
    dataset = ClientData.from_sqlite(path).dataset("a")
    with pytest.raises(fl.DataLossError, match=r"row 7 of .*sqlite has no record"):
        list(dataset)
    assert keys(dataset.ignore_errors().batch(99).unbatch()) == [0, 3, *range(9, 60, 3)]
    monkeypatch.setattr(fl.limits, "max_record_bytes", 5)
    with pytest.raises(fl.DataLossError, match="max_record_bytes"):
        dataset[0]


def test_files_that_are_not_federated_datasets(path, tmp_path):
    other = tmp_path / "other"
    with pytest.raises(FileNotFoundError):
        ClientData.from_sqlite(other)
    assert not other.exists()
    for content, cause in [
        (b"", "is empty"),
        (b"version https://git-lfs", "git-lfs"),
        (path.read_bytes()[:9000], "malformed"),
        (lzma.compress(b"a tar file"), "not a SQLite file"),
        (lzma.compress(path.read_bytes()[:9000]), "cut short"),
        (compressed(path).read_bytes()[:-40], "cut short"),
    ]:
        other.write_bytes(content)
        with pytest.raises(fl.DataLossError, match=f"other .*{cause}"):
            ClientData.from_sqlite(other)
    execute(path, "ALTER TABLE examples RENAME serialized_example_proto TO data")
    with pytest.raises(fl.DataLossError, match="no column serialized_example_proto"):
        ClientData.from_sqlite(path)
    execute(path, "ALTER TABLE examples RENAME TO rows")
    execute(path, "CREATE VIEW examples AS SELECT *, data AS serialized_example_proto FROM rows")
    with pytest.raises(fl.DataLossError, match="no table examples"):
        ClientData.from_sqlite(path)


@pytest.mark.parametrize("format", [lzma.FORMAT_XZ, lzma.FORMAT_ALONE])
def test_a_compressed_file_is_inflated_once(path, cache, monkeypatch, format):
    packed, opened, real = compressed(path, format), [], lzma.LZMAFile
    monkeypatch.setattr(lzma, "LZMAFile", lambda file: opened.append(1) or real(file))
    with ThreadPoolExecutor(4) as pool:
        for clients in pool.map(ClientData.from_sqlite, [packed] * 8, ["train"] * 8):
            assert keys(clients.dataset("a")) == A_TRAIN
    assert len(opened) == 1

    (copy,) = cache.rglob("*.sqlite")
    copy.write_bytes(copy.read_bytes()[:5000])
    assert keys(ClientData.from_sqlite(packed, "train").dataset("a")) == A_TRAIN
    execute(path, "DELETE FROM examples WHERE rowid > 4")
    assert keys(ClientData.from_sqlite(compressed(path, format), "train").dataset("a")) == [3]
    assert len(list(cache.rglob("*.sqlite"))) == 1


@pytest.mark.parametrize("padding", [0, 1 << 21])
def test_inflating_has_a_limit_and_leaves_nothing(path, cache, monkeypatch, padding):
    size = path.stat().st_size
    os.truncate(path, size + padding)
    monkeypatch.setattr(fl.limits, "max_database_bytes", size + padding - 1)
    with pytest.raises(fl.DataLossError, match="max_database_bytes"):
        ClientData.from_sqlite(compressed(path))
    assert [file.name for file in cache.rglob("*") if file.is_file()] == ["lock"]


@pytest.mark.parametrize("name", ["out.sqlite", "out.sqlite.lzma", "memory://federated/out.sqlite"])
def test_written_files_have_tffs_layout(path, tmp_path, name):
    target = name if "://" in name else str(tmp_path / "new" / name)
    ClientData.from_sqlite(path).to_sqlite(target)
    assert keys(ClientData.from_sqlite(target, "train").dataset("a")) == A_TRAIN
    with fsspec.open(target, compression="xz" if name.endswith("lzma") else None) as file:
        (plain := tmp_path / "plain").write_bytes(file.read())
    for table in "examples", "client_metadata":
        query = f"SELECT * FROM {table}"
        assert sorted(execute(plain, query)) == sorted(execute(path, query))
    assert len(execute(plain, "SELECT name FROM sqlite_master WHERE type = 'table'")) == 2


def test_a_failed_write_keeps_the_old_file(path):
    before = path.read_bytes()
    clients = ClientData.from_sqlite(path)
    with pytest.raises(ZeroDivisionError):
        clients.preprocess(lambda ds: ds.map(lambda _: 1 // 0)).to_sqlite(path)
    with pytest.raises(sqlite3.OperationalError, match="no such table: mine"):
        ClientData(["a"], lambda _: execute(":memory:", "SELECT * FROM mine")).to_sqlite(path)
    with pytest.raises(OSError, match="disk is full"), writing(path, Encoder()) as writer:  # noqa: PT012
        writer.database.execute("PRAGMA max_page_count = 4")
        writer.add_client("train", "a", [bytes(100_000)])
    with pytest.raises(ValueError, match="endless"):
        write_sqlite(path, {"train": clients, "test": clients.preprocess(lambda ds: ds.repeat())})
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_elements_other_than_records_come_back_as_they_went_in(tmp_path):
    def make(client):
        return fl.Dataset.range(1, 4).map(lambda n: ({"x": np.full((n, 2), 0.1)}, client))

    ClientData(["a", "b"], make).to_sqlite(tmp_path / "db")
    clients = ClientData.from_sqlite(tmp_path / "db")
    assert_equal(list(clients.dataset("b")), list(make("b")))
    assert str(fl.DatasetSpec(clients.element_spec)) == "<<x=float64[?,2]>,str>*"
    execute(tmp_path / "db", "UPDATE feedline_elements SET version = 2")
    with pytest.raises(fl.DataLossError, match="format version"):
        ClientData.from_sqlite(tmp_path / "db")


def test_threads_and_forked_children_share_a_file(path):
    clients, stop = ClientData.from_sqlite(path, "train"), threading.Event()
    begun = iter(clients.dataset("a"))
    next(begun)

    def read_on():
        while not stop.is_set():
            assert keys(clients.dataset("a")) == A_TRAIN

    def in_child():
        assert keys(begun) == A_TRAIN[1:]

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read_on) for _ in range(3)]
        try:
            for _ in range(10):
                child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
                child.start()
                child.join(30)
                assert child.exitcode == 0
        finally:
            stop.set()
        for reader in readers:
            reader.result()


def test_abandoned_iterators_hold_nothing(path):
    def in_use():
        gc.collect()
        return len(os.listdir("/dev/fd")), len(gc.get_objects())

    clients = ClientData.from_sqlite(path)
    next(iter(clients.dataset("a").batch(2)))
    files, objects = in_use()
    iterators = [iter(clients.dataset("a").batch(2)) for _ in range(10_000)]
    assert all(len(next(iterator)) == 2 for iterator in iterators)
    assert in_use()[0] <= files
    del iterators
    for _ in range(200):
        next(iter(ClientData.from_sqlite(path).dataset("a")))
    assert in_use()[0] <= files
    assert in_use()[1] < objects + 500
