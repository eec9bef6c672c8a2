import itertools
import uuid

import fsspec
import pytest
from moto.server import create_backend_app
from support.gfile_checks import check_folder_calls
from support.records import drain, in_fork, random_records, written
from support.web_server import serving
from werkzeug.serving import make_server

from feedline.io import gfile, settings
from feedline.io.files import expand_paths, file_digests, read_file
from feedline.io.records import RecordTable, TFRecordFormat

FORMAT = TFRecordFormat()
RECORDS = random_records(3000, 2000)


class Store:
    """moto's S3, with the bodies of some ranged reads cut off."""

    def __init__(self):
        self.application = create_backend_app("s3")
        self.cuts = iter(())

    def __call__(self, environ, start_response):
        body = b"".join(self.application(environ, start_response))
        cut = "HTTP_RANGE" in environ and next(self.cuts, False)
        return [body[: len(body) // 2] if cut else body]


@pytest.fixture(scope="module")
def store():
    store = Store()
    server = make_server("127.0.0.1", 0, store, threaded=True)
    with serving(server), pytest.MonkeyPatch.context() as patch:
        client = {
            "endpoint_url": f"http://127.0.0.1:{server.server_port}",
            "key": "dummy",
            "secret": "dummy",
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        patch.setitem(fsspec.config.conf, "s3", client)
        patch.setattr("s3fs.S3FileSystem.retries", 1)  # Leaves the retrying to feedline.
        patch.setattr(settings, "retry_pauses", (0,) * 4)
        yield store


@pytest.fixture
def bucket(store):
    store.cuts = iter(())
    name = uuid.uuid4().hex
    fsspec.filesystem("s3").mkdir(name)
    return f"s3://{name}"


def test_records_indexes_and_digests(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", f"{bucket}/cache")
    paths = [written(f"{bucket}/train/{i}", RECORDS[i::2]) for i in range(2)]
    assert expand_paths(f"{bucket}/train/*") == expand_paths(f"{bucket}/t*/**") == paths
    assert drain(FORMAT.open(paths[0])) == RECORDS[::2]
    assert RecordTable(FORMAT, paths).read([1500, 1, 2999]) == [*RECORDS[1:3], RECORDS[-1]]
    assert len(gfile.listdir(f"{bucket}/cache/indexes")) == 2
    assert file_digests(paths[:1]) == file_digests([written(tmp_path / "a", RECORDS[::2])])
    with pytest.raises(FileNotFoundError, match="train/none"):
        read_file(f"{bucket}/train/none")
    with pytest.raises(IsADirectoryError):
        read_file(f"{bucket}/train")


def test_cut_responses_are_retried_and_never_damage(bucket, store):
    reader = FORMAT.open(written(f"{bucket}/a", RECORDS))
    store.cuts = itertools.repeat(True)
    with pytest.raises(OSError, match=f"Failed 5 times.*{bucket}/a"):
        reader.read_block()
    store.cuts = iter([False, True, True, False, True, False, True])
    assert drain(reader) == RECORDS


def test_a_change_by_another_client_is_seen_despite_cached_listings(bucket, tmp_path):
    path = written(f"{bucket}/a", RECORDS)
    reader = FORMAT.open(*expand_paths(f"{bucket}/*"))
    reader.read_block()
    assert FORMAT.count(path) == 3000
    gfile.listdir(bucket)
    other = fsspec.filesystem("s3", skip_instance_cache=True)
    other.put_file(written(tmp_path / "a", RECORDS[:5]), path)
    other.pipe_file(f"{bucket}/b", b"")
    assert len(expand_paths(f"{bucket}/*")) == 2
    assert FORMAT.count(path) == 5
    with pytest.raises(OSError, match="changed while"):
        drain(reader)


def test_keys_that_differ_after_two_colons(bucket):
    for name in "ab":
        written(f"{bucket}/run::{name}", [name.encode()])
    paths = expand_paths(f"{bucket}/run*")
    assert [drain(TFRecordFormat().open(path)) for path in paths] == [[b"a"], [b"b"]]


def test_a_fork_continues_a_reader(bucket):
    reader = FORMAT.open(written(f"{bucket}/a", RECORDS))
    found = reader.read_block().records
    assert in_fork(lambda: found + drain(reader) == RECORDS)
    assert found + drain(reader) == RECORDS


def test_gfile(bucket, tmp_path):
    check_folder_calls(f"{bucket}/top", tmp_path)
    gfile.rmtree(bucket)
    assert gfile.listdir(bucket) == []
