"""A `prefetch` between two `concatenate`s parts their chain, and a state fits all the same."""

import itertools

import pytest
from support.pipelines import events

import feedline as fl
from feedline import Dataset

ENDINGS = {
    "plain": lambda ds: ds,
    "buffered": lambda ds: ds.shuffle(12, seed=0).batch(2),
    "nested": lambda ds: Dataset.range(3).concatenate(ds).concatenate(ds).global_shuffle(seed=0),
    "lanes": lambda ds: ds.shuffle(12, seed=0).lanes(2).distribute(2, 0, 1),
}


def chain(cuts, last=5):
    dataset = Dataset.range(5).map(abs).concatenate(Dataset.range(10, 15))
    dataset = dataset.prefetch(2) if cuts[0] else dataset
    dataset = dataset.concatenate(Dataset.range(20, 25).prefetch(1))
    dataset = dataset.with_options(fl.Options()).prefetch() if cuts[1] else dataset
    return dataset.concatenate(Dataset.range(30, 30 + last))


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_any_parting_restores_any_other(ending):
    partings = list(itertools.product([False, True], repeat=2))
    expected = events(ending(chain(partings[0])))
    for first, second in itertools.permutations(partings, 2):
        found, state = [], None
        for cuts in first, second, first:
            with iter(ending(chain(cuts))) as iterator:
                if state is not None:
                    iterator.load_state_dict(state)
                found += events(iterator, len(expected) // 3 + 1)
                state = iterator.state_dict()
        assert found == expected


def test_another_dataset_in_the_chain_is_still_refused():
    state = iter(chain([True, False])).state_dict()
    with pytest.raises(fl.CheckpointError, match=r"length=5.* is now .*length=6"):
        iter(chain([False, True], last=6)).load_state_dict(state)
