"""What each thing costs on S3, Cloud Storage and the Hugging Face Hub, counted at the server."""

import errno
import gc
import re
import uuid
from contextlib import ExitStack

import fsspec
import pytest
from support.command import feedline
from support.counting_store import wait_for_requests
from support.records import drain, framed_quickly, in_fork, written
from support.stores import S3, ContentServer, Gcs, Hub, minio
from support.web_server import serving

import feedline as fl
from feedline.io import settings
from feedline.io.files import open_file, read_file
from feedline.io.files.hub import HubFile
from feedline.io.records import RecordTable, TFRecordFormat

FILES = 70  # More than are ever looked up one by one.


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    from huggingface_hub import constants

    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        port = stack.enter_context(minio(tmp_path_factory.mktemp("minio")))
        content = stack.enter_context(serving(ContentServer()))
        stores = {"s3": S3(port), "gcs": Gcs(), "hub": Hub(content)}
        for store in stores.values():
            stack.enter_context(serving(store))
            patch.setitem(fsspec.config.conf, *store.settings)
        for name in "ENDPOINT", "HUGGINGFACE_CO_URL_TEMPLATE":  # As HF_ENDPOINT sets them.
            given = getattr(constants, name)
            patch.setattr(constants, name, re.sub("^https?://[^/]*", stores["hub"].endpoint, given))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(settings, "retry_pauses", (0,))
        stores["s3"].client().mkdir("bucket")
        for store in stores.values():
            for number in range(FILES):
                store.put(f"many/train-{number:03}", framed_quickly(records_of(number)))
            read_file(f"{store.root}/many/train-000")  # The Hub is asked once for its repository.
        yield stores


@pytest.fixture(params=["s3", "gcs", "hub"])
def store(stores, request, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    stores[request.param].requests()
    return stores[request.param]


def records_of(file, count=3, size=0):
    return [b"%03d-%03d" % (file, number) + bytes(size) for number in range(count)]


def put_files(store, files, count=3, size=0):
    folder = uuid.uuid4().hex
    return [
        store.put(f"{folder}/part-{n}", framed_quickly(records_of(n, count, size)))
        for n in range(files)
    ]


def settled(store):
    """Its requests, once those that were made ahead have ended too."""
    wait_for_requests()
    return store.requests()


READERS = {
    "pattern": lambda root: fl.TFRecordDataset(f"{root}/many/train-*"),
    "names": lambda root: fl.TFRecordDataset([f"{root}/many/train-{n:03}" for n in range(FILES)]),
    "nested": lambda root: fl.Dataset.list_files(f"{root}/many/*", False).flat_map(
        fl.TFRecordDataset
    ),
}


@pytest.mark.parametrize("make", READERS.values(), ids=READERS)
def test_opening_saving_and_restoring(store, make):
    records = iter(make(store.root))
    assert [next(records) for _ in range(4)][-1] == b"001-000"
    assert store.requests() == {"list": 1, "read": 2}
    state = records.state_dict()
    assert store.requests() == {}

    restored = iter(make(store.root))
    restored.load_state_dict(state)
    assert next(restored) == b"001-001"
    # The file that is reopened shows its compression, and then its records. If a function named
    # it, it is looked up first.
    assert store.requests() == {"list": 1, "read": 2} | (
        {"stat": 1} if make is READERS["nested"] else {}
    )
    restored.state_dict()
    assert store.requests() == {}


def test_each_epoch_is_one_listing_and_a_read_for_each_small_file(store):
    dataset = READERS["pattern"](store.root)
    for _ in range(2):
        assert sum(1 for _ in dataset) == 3 * FILES
        assert store.requests() == {"list": 1, "read": FILES}


def test_a_record_by_number_is_one_request(store):
    paths = put_files(store, 2, 8, 140_000)
    table = RecordTable(TFRecordFormat(), paths)
    assert len(table) == 16
    store.requests()
    assert [record[:7] for record in table.read([0, 3, 15])] == [b"000-000", b"000-003", b"001-007"]
    assert store.requests() == {"read": 3}


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_global_shuffle_asks_for_each_of_its_records_once(store, ranks):
    dataset = fl.TFRecordDataset(put_files(store, 2, 24, 140_000)).global_shuffle(0)
    assert len(dataset) == 48
    store.requests()
    assert sum(len(batch) for batch in dataset.distribute(2 * ranks, 0, ranks)) == 48 // ranks
    requests = settled(store)
    assert set(requests) == {"read"}
    assert requests["read"] <= 48 // ranks  # Neighbours share one.


def test_a_replaced_object_is_seen_by_a_read_a_save_and_a_restore(store):
    paths = put_files(store, 3)
    records = iter(fl.TFRecordDataset(paths))
    next(records)
    state = records.state_dict()
    unsaved = iter(fl.TFRecordDataset(paths))
    next(unsaved)
    store.put(paths[2][len(store.root) + 1 :], framed_quickly(records_of(9)))
    with pytest.raises(OSError, match="changed") as caught:
        list(unsaved)
    assert (caught.value.errno, caught.value.filename) == (errno.ESTALE, paths[2])
    with pytest.raises(fl.CheckpointError, match="part-2 has changed"):
        unsaved.state_dict()
    with pytest.raises(fl.CheckpointError, match="part-2 is not the file"):
        iter(fl.TFRecordDataset(paths)).load_state_dict(state)


def test_a_state_follows_its_files_to_another_place_and_back(store, tmp_path):
    remote = put_files(store, 2)
    local = [written(tmp_path / f"{n}", records_of(n)) for n in range(2)]
    others = [written(tmp_path / f"other-{n}", records_of(n + 5)) for n in range(2)]
    for before, after in (remote, local), (local, remote), (remote, put_files(store, 2)):
        records, moved = iter(fl.TFRecordDataset(before)), iter(fl.TFRecordDataset(after))
        next(records)
        moved.load_state_dict(records.state_dict())
        assert list(moved) == records_of(0)[1:] + records_of(1)
        with pytest.raises(fl.CheckpointError, match="other-0"):
            iter(fl.TFRecordDataset(others)).load_state_dict(records.state_dict())


def test_a_second_epoch_in_the_disk_cache_makes_no_request(store, monkeypatch):
    monkeypatch.setattr(settings, "disk_cache_bytes", 1 << 30)
    paths = put_files(store, 2, 8, 100_000)
    for dataset in fl.TFRecordDataset(paths), fl.TFRecordDataset(paths).global_shuffle(0):
        first = sorted(dataset)
        settled(store)
        assert sorted(dataset) == first == records_of(0, 8, 100_000) + records_of(1, 8, 100_000)
        assert settled(store) == {}
    store.put(paths[0][len(store.root) + 1 :], framed_quickly(records_of(7, 8, 100_000)))
    assert next(iter(fl.TFRecordDataset(paths)))[:3] == b"007"


def test_missing_and_empty_objects_and_a_fork(store):
    assert drain(TFRecordFormat().open(store.put("empty", b""))) == []
    with pytest.raises(FileNotFoundError, match="many/none"):
        read_file(f"{store.root}/many/none")
    dataset = fl.TFRecordDataset(put_files(store, 2))
    assert len(list(dataset)) == 6
    assert in_fork(lambda: len(list(iter(dataset))) == 6 and gc.collect() >= 0)
    assert len(list(iter(dataset))) == 6
    # On S3 this goes through the program's own client, which the child must have left alone.
    assert read_file(store.put("after", b"the fork")) == b"the fork"


def test_an_index_beside_the_data_is_one_request_for_each_file(stores, tmp_path, monkeypatch):
    store = stores["s3"]
    paths = put_files(store, 2, 30, 100_000)
    feedline("index", paths[0], "--beside")
    with fl.io.TFRecordWriter(paths[1], index=True) as writer:
        writer.write_many(records_of(1, 40, 100_000))
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
    store.requests()
    assert len(fl.TFRecordDataset(paths[0][:-1] + "*")) == 70
    assert store.requests() == {"list": 1, "read": 2}


def test_a_gcs_object_with_gzip_encoding_is_read_inflated(stores):
    text = b"".join(b"line %d\n" % number for number in range(1000))
    url = stores["gcs"].put("zipped/lines.txt", text, is_zipped=True)
    assert (read_file(url), open_file(url).size, open_file(url).read(7, 6)) == (
        text,
        len(text),
        b"line 1",
    )
    assert list(fl.TextLineDataset("gs://bucket/zipped/*")) == text.splitlines()


def test_the_hubs_link_to_a_large_file_serves_later_reads(stores, monkeypatch):
    hub, content = stores["hub"], stores["hub"].content_server
    monkeypatch.setattr(HubFile, "_links_serve_again", True)
    file = open_file(hub.put("large/a.lfs", b"0123456789"))
    assert file.size == 10
    hub.requests()
    assert [file.read(n, 2) for n in (0, 4, 8)] == [b"01", b"45", b"89"]
    assert (hub.requests(), content.requests()) == ({"redirect": 1}, {"read": 3})
    content.refusals = 1
    assert file.read(1, 2) == b"12"
    hub.put("large/a.lfs", b"9876543210")
    with pytest.raises(OSError, match="changed"):
        file.read(1, 2)
    content.refusals = 1
    with pytest.raises(PermissionError) as caught:
        read_file(file.path)
    assert "HIDDENMARK" not in f"{caught.value} {caught.value.__cause__}"
