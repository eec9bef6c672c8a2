import sys
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from support.tables import contents, keys_of
from support.torch_ranks import on_ranks
from torch.distributed.checkpoint import state_dict as states

from feedline.tables import BloomAdmission, EmbeddingTable, FrozenTable, RowWiseAdagrad
from feedline.torch import EmbeddingBagCollection, ShardedTable

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback"),
    pytest.mark.skipif(torch.__version__ < "2.6", reason="needs a newer distributed checkpoint"),
]

__all__ = ["on_ranks"]


class Model(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        torch.manual_seed(0)
        items = kind(3, padding_idx=1)
        words = kind(5, key_dtype=bytes, optimizer=RowWiseAdagrad(0.1, 0.1))
        rare = kind(1, admission=BloomAdmission(2, 100))
        tables = {"seen": items, "words": words, "bought": items, "rare": rare, "one": kind(1)}
        self.bags, self.top = EmbeddingBagCollection(tables, "mean"), torch.nn.Linear(13, 1)

    def forward(self, numbers):
        ids = dict.fromkeys(["seen", "rare"], numbers)
        ids |= {"bought": numbers[:, 0] + 1, "one": numbers * 0}
        ids["words"] = keys_of(numbers.ravel(), bytes).reshape(numbers.shape)
        return self.top(self.bags(ids, concat=True))


def adam(model):
    return torch.optim.Adam(model.parameters(), 0.05, eps=1e-3)


def fit(model, optimizer, steps, rank=0, count=1):
    for step in steps:
        for part in np.random.default_rng(step).zipf(1.3, (2, 12, 3)) % 90:
            (model(np.split(part, count)[rank]) - 1).square().mean().backward()
        (handle,) = (each for name, each in model.named_parameters() if name.endswith("handle"))
        with pytest.raises(RuntimeError, match="scaled or zeroed"):
            torch.nn.utils.clip_grad_value_(handle, 0.1)
        assert torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5) > 0.5
        optimizer.step()
        optimizer.zero_grad()


def rows_of(bags):
    return [
        table.lookup(keys_of(range(92), table.key_dtype), insert=False)
        for table in bags.tables.values()
    ]


def wrapped(model, how, count):
    if how == "ddp":
        return torch.nn.parallel.DistributedDataParallel(model)
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (count,))
    if how == "fsdp-each":
        fully_shard(model.bags, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def run(rank, count, folder, hows, steps):
    results = []
    for how in hows:
        inner = Model(ShardedTable)
        model = wrapped(inner, how, count)
        optimizer = adam(model)

        def state(model=model, optimizer=optimizer):
            return dict(zip("mo", states.get_state_dict(model, optimizer), strict=True))

        if steps.start:
            dcp.load(saved := state(), checkpoint_id=folder / how)
            states.set_state_dict(
                model, optimizer, model_state_dict=saved["m"], optim_state_dict=saved["o"]
            )
        fit(model, optimizer, steps, rank, count)
        if how == "fsdp":
            dcp.async_save(state(), checkpoint_id=folder / how).result()
        else:
            dcp.save(state(), checkpoint_id=folder / how)
        results.append(rows_of(inner.bags))
    return results


def test_ddp_and_fsdp_match_one_process_and_resume_on_other_ranks(on_ranks, tmp_path):
    model = Model(EmbeddingTable)
    optimizer = adam(model)
    for count, steps in (2, range(2)), (3, range(2, 4)):
        fit(model, optimizer, steps)
        for results in on_ranks(count, run, tmp_path, ["ddp", "fsdp", "fsdp-each"], steps):
            for found in results:
                torch.testing.assert_close(found, rows_of(model.bags))
    lone = Model(EmbeddingTable)
    dcp.load({"m": lone}, checkpoint_id=tmp_path / "ddp")
    torch.testing.assert_close(rows_of(lone.bags), rows_of(model.bags))


def count_calls_and_export(rank, count, folder):
    calls = []
    for size in 1, 26:
        module = EmbeddingBagCollection({str(n): ShardedTable(2) for n in range(size)})
        with (
            mock.patch.object(dist, "all_to_all_single", wraps=dist.all_to_all_single) as sends,
            mock.patch.object(dist, "all_gather_object", wraps=dist.all_gather_object) as gathers,
        ):
            pooled = module(dict.fromkeys(module.tables, np.arange(30 * rank)))
            pooled["0" if rank else str(size - 1)].sum().backward()
            module.step()
        calls.append(sends.call_count + gathers.call_count)
    table = module.tables["0"]
    table.freeze(folder / "frozen")
    expected = table.lookup(np.arange(40), insert=False)
    np.testing.assert_array_equal(FrozenTable(folder / "frozen").lookup(np.arange(40)), expected)
    before = contents(table)
    states.set_model_state_dict(module, states.get_model_state_dict(module))
    assert contents(table) == before
    whole = states.get_model_state_dict(
        module, options=states.StateDictOptions(full_state_dict=True)
    )
    lone = EmbeddingBagCollection({name: EmbeddingTable(2) for name in module.tables})
    lone.load_state_dict(whole)
    np.testing.assert_array_equal(lone.tables["0"].lookup(np.arange(40), insert=False), expected)
    with pytest.raises(ValueError, match="one group"):
        EmbeddingBagCollection({"a": table, "b": EmbeddingTable(2)})({"a": [1], "b": [1]})
    return calls


def test_collective_calls_do_not_grow_with_the_tables(on_ranks, tmp_path):
    assert on_ranks(2, count_calls_and_export, tmp_path) == [[6, 6]] * 2
