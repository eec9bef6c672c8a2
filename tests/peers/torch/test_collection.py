import copy

import numpy as np
import pytest
import torch
from support.tables import contents
from torch.utils.checkpoint import checkpoint

import feedline as fl
from feedline.tables import SGD, Adagrad, EmbeddingTable, FrozenTable
from feedline.torch import Embedding, EmbeddingBag, EmbeddingBagCollection


def dense_twin(table, mode):
    rows = torch.from_numpy(copy.deepcopy(table).lookup(np.arange(20)))
    return torch.nn.EmbeddingBag.from_pretrained(
        rows, False, mode=mode, padding_idx=table.padding_idx
    )


@pytest.mark.parametrize("concat", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_trains_like_pytorchs_bags(mode, concat):
    shared, other = EmbeddingTable(3, init_scale=1, padding_idx=4), EmbeddingTable(17, seed=1)
    ours = EmbeddingBagCollection({"a": shared, "b": other, "c": shared}, mode)
    twins = torch.nn.ModuleList([dense_twin(shared, mode), dense_twin(other, mode)])

    def pooled(ids):
        result = ours(ids, concat=concat)
        return result if concat else torch.cat(list(result.values()), 1)

    def expected(ids):
        return torch.cat([twins[0](ids["a"]), twins[1](ids["b"][:, None]), twins[0](ids["c"])], 1)

    for module, forward in (ours, pooled), (twins, expected):
        optimizer = torch.optim.Adagrad(module.parameters(), 0.1, initial_accumulator_value=0.1)
        torch.manual_seed(0)
        for step in range(6):
            shapes = {"a": (9, 2), "b": (9,), "c": (9, 3), "label": (9,)}
            ids = {name: torch.randint(20, shape) for name, shape in shapes.items()}
            forward(ids).sin().sum().backward()
            if step % 2:
                torch.nn.utils.clip_grad_norm_(module.parameters(), 2)
                optimizer.step()
                optimizer.zero_grad()
    assert shared.clock == 6
    assert 4 not in shared
    torch.testing.assert_close(pooled(ids), expected(ids))


def test_takes_a_loaders_columns_and_weights():
    ids = {
        "items": fl.RaggedTensor.constant([[1, 2**62], [], [0, 1, 1]]),
        "words": fl.RaggedTensor.constant([[b"a"], [b"", b"b"], []]),
        "site": np.array([b"x", b"y", b"x"], object),
    }
    words = EmbeddingTable(2, key_dtype=bytes, padding_idx="")
    tables = {"items": EmbeddingTable(3, padding_idx=0), "words": words, "site": words}
    module = EmbeddingBagCollection(tables, {"items": "sqrtn", "words": "mean", "site": "sum"})
    batch = next(iter(fl.torch.Loader(fl.Dataset.from_tensors(ids))))
    weights = torch.arange(1.0, 6.0, requires_grad=True)
    for given in weights.detach(), weights:
        pooled = module(batch, {"items": given}, concat=True)
        expected = [
            tables["items"].lookup_pooled(ids["items"], "sqrtn", [1, 2, 3, 4, 5]),
            words.lookup([b"a", b"b", b""]),
            words.lookup(ids["site"]),
        ]
        np.testing.assert_allclose(pooled.detach(), np.concatenate(expected, 1), atol=1e-7)
    pooled.sum().backward()
    assert weights.grad.bool().tolist() == [True, True, False, True, True]


def test_a_table_whose_result_is_unused_takes_no_step():
    tables = {name: EmbeddingTable(1, init_scale=0) for name in ("a", "a.b")}
    module = EmbeddingBagCollection(tables)
    module({"a": [1], "a.b": [1]})["a"].sum().backward()
    torch.optim.AdamW(module.parameters(), 1).step()
    assert [table._store.updates for table in tables.values()] == [1, 0]
    fresh = EmbeddingBagCollection({name: EmbeddingTable(1) for name in tables})
    fresh.load_state_dict(module.state_dict())
    assert [*map(contents, fresh.tables.values())] == [*map(contents, tables.values())]


def test_mistakes_name_the_feature():
    module = EmbeddingBagCollection({"a": EmbeddingTable(1), "b": EmbeddingTable(1)})
    with pytest.raises(KeyError, match="'b'"):
        module({"a": [1]})
    with pytest.raises(TypeError, match=r"'b'.*int64"):
        module({"a": [1], "b": ["x"]})
    with pytest.raises(ValueError, match="as many bags"):
        module({"a": [1], "b": [1, 2]}, concat=True)
    with pytest.raises(ValueError, match="no such features"):
        module({"a": [1], "b": [1]}, {"c": [1.0]})
    assert not len(module.tables["a"])


@pytest.mark.parametrize("how", ["step", "call", "model", "checkpoint"])
def test_compiling_and_checkpointing_change_nothing(how):
    results = []
    for is_plain in True, False:
        module = EmbeddingBagCollection({"a": EmbeddingTable(2), "b": EmbeddingTable(3)})
        optimizer = torch.optim.Adam(module.parameters(), 0.1)

        def loss(ids, module=module):
            return module({"a": ids, "b": ids + 1}, concat=True).sin().sum()

        forward, step = loss, optimizer.step
        if is_plain:
            pass
        elif how == "checkpoint":
            forward = lambda ids, loss=loss: checkpoint(loss, ids, use_reentrant=False)  # noqa: E731
        elif how == "model":
            forward = torch.compile(loss, backend="aot_eager")
        else:
            step = torch.compile(step if how == "step" else lambda s=step: s(), backend="aot_eager")
        for number in range(3):
            optimizer.zero_grad()
            forward(torch.arange(4) + number).backward()
            step()
        results.append([contents(table) for table in module.tables.values()])
    assert results[0] == results[1]


def test_states_with_a_scalar_handle_load():
    module = Embedding(1, init_scale=0, optimizer=SGD(1))
    module.load_state_dict(module.state_dict() | {"handle": torch.zeros(())})
    scalar = torch.zeros((), requires_grad=True)
    old, new = torch.optim.Adam([scalar]), torch.optim.Adam(module.parameters())
    scalar.backward()
    old.step()
    new.load_state_dict(old.state_dict())
    module([1]).sum().backward()
    new.step()
    assert module.table.lookup(1) == -1


def test_bfloat16_rounds_as_pytorch_does():
    bits = np.random.default_rng(0).integers(2**32, size=(1000, 9), dtype=np.uint32)
    bits[:, 0] = bits[:, 0] & 0xFFFF0000 | 0x8000
    table, values = EmbeddingTable(9, dtype=torch.bfloat16), bits.view(np.float32)
    table.assign(np.arange(1000), values)
    np.testing.assert_array_equal(table.export().rows, torch.tensor(values).bfloat16().float())


def test_a_frozen_table_becomes_a_plain_embedding(tmp_path):
    module = EmbeddingBag(3, key_dtype=bytes, optimizer=Adagrad(0.1), dtype="bfloat16")
    module([["a", "b"]]).sum().backward()
    module.step()
    module.table.freeze(tmp_path / "frozen")
    frozen, ids = FrozenTable(tmp_path / "frozen"), ["b", "none", "a"]
    plain, keys = fl.torch.plain_embedding(frozen)
    rows = plain(torch.from_numpy(frozen.row_numbers(ids)))
    np.testing.assert_array_equal(rows, module.table.lookup(ids, insert=False))
    np.testing.assert_array_equal(plain.weight[:-1], module.table.lookup(keys))
