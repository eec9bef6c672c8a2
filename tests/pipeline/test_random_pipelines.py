"""Random pipelines give the same elements and errors however they are run, and resume anywhere."""

import random

import pytest
from support.pipelines import events, without_planner
from support.random_pipelines import operator_names, random_pipeline, write_data

from feedline.engine.driver import Driver
from feedline.engine.handle import dataset_of
from feedline.ops.cache import CacheStep
from feedline.ops.worker_share import WorkerShare

SEEDS = range(1000, 1120)
LIMIT = 30
RANDOM = random.Random(0)
BLOCK_SIZES = {
    "one row": lambda limit: 1,
    "large": lambda limit: max(limit, 64),
    "uneven": lambda limit: RANDOM.randint(1, 2 * min(limit, 9)),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    write_data(folder)
    return folder


def rest_of(dataset, count=LIMIT, state=None):
    with iter(dataset) as iterator:
        if state is not None:
            iterator.load_state_dict(state)
        return events(iterator, count)


def assert_resumes(first, second, expected):
    """Saves one pipeline at every position, and restores the other there."""
    with iter(first()) as iterator:
        for position in range(len(expected) + 1):
            states = [iterator.bookmark()(), iterator.state_dict()]
            wanted = expected[position : position + (LIMIT if position % 5 == 1 else 3)]
            assert rest_of(second(), len(wanted), states[position % 2]) == wanted
            assert events(iterator, 1) == expected[position : position + 1] or position == LIMIT


def test_the_seeds_cover_every_operator():
    used = {name for seed in SEEDS for name in random_pipeline("", seed)[1]}
    assert used == operator_names()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_prefetch_after_every_stage_changes_no_element_error_or_state(root, seed):
    plain = random_pipeline(root, seed)[0]
    prefetched = random_pipeline(root, seed, between=lambda ds: ds.prefetch(1 + seed % 3))[0]
    assert_resumes(*[plain, prefetched][:: 1 if seed % 2 else -1], rest_of(plain()))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_size_of_blocks_changes_nothing(root, seed, monkeypatch):
    build = random_pipeline(root, seed)[0]
    expected, initialize = rest_of(build()), Driver.__init__
    for number, size in enumerate(BLOCK_SIZES.values()):

        def resized(driver, step, *arguments, size=size):
            if not isinstance(step, CacheStep):  # It reads itself to restore.
                step.read = lambda limit, read=step.read: read(size(limit))
            initialize(driver, step, *arguments)

        monkeypatch.setattr(Driver, "__init__", resized)
        assert rest_of(build()) == expected
        if seed % 3 == number:
            assert_resumes(build, build, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_planner_changes_no_element_or_state(root, seed):
    """It does decide where a bad record fails, and that a rank meets only its own errors."""
    build, names = random_pipeline(root, seed, has_bad_records=False)
    pair = [build, lambda: without_planner(build())]
    expected = rest_of(pair[1]())
    if KeyError not in expected or not {"distributed", "permuted_map"} & set(names):
        assert_resumes(*pair[:: 1 if seed % 2 else -1], expected)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_worker_resumes(root, seed):
    def build():
        whole = random_pipeline(root, seed)[0]()
        return dataset_of(WorkerShare(whole._stage, 1, 2, lambda *_: None))

    assert_resumes(build, build, rest_of(build()))
