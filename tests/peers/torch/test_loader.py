"""`fl.torch.Loader` in one process."""

import collections
import gc
import io
import itertools
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
from support.clock import CLOCK
from support.pipelines import events, failing_at

import feedline as fl
from feedline.torch import Loader, Ragged
from feedline.torch.tensors import to_tensors

READING_AHEAD = pytest.mark.parametrize("prefetch", [0, 3])


def batches():
    return fl.Dataset.range(22).shuffle(8, seed=0).batch(4).prefetch()


def lists(loader):
    return [batch.tolist() for batch in loader]


def only(element, **options):
    return next(iter(Loader(fl.Dataset.range(1).map(lambda _: element), **options)))


def made_by(make):
    """A function's new value through a loader. One that it keeps would be copied."""
    return next(iter(Loader(fl.Dataset.range(1).map(lambda _: make()))))


def address(array):
    return array.__array_interface__["data"][0]


def saved(loader):
    file = io.BytesIO()
    torch.save({"input": loader.state_dict()}, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)["input"]


@pytest.mark.parametrize(
    "dtype",
    [
        *map(np.dtype, "?bBhHiIlLefdFD"),
        np.dtype(ml_dtypes.bfloat16),
        np.dtype(ml_dtypes.float8_e5m2),
    ],
    ids=str,
)
def test_arrays_become_tensors_without_a_copy(dtype):
    if not hasattr(torch, dtype.name):
        pytest.skip("this PyTorch lacks the type")
    array = np.arange(6).reshape(2, 3).astype(dtype)
    addresses = []

    def make():
        new = array.copy()
        addresses.append(address(new))
        return new, new[0, 1]

    tensor, scalar = made_by(make)
    assert str(tensor.dtype) == f"torch.{dtype.name}"
    assert [tensor.data_ptr()] == addresses
    assert tensor.tolist() == array.tolist()
    assert (scalar.shape, scalar.dtype, scalar.item()) == ((), tensor.dtype, 1)


def test_unsigned_integers_become_tensors_in_any_release():
    for dtype in np.uint16, np.uint32:
        largest = np.full(2, np.iinfo(dtype).max, dtype)
        assert only(largest).numpy().tolist() == largest.tolist()


def test_layouts_that_pytorch_cannot_share_are_copied():
    fields = np.array([(1, 2), (3, 4)], [("a", "i1"), ("b", "i4")])
    for array in (np.arange(4)[::-1], np.arange(4, dtype=">i4"), fields["b"], np.zeros((0, 2))):
        assert only(array).tolist() == array.tolist()


def test_ragged_and_sparse_values_share_memory_too():
    ragged = fl.RaggedTensor.from_row_lengths(np.arange(5.0), [2, 0, 3])
    sparse = fl.SparseTensor([[0, 1], [2, 0]], [5, 6], [3, 2])
    deep = fl.RaggedTensor.from_row_lengths(ragged, [1, 2])
    jagged, coo, outer, empty = to_tensors((ragged, sparse, deep, ragged[:0]))
    assert [row.tolist() for row in jagged.unbind()] == ragged.to_list()
    assert jagged.values().data_ptr() == address(ragged.values)
    assert jagged.offsets().data_ptr() == address(ragged.row_splits)
    assert torch.__version__ < "2.6" or jagged.to_padded_tensor(0).shape == (3, 3)
    assert coo.to_dense().tolist() == sparse.to_dense().tolist()
    assert coo._values().data_ptr() == address(sparse.values)
    assert coo._indices().data_ptr() == address(sparse.indices)
    assert type(outer) is Ragged
    assert (outer.values.is_nested, outer.row_splits.tolist()) == (True, [0, 1, 3])
    assert empty.size(0) == 0


def test_containers_are_kept_and_other_values_pass_through():
    Pair = collections.namedtuple("Pair", "strings others")
    strings = np.array([b"\0" * 4096, b"a\0", b"\xff"], object)
    words = fl.RaggedTensor.from_row_lengths(strings, [1, 2])
    others = {"one": b"x", "day": np.datetime64("2020-01-01"), "none": None, "set": {1}}
    pair = only(Pair((strings, words), others), device="cpu")
    assert type(pair) is Pair
    assert pair.strings[0].tolist() == strings.tolist()
    assert pair.strings[1].to_list() == words.to_list()
    assert pair.others == others


def test_editing_a_tensor_leaves_the_source_alone():
    loader = Loader(fl.Dataset.from_tensors(np.zeros(2)).cache())
    next(iter(loader)).add_(1)
    assert lists(loader) == [[0, 0]]


def test_tensors_go_to_the_device():
    moved = only({"array": np.zeros(2), "tensor": torch.zeros(2)}, device="meta", pin_memory=True)
    assert [tensor.device.type for tensor in moved.values()] == ["meta", "meta"]


def test_pytorch_s_default_device_is_ignored():
    with torch.device("meta"):
        element = only(
            (np.zeros(2), fl.RaggedTensor([1], [0, 1]), fl.SparseTensor([[0]], [1], [2]))
        )
    assert all(tensor.is_cpu for tensor in element)


@pytest.mark.parametrize("device", [None, "meta"])
def test_a_sparse_index_out_of_bounds_never_reaches_a_device(device):
    with pytest.raises(ValueError, match=r"index \[2\] is outside"):
        only(fl.SparseTensor(np.array([[2]]), np.ones(1), np.array([2])), device=device)


def test_a_loader_dropped_near_its_end_frees_what_it_read_ahead():
    gc.disable()
    try:
        running = iter(Loader(fl.Dataset.range(2), prefetch=3))
        next(running)
        running = weakref.ref(running)
        assert running() is None
    finally:
        gc.enable()


@READING_AHEAD
def test_a_loop_over_epochs_resumes_from_every_point(prefetch):
    def train(loader):
        """Yields each batch, and None before the first and after each epoch."""
        yield None
        for _ in range(loader.epoch, 3):
            for batch in loader:
                yield loader.epoch, batch.tolist()
            yield None

    unbroken = Loader(batches(), prefetch=prefetch)
    steps, states = zip(*[(step, saved(unbroken)) for step in train(unbroken)], strict=True)
    dataset = batches()
    assert [*filter(None, steps)] == [(n, batch) for n in range(3) for batch in lists(dataset)]
    for place, state in enumerate(states):
        loader = Loader(batches(), prefetch=2)
        loader.state_dict()  # As torch.distributed.checkpoint does before it loads.
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        assert tuple(train(loader))[1:] == steps[place + 1 :]


@READING_AHEAD
def test_unseeded_order_survives_a_break_and_a_load_into_a_running_loop(prefetch):
    def build():
        return Loader(fl.Dataset.range(50).shuffle(50).batch(5), prefetch=prefetch)

    first, second = build(), build()
    running = iter(first)
    next(running)
    state, rest, following = first.state_dict(), lists(running), lists(first)
    running = iter(second)
    lists(itertools.islice(running, 4))
    second.load_state_dict(state)
    assert (lists(running), lists(second)) == (rest, following)

    next(iter(second))
    assert (len(lists(second)), len(second), second.epoch) == (10, 10, 3)


@READING_AHEAD
def test_errors_come_at_their_place(prefetch):
    loader = Loader(fl.Dataset.range(5).map(failing_at(2)), prefetch=prefetch)
    assert events(loader) == [0, 1, KeyError, 3, 4]
    running = iter(loader)
    next(running)
    loader.load_state_dict(loader.state_dict())
    assert events(loader) == [1, KeyError, 3, 4]


def test_closing_keeps_the_state():
    loader, resumed = Loader(batches(), prefetch=3), Loader(batches())
    next(iter(loader))
    loader.close()
    assert "shuffle" in str(loader.stats())
    resumed.load_state_dict(loader.state_dict())
    assert lists(resumed) == lists(batches())[1:]


@READING_AHEAD
def test_closing_ends_the_loop_but_not_its_epoch(prefetch):
    loader, resumed = Loader(batches(), prefetch=prefetch), Loader(batches())
    for _ in loader:
        loader.close()
    resumed.load_state_dict(saved(loader))
    assert (resumed.epoch, lists(resumed)) == (0, lists(batches())[1:])


def test_closing_before_a_loop_loses_nothing():
    dataset, loader = batches(), Loader(batches())
    first, second = lists(dataset), lists(dataset)
    next(iter(loader))
    loader.load_state_dict(saved(loader))
    loader.close()
    assert lists(loader) == first[1:]
    saved(loader)
    loader.close()
    assert lists(loader) == second


def test_saving_after_an_epoch_keeps_its_statistics():
    loader = Loader(batches())
    lists(loader)
    saved(loader)
    assert [stage.elements for stage in loader.stats()] == [22, 22, 6, 6]


def test_a_load_reaches_a_loop_that_has_ended():
    loader = Loader(batches())
    running = iter(loader)
    next(running)
    state, rest = saved(loader), lists(running)
    loader.load_state_dict(state)
    assert lists(running) == rest


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    loader = Loader(batches())
    ((key, text),) = loader.state_dict().items()
    other = Loader(fl.Dataset.range(3)).state_dict()
    for state in ({}, None, {key: text[:-8]}, {key: 5}, other, iter(batches()).state_dict()):
        with pytest.raises(fl.CheckpointError):
            loader.load_state_dict(state)
    assert lists(loader) == lists(batches())


def test_only_a_distributed_pipeline_moves_between_ranks(monkeypatch):
    def loader(finish, rank, size):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(size))
        return Loader(finish(fl.Dataset.range(24), rank, size))

    for finish in (
        lambda ds, rank, size: ds.filter(lambda x: x % size == rank),
        lambda ds, rank, size: ds.distribute(12, rank, size).unbatch(),
    ):
        state = loader(finish, 1, 4).state_dict()
        with pytest.raises(fl.CheckpointError, match="rank 1 of 4, and this is rank 1 of 2"):
            loader(finish, 1, 2).load_state_dict(state)


def test_a_state_of_version_1_loads():
    loader = Loader(fl.Dataset.range(6).shuffle(6, seed=0).distribute(2, 0, 1))
    loader.load_state_dict(
        {
            "all_ranks": (
                "lQEBAAGHpmZvcm1hdLFmZWVkbGluZS5pdGVyYXRvcqd2ZXJzaW9uAaRwbGFu2X9yYW5nZShzdGFydD0w"
                "LCBzdGVwPTEsIGxlbmd0aD02LCBkdHlwZV9uYW1lPSdpbnQ2NCcpCnNodWZmbGUoYnVmZmVyX3NpemU9"
                "Niwgc2VlZD0wKQpkaXN0cmlidXRlKGJhdGNoX3NpemU9MiwgcmVtYWluZGVyPSdzaG9ydCcppWZpbGVz"
                "xACpZGVsaXZlcmVkAahwb3NpdGlvbsRceAGbNOFIzKSJkxgYm5YWlySmp65KySwuKcpMKi1JXZqZV1Ba"
                "0gIRX16cUZqWlgMVhCpeWpSYl566oiC/OLMkMz+PbWlKUWJ5HtOSjNSclElTGFiZmA8AAD6YKZyoY2hl"
                "Y2tzdW3EEOCMUJ1OiqslsRupqC8Mm/8="
            )
        }
    )
    assert (loader.epoch, lists(loader)) == (1, [[2, 5], [3, 0]])


def test_set_epoch_chooses_the_order_and_keeps_a_position_restored_in_it():
    epochs = [lists(batches().iterator(epoch)) for epoch in range(4)]
    loader, resumed = Loader(batches()), Loader(batches())
    for epoch in (2, 2, 0):
        loader.set_epoch(epoch)
        assert (loader.epoch, lists(loader)) == (epoch, epochs[epoch])
    next(iter(loader))
    resumed.load_state_dict(saved(loader))
    next(iter(resumed))
    resumed.set_epoch(1)
    assert [lists(resumed), lists(resumed)] == [epochs[1][1:], epochs[2]]
    resumed.load_state_dict(saved(loader))
    resumed.set_epoch(3)
    assert lists(resumed) == epochs[3]


def test_the_wait_adds_up_over_epochs_and_leaves_out_the_step(made_up_time):
    def slow(number):
        CLOCK.spend(0.25)
        return number

    loader = Loader(fl.Dataset.range(4).map(slow).batch(2))
    assert loader.waited_seconds == 0
    for _ in range(2):
        for _ in loader:
            CLOCK.spend(10)
    assert loader.waited_seconds == pytest.approx(2, abs=0.1)


def test_a_rank_takes_its_own_from_the_states_of_all(monkeypatch):
    def loader(rank):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        return Loader(fl.Dataset.range(6).shard(2, rank))

    states = []
    for rank in range(2):
        next(iter(saving := loader(rank)))
        states.append(saving.state_dict())
    for given in states, states[0] | states[1]:
        (resumed := loader(1)).load_state_dict(given)
        assert lists(resumed) == [3, 5]
    with pytest.raises(fl.CheckpointError, match="index=0"):
        loader(1).load_state_dict(states[:1])


def test_it_resumes_at_the_same_points_as_a_stateful_data_loader():
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader

    def resumed(make, calls):
        saving, loading = make(), make()
        running = iter(saving)
        for _ in range(calls):
            next(running, None)
        loading.load_state_dict(pickle.loads(pickle.dumps(saving.state_dict())))
        return len(loading), lists(loading), lists(loading)

    for calls in range(5):
        expected = resumed(lambda: stateful(range(5), batch_size=2), calls)
        assert resumed(lambda: Loader(fl.Dataset.range(5).batch(2)), calls) == expected


def test_a_loader_of_lanes_has_a_key_for_each_and_takes_a_new_recipe_and_workers():
    def loader(names, rank, size, workers=0):
        sources = {name: fl.Dataset.range(ord(name) * 100, ord(name) * 100 + 40) for name in names}
        mixture = fl.Dataset.sample_from_datasets(sources, seed=0).repeat().lanes(4)
        return fl.torch.Loader(mixture.distribute(8, rank, size), workers=workers)

    old = [loader("ab", rank, 2) for rank in range(2)]
    seen = [next(loop).tolist() for loop in map(iter, old) for _ in range(2)]
    states = [each.state_dict() for each in old]
    assert list(states[1]) == ["all_ranks", "lane_2", "lane_3"]
    new = loader("b", 0, 1, workers=2)
    with pytest.raises(fl.CheckpointError, match="runs lane 2"):
        new.load_state_dict(states[0], strict=False)
    assert new.load_state_dict(states, strict=False) == (["b"], [], ["a"])
    later = next(iter(new)).tolist()
    new.close()
    assert {number // 100 for number in later} == {ord("b")}
    assert not set(later) & {number for batch in seen for number in batch}
