import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import facts, failure, feedline
from support.conversion import saved
from support.records import written
from support.stopping import check_never_partial

import feedline as fl
from feedline.io.files.stand_ins import place_stand_ins

RECORDS = [b"%d" % n * (n * 37 % 3000) for n in range(1000)]


@pytest.fixture
def source(tmp_path):
    return Path(written(tmp_path / "in.tfrecord", RECORDS))


def names(folder):
    return sorted(os.listdir(folder))


def test_resharding_and_recompressing_keep_order_and_bytes(tmp_path, source):
    report = facts("convert", source, tmp_path / "a" / "data@3.gz")
    assert names(tmp_path / "a") == [f"data-0000{n}-of-00003.gz" for n in range(3)]
    shards = [list(fl.TFRecordDataset(path, "GZIP")) for path in report["files"]]
    assert list(map(len, shards)) == [334, 333, 333]
    facts("convert", tmp_path / "a", tmp_path / "b", "--shards", 7, "--compression", "zlib")
    assert list(fl.TFRecordDataset(tmp_path / "b@7", "ZLIB")) == RECORDS
    assert facts("convert", tmp_path / "b-*", tmp_path / "c.tfrecord")["rows"] == 1000
    assert (tmp_path / "c.tfrecord").read_bytes() == source.read_bytes()


def test_more_shards_than_records(tmp_path):
    facts("convert", written(tmp_path / "in", [b"a", b""]), tmp_path / "out@5")
    assert list(fl.TFRecordDataset(tmp_path / "out@5")) == [b"a", b""]


def test_urls(source):
    facts("convert", source, "memory://converted/out@2")
    assert "--overwrite" in failure("convert", source, "memory://converted/out@3")
    facts("convert", "memory://converted/out-*", "memory://converted/one.tfrecord")
    assert fl.io.read_file("memory://converted/one.tfrecord") == source.read_bytes()
    fl.io.gfile.rmtree("memory://converted")


def test_nothing_is_replaced_unasked_and_no_old_shard_stays(tmp_path, source):
    facts("convert", source, tmp_path / "out" / "data@3")
    before = names(tmp_path / "out")
    assert "pass --overwrite" in failure("convert", source, tmp_path / "out" / "data@2")
    assert names(tmp_path / "out") == before
    saved(tmp_path, "out/data-notes", "keep")
    facts("convert", source, tmp_path / "out" / "data@1", "--overwrite")
    assert names(tmp_path / "out") == ["data-00000-of-00001", "data-notes"]


def test_the_input_is_never_the_output(tmp_path, source):
    (tmp_path / "link.tfrecord").symlink_to(source)
    facts("convert", source, tmp_path / "data@2")
    for pair in (source, source), (source, "link.tfrecord"), ("data@2", "data@3"):
        arguments = [tmp_path / each for each in pair]
        assert "is the input" in failure("convert", *arguments, "--overwrite")
    assert list(fl.TFRecordDataset(tmp_path / "data@2")) == list(fl.TFRecordDataset(source))


def test_a_failure_leaves_the_old_output_and_nothing_else(tmp_path, source):
    facts("convert", source, tmp_path / "out" / "data@2")
    before = names(tmp_path / "out")
    content = bytearray(source.read_bytes())
    content[-10] ^= 1
    damaged = saved(tmp_path, "damaged.tfrecord", bytes(content))
    assert "record 999" in failure("convert", damaged, tmp_path / "out" / "data@4", "--overwrite")
    assert names(tmp_path / "out") == before
    assert list(fl.TFRecordDataset(tmp_path / "out" / "data@2")) == RECORDS


@pytest.mark.parametrize("old_shards", [0, 1, 3, 4])
def test_no_pattern_reads_a_part_of_the_shards_as_all(tmp_path, source, old_shards):
    out = tmp_path / "out"
    if old_shards:
        facts("convert", written(tmp_path / "old", [b"old"] * 8), out / f"data@{old_shards}.gz")
    check_never_partial(
        lambda: facts("convert", source, out / "data@3.gz", "--overwrite"),
        [out / "data-*", out / "data-0000[12]-*", out / "*-of-00004.gz"],
    )


def test_a_stopped_conversion_is_named_by_commands_and_can_be_run_again(tmp_path, source):
    out = tmp_path / "out"
    facts("convert", source, out / "other@1.gz")
    place_stand_ins([f"{out}/data-0000{n}-of-00002.gz" for n in range(2)])
    for command in ["inspect", out], ["convert", out / "data-*", tmp_path / "copy.tfrecord"]:
        assert "the writer of these files was stopped" in failure(*command)
    facts("convert", source, out / "data@2.gz", "--overwrite")
    assert list(fl.TFRecordDataset(out / "data-*")) == RECORDS


def test_no_pattern_reads_a_part_of_a_salvage_as_all(tmp_path, source):
    facts("convert", source, tmp_path / "in" / "data@3")
    check_never_partial(
        lambda: feedline("verify", tmp_path / "in", "--salvage", tmp_path / "out"),
        [tmp_path / "out" / "*"],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out"], "cannot tell what to write"),
        (["out.csv"], "write .parquet or .jsonl"),
        (["out@2", "--shards", "3"], "disagrees"),
        (["out.tfrecord.gz", "--compression", "none"], "disagrees"),
        (["out.parquet", "--shards", "2"], "for TFRecord files"),
        (["out.parquet.gz"], "cannot be compressed"),
        (["out@2", "--delimiter", ";"], "an option for CSV"),
        (["out@2", "--encoding", "hex"], "not a text encoding"),
        (["out@2", "--float32"], "copied as they are"),
        (["out@2", "--split", "train"], "--split needs"),
    ],
)
def test_requests_that_make_no_sense(tmp_path, source, arguments, message):
    assert message in failure("convert", source, tmp_path / arguments[0], *arguments[1:])
    assert names(tmp_path) == ["in.tfrecord"]


def test_gzipped_json_lines(tmp_path):
    pytest.importorskip("pyarrow")
    path = written(tmp_path / "in", [fl.io.serialize_example({"a": "é"})])
    facts("convert", path, tmp_path / "out.jsonl.gz")
    assert gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).decode() == '{"a": "é"}\n'


def test_only_tables_need_pyarrow(tmp_path, source):
    program = "import sys; sys.modules['pyarrow'] = None; import feedline.cli.app as a; a.main()"

    def run(output):
        command = [sys.executable, "-c", program, "convert", source, tmp_path / output]
        return subprocess.run(command, capture_output=True, text=True)

    assert run("out@2").returncode == 0
    (line,) = run("out.parquet").stderr.splitlines()
    assert "feedline[parquet]" in line


def test_linked_folders_are_read_once(tmp_path):
    written(tmp_path / "in" / "own" / "a.tfrecord", [b"own"])
    written(tmp_path / "far" / "inner" / "a.tfrecord", [b"far"])
    written(tmp_path / "beside.tfrecord", [b"beside"])
    links = {"a": "../far/inner", "b": "../far", "c": "../far", "latest": "own", "up": ".."}
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    (tmp_path / "far" / "back").symlink_to("../in")
    facts("convert", tmp_path / "in", tmp_path / "out.tfrecord")
    assert list(fl.TFRecordDataset(tmp_path / "out.tfrecord")) == [b"own", b"far"]


def test_a_link_into_a_hidden_folder_is_followed(tmp_path):
    written(tmp_path / "in" / "a.tfrecord", [b"own"])
    written(tmp_path / "in" / ".store" / "v1" / "a.tfrecord", [b"linked"])
    written(tmp_path / "in" / ".store" / "v0" / "a.tfrecord", [b"hidden"])
    (tmp_path / "in" / "latest").symlink_to(".store/v1")
    facts("convert", tmp_path / "in", tmp_path / "out.tfrecord")
    assert list(fl.TFRecordDataset(tmp_path / "out.tfrecord")) == [b"own", b"linked"]


@pytest.mark.parametrize("name", ["a.tfrecord", "a.csv", "cat/a.png"])
def test_a_link_to_a_missing_folder_is_not_left_out(tmp_path, name):
    saved(tmp_path / "in", name, "x\n1\n")
    (tmp_path / "in" / "far").symlink_to("../unmounted")
    assert "far is a link that leads nowhere" in failure(
        "convert", tmp_path / "in", tmp_path / "out.tfrecord"
    )
