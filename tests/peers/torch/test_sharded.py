"""Each group of ranks is a set of processes that talk over gloo on loopback."""

import functools
import os
import sys

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support.tables import batch, check_fixture, contents, fill_fixture, train
from support.torch_ranks import on_ranks
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

from feedline.errors import CheckpointError
from feedline.tables import (
    FTRL,
    SGD,
    Adagrad,
    Adam,
    BloomAdmission,
    CountAdmission,
    EmbeddingTable,
    container,
)
from feedline.torch import Embedding, ShardedTable

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")

__all__ = ["on_ranks"]

OPTIONS = {
    "plain": {"optimizer": Adam(0.1)},
    "strings": {"optimizer": Adagrad(0.1), "admission": CountAdmission(2), "key_dtype": bytes},
    "bloom": {"optimizer": FTRL(0.1), "admission": BloomAdmission(2, 100)},
}
SETTINGS = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


def own_part(rank, count):
    """Uneven parts of a batch; of three ranks, the second gets no ids."""
    bounds = {2: [0, 45, 60], 3: [0, 20, 20, 60]}[count]
    return slice(bounds[rank], bounds[rank + 1])


def train_and_save(rank, count, options, folder):
    table, results = ShardedTable(3, **options), []
    for step in range(6):
        results += train(table, [step], own_part(rank, count))
        if step >= 3:
            table.save(folder / ("full" if step < 5 else "next"), incremental=step == 5, extra=rank)
    assert table.total_size() > len(table) > 0
    return results, contents(table)


def load_and_train(rank, count, paths):
    table = ShardedTable.load(*paths)
    results = train(table, range(6, 10), own_part(rank, count))
    table.save(paths[0].parent / "last", incremental=True)
    return results, contents(table)


def assert_acts_as(table, steps, ranks):
    for step, (rows, evicted) in enumerate(train(table, steps)):
        assert b"".join(results[step][0] for results, _ in ranks) == rows
        assert all(results[step][1] == evicted for results, _ in ranks)
    assert sum(len(shard) for _, shard in ranks) == len(table)
    assert {key: row for _, shard in ranks for key, row in shard.items()} == contents(table)


@SETTINGS
def test_same_bits_as_one_process_and_on_other_numbers_of_ranks(on_ranks, tmp_path, options):
    single, paths = EmbeddingTable(3, **options), [tmp_path / "full", tmp_path / "next"]
    assert_acts_as(single, range(6), on_ranks(2, train_and_save, options, tmp_path))
    assert len(list(tmp_path.iterdir())) == 6, "the replaced save's shard files are gone"
    assert EmbeddingTable.load(*paths).extra == [0, 1]
    assert_acts_as(single, range(6, 10), on_ranks(3, load_and_train, paths))
    assert contents(EmbeddingTable.load(*paths, tmp_path / "last")) == contents(single)


def test_a_save_of_one_process_loads_on_ranks(on_ranks, tmp_path):
    single = EmbeddingTable(3, **OPTIONS["bloom"])
    train(single, range(6))
    single.save(tmp_path / "full")
    assert_acts_as(single, range(6, 10), on_ranks(2, load_and_train, [tmp_path / "full"]))


def write_fixture(rank, count, folder):
    """Makes the `v1-bytes-*` files of tests/tables/fixtures, on two ranks."""
    fill_fixture("v1-bytes", ShardedTable, folder, slice(0 if rank else None))


def test_the_stored_fixture_can_be_made_anew(on_ranks, tmp_path):
    on_ranks(2, write_fixture, tmp_path)
    check_fixture("v1-bytes", tmp_path)


def fit(table, part, wrap=lambda model: model):
    torch.manual_seed(0)
    model = wrap(torch.nn.Sequential(Embedding(table), torch.nn.Linear(3, 3)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    norms = []
    for step in range(6):
        ids, targets = (torch.from_numpy(array[part]) for array in batch(step, table))
        torch.nn.functional.mse_loss(model(ids), targets).backward()
        if step % 3:
            norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 0.2).item())
            optimizer.step()
            optimizer.zero_grad()
    return table.lookup(np.arange(500), insert=False), norms


def parallel(hook, model):
    wrapped = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if hook:
        wrapped.register_comm_hook(None, hook)
    return wrapped


def fit_in_parallel(rank, count):
    part = slice(rank * 60 // count, (rank + 1) * 60 // count)
    return [
        fit(ShardedTable(3, optimizer=Adagrad(0.5, 0.1)), part, functools.partial(parallel, hook))
        for hook in (None, fp16_compress_hook)
    ]


def test_a_model_under_ddp_matches_one_process(on_ranks):
    expected_rows, expected_norms = fit(EmbeddingTable(3, optimizer=Adagrad(0.5, 0.1)), slice(None))
    for results in on_ranks(3, fit_in_parallel):
        for (rows, norms), error in zip(results, [1e-6, 1e-3], strict=True):
            np.testing.assert_allclose(rows, expected_rows, atol=error)
            np.testing.assert_allclose(norms, expected_norms, atol=error)


def step_own_tables(rank, count):
    results = []
    for size in (1.0, 2.0**-40):
        module = Embedding(EmbeddingTable(1, init_scale=0, optimizer=SGD(1 / size)))
        model = parallel(fp16_compress_hook, module)
        (model([7]).sum() * size * (rank + 1)).backward()
        norm = module.handle.grad.item()
        module.step()
        results.append((module.table.lookup(7).item(), norm))
    return results


def test_tables_that_differ_by_rank_keep_their_gradients_and_agree_on_the_norm(on_ranks):
    first, second = on_ranks(2, step_own_tables)
    assert [row for row, _ in first + second] == [-1, -1, -2, -2]
    assert first[0][1] == second[0][1] == 1.5


def make_mistakes(rank, count, folder):
    with pytest.raises(ValueError, match="settings"):
        ShardedTable(3, seed=rank)
    with pytest.raises(RuntimeError, match="ShardedTable"):
        Embedding(3)([1])
    table = ShardedTable(3)
    table.assign(np.arange(20), np.full((20, 3), rank))
    assert table.remove([rank, 5]) == 3
    assert table.contains([0, 2]).tolist() == [False, True]
    assert table.lookup(2).tolist() == [1, 1, 1]
    states = [None] * count
    dist.all_gather_object(states, table.state_dict())
    table.load_state_dict(states[rank])
    with pytest.raises(CheckpointError, match=f"holds shard {1 - rank} of 2"):
        table.load_state_dict(states[1 - rank])
    table.save(folder / "saved")
    with pytest.raises(CheckpointError, match="extra"):
        table.save(folder / "saved", extra=object() if rank else None)
    with pytest.raises(CheckpointError, match="all of them share"):
        table.save(folder / ("elsewhere/saved" if rank else "saved"))
    (folder / "taken").mkdir(exist_ok=True)
    with pytest.raises((OSError, CheckpointError), match="directory"):
        table.save(folder / "taken")  # Only the last write fails, as it may on a full disk.
    assert ShardedTable.load(folder / "saved").total_size() == 17
    dist.barrier()
    if rank:
        (shard,) = folder.glob("saved.*00001-of-00002")
        with pytest.raises(CheckpointError, match="one shard"):
            EmbeddingTable.load(shard)
        shard.unlink()
    with pytest.raises(CheckpointError, match=r"00001-of-00002: .*No such file"):
        ShardedTable.load(folder / "saved")


def test_a_failure_on_one_rank_is_an_error_on_all(on_ranks, tmp_path):
    on_ranks(2, make_mistakes, tmp_path)
    left = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert len(left - {"saved.unfinished"}) == 2


def die_while_saving(rank, count, folder):
    table = ShardedTable(3)
    table.lookup(np.arange(20))
    table.save(folder / "saved")
    if rank == 0:
        (folder / "saved").rename(folder / "backup")
    else:
        container.write = lambda *_: os._exit(1)
    table.save(folder / "saved")


def test_the_next_save_deletes_only_the_files_of_a_killed_one(on_ranks, tmp_path):
    with pytest.raises(RuntimeError):
        on_ranks(2, die_while_saving, tmp_path)
    assert len(list(tmp_path.iterdir())) > 4
    EmbeddingTable(3).save(tmp_path / "saved")
    assert len(list(tmp_path.iterdir())) == 4
    assert len(EmbeddingTable.load(tmp_path / "backup")) == 20
