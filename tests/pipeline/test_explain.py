import numpy as np
import pytest
from support.pipelines import SPEC, without_planner, write_shards
from support.random_pipelines import random_pipeline, write_data

import feedline as fl


def never(*element):
    raise AssertionError("explain calls no function")


@pytest.fixture
def records(tmp_path):
    return fl.TFRecordDataset(write_shards(tmp_path, [4]))


def table(dataset):
    return [stage[:3] for stage in dataset.explain()]


def test_it_says_where_work_is_done_and_in_what_form_rows_travel(records):
    ds = records.parse_example(SPEC).shuffle(9).batch(2).prefetch()
    assert table(ds) == [
        ("TFRecordDataset", "on blocks", "records"),
        ("parse_example", "on blocks, on threads, after shuffle", "records"),
        ("shuffle", "on blocks", "columns"),
        ("batch", "on blocks", "objects"),
        ("prefetch", "on another thread", "objects"),
    ]
    assert table(without_planner(ds))[1] == ("parse_example", "on blocks, on threads", "columns")
    assert not any(stage.advice for stage in ds.explain())
    assert str(ds.explain()).splitlines()[1].split() == [
        "TFRecordDataset",
        "on",
        "blocks",
        "records",
    ]


def test_it_tells_the_kinds_of_map_apart(records):
    ds = records.map(lambda data: fl.io.parse_single_example(data, SPEC))
    _, parse, batched, single, _ = ds.map(never, batched=True).map(never).batch(2).explain()
    assert parse[1:] == ("as a batch parse", "columns", "")
    assert batched[1:] == ("on blocks", "objects", "")
    assert single[1:3] == ("for each element", "objects")
    assert "batched=True" in single.advice


def test_it_names_what_stops_the_division_among_ranks(records):
    parsed = records.parse_example(SPEC)
    *_, stop, mapped, _ = explanation = (
        parsed.filter(never).map(never).distribute(4, 0, 2).explain()
    )
    assert "each rank runs parse_example and filter(never) on all of them" in stop.advice
    assert "To divide that work, write lanes before distribute" in " ".join(
        str(explanation).split()
    )
    assert mapped.runs == "for each element, within distribute"
    assert "rank" not in mapped.advice


def test_it_names_what_keeps_records_out_of_a_buffer(records):
    _, _, stop, _ = records.parse_example(SPEC).ignore_errors().shuffle(9).explain()
    assert "Write shuffle first" in stop.advice


def test_each_written_stage_stands_once():
    ds = fl.Dataset.from_tensor_slices(np.arange(4)).random_map(never).batch(2).rebatch(3)
    names = ["from_tensor_slices", "random_map(never)", "batch", "rebatch"]
    assert [stage.name for stage in ds.explain()] == names


def test_any_pipeline_can_be_explained(tmp_path):
    write_data(tmp_path)
    for seed in range(200):
        stages = list(random_pipeline(tmp_path, seed)[0]().explain())
        assert {stage.gives for stage in stages} <= {"records", "columns", "objects"}
        assert stages[-1].gives == "objects"


def test_it_says_where_lanes_would_divide_the_work_and_is_quiet_once_they_do():
    def advice(dataset):
        return " ".join(stage.advice for stage in dataset.explain())

    kept = fl.Dataset.range(64).filter(bool, batched=True)
    assert "each worker runs filter(bool)" in advice(kept.prefetch(workers=2))
    assert "which unique must not come before" in advice(kept.unique().distribute(8))
    assert "runs all the lanes" in advice(kept.lanes(4).repeat().distribute(8))
    laned = kept.lanes(4).distribute(8).prefetch(workers=2)
    assert not advice(laned).strip()
    names = [stage.name for stage in laned.explain()]
    assert names == ["range", "filter(bool)", "lanes", "distribute", "prefetch"]
    assert "in 2 workers" in str(laned.explain())
