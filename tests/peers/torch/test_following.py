"""A table with no optimizer of its own learns as a dense one does, or refuses."""

import copy
import functools
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

import feedline as fl

IDS = torch.tensor([3, 0, 1, 2, 3])
OPTIMIZERS = {
    "sgd": functools.partial(torch.optim.SGD, weight_decay=0.1, maximize=True),
    "adagrad": functools.partial(torch.optim.Adagrad, lr_decay=0.1, initial_accumulator_value=0.5),
    "adam": functools.partial(torch.optim.Adam, betas=(0.8, 0.9), eps=0.01, weight_decay=0.1),
    "adamw": functools.partial(torch.optim.AdamW, weight_decay=0.2),
}


def twins():
    module, dense = fl.torch.Embedding(2), torch.nn.Embedding(4, 2)
    module.table.assign(np.arange(4), dense.weight.detach())
    return module, dense


def train(module, optimizer, steps, forward=None):
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
    for _ in range(steps):
        optimizer.zero_grad()
        (forward or module)(IDS).sub(1).square().sum().backward()
        optimizer.step()
        schedule.step()


def assert_alike(module, dense):
    np.testing.assert_allclose(module.table.export().rows, dense.weight.detach(), 1e-4, 1e-5)


@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_it_follows_the_optimizer_and_its_schedule_through_saves(make, tmp_path):
    module, dense = twins()
    module.table.save(tmp_path / "full")
    for each in module, dense:
        train(each, make(each.parameters(), lr=0.1), 6)
    assert_alike(module, dense)
    module.table.save(tmp_path / "next", incremental=True)
    loaded = fl.tables.EmbeddingTable.load(tmp_path / "full", tmp_path / "next")
    fl.testing.assert_equal(loaded.state_dict(), module.table.state_dict())
    resumed = fl.torch.Embedding(loaded)
    train(resumed, make(resumed.parameters(), lr=0.0), 2)
    assert_alike(resumed, dense)


@pytest.mark.parametrize(
    "make", [torch.optim.RMSprop, functools.partial(torch.optim.SGD, momentum=0.9)]
)
def test_another_optimizer_is_refused_unless_the_table_has_its_own(make):
    module, dense = twins()
    with pytest.raises(RuntimeError, match="cannot follow"):
        train(module, make(module.parameters()), 1)
    assert_alike(module, dense)
    module.table.learning_rate = 0.25
    train(module, make(module.parameters()), 1)
    train(dense, torch.optim.SGD(dense.parameters(), 0.25), 1)
    assert_alike(module, dense)


def test_modules_that_share_a_table_make_one_step():
    module, dense = twins()
    both = torch.nn.ModuleList([module, fl.torch.Embedding(module.table)])
    train(both, torch.optim.Adam(both.parameters(), 0.1), 3, lambda i: both[0](i) + both[1](i))
    train(dense, torch.optim.Adam(dense.parameters(), 0.1), 3, lambda i: 2 * dense(i))
    assert_alike(module, dense)


def by_grad(module, ids):
    return torch.autograd.grad(module(ids).sum(), module.handle)[0]


def by_backward(module, ids):
    module.zero_grad()
    module(ids).sum().backward()
    return module.handle.grad.clone()


@pytest.mark.parametrize(
    ("gradient", "assign"),
    [
        (by_grad, lambda handle, total: setattr(handle, "grad", total)),
        (by_backward, lambda handle, total: setattr(handle, "grad", total)),
        (by_backward, lambda handle, total: handle.grad.data.copy_(total)),
        (by_backward, lambda handle, total: setattr(handle.grad, "data", total)),
    ],
)
def test_gradients_that_are_combined_by_hand_are_refused(gradient, assign):
    module, dense = twins()
    assign(module.handle, gradient(module, IDS[:1]) + gradient(module, IDS[1:2]))
    with pytest.raises(RuntimeError, match="several passes"):
        module.step()
    assert_alike(module, dense)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_lookup_inside_an_activation_checkpoint_counts_once(reentrant):
    plain, saving = fl.torch.Embedding(2), fl.torch.Embedding(2)
    scale = torch.ones((), requires_grad=True)

    def forward(ids):
        return checkpoint(lambda s: saving(ids) * s, scale, use_reentrant=reentrant)

    train(plain, torch.optim.SGD(plain.parameters(), 0.1), 2)
    train(saving, torch.optim.SGD(saving.parameters(), 0.1), 2, forward)
    fl.testing.assert_equal(saving.state_dict(), plain.state_dict())


def test_an_averaged_copy_does_not_answer_with_stale_rows():
    module, _ = twins()
    frozen, averaged = copy.deepcopy(module), torch.optim.swa_utils.AveragedModel(module)
    before = module(IDS).detach()
    train(module, torch.optim.SGD(module.parameters(), 0.1), 1)
    averaged.update_parameters(module)
    assert torch.equal(frozen(IDS), before)
    with pytest.raises(RuntimeError, match="cannot be averaged"):
        averaged(IDS)
    averaged.module.table = module.table
    assert torch.equal(averaged(IDS), module(IDS))


@pytest.mark.parametrize("keys", [[5, -1, 9], [b"b", b"", b"a"]])
def test_equal_tables_have_equal_states(keys):
    tables = [fl.tables.EmbeddingTable(2, key_dtype=type(keys[0])) for _ in range(2)]
    tables[0].lookup(keys)
    tables[1].lookup(keys[::-1])
    fl.testing.assert_equal(tables[0].state_dict(), tables[1].state_dict())


def test_asking_for_a_type_adds_no_keys():
    table = fl.tables.EmbeddingTable(2)
    assert fl.Dataset.range(3).map(table.lookup).element_spec.shape == (2,)
    assert not len(table)


def on_two_ranks(folder, code):
    start = (
        "import sys, torch, torch.distributed as dist, feedline as fl\n"
        "folder, rank = sys.argv[1], int(sys.argv[2])\n"
        "dist.init_process_group('gloo', f'file://{folder}/meet', rank=rank, world_size=2)\n"
    )
    command = [sys.executable, "-c", start + code, str(folder)]
    ranks = [subprocess.Popen([*command, r], stderr=subprocess.PIPE, text=True) for r in "01"]
    return [(rank.communicate()[1], rank.returncode) for rank in ranks]


def test_a_distributed_checkpoint_holds_every_shard(tmp_path):
    formats = pytest.importorskip("torch.distributed.checkpoint.format_utils")
    code = (
        "import torch.distributed.checkpoint as dcp\n"
        "model = fl.torch.Embedding(fl.torch.ShardedTable(2))\n"
        "model(torch.arange(50))\n"
        "dcp.save({'model': model}, checkpoint_id=f'{folder}/saved')\n"
        "dcp.load({'model': model}, checkpoint_id=f'{folder}/saved')\n"
        "assert model.table.total_size() == 50\n"
        "dist.barrier()\n"
        "dist.destroy_process_group()\n"
    )
    for errors, status in on_two_ranks(tmp_path, code):
        assert status == 0, errors
    formats.dcp_to_torch_save(tmp_path / "saved", tmp_path / "whole.pt")
    module = fl.torch.Embedding(2)
    module.load_state_dict(torch.load(tmp_path / "whole.pt")["model"])
    assert module.table.export().keys.tolist() == list(range(50))


@pytest.mark.parametrize(
    ("seed", "alone", "cause"),
    [
        ("0", "list(ds)", "is in epoch"),
        ("rank", "None", "other seeds"),
        ("0", "next(iter(ds))", ""),
    ],
)
def test_ranks_that_disagree_on_an_epoch_fail(tmp_path, seed, alone, cause):
    code = (
        f"ds = fl.Dataset.range(100).global_shuffle({seed}).distribute(10)\n"
        f"rank or {alone}\n"
        "dist.barrier()\n"
        "for epoch in range(2):\n"
        "    for batch in ds:\n"
        "        dist.barrier()\n"
    )
    errors, statuses = zip(*on_two_ranks(tmp_path, code), strict=True)
    assert cause in "".join(errors)
    assert any(statuses) == bool(cause)


def test_a_new_optimizer_starts_with_no_moments():
    module, dense = twins()
    for each in module, dense, module, dense:
        train(each, torch.optim.Adam(each.parameters(), lr=0.3), 3)
    assert_alike(module, dense)
