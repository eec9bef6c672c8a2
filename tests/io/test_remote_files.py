import uuid
import zipfile

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support.records import drain, framed, random_records, written

from feedline.io import gfile, settings
from feedline.io.files import expand_paths, read_file
from feedline.io.records import RecordTable, TFRecordFormat

FORMAT = TFRecordFormat()
RECORDS = random_records(3000, 2000)


class FlakyFileSystem(MemoryFileSystem):
    protocol = "flaky"
    faults = iter(())

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def cat_file(self, path, start=None, end=None):
        fault = next(self.faults, None)
        if isinstance(fault, Exception):
            raise fault
        return super().cat_file(path, start, end)[:fault]

    def ls(self, path, detail=True):
        if path.rstrip("/").endswith("unsteady") and (fault := next(self.faults, None)):
            raise fault
        return super().ls(path, detail)

    def info(self, path):
        if "[" in path and (fault := next(self.faults, None)):
            raise fault
        return super().info(path)

    def put_file(self, source, path):
        if fault := next(self.faults, None):
            self.pipe_file(path, b"half")
            raise fault
        super().put_file(source, path)


@pytest.fixture
def url(monkeypatch):
    fsspec.register_implementation("flaky", FlakyFileSystem, clobber=True)
    monkeypatch.setattr(settings, "retry_pauses", (0, 0, 0))
    return f"flaky://{uuid.uuid4().hex}/data"


@pytest.fixture
def inject(monkeypatch):
    return lambda faults: monkeypatch.setattr(FlakyFileSystem, "faults", iter(faults))


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_short_reads_and_resets_are_retried(url, inject, compression):
    written(url, RECORDS, compression)
    inject([None, 100, ConnectionResetError(), 0, 1, None, TimeoutError(), *[1000] * 20])
    assert drain(FORMAT.open(url)) == RECORDS


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("fault", [0, ConnectionResetError(), RuntimeError("odd")])
def test_a_lasting_failure_is_an_os_error_and_loses_nothing(url, inject, compression, fault):
    reader = FORMAT.open(written(url, RECORDS, compression))
    found = reader.read_block().records
    inject([fault] * 1000)
    with pytest.raises(OSError, match="Failed 4 times") as caught:  # noqa: PT012
        while True:
            found += reader.read_block().records
    assert caught.value.filename == url
    inject([])
    assert found + drain(reader) == RECORDS


def test_a_refusal_is_not_retried(url, inject):
    written(url, RECORDS)
    inject([PermissionError("Access denied")])
    with pytest.raises(PermissionError, match="Access denied"):
        read_file(url)


@pytest.mark.parametrize("pattern", ["*/part", "**/part", "**/p*", "*/*"])
def test_a_failed_listing_leaves_no_file_out_of_a_glob(url, inject, pattern):
    paths = [written(f"{url}/{folder}/part", []) for folder in ("steady", "unsteady")]
    inject([ConnectionResetError()] * 2)
    assert expand_paths(f"{url}/{pattern}") == paths
    inject([ConnectionResetError()] * 4)
    with pytest.raises(OSError, match="Failed 4 times"):
        expand_paths(f"{url}/{pattern}")


def test_a_failed_lookup_does_not_turn_a_name_into_a_pattern(url, inject):
    path, _ = written(f"{url}[1]", []), written(f"{url}1", [])
    inject([ConnectionResetError()])
    assert expand_paths(path) == [path]


def test_globs_match_as_they_do_on_disk(url, tmp_path):
    for name in "a", "b.x", ".c", "d/a", "d/e/a", "d/e/.f/a", "d/.g", "h/b.x":
        written(f"{url}/{name}", []), written(tmp_path / name, [])
    patterns = "* */* **/a d/**/* */e/a ?/[ab]* [!a]* .* **/.f/* a d/e a/* none none/* */none/*"
    for pattern in patterns.split():
        local = [name.replace(str(tmp_path), url) for name in gfile.glob(f"{tmp_path}/{pattern}")]
        assert gfile.glob(f"{url}/{pattern}") == local, pattern


def test_a_replaced_object_is_not_mistaken_for_damage(url):
    reader = FORMAT.open(written(url, RECORDS))
    reader.read_block()
    written(url, RECORDS[::-1])
    with pytest.raises(OSError, match="changed while"):
        drain(reader)


def test_a_failed_upload_leaves_the_previous_content(url, inject):
    written(url, [b"old"])
    inject([ConnectionResetError()] * 4)
    with pytest.raises(OSError, match="Failed 4 times"):
        written(url, [b"new"])
    assert read_file(url) == framed([b"old"])
    inject([ConnectionResetError()] * 3)
    assert read_file(written(url, [b"new"])) == framed([b"new"])
    assert gfile.listdir(url.removesuffix("/data")) == ["data"]


def test_a_table_of_local_and_remote_files(url, tmp_path):
    table = RecordTable(FORMAT, [written(url, RECORDS), written(tmp_path / "a", RECORDS)])
    wanted = [5999, 0, 0, 1, 2999, 3000, 1500, 4500]
    assert table.read(wanted) == [RECORDS[i % 3000] for i in wanted]


@pytest.mark.parametrize("cache", ["", "simplecache::"])
def test_two_colons_in_a_stores_name_are_no_chain(url, cache):
    for name in "ab":
        written(f"{url}/run::{name}/part:::0", [name.encode()])
    paths = expand_paths(f"{cache}{url}/run::*/part*")
    assert paths == [f"{cache}{url}/run::{name}/part:::0" for name in "ab"]
    assert [drain(FORMAT.open(path)) for path in paths] == [[b"a"], [b"b"]]


def test_a_chained_url(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(written(tmp_path / "a", RECORDS), "part-0")
    (path,) = expand_paths(f"zip://part-*::{tmp_path}/all.zip")
    assert path == f"zip://part-0::{tmp_path}/all.zip"
    assert drain(FORMAT.open(path)) == RECORDS
