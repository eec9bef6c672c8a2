"""Dividing a plan among workers that take turns."""

import itertools

import numpy as np
import pytest
from support.pipelines import SPEC, failing_at, plain, without_planner, write_shards

import feedline as fl
from feedline.engine.handle import dataset_of
from feedline.ops.worker_share import WorkerShare

Dataset = fl.Dataset


def worker(dataset, index, count):
    return dataset_of(WorkerShare(dataset._stage, index, count, lambda *_: None))


def noisy(example, rng):
    return {**example, "noise": rng.random()}


PIPELINES = {
    "elements": lambda records: records,
    "dropped remainder": lambda records: records.shuffle(9).batch(8, drop_remainder=True),
    "augmented": lambda records: records.random_map(noisy).global_shuffle().batch(7).prefetch(),
    "batches repeated": lambda records: records.shuffle(5).batch(8).repeat().skip(2).take(17),
    "batches shuffled": lambda records: records.batch(4).random_map(noisy).shuffle(3).enumerate(),
    "batched twice": lambda records: records.map(lambda x: x["id"]).batch(2).batch(3),
    "padded": lambda records: records.map(lambda x: x["words"].values).padded_batch(4),
    "collated": lambda records: records.batch(6, collate=lambda rows: sum(x["id"] for x in rows)),
    "filtered": lambda records: records.batch(3).unbatch().filter(lambda x: x["id"] % 3).batch(4),
    "distributed": lambda records: records.global_shuffle(0).distribute(12, 3, 5, "pad").repeat(2),
    "nested": lambda records: Dataset.range(2).flat_map(lambda _: records.shuffle(4)).batch(9),
    "generated": lambda _: Dataset.from_generator(lambda: range(30)).batch(4).shuffle(3),
    "unplanned": lambda records: without_planner(records.shuffle(9).batch(8)),
}


@pytest.fixture
def records(tmp_path):
    paths = write_shards(tmp_path, [30, 0, 20])
    return lambda: fl.TFRecordDataset(paths).parse_example(SPEC)


@pytest.mark.parametrize("build", PIPELINES.values(), ids=PIPELINES)
@pytest.mark.parametrize("count", [2, 7])
def test_in_turn_the_workers_yield_the_whole(records, build, count):
    dataset = build(records())
    for epoch in range(2):
        whole = plain(dataset.iterator(epoch))
        for index in range(count):
            assert plain(worker(dataset, index, count).iterator(epoch)) == whole[index::count]


@pytest.mark.parametrize("build", PIPELINES.values(), ids=PIPELINES)
def test_a_worker_resumes(records, build):
    fl.testing.assert_resumable(lambda: worker(build(records()), 1, 3), max_elements=6)


def test_a_worker_computes_only_its_own_elements():
    calls = []
    dataset = Dataset.range(50).map(lambda x: calls.append(x) or x).shuffle(9).prefetch().batch(4)
    own = plain(worker(dataset.repeat(2).enumerate().map(lambda _, batch: batch).take(20), 1, 3))
    assert len(own) == 7
    assert calls == list(itertools.chain(*own))


def test_an_error_names_its_element():
    dataset = Dataset.from_tensor_slices(np.arange(20)).map(failing_at(6)).batch(4)
    with pytest.raises(KeyError) as caught:
        list(worker(dataset, 1, 2))
    assert "in stage map(check), at element 6 of from_tensor_slices" in caught.value.__notes__
