import json

import pytest
from support.clock import CLOCK
from support.pipelines import SPEC, plain, write_shards

import feedline as fl
from feedline import Dataset
from feedline.engine.pool import Task

pytestmark = pytest.mark.usefixtures("made_up_time")


def before(x):
    return x


def sleepy(x):
    CLOCK.spend(0.005)
    return x


def after(x):
    return x


@pytest.mark.parametrize("calls", [None, 2])
def test_the_report_names_the_slow_stage(calls):
    ds = Dataset.range(60).map(before).map(sleepy, calls).map(after).shuffle(8).prefetch(4)
    iterator = iter(ds)
    plain(iterator)
    stats = iterator.stats()
    stages = {stage.name: stage for stage in stats}
    assert list(stages) == [
        "range",
        "map(before)",
        "map(sleepy)",
        "map(after)",
        "shuffle",
        "prefetch",
    ]
    assert {stage.elements for stage in stats} == {60}
    assert stats.bottleneck == stages["map(sleepy)"]
    assert stats.bottleneck.seconds >= 0.25
    assert stats.bottleneck.parallelism == (calls or 1)
    assert (stages["shuffle"].buffer_size, stages["prefetch"].buffer_size) == (8, 4)
    (marked,) = [line for line in str(stats).splitlines() if "bottleneck" in line]
    assert marked.startswith("map(sleepy)")


def test_waiting_for_a_parallel_map_is_not_blamed_on_the_next_stage(monkeypatch):
    result = Task.result
    monkeypatch.setattr(Task, "result", lambda task: CLOCK.spend(0.005) or result(task))
    iterator = iter(Dataset.range(200).map(sleepy, 2).map(after).batch(4))
    plain(iterator)
    *_, slow, quick, batch = iterator.stats()
    assert quick.seconds + batch.seconds < slow.seconds / 10


@pytest.mark.parametrize("calls", [None, 4])
def test_the_maps_that_move_into_distribute_keep_their_own_rows(calls):
    ds = Dataset.range(64).map(before).map(sleepy, calls).map(after).shuffle(8, seed=0)
    iterator = iter(ds.distribute(16, 0, 2))
    plain(iterator)
    stats = iterator.stats()
    assert [(stage.name, stage.elements, stage.parallelism) for stage in stats][1:] == [
        ("map(before)", 32, 1),
        ("map(sleepy)", 32, calls or 1),
        ("map(after)", 32, 1),
        ("shuffle", 64, 1),
        ("distribute", 4, 1),
    ]
    assert stats.bottleneck.name == "map(sleepy)"


def test_it_shows_the_plan_as_written_and_counts_all_passes(tmp_path):
    ds = fl.TFRecordDataset(write_shards(tmp_path, [6])).parse_example(SPEC).shuffle(4).repeat(3)
    iterator = iter(ds.batch(2))
    assert iterator.stats().bottleneck is None
    plain(iterator)
    assert [(stage.name, stage.elements) for stage in iterator.stats()][1:] == [
        ("parse_example", 18),
        ("shuffle", 18),
        ("repeat", 18),
        ("batch", 9),
    ]


def test_the_trace_is_in_perfettos_json_format(tmp_path):
    iterator = iter(Dataset.range(8).map(sleepy, 4))
    plain(iterator)
    iterator.stats().export_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    calls = [event for event in events if event["name"] == "map(sleepy)" and event["dur"] >= 5000]
    assert len(calls) >= 8
    assert len({event["tid"] for event in calls}) > 1
    assert {event["ph"] for event in events} == {"X"}
