"""Tensors that a function returns, as torchvision's transforms do, in the stages after it."""

import numpy as np
import pytest
import torch
from support.pipelines import plain

import feedline as fl

STAGES = {
    "batch": lambda ds: ds.map(lambda x: {"x": x[:1], "first": x[0]}).batch(2),
    "padded_batch": lambda ds: ds.padded_batch(2, padding_values=-1),
    "ragged_batch": lambda ds: ds.ragged_batch(2),
    "sparse_batch": lambda ds: ds.sparse_batch(2, [None]),
    "distribute": lambda ds: ds.map(lambda x: x[:1]).distribute(4, 1, 2, remainder="pad"),
    "bucket": lambda ds: ds.bucket_by_sequence_length(len, [3], [2, 2]),
    "pack": lambda ds: ds.pack(6),
    "unbatch": lambda ds: ds.unbatch().shuffle(4, seed=0),
    "rebatch": lambda ds: ds.rebatch(4),
}


def sequences(convert):
    return fl.Dataset.range(1, 6).map(lambda n: convert(np.arange(n, dtype=np.float32) + n))


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
def test_stages_treat_a_tensor_as_an_array(stage):
    assert plain(list(stage(sequences(torch.from_numpy)))) == plain(
        list(stage(sequences(np.asarray)))
    )
    fl.testing.assert_resumable(lambda: stage(sequences(torch.from_numpy)))


def test_the_next_function_gets_the_tensor_and_the_type_is_an_array_s():
    images = fl.Dataset.range(4).map(lambda n: torch.full((2, 3), float(n)))
    assert images.batch(2, True).element_spec == fl.TensorSpec((2, 2, 3), np.float32)
    assert [x.shape for x in images.map(lambda x: x.permute(1, 0)).batch(4)] == [(4, 3, 2)]
    doubled = fl.Dataset.range(3).map(lambda x: torch.tensor(x) * 2, batched=True)
    assert plain(list(doubled)) == plain([np.int64(n) for n in (0, 2, 4)])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.bool, torch.complex64])
def test_a_loader_gives_what_torch_would_stack(dtype):
    def tensor(n):
        return (torch.arange(6.0, requires_grad=True).reshape(2, 3) * int(n)).to(dtype).T

    (batch,) = fl.torch.Loader(fl.Dataset.range(3).map(tensor).batch(3))
    assert batch.dtype == dtype
    assert torch.equal(batch, torch.stack([tensor(n) for n in range(3)]))


def test_tensors_that_do_not_stack_are_an_error_and_sparse_ones_stay_objects():
    with pytest.raises(ValueError, match="use padded_batch"):
        list(sequences(torch.from_numpy).batch(2))
    (batch,) = fl.Dataset.range(2).map(lambda _: torch.eye(2).to_sparse()).batch(2)
    assert [tensor.is_sparse for tensor in batch] == [True, True]
