import copy
import io
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
from support.cuda import ON_EACH_DEVICE
from support.tables import contents

from feedline import Dataset
from feedline.errors import CheckpointError
from feedline.tables import SGD, Adagrad, Adam, CountAdmission, EmbeddingTable
from feedline.torch import Embedding, EmbeddingBag, Loader
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

VOCABULARY = torch.arange(20)


def first_rows():
    return torch.from_numpy(EmbeddingTable(4, init_scale=1).lookup(VOCABULARY))


def twins(device, optimizer=None, sparse=False):
    """Our module and PyTorch's, with the same rows."""
    ours = Embedding(4, init_scale=1, optimizer=optimizer or SGD(0.1))
    theirs = torch.nn.Embedding.from_pretrained(first_rows(), freeze=False, sparse=sparse)
    return ours.to(device), theirs.to(device)


def device_of(module):
    return next(module.parameters()).device


def loss_of(module, seed):
    ids = torch.randint(20, (2, 3, 5), generator=torch.Generator().manual_seed(seed))
    ids = ids.to(device_of(module))
    return (module(ids[0]) * module(ids[1])).sin().sum()


def assert_same_rows(ours, theirs):
    assert not torch.equal(theirs.weight.cpu(), first_rows())
    torch.testing.assert_close(ours(VOCABULARY, insert=True), theirs.weight)


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize(
    ("rule", "reference"),
    [
        (SGD(0.1), torch.optim.SGD),
        (Adagrad(0.1), torch.optim.Adagrad),
        (Adam(0.1), torch.optim.SparseAdam),
    ],
)
@ON_EACH_DEVICE
def test_trains_like_a_dense_table(rule, reference, device):
    ours, theirs = twins(device, rule, sparse=reference is torch.optim.SparseAdam)
    for module, kind in [(ours, torch.optim.AdamW), (theirs, reference)]:
        optimizer = kind(module.parameters(), lr=0.1)
        for step in range(8):
            optimizer.zero_grad()
            loss_of(module, step).backward()
            optimizer.step()
    assert_same_rows(ours, theirs)


def accumulating(module, optimizer):
    for seed in range(3):
        loss_of(module, seed).backward()
    optimizer.step()


def discarding(module, optimizer):
    for set_to_none in (True, False):
        loss_of(module, 0).backward()
        loss = loss_of(module, 1)
        optimizer.zero_grad(set_to_none)
        loss.backward()
        optimizer.step()
        loss_of(module, 2).backward()
        module.zero_grad(set_to_none)
        optimizer.step()


def with_closures(module, optimizer):
    optimizer.step(lambda: loss_of(module, 0).backward())
    optimizer.zero_grad()
    optimizer.step(closure=lambda: loss_of(module, 1).backward())


def with_loss_scaling(module, optimizer):
    scaler = torch.amp.GradScaler(device_of(module).type)
    for step, factor in enumerate([1, torch.inf, 1]):
        optimizer.zero_grad()
        scaler.scale(loss_of(module, step) * factor).backward()
        scaler.step(optimizer)
        scaler.update()


def with_clipping(module, optimizer):
    other = torch.nn.Parameter(torch.zeros(()))
    (loss_of(module, 0) + 1e5 * other).backward()
    torch.nn.utils.clip_grad_norm_([other, *module.parameters()], 2e4)
    optimizer.step()


def clipping_its_own_norm(module, optimizer):
    for seed, foreach in enumerate([None, True, False]):
        loss_of(module, seed).backward()
        assert torch.nn.utils.clip_grad_norm_(module.parameters(), 2.0, foreach=foreach) > 2
    optimizer.step()


def with_loss_scaling_and_clipping(module, optimizer):
    scaler = torch.amp.GradScaler(device_of(module).type)
    for step, factor in enumerate([1, torch.inf, 1]):
        optimizer.zero_grad()
        for seed in (step, 9):
            scaler.scale(loss_of(module, seed) * factor).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(module.parameters(), 2.0)
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 2**15


def clipping_a_norm_that_overflows(module, optimizer):
    for factor in (1e25, 1):
        optimizer.zero_grad()
        (loss_of(module, 0) * factor).backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 2.0)
        optimizer.step()


def clipping_by_hand(module, optimizer):
    loss_of(module, 0).backward()
    (parameter,) = module.parameters()
    parameter.grad.data /= (parameter.grad**2).sum().sqrt()
    optimizer.step()


def beside_another_optimizer(module, optimizer):
    loss_of(module, 0).backward()
    torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
    loss_of(module, 1).backward()
    optimizer.step()


def with_autograd_grad(module, optimizer):
    (parameter,) = module.parameters()
    (parameter.grad,) = torch.autograd.grad(loss_of(module, 0), parameter)
    optimizer.step()
    optimizer.zero_grad()
    for seed in (1, 2):
        torch.autograd.grad(loss_of(module, 3), parameter)
        loss_of(module, seed).backward()
    optimizer.step()


def after_a_failed_backward(module, optimizer):
    failing = loss_of(module, 0)
    failing.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (failing + loss_of(module, 1)).backward()
    optimizer.zero_grad()
    loss_of(module, 2).backward()
    optimizer.step()


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    "loop",
    [
        accumulating,
        discarding,
        with_closures,
        with_loss_scaling,
        with_clipping,
        clipping_its_own_norm,
        with_loss_scaling_and_clipping,
        clipping_a_norm_that_overflows,
        clipping_by_hand,
        beside_another_optimizer,
        with_autograd_grad,
        after_a_failed_backward,
    ],
)
@ON_EACH_DEVICE
def test_ordinary_training_loops_work_unchanged(loop, fused, device):
    ours, theirs = twins(device)
    for module in (ours, theirs):
        loop(module, torch.optim.SGD(module.parameters(), lr=0.1, fused=fused))
    assert_same_rows(ours, theirs)


@pytest.mark.parametrize("ids", [[-1, 5, -1], ["a", "", "a"]])
def test_the_norm_is_of_the_gradients_summed_by_key(ids):
    module = Embedding(1, key_dtype=type(ids[0]))
    module(ids).backward(torch.tensor([[1.0], [4.0], [2.0]]))
    assert torch.nn.utils.clip_grad_norm_(module.parameters(), 9) == 5
    assert (f"{module.handle.grad:.1f}", copy.deepcopy(module.handle.grad)) == ("5.0", 5)


def test_adam_steps_on_gradients_that_are_all_zeros():
    module = Embedding(1, init_scale=0, optimizer=Adam(1))
    for factor in (1, 0):
        (module([1]).sum() * factor).backward()
        module.step()
    assert module.table.lookup(1) < -1.5


def test_grows_only_while_training():
    module = Embedding(2)
    with torch.no_grad():
        assert not module([1]).any()
    with torch.inference_mode():
        module([2])
    module.eval()([3])
    module.train().requires_grad_(False)([4])
    module.requires_grad_(True)([5], insert=False)
    assert (len(module.table), module.table.clock) == (0, 0)
    with torch.no_grad():
        assert module.eval()([6], insert=True).any()
    assert 6 in module.table


def test_eviction_between_forward_and_backward_touches_no_other_key():
    module = Embedding(2, optimizer=SGD(1))
    ids = torch.tensor([1, 2])
    rows = module(ids)
    module.table.remove([1])
    newcomer = module.table.lookup(3)
    ids.fill_(3)
    rows.sum().backward()
    module.step()
    np.testing.assert_array_equal(module.table.lookup([3, 2]), [newcomer, rows[1].detach() - 1])
    assert 1 not in module.table


@pytest.mark.parametrize("mode", ["sum", "mean"])
@ON_EACH_DEVICE
def test_bags_match_pytorch(mode, device):
    ours = EmbeddingBag(4, mode, init_scale=1, optimizer=SGD(0.1))
    theirs = torch.nn.EmbeddingBag.from_pretrained(first_rows(), freeze=False, mode=mode)
    ids = torch.tensor([3, 5, 3, 9, 1, 1], device=device)
    offsets = torch.tensor([0, 3, 3, 4], device=device)
    for module in (ours.to(device), theirs.to(device)):
        (module(ids, offsets).sin().sum() + module(ids.reshape(2, 3)).cos().sum()).backward()
        torch.optim.SGD(module.parameters(), lr=0.1).step()
    torch.testing.assert_close(ours(VOCABULARY[:, None]), theirs.weight)


@pytest.mark.parametrize("mode", ["sum", "mean", "sqrtn"])
def test_weighted_ragged_and_sparse_bags_of_strings(mode):
    module = EmbeddingBag(3, mode, key_dtype=bytes).double()
    ragged = RaggedTensor.constant([["a", "b"], [], ["c"]])
    sparse = SparseTensor([[2, 0], [0, 0], [0, 1]], ["c", "a", "b"], [3, 2])
    weights = torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64, requires_grad=True)
    for ids in (ragged, sparse):
        expected = module.table.lookup_pooled(ids, mode, [1, 2, 3])
        for given in (weights, ids.with_values([1, 2, 3])):
            np.testing.assert_allclose(module(ids, None, given).detach(), expected, atol=1e-7)
        assert torch.autograd.gradcheck(lambda w, ids=ids: module(ids, None, w), weights)
    (gradient,) = torch.autograd.grad(module(ragged, None, weights * 0).sum(), weights)
    assert gradient.isfinite().all()


def loaded(element, device=None):
    return next(iter(Loader(Dataset.from_tensors(element), device)))


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize(
    "ids",
    [
        RaggedTensor.constant([[0, 2**62], [], [-1]]),
        SparseTensor([[0, 0], [0, 1], [2, 0]], [0, 2**62, -1], [3, 2]),
    ],
)
@ON_EACH_DEVICE
def test_bags_take_what_a_loader_yields(ids, device):
    module, weights = EmbeddingBag(3, "sum").to(device), ids.with_values(np.float32([1, 2, 3]))
    expected = module.table.lookup_pooled(ids, "sum", weights)
    loaded_ids, loaded_weights = loaded((ids, weights), device)
    for learned in (False, True):
        pooled = module(loaded_ids, None, loaded_weights.requires_grad_(learned))
        np.testing.assert_allclose(pooled.detach().cpu(), expected, atol=1e-7)
    pooled.sum().backward()
    gradient = loaded_weights.grad
    gradient = gradient.values() if gradient.is_nested else gradient.coalesce().values()
    np.testing.assert_allclose(gradient.cpu(), module.table.lookup(ids.values).sum(1), atol=1e-7)
    with pytest.raises(ValueError, match="must have the same"):
        module(loaded_ids, None, loaded(RaggedTensor.constant([[1.0], [2.0], [3.0]])))


@pytest.mark.parametrize("ids_are_moved", [False, True])
@ON_EACH_DEVICE
def test_jagged_ids_give_jagged_rows(device, ids_are_moved):
    module = Embedding(1, init_scale=0, optimizer=SGD(1)).to(device)
    ids = loaded(RaggedTensor.constant([[4, 5], [], [4]]), device if ids_are_moved else None)
    rows = module(ids)
    assert rows.to_padded_tensor(0).shape == (3, 2, 1)
    assert [tuple(row.shape) for row in rows.unbind()] == [(2, 1), (0, 1), (1, 1)]
    rows.values().sum().backward()
    module.step()
    assert module.table.lookup([4, 5]).tolist() == [[-2], [-1]]
    with pytest.raises(ValueError, match="two dimensions"):
        EmbeddingBag(1)(loaded(RaggedTensor.constant([[[4, 5], []], [[4]]])))


@pytest.mark.parametrize("shape", [(0, 2), (2, 0)])
@ON_EACH_DEVICE
def test_empty_batches(shape, device):
    module = EmbeddingBag(3).to(device)
    pooled = module(torch.empty(shape, dtype=torch.int64))
    pooled.sum().backward()
    module.step()
    assert pooled.shape == (shape[0], 3)


@ON_EACH_DEVICE
def test_rows_follow_the_dtype_of_the_module(device):
    module = Embedding(2, init_scale=0, optimizer=SGD(1)).to(device, torch.bfloat16)
    rows = module([1])
    rows.sum().backward()
    module.step()
    assert (rows.dtype, module([1]).tolist()) == (torch.bfloat16, [[-1, -1]])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("mode", ["sum", "mean", "sqrtn"])
@ON_EACH_DEVICE
def test_weights_are_learned_in_half_precision(device, mode, dtype):
    def gradient_in(dtype):
        module = EmbeddingBag(4, mode, init_scale=1).to(device, dtype)
        weights = torch.tensor([[1.0, 2.0], [3.0, 1.0]], device=device, requires_grad=True)
        pooled = module([[1, 2], [3, 1]], None, weights)
        assert pooled.dtype == dtype
        pooled.sum().backward()
        return weights.grad

    torch.testing.assert_close(gradient_in(dtype), gradient_in(torch.float32), atol=0.03, rtol=0)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@ON_EACH_DEVICE
def test_mixed_precision_training(device, dtype, fused):
    ours, theirs = twins(device)
    scales = []
    for module in (ours, theirs):
        torch.manual_seed(0)
        model = torch.nn.Sequential(module, torch.nn.Linear(4, 4, device=device))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, fused=fused)
        scaler = torch.amp.GradScaler(device, init_scale=2.0**22)
        for step in range(12):
            optimizer.zero_grad()
            with torch.autocast(device, dtype):
                loss = loss_of(model, step) / 30
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        scales.append(scaler.get_scale())
    assert scales[0] == scales[1]
    assert (scales[0] < 2**22) == (dtype == torch.float16)
    assert_same_rows(ours, theirs)


@ON_EACH_DEVICE
def test_a_module_can_move_between_backward_and_step(device):
    ours, theirs = twins("cpu")
    for module in (ours, theirs):
        for seed, place in enumerate([device, "cpu", device]):
            module.zero_grad()
            loss_of(module, seed).backward()
            torch.optim.SGD(module.to(place).parameters(), lr=0.1).step()
    assert_same_rows(ours, theirs)


def through_torch_save(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def through_safetensors(state):
    return safetensors.torch.load(safetensors.torch.save(state))


@pytest.mark.parametrize("stored", [through_torch_save, through_safetensors])
@ON_EACH_DEVICE
def test_state_dict_resumes_exactly(stored, device):
    def make():
        embedding = Embedding(4, optimizer=Adam(0.1), admission=CountAdmission(2))
        return torch.nn.Sequential(embedding, torch.nn.Linear(4, 1)).to(device)

    def train(model, seed):
        model.zero_grad()
        loss_of(model, seed).backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()

    model, restored = make(), make()
    train(model, 0)
    restored.load_state_dict({k: v.to(device) for k, v in stored(model.state_dict()).items()})
    copied = copy.deepcopy(model)
    for each in (model, restored, copied):
        train(each, 1)
    assert contents(restored[0].table) == contents(copied[0].table) == contents(model[0].table)


def test_a_state_without_the_table_or_of_another_size_is_refused():
    with pytest.raises(RuntimeError, match=r"Missing.*table\.header"):
        Embedding(2).load_state_dict({"handle": torch.zeros(())})
    with pytest.raises(CheckpointError, match="dim 3"):
        Embedding(2).load_state_dict(Embedding(3).state_dict())


def test_a_loaded_table_can_be_put_in_a_module():
    module = Embedding(1)
    module.table = EmbeddingTable(1, init_scale=0, optimizer=SGD(1))
    module([1]).sum().backward()
    module.step()
    assert module.table.lookup(1) == -1


@pytest.mark.parametrize(
    "change",
    [
        lambda handle: handle.grad.__iadd__(1e-6),
        lambda handle: handle.grad.data.clamp_(-0.5, 0.5),
        lambda handle: handle.grad.detach().norm(1),
        lambda handle: torch.nn.utils.clip_grad_value_(handle, 0.5),
        lambda handle: torch.nn.utils.clip_grad_norm_(handle, 0.5, norm_type="inf"),
    ],
)
def test_only_scaling_reaches_the_table_through_the_handle(change):
    module = Embedding(1, init_scale=0, optimizer=SGD(1))
    torch.nn.init.ones_(module.handle)
    (module([1]).sum() + module.handle**2).backward()
    (module.handle**2).backward()
    with pytest.raises(RuntimeError, match="scaled or zeroed"):
        change(module.handle)
    module.step()
    assert module.table.lookup(1) == -1


def test_a_dropped_module_frees_its_table():
    module = Embedding(4)
    loss_of(module, 0).backward()
    table = weakref.ref(module.table)
    del module
    assert table() is None


@ON_EACH_DEVICE
def test_trains_inside_a_compiled_function(device):
    ours, theirs = twins(device)
    for module in (ours, theirs):
        torch.compile(lambda ids, m=module: m(ids).sin().sum(), backend="eager")(
            VOCABULARY.to(device)
        ).backward()
        torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert_same_rows(ours, theirs)
