"""Ranks from a `DeviceMesh`. This process plays each rank in turn, in a group that never talks."""

from contextlib import contextmanager

import pytest
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

import feedline as fl


@contextmanager
def as_rank(rank, size=8):
    dist.init_process_group("fake", rank=rank, world_size=size, store=FakeStore())
    try:
        yield
    finally:
        dist.destroy_process_group()


def mesh_of(**sizes):
    return init_device_mesh("cpu", tuple(sizes.values()), mesh_dim_names=tuple(sizes))


def first_batch(mesh, ds=None):
    ds = fl.Dataset.range(8).distribute(8) if ds is None else ds
    return next(iter(fl.torch.Loader(ds, mesh=mesh))).tolist()


@pytest.mark.parametrize(
    ("make", "shares"),
    [
        (lambda: mesh_of(pp=2, dp=2, tp=2), [0, 0, 1, 1, 0, 0, 1, 1]),
        (lambda: mesh_of(dp_replicate=2, dp_shard=2, cp=2), [0, 0, 1, 1, 2, 2, 3, 3]),
        (lambda: mesh_of(tensor_parallel=4, data_parallel=2, ep=1), [0, 1] * 4),
        (lambda: mesh_of(a=4, b=2)["a"], [0, 0, 1, 1, 2, 2, 3, 3]),
        (lambda: mesh_of(tp=8), [0] * 8),
        (lambda: DeviceMesh("cpu", list(range(8))), list(range(8))),
    ],
)
def test_model_parallel_peers_get_the_same_rows(make, shares):
    rows = 8 // len(set(shares))
    for rank, share in enumerate(shares):
        with as_rank(rank):
            assert first_batch(make()) == list(range(share * rows, (share + 1) * rows))


def test_all_that_follows_distribute_is_as_with_those_ranks_given():
    def build(*ranks):
        batches = fl.Dataset.range(20).shuffle(20, seed=0).distribute(4, *ranks)
        noisy = batches.random_map(lambda x, rng: x + rng.random(), seed=1).prefetch()
        return fl.Dataset.zip(noisy, batches).repeat(2)

    def lists(loader):
        return [[part.tolist() for part in step] for _ in range(2) for step in loader]

    with as_rank(5):
        found = lists(fl.torch.Loader(build(), mesh=mesh_of(dp=2, tp=4)))
        assert found == lists(fl.torch.Loader(build(1, 2), mesh=mesh_of(dp=2, tp=4)))
    assert found == lists(fl.torch.Loader(build(1, 2)))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_cache_after_distribute_holds_each_share_apart(tmp_path, in_file):
    with as_rank(5):
        ds = fl.Dataset.range(8).distribute(8).cache(str(tmp_path / "cache") * in_file)
        for _ in range(2):
            assert [x.tolist() for x in fl.torch.Loader(ds, mesh=mesh_of(dp=2, tp=4))] == [
                [4, 5, 6, 7]
            ]
            assert [x.tolist() for x in ds] == [[5]]


def test_a_mismatch_is_an_error():
    numbers = fl.Dataset.range(8)
    with as_rank(5):
        mesh = mesh_of(dp=2, tp=4)
        assert first_batch(mesh, numbers.shard(2, 1).batch(2)) == [1, 3]
        assert first_batch(mesh, numbers.shard(1, 0).batch(2)) == [0, 1]
        for ds, message in [
            (numbers.distribute(8, 5, 8), "takes share 5 of 8, but the mesh .* rank 1 of 2"),
            (numbers.distribute(8, 0, 1), "takes share 0 of 1"),
            (numbers.shard(8, 5).batch(2), "takes share 5 of 8"),
            (numbers.shard(2, 0).batch(2), "takes share 0 of 2"),
            (numbers.batch(2), "each would get every example"),
            (numbers.distribute(8).shuffle(2), "shuffle has no seed"),
            (numbers.random_map(lambda x, rng: rng.random()).distribute(8), "random_map has no"),
        ]:
            with pytest.raises(ValueError, match=message):
                first_batch(mesh, ds)


def test_a_mesh_that_does_not_tell_is_an_error():
    with as_rank(5):
        for mesh, message in [
            (mesh_of(dp=2, ep=4), "'ep' does not tell"),
            (mesh_of(dp_shard_cp=8), "'dp_shard_cp' does not tell"),
            (init_device_mesh("cpu", (2, 4)), "'' does not tell"),
            (mesh_of(dp=2, tp=4)["tp"], "only the model-parallel dimensions tp"),
            (DeviceMesh("cpu", [0, 1]), "rank 5 is not in the mesh"),
        ]:
            with pytest.raises(ValueError, match=message):
                first_batch(mesh)
    with pytest.raises(TypeError, match="must be a DeviceMesh"):
        first_batch((0, 2))
