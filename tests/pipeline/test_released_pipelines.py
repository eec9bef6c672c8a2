"""Random pipelines that release 0.1.0 saved go on exactly as they did there.

`write_fixture` made the fixture with that release, on Python 3.11. It is never written again.
"""

import pkgutil
import sys
from pathlib import Path

import fsspec
import pytest
from support.memory_fixture import pack_fixture, unpacked_fixture
from support.pipelines import events, without_planner
from support.random_pipelines import random_pipeline, write_data

import feedline as fl
from feedline.ops.worker_share import WorkerShare

FIXTURE = Path(__file__).parent / "fixtures" / "random-version-1.msgpack.xz"
ROOT = "memory://released"
SEEDS = range(600)


def build(root, seed, turns):
    """One in six runs without the planner, and one in six as a `DataLoader`'s worker."""
    dataset = random_pipeline(root, seed, is_released=True)[0]()
    if seed % 6 == 4:
        return without_planner(dataset)
    if seed % 6 == 5:
        dataset._stage = turns(dataset._stage, 1, 2)
    return dataset


def rest_of(iterator):
    with iterator:
        return repr(events(iterator, 40))


def write_fixture():
    turns = pkgutil.resolve_name("feedline.pipeline.turns:Turns")  # As that release named it.
    write_data(ROOT)
    rests = {}
    for seed in SEEDS:
        iterator = iter(build(ROOT, seed, turns))
        events(iterator, 1 + seed % 7)
        iterator.save(f"{ROOT}/checkpoints/{seed}", include_pipeline=seed % 6 != 5)
        rests[str(seed)] = rest_of(iterator)
    pack_fixture(FIXTURE, ROOT, rests)


@pytest.fixture(scope="module")
def rests():
    with unpacked_fixture(FIXTURE, ROOT) as rests:
        yield rests


@pytest.fixture(scope="module")
def folder(rests, tmp_path_factory):
    """Local files, whose records travel in blocks."""
    path = tmp_path_factory.mktemp("released") / "data"
    fsspec.filesystem("memory").get(ROOT, str(path), recursive=True)
    return path


def as_worker(node, index, count):
    return WorkerShare(node, index, count, lambda *_: None)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_state_goes_on_and_can_be_saved_again(rests, folder, seed):
    first, second = (iter(build(folder, seed, as_worker)) for _ in range(2))
    first.restore(folder / "checkpoints" / str(seed))
    second.load_state_dict(first.state_dict())
    assert rest_of(first) == rest_of(second) == rests[str(seed)]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the pickles hold its bytecode")
@pytest.mark.parametrize("seed", [seed for seed in SEEDS if seed % 6 != 5])
def test_an_included_pipeline_goes_on(rests, seed):
    assert rest_of(fl.restore(f"{ROOT}/checkpoints/{seed}", trust=True)) == rests[str(seed)]
