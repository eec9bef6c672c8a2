"""The files that are read are the dataset: whole, of one generation, and unchanged in an epoch."""

import json
import os

import numpy as np
import pytest
from support.command import failure, feedline, numbered_file
from support.pipelines import plain, write_shards

import feedline as fl
from feedline import Dataset

READERS = [
    fl.TFRecordDataset,
    fl.TextLineDataset,
    Dataset.list_files,
    lambda p: fl.CsvDataset(p, [0]),
]


@pytest.mark.parametrize("read", READERS)
def test_a_gap_or_a_second_generation_is_refused(read, tmp_path):
    paths = write_shards(tmp_path, [1, 1, 1, 1])
    os.remove(paths[2])
    with pytest.raises(FileNotFoundError, match="data-00002-of-00004"):
        read(tmp_path / "data-*")
    read(tmp_path / "data-0000[013]-*")
    read([paths[0], paths[3]])
    paths += write_shards(tmp_path, [2, 2])
    for files in tmp_path / "data-*", [paths[0], paths[-1]]:
        with pytest.raises(fl.DataLossError, match="two generations"):
            read(files)


@pytest.mark.parametrize("command", ["inspect", "head", "index", "verify"])
@pytest.mark.parametrize("name", ["", "data-*"])
def test_commands_refuse_them_too(command, name, tmp_path):
    os.remove(write_shards(tmp_path, [1, 1, 1])[1])
    assert "data-00001-of-00003" in feedline(command, tmp_path / name, status=1).output
    write_shards(tmp_path, [1])
    assert "two generations" in feedline(command, tmp_path / name, status=1).output


def write(folder, seed):
    ids = np.random.default_rng(seed).permutation(40_000)
    for number in range(4):
        with fl.io.TFRecordWriter(folder / f"part-{number}") as writer:
            writer.write_many([b"%05d" % each for each in ids[number::4]])


PIPELINES = {
    "in order": lambda pattern: fl.TFRecordDataset(pattern),
    "by position": lambda pattern: fl.TFRecordDataset(pattern).global_shuffle(0),
    "nested": lambda pattern: Dataset.list_files(pattern, False).flat_map(fl.TFRecordDataset),
}


@pytest.mark.parametrize("make", PIPELINES.values(), ids=PIPELINES)
@pytest.mark.parametrize("steps", [1, 10])
def test_files_that_change_in_an_epoch_are_an_error_and_touched_ones_are_not(make, steps, tmp_path):
    write(tmp_path, 0)
    dataset = make(tmp_path / "part-*").batch(1000)
    touched, rewritten = iter(dataset), iter(dataset)
    seen = [next(touched) for _ in range(steps)]
    for path in tmp_path.iterdir():
        os.utime(path, (1, 1))
    assert len(set(np.concatenate(seen + list(touched)))) == 40_000

    seen = [next(rewritten) for _ in range(steps)]
    write(tmp_path, 1)
    with pytest.raises(fl.CheckpointError, match="changed since"):
        rewritten.state_dict()
    with pytest.raises(OSError, match="changed"):
        list(rewritten)
    assert len(set(np.concatenate(list(iter(dataset))))) == 40_000


def test_a_missing_shard_of_a_folder_names_the_way_on(tmp_path):
    fl.build(tmp_path, {"id": np.int64}, {"train": [{"id": 1}] * 9}, max_shard_bytes=40)
    os.remove(max(tmp_path.glob("*.tfrecord-*")))
    for dataset in fl.load(tmp_path, "train"), fl.load(tmp_path, "train").global_shuffle():
        with pytest.raises(FileNotFoundError, match="salvage"):
            plain(dataset)


def test_the_attempts_of_a_spark_job_are_no_records(tmp_path):
    (attempt := tmp_path / "_temporary" / "0").mkdir(parents=True)
    for folder in tmp_path, attempt:
        numbered_file(folder / "part-0.tfrecord", range(5))
    assert "has not finished" in failure("head", tmp_path)
    (tmp_path / "_SUCCESS").touch()
    assert len(fl.TFRecordDataset(tmp_path / "**" / "part-*")) == 5
    assert "5 records in 1 file" in feedline("verify", tmp_path).output


def test_a_delta_table_is_the_files_that_its_log_keeps(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    (log := tmp_path / "table" / "_delta_log").mkdir(parents=True)
    commits = [[{"add": {"path": "0.parquet"}}], [{"remove": {"path": "0.parquet"}}]]
    commits[1].append({"add": {"path": "1.parquet"}})
    for number, actions in enumerate(commits):
        pq.write_table(pa.table({"a": [number]}), log.parent / f"{number}.parquet")
        (log / f"{number:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert plain(fl.ParquetDataset(log.parent / "*")) == [{"a": 1}]
    feedline("convert", log.parent, tmp_path / "rows.jsonl")
    assert json.loads((tmp_path / "rows.jsonl").read_text()) == {"a": 1}
    (log / f"{0:020}.json").unlink()
    assert "cannot be followed" in failure("convert", log.parent, tmp_path / "more.jsonl")


def test_a_list_with_a_lost_shard_is_refused_and_a_share_of_the_files_is_not(tmp_path):
    paths = write_shards(tmp_path, [1] * 6)
    others = paths[:2] + paths[3:]
    assert len(list(fl.TFRecordDataset(others))) == 5
    os.remove(paths[2])
    with pytest.raises(FileNotFoundError, match="data-00002-of-00006"):
        fl.TFRecordDataset(others)
    assert "data-00002-of-00006" in feedline("verify", *others, status=1).output
    assert len(list(fl.TFRecordDataset(paths[1::2]))) == 3


def test_replaced_and_unfinished_writes_of_databricks_are_no_rows(tmp_path):
    names = {write: f"part-00000-tid-{write}-a-1-c000.csv" for write in (1, 2, 3)}
    for write, name in names.items():
        (tmp_path / name).write_text(f"{write}\n")
    commit = {"added": [names[2]], "removed": [names[1]]}
    (tmp_path / "_committed_2").write_text(json.dumps(commit))
    (tmp_path / "_started_3").touch()
    assert plain(fl.TextLineDataset(tmp_path / "*")) == [b"2"]


def test_a_file_that_was_read_whole_may_go(tmp_path):
    (path := tmp_path / "lines").write_text("a\nb\n")
    lines = iter(fl.TextLineDataset(path))
    assert [next(lines), next(lines)] == [b"a", b"b"]
    path.unlink()
    assert list(lines) == []
