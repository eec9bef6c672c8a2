import os

import pytest
from support.command import facts, failure, feedline, numbered_file

import feedline as fl
from feedline.io.records import TFRecordFormat


def test_a_run_finds_the_index_built(tmp_path, monkeypatch):
    path = numbered_file(tmp_path / "a", range(50))
    assert facts("index", path)["records"] == 50
    monkeypatch.setattr(TFRecordFormat, "scan", lambda *_: pytest.fail("indexed again"))
    assert len(fl.TFRecordDataset(path)) == 50


def test_what_cannot_be_indexed(tmp_path, monkeypatch):
    assert "GZIP-compressed" in failure("index", numbered_file(tmp_path / "z", [1], "GZIP"))
    path = numbered_file(tmp_path / "a", range(50))
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", f"{path}/cache")
    assert "FEEDLINE_CACHE_DIR" in failure("index", path)
    os.truncate(path, 100)
    assert "cut short" in failure("index", path)


class Tripwire:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __call__(self, element):
        return element

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoint_is_described_and_its_code_is_not_run(tmp_path):
    dataset = fl.Dataset.range(100).shuffle(10, seed=3).map(Tripwire(tmp_path / "ran")).batch(4)
    list(dataset)
    elements = iter(dataset)
    next(elements), next(elements)
    elements.save(tmp_path / "state", include_pipeline=True)
    found = facts("checkpoint", tmp_path / "state")
    assert (found["delivered"], found["includes_code"]) == (2, True)
    assert found["seeds"] == [{"seed": 3, "epoch": 1}]
    assert [stage.partition("(")[0] for stage in found["stages"]] == [
        "range",
        "shuffle",
        "map",
        "batch",
    ]
    assert "after 2 elements" in feedline("checkpoint", tmp_path / "state").stdout
    assert not (tmp_path / "ran").exists()


def test_files_that_are_no_whole_checkpoint(tmp_path):
    assert "not a feedline checkpoint" in failure("checkpoint", numbered_file(tmp_path / "a", [1]))
    iter(fl.Dataset.range(3)).save(tmp_path / "state")
    os.truncate(tmp_path / "state", 90)
    assert "cut short" in failure("checkpoint", tmp_path / "state")
