"""A file cache serves only the pipeline, the code and the data that filled it."""

import functools
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.pipelines import plain, run_python, write_shards
from support.stage_cases import PIPELINES

import feedline as fl
from feedline import Dataset

SCALE = 1
NUMBERS = Dataset.range(1, 4)


class Scaler:
    def __init__(self, by):
        self.by = by

    def __call__(self, x):
        return x * self.by


def by_global(by):
    globals()["SCALE"] = by
    return NUMBERS.map(lambda x: scaled(x))


def scaled(x):
    return x * SCALE


def by_variable(by):
    os.environ["FEEDLINE_TEST_SCALE"] = str(by)
    return NUMBERS.map(lambda x: x * int(os.environ["FEEDLINE_TEST_SCALE"]))


VARIED = {
    "code": lambda by: NUMBERS.map(eval(f"lambda x: x * {by}")),
    "closure": lambda by: NUMBERS.map(lambda x: x * by),
    "default": lambda by: NUMBERS.map(lambda x, by=by: x * by),
    "partial": lambda by: NUMBERS.map(functools.partial(np.multiply, by)),
    "object": lambda by: NUMBERS.map(Scaler(by)),
    "array": lambda by: NUMBERS.map((np.arange(4) * by).__getitem__),
    "global": by_global,
    "environment": by_variable,
    "generator": lambda by: Dataset.from_generator(lambda: range(by, 4 * by, by)),
    "nested": lambda by: NUMBERS.flat_map(lambda x: Dataset.from_tensors(x).map(Scaler(by))),
}


def manifests(folder):
    return sorted(path.name for path in Path(folder).glob("*.json"))


def shards(folder):
    return sorted(path.name for path in Path(folder).glob("cache.*.tfrecord"))


@pytest.mark.parametrize("make", VARIED.values(), ids=VARIED)
def test_what_a_function_depends_on_is_in_the_key(make, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_TEST_SCALE", "")
    for by in 2, 3, 2:
        assert plain(make(by).cache(tmp_path)) == [by, 2 * by, 3 * by]
    assert len(manifests(tmp_path)) == 2


def test_every_stage_finds_its_cache_again_in_this_process_and_another(tmp_path):
    code = f"""
        import sys
        sys.path[:] = {sys.path!r}
        from support.stage_cases import PIPELINES
        for make in PIPELINES.values():
            try:
                list(iter(make().take(30).cache({str(tmp_path)!r})))
            except (TypeError, ValueError):
                pass
    """
    run_python(code)
    before = shards(tmp_path)
    exec(code.replace("\n        ", "\n"), {})
    exec(code.replace("\n        ", "\n"), {})
    assert shards(tmp_path) == before
    assert len(before) > len(PIPELINES) * 0.8


READERS = {
    "reader": lambda path: fl.TextLineDataset(path),
    "named by a dataset": lambda path: fl.TextLineDataset(Dataset.from_tensors(path)),
    "read_file": lambda path: Dataset.from_tensors(path).map(fl.io.read_file, 2).prefetch(),
    "open": lambda path: Dataset.from_generator(lambda: [Path(path).read_bytes()]).prefetch(),
    "process": lambda path: Dataset.from_tensors(path).map(fl.io.read_file, executor="process"),
    "cached twice": lambda path: fl.TextLineDataset(Dataset.from_tensors(path)).cache(path + "c"),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_file_that_was_read_is_checked(read, tmp_path):
    path, folder = tmp_path / "data", tmp_path / "caches"
    folder.mkdir()
    for middle in b"a", b"b":
        # The edit keeps the size, and lies between the stretches that a state samples.
        path.write_bytes(content := b"x" * 30_000 + middle + b"x" * 300_000)
        assert plain(read(str(path)).cache(folder)) == [content]
    before = shards(folder)
    path.touch()
    assert plain(read(str(path)).cache(folder)) == [content]
    assert shards(folder) == before
    assert len(before) == 1


def test_each_share_has_its_own_cache(tmp_path):
    records = fl.TFRecordDataset(write_shards(tmp_path, [4]))
    for divide in records.shard, lambda count, rank: records.distribute(4, rank, count):
        assert plain(divide(2, 0).cache(tmp_path)) != plain(divide(2, 1).cache(tmp_path))


def test_a_function_that_counts_its_calls_is_still_cached(tmp_path):
    calls = []
    cached = NUMBERS.map(lambda x: calls.append(x) or x).cache(tmp_path)
    assert plain(cached) == plain(cached) == calls == [1, 2, 3]


def test_what_cannot_be_fingerprinted_needs_a_key(tmp_path):
    database = sqlite3.connect(":memory:")
    asked = NUMBERS.map(lambda x: database.execute("select ?", (int(x),)).fetchone()[0])
    with pytest.raises(TypeError, match=r"Connection.*database.*key="):
        plain(asked.cache(tmp_path))
    assert plain(asked.cache(tmp_path, key="v1")) == [1, 2, 3]
    database.close()
    assert plain(asked.cache(tmp_path, key="v1")) == [1, 2, 3]
    with pytest.raises(sqlite3.ProgrammingError):
        plain(asked.cache(tmp_path, key="v2"))


@pytest.mark.parametrize("exists", [os.path.exists, lambda name: os.path.isfile(name)])
def test_asking_whether_a_file_exists_needs_a_key(exists, tmp_path):
    ds = Dataset.from_tensor_slices([__file__]).filter(exists)
    with pytest.raises(TypeError, match="key="):
        list(ds.cache(tmp_path / "cache"))
    assert len(list(ds.cache(tmp_path / "cache", key="v1"))) == 1


@pytest.mark.parametrize("by_program", [False, True])
def test_a_file_behind_a_program_or_a_warm_memory_cache_counts(by_program, tmp_path):
    path = tmp_path / "text"
    for text in b"a", b"bb":
        path.write_bytes(text)
        ds = Dataset.from_tensors(str(path))
        if by_program:
            ds = ds.map(lambda name: subprocess.check_output(["cat", name]))
        else:
            list(ds := ds.map(fl.io.read_file).cache())
        assert plain(ds.cache(tmp_path / "cache")) == [text]
