"""`fl.torch.IterableDataset` inside PyTorch's and torchdata's loaders."""

import copy
import itertools
import os

import numpy as np
import pytest
import torch
from support.pipelines import SPEC, eventually, plain, write_shards
from torch.utils.data import DataLoader

import feedline as fl
from feedline.torch import IterableDataset

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*fork", "ignore:'set_vital' is deprecated"
)


def load(dataset, workers, kind=DataLoader, **options):
    return kind(IterableDataset(dataset), batch_size=None, num_workers=workers, **options)


def lists(loader):
    return [batch.tolist() for batch in loader]


def ids_in(paths, compression=None):
    return fl.TFRecordDataset(paths, compression).parse_example(SPEC).map(lambda x: x["id"])


def shuffled(seed=None):
    return fl.Dataset.range(40).shuffle(40, seed).batch(4)


@pytest.mark.parametrize("compression", [None, "GZIP"])
@pytest.mark.parametrize("workers", [0, 1, 4])
def test_each_element_comes_once(tmp_path, workers, compression):
    ids = ids_in(write_shards(tmp_path, [100], compression), compression)
    assert lists(load(ids, workers)) == list(range(100))
    collated = DataLoader(IterableDataset(ids), batch_size=8, num_workers=workers)
    assert sorted(torch.cat(list(collated)).tolist()) == list(range(100))


@pytest.mark.parametrize("workers", [0, 2, 3, 7])
def test_dropping_the_remainder_leaves_the_same_batches(workers):
    loader = load(fl.Dataset.range(100).batch(8, drop_remainder=True), workers)
    assert lists(loader) == np.arange(96).reshape(12, 8).tolist()
    assert len(loader) == 12


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_epochs_are_those_without_workers(start, persistent):
    def build(offset=100):
        return shuffled(seed=3).map(lambda batch: batch + offset)

    loader = load(build(), 2, multiprocessing_context=start, persistent_workers=persistent)
    dataset = build()
    for _ in range(2):
        assert lists(loader) == plain(dataset)


@pytest.mark.parametrize("persistent", [False, True])
def test_unseeded_shuffles_agree_between_workers_and_differ_between_epochs(persistent):
    loader, orders = load(shuffled(), 3, persistent_workers=persistent), set()
    for _ in range(3):
        torch.manual_seed(0)  # Gives the workers the same seeds in every epoch.
        next(iter(loader))
        torch.manual_seed(0)
        order = tuple(itertools.chain(*lists(loader)))
        assert sorted(order) == list(range(40))
        orders.add(order)
    assert len(orders) == 3


def test_workers_agree_after_a_pass_that_one_of_them_never_joined(tmp_path):
    def fail_second(worker):
        if worker == 1:
            raise KeyError

    def delay_first(worker):
        if worker == 0:
            eventually((tmp_path / "begun").exists)

    def run(start):
        torch.manual_seed(0)
        return torch.cat(list(DataLoader(wrapped, None, num_workers=2, worker_init_fn=start)))

    def note(batch):
        if torch.utils.data.get_worker_info().id == 1:
            (tmp_path / "begun").touch()
        return batch

    wrapped = IterableDataset(shuffled().map(note))
    with pytest.raises(KeyError):
        run(fail_second)
    assert sorted(run(delay_first).tolist()) == list(range(40))


def test_epochs_go_on_across_loaders_wrappers_and_copies():
    dataset, expected = shuffled(0), lambda n: plain(shuffled(0).iterator(n))
    assert [lists(load(dataset, 2)) for _ in range(2)] == [expected(0), expected(1)]
    wrapped = IterableDataset(dataset)
    for epoch, workers in [(2, 2), (3, 0), (4, 3)]:
        assert lists(DataLoader(wrapped, None, num_workers=workers)) == expected(epoch)
    assert lists(copy.deepcopy(wrapped)) == expected(5)
    loader = DataLoader(wrapped, None, num_workers=2, persistent_workers=True)
    assert lists(loader) == expected(5)
    wrapped.set_epoch(9)
    assert lists(loader) == expected(9)


def test_workers_skip_each_other_s_work(tmp_path):
    def note(number):
        with open(tmp_path / "calls", "a") as log:
            log.write(f"{number}\n")
        return number

    assert len(lists(load(fl.Dataset.range(60).map(note).shuffle(9).batch(7), 3))) == 9
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == list(range(60))


def test_ranks_with_workers_take_equal_steps_over_few_shards(tmp_path):
    ids = ids_in(write_shards(tmp_path, [10, 3, 0]))
    ranks = [list(load(ids.distribute(4, rank, 4, "pad"), 2)) for rank in range(4)]
    assert list(map(len, ranks)) == [4] * 4
    seen = torch.cat([batch[mask] for steps in ranks for batch, mask in steps])
    assert sorted(seen.tolist()) == list(range(13))


def test_strings_ragged_and_sparse_values_cross_from_workers():
    strings = [b"\0" * 4096, b"ends\0", b"\xff\xfe"]
    ragged = fl.RaggedTensor.from_row_lengths([1, 2, 3], [2, 0, 1])
    sparse = fl.SparseTensor([[0, 1], [2, 0]], [5, 6], [3, 2])
    (batch,) = load(fl.Dataset.from_tensors((strings, ragged, sparse)), 2)
    assert batch[0].tolist() == strings
    assert [row.tolist() for row in batch[1].unbind()] == ragged.to_list()
    assert batch[2].to_dense().tolist() == sparse.to_dense().tolist()


def test_a_worker_may_have_worker_processes():
    dataset = fl.Dataset.range(8).map(lambda x: (x, os.getppid()), 1, executor="process").batch(2)
    numbers, parents = map(torch.cat, zip(*load(dataset, 2), strict=True))
    assert numbers.tolist() == list(range(8))
    assert len(set(parents.tolist()) - {os.getpid()}) == 2


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (3, False), (3, True)])
def test_a_stateful_data_loader_resumes_this_epoch_and_the_next(workers, persistent):
    kind = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader

    def build():
        return load(shuffled(), workers, kind, persistent_workers=persistent)

    first = build()
    lists(first)
    running = iter(first)
    lists(itertools.islice(running, 4))
    midway, rest = copy.deepcopy(first.state_dict()), lists(running)
    at_end, following = copy.deepcopy(first.state_dict()), lists(first)
    for state, epochs in [(midway, [rest, following]), (at_end, [following])]:
        second = build()
        second.load_state_dict(state)
        assert [lists(second) for _ in epochs] == epochs


@pytest.mark.parametrize("rows", [3, 5000])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_dict_of_many_columns_leaves_a_worker_as_it_was(rows, batch_size):
    columns = {f"column {n}": np.arange(4 * rows, dtype=kind) for n, kind in enumerate("ifdlh")}
    columns |= {"inner": {"flag": np.arange(4 * rows) % 2 == 0}, "wide": np.ones((4 * rows, 60))}
    dataset = fl.torch.IterableDataset(fl.Dataset.from_tensor_slices(columns).batch(rows))
    here, there = (
        list(torch.utils.data.DataLoader(dataset, batch_size=batch_size, num_workers=workers))
        for workers in (0, 1)
    )
    torch.testing.assert_close(there, here)
    assert type(there[0]) is type(there[0]["inner"]) is dict
    assert list(there[0]) == list(here[0])
