import os

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineResult, PipelineState
from support.folders import NUMBERED, ids, names_in, numbered

import feedline as fl
from feedline.catalog import ordering
from feedline.catalog.publishing import Publication

ON_WORKERS = [
    "--runner=FnApiRunner",
    "--direct_running_mode=multi_processing",
    "--direct_num_workers=2",
]


def examples(count):
    return beam.Create(range(count)) | beam.Map(lambda number: {"id": number})


def test_worker_processes_write_the_folder(tmp_path):
    features = NUMBERED | {"worker": int}
    train = beam.Create(range(500)) | beam.Map(lambda n: (n, {"id": n, "worker": os.getpid()}))
    splits = {"train": train, "test": [{"id": 7, "worker": 0}]}
    info = fl.build(tmp_path, features, splits, max_shard_bytes=3000, beam_options=ON_WORKERS)
    found = list(fl.load(tmp_path, "train"))
    assert sorted(ids(found)) == list(range(500))
    assert os.getpid() not in {example["worker"] for example in found}
    assert ids(fl.load(tmp_path, "test")) == [7]
    assert info.splits["train"].num_shards > 4
    assert all(sum(map(len, fl.TFRecordDataset(shard.path))) <= 3000 for shard in info.shards)
    assert len(names_in(tmp_path)) == len(info.shards) + 2


def test_retried_bundles_double_nothing(tmp_path, monkeypatch):
    """Each bundle runs on the workers twice, and the runner keeps the second result."""
    attempts, real_publish = [], Publication.publish

    def publish(work, *arguments):
        attempts.extend(name for name in os.listdir(work.staging) if name.endswith(".0"))
        real_publish(work, *arguments)

    monkeypatch.setattr(Publication, "publish", publish)
    options = PipelineOptions(ON_WORKERS, direct_runner_bundle_repeat=1)
    retried, plain = tmp_path / "retried", tmp_path / "plain"
    fl.build(retried, NUMBERED, {"train": examples(300)}, max_shard_bytes=900, beam_options=options)
    buckets = [name.split(".")[1] for name in attempts]
    assert len(buckets) == 2 * len(set(buckets)) > 2
    assert sorted(ids(fl.load(retried, "train"))) == list(range(300))
    assert len(names_in(retried)) == len(fl.info(retried).shards) + 2

    monkeypatch.undo()
    in_process = {"runner": "FnApiRunner"}
    fl.build(
        plain, NUMBERED, {"train": examples(300)}, max_shard_bytes=900, beam_options=in_process
    )
    assert ids(fl.load(plain, "train")) == ids(fl.load(retried, "train"))


@pytest.mark.parametrize("options", [{}, {"max_shard_bytes": 900}, {"disable_shuffling": True}])
def test_keys_give_the_order_that_they_give_without_beam(tmp_path, monkeypatch, options):
    monkeypatch.setattr(ordering, "_LEAST_SHARD_BYTES", 2000)
    pairs = [(n * 7 % 300 - 5, {"id": n}) for n in range(300)]
    info = fl.build(tmp_path / "beam", NUMBERED, {"train": beam.Create(pairs)}, **options)
    fl.build(tmp_path / "plain", NUMBERED, {"train": pairs}, **options)
    on_beam, plain = (ids(fl.data_source(tmp_path / name, "train")) for name in ("beam", "plain"))
    assert on_beam == plain != list(range(300))
    assert info.splits["train"].num_shards >= 4


def test_equal_examples_are_all_kept(tmp_path):
    same = beam.Create([{"id": 1}] * 100)
    splits = {"train": same, "test": same}
    info = fl.build(tmp_path, NUMBERED, splits, max_shard_bytes=200)
    assert ids(fl.load(tmp_path, "all")) == [1] * 200
    assert info.splits["train"].num_shards > 5


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([{"id": 1}, {"id": "x"}], {}, "'id'"),
        ([], {}, "has no examples"),
        ([{"id": 1}], {"disable_shuffling": True}, "gives no order"),
        ([{"id": 1}], {"shuffle": False}, "gives no order"),
        ([("a", {"id": 1}), ("a", {"id": 2})], {}, "same key, 'a'"),
        ([("a", {"id": 1}), {"id": 2}], {}, "some have none"),
    ],
)
def test_a_failed_pipeline_leaves_the_old_folder(tmp_path, items, options, message):
    fl.build(tmp_path, NUMBERED, {"train": numbered([5])})
    before, splits = names_in(tmp_path), {"train": beam.Create(items)}
    with pytest.raises((TypeError, ValueError), match=message):
        fl.build(tmp_path, NUMBERED, splits, overwrite=True, **options)
    assert (names_in(tmp_path), ids(fl.load(tmp_path, "train"))) == (before, [5])


class Cluster(FnApiRunner):
    """Returns a job at once, as the runners of clusters do."""

    def __init__(self, interrupted):
        super().__init__()
        self.job = Job(PipelineState.RUNNING)
        self.job.interrupted = interrupted

    def run_pipeline(self, pipeline, options):
        self.job.run = lambda: FnApiRunner().run_pipeline(pipeline, options)
        return self.job


class Job(PipelineResult):
    def wait_until_finish(self, duration=None):
        if self.interrupted:
            raise KeyboardInterrupt
        self.run()

    def cancel(self):
        self._state = PipelineState.CANCELLED


def test_a_job_does_not_outlive_its_build(tmp_path):
    options = {"runner": Cluster(interrupted=False), "no_wait_until_finish": True}
    fl.build(tmp_path / "whole", NUMBERED, {"train": examples(3)}, beam_options=options)
    assert sorted(ids(fl.load(tmp_path / "whole", "train"))) == [0, 1, 2]

    runner = Cluster(interrupted=True)
    with pytest.raises(KeyboardInterrupt):
        fl.build(
            tmp_path / "cut", NUMBERED, {"train": examples(3)}, beam_options={"runner": runner}
        )
    assert runner.job.state == PipelineState.CANCELLED
    assert not (tmp_path / "cut").exists()
