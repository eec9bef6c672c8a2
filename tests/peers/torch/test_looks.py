"""A look at one batch changes nothing, and a `DataLoader`'s workers draw as they should."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import feedline as fl
from feedline import Dataset


def batches():
    return Dataset.range(100).shuffle(100, seed=0).distribute(4, 0, 2)


def listed(loader):
    return [batch.tolist() for batch in loader]


def in_workers(dataset, workers=2):
    return DataLoader(fl.torch.IterableDataset(dataset), batch_size=None, num_workers=workers)


LOADERS = {
    "Loader": lambda: fl.torch.Loader(batches(), prefetch=2),
    "no workers": lambda: in_workers(batches(), 0),
    "workers": lambda: in_workers(batches()),
}


@pytest.mark.parametrize("make", LOADERS.values(), ids=LOADERS)
def test_a_look_uses_up_no_epoch(make):
    looked, untouched = make(), make()
    for _ in range(2):
        next(iter(looked))
        assert listed(looked) == listed(untouched)
    assert listed(looked) != listed(make())


@pytest.mark.parametrize("look", [lambda loader: next(iter(loader)), iter])
def test_a_look_keeps_the_rest_of_a_restored_epoch(look):
    first = LOADERS["Loader"]()
    loop = iter(first)
    next(loop), next(loop)
    resumed = LOADERS["Loader"]()
    resumed.load_state_dict(first.state_dict())
    look(resumed)
    assert [listed(resumed), listed(resumed)] == [listed(loop), listed(first)]


def test_a_captured_generator_draws_anew_in_each_worker_and_epoch():
    rng = np.random.default_rng(0)
    loader = in_workers(Dataset.range(20).map(lambda _: rng.random()))
    assert len({*listed(loader), *listed(loader)}) == 40
    shuffled = in_workers(Dataset.from_generator(lambda: rng.permutation(20)))
    first, second = listed(shuffled), listed(shuffled)
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second


def test_workers_whose_elements_differ_fail():
    with pytest.raises(RuntimeError, match="differ between them"):
        listed(in_workers(Dataset.from_generator(lambda: np.random.permutation(50))))


def test_tensors_are_not_shared_between_elements_or_epochs():
    data = torch.ones(2, 3)
    for dataset in Dataset.range(2).map(lambda n: data[n]), Dataset.from_tensors(data).cache():
        for row in (row for _ in range(2) for row in dataset):
            assert row.min() == 1
            row *= 0
