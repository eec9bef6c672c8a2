"""Seeded random pipelines: they resume, and nothing but the plan decides what they yield."""

import pytest
from support.compositions import FEEDLINE, compose
from support.pipelines import plain, without_planner

import feedline as fl
from feedline.testing import assert_resumable


@pytest.fixture(autouse=True)
def fresh_entropy_afterwards():
    yield
    fl.set_seed(None)


@pytest.mark.parametrize("seed", range(120))
def test_resumes_at_every_position(seed):
    assert_resumable(lambda: compose(FEEDLINE, seed, shuffled=True)[0].repeat(2), max_elements=20)


@pytest.mark.parametrize("seed", range(300))
def test_planner_and_chunk_size_change_nothing(seed):
    def make():
        fl.set_seed(seed)
        return compose(FEEDLINE, seed, shuffled=True)[0]

    one_by_one = plain(make())
    assert plain(without_planner(make())) == one_by_one
    for size in 3, 1000:
        assert [x for batch in plain(make().batch(size)) for x in batch] == one_by_one


@pytest.mark.parametrize("seed", range(300))
def test_indexing_agrees_with_iterating(seed):
    ds = compose(FEEDLINE, seed, shuffled=True)[0]
    elements = plain(ds.iterator(epoch=0))
    try:
        indexed = [ds[index] for index in range(len(ds))]
    except TypeError as refusal:
        assert isinstance(refusal, fl.FeedlineError)  # noqa: PT017
    else:
        assert plain(indexed) == elements
