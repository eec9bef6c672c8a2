import contextlib
import gc
import gzip
import os
import traceback

import pytest
from support.command import feedline
from support.records import addresses, drain, in_fork, random_records, written
from support.web_server import WebServer, serving

import feedline as fl
from feedline.io import gfile, settings
from feedline.io.files import expand_paths, file_digests, read_file, urls
from feedline.io.records import RecordTable, TextLineFormat, TFRecordFormat

FORMAT = TFRecordFormat()
RECORDS = random_records(8000, 2000)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return written(tmp_path_factory.mktemp("web") / "data", RECORDS)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(settings, "retry_pauses", (0,) * 5)
    with serving(WebServer()) as server:
        yield server


@pytest.fixture
def url(server, local):
    return server.add("data", read_file(local))


def test_reads_are_ranged_and_concurrent(server, url, local):
    server.delay = 0.02
    FORMAT.open(url).read_block()
    assert server.bytes_sent < 300_000
    assert drain(FORMAT.open(url + "?signature=a*b")) == RECORDS
    assert server.most_active > 1

    server.bytes_sent = server.most_active = 0
    wanted = addresses(FORMAT.open(local))[::-1000]
    assert FORMAT.read_at(url, *zip(*wanted, strict=True)) == RECORDS[::-1000]
    assert server.bytes_sent < 50_000
    assert server.most_active > 1
    assert file_digests([url]) == file_digests([local])


def test_a_glob_reads_a_folder_s_page(server):
    folder = server.add("d/", b'<a href="a-1">x</a> <a href="a-0">x</a> <a href="b">x</a>')
    server.faults = [503, "reset"]
    assert expand_paths(f"{folder}a-*") == [f"{folder}a-0", f"{folder}a-1"]
    server.faults = [403]
    with pytest.raises(PermissionError):
        expand_paths(f"{folder}a-*")


@pytest.mark.parametrize("status", [401, 403, 429, 503])
def test_only_passing_failures_of_gcsfs_are_retried(server, status):
    from gcsfs.retry import validate_response

    answers = iter([status, 200])
    refusal = pytest.raises(PermissionError) if status < 429 else contextlib.nullcontext()
    with refusal:
        urls.call("memory://a", lambda *_: validate_response(next(answers), b"No", "a"))
    assert len(list(answers)) == (status < 429)


def test_an_index_is_built_once(server, url):
    assert len(RecordTable(FORMAT, [url])) == len(RECORDS)
    server.bytes_sent = 0
    assert RecordTable(FORMAT, [url]).read([7000, 3]) == [RECORDS[7000], RECORDS[3]]
    assert server.bytes_sent < 100_000


@pytest.mark.parametrize("fault", ["reset", "cut", "short", "shifted", "whole", 503, 429])
def test_passing_faults_lose_nothing(server, url, fault):
    server.faults = [fault, None, None, fault, fault, None, fault, None, fault]
    assert drain(FORMAT.open(url)) == RECORDS


@pytest.mark.parametrize("fault", ["reset", 500])
def test_a_lasting_fault_is_neither_damage_nor_a_missing_file(server, url, fault):
    server.lasting_fault = fault
    for call in FORMAT.open(url).read_block, lambda: gfile.exists(url):
        with pytest.raises(OSError, match="Failed 6 times") as caught:
            call()
        assert (type(caught.value), caught.value.filename) == (OSError, url)


def test_missing_forbidden_and_empty_files(server, url):
    assert not gfile.exists(url + "-missing")
    assert drain(FORMAT.open(server.add("empty", b""))) == []
    assert drain(TextLineFormat().open(server.add("a.gz", gzip.compress(b"a\nb")))) == [b"a", b"b"]
    server.faults = [403]
    with pytest.raises(PermissionError, match="HTTP 403"):
        read_file(url)


def test_a_server_that_ignores_ranges(server, url):
    server.ignores_ranges = True
    server.faults = ["cut"]
    reader, table = FORMAT.open(url), RecordTable(FORMAT, [url])
    found = reader.read_block().records
    assert table.read([7999, 1]) == [RECORDS[7999], RECORDS[1]]
    server.lasting_fault = 500  # Both have the whole file by now.
    assert found + drain(reader) == RECORDS
    assert table.read([4000]) == [RECORDS[4000]]


def test_a_replaced_file_is_an_os_error(server, url):
    reader = FORMAT.open(url)
    reader.read_block()
    server.files["data"] = server.files["data"][::-1]
    with pytest.raises(OSError, match="changed while"):
        drain(reader)


def test_a_fork_continues_a_reader_with_requests_in_flight(server, url):
    server.delay = 0.05
    reader, found = FORMAT.open(url), []
    while len(found) < 1000:
        found += reader.read_block().records
    assert in_fork(lambda: found + drain(reader) == RECORDS)
    assert found + drain(reader) == RECORDS


def test_a_fork_leaves_the_parents_connections_working(server, url, monkeypatch):
    monkeypatch.setattr(settings, "retry_pauses", ())
    monkeypatch.setattr(settings, "silence_seconds", 5)
    data = read_file(url)
    assert in_fork(lambda: gc.collect() >= 0)
    assert read_file(url) == data


def test_a_signature_is_shown_nowhere_and_is_no_part_of_a_key(url, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
    signed, shown = f"{url}?X-Amz-Signature=HIDDENMARK", []
    len(fl.TFRecordDataset(signed))
    indexes = os.listdir(tmp_path / "indexes")
    len(fl.TFRecordDataset(signed.replace("MARK", "AGAIN")))
    assert os.listdir(tmp_path / "indexes") == indexes

    missing = signed.replace("?", "-gone?")
    for dataset in (
        fl.TFRecordDataset(missing),
        fl.TFRecordDataset(signed).map(lambda record: 1 / 0),
        fl.TFRecordDataset(signed, "GZIP"),
        fl.CsvDataset(signed, [0]),
        fl.Dataset.from_tensors(missing).map(fl.io.read_file),
    ):
        with pytest.raises((OSError, ArithmeticError, fl.FeedlineError)) as caught:
            next(iter(dataset))
        shown += [*traceback.format_exception(caught.value), repr(vars(caught.value))]
    for command in "inspect", "verify", "index":
        shown += [feedline(command, signed, *flag).output for flag in ([], ["--json"])]
        shown.append(feedline(command, missing, status=1).output)
    shown.append(feedline("view", signed, "-o", "-").output)
    assert not [text for text in shown if "HIDDENMARK" in text]


def test_the_length_follows_a_file_that_was_rewritten_between_epochs(server):
    dataset = fl.TextLineDataset(server.add("rewritten.txt", b"old\n"))
    assert set(dataset) == {b"old"}
    server.add("rewritten.txt", b"new\nnew\n")
    assert list(dataset) == [b"new", b"new"]
