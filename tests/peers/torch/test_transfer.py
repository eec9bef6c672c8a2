"""The order of a loader's CUDA calls, with stand-ins for streams, and its batches on a real GPU."""

import contextlib

import numpy as np
import pytest
import torch
from support.cuda import NEEDS_CUDA
from torch.overrides import TorchFunctionMode

import feedline as fl


class Stream:
    device = torch.device("meta")

    def __init__(self):
        self.copies, self.recorded, self.awaited = [], [], []

    def record_event(self):
        return len(self.copies)

    def wait_event(self, event):
        self.awaited.append(event)


class PretendedCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.side, self.model = Stream(), Stream()
        self.current, self.pinned = self.model, []

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        yield
        self.current = before

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.to:
            self.current.copies.append((args[0], kwargs.get("non_blocking", False)))
        if kwargs.pop("pin_memory", False):
            self.pinned.append(func(*args, **kwargs))
            return self.pinned[-1]
        return func(*args, **kwargs)


@pytest.fixture
def cuda(monkeypatch):
    with PretendedCuda() as cuda:
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "Stream", lambda _: cuda.side)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _: cuda.current)
        monkeypatch.setattr(torch.cuda, "stream", cuda.stream)
        monkeypatch.setattr(
            torch.Tensor, "record_stream", lambda self, on: on.recorded.append(self)
        )
        yield cuda


def test_the_model_waits_for_its_own_batch_while_later_ones_are_copied(cuda):
    batch = next(iter(fl.torch.Loader(fl.Dataset.range(9), "cuda")))
    assert [source.item() for source, _ in cuda.side.copies] == [0, 1, 2]
    assert cuda.model.awaited == [1]
    assert [*map(id, cuda.model.recorded)] == [id(batch)]


@pytest.mark.parametrize("pin_memory", [True, False])
def test_only_a_private_compact_copy_is_read_asynchronously(cuda, pin_memory):
    grid = np.ones((4, 6))
    ds = fl.Dataset.range(1).map(lambda _: (grid, grid[:, ::2], torch.ones(3).expand(2, 3)))
    list(fl.torch.Loader(ds, "cuda", pin_memory=pin_memory))
    grid[:] = 0
    pending = [source for source, is_asynchronous in cuda.side.copies if is_asynchronous]
    assert (len(cuda.side.copies), len(pending)) == (3, 3 * pin_memory)
    assert [*map(id, pending)] == [*map(id, cuda.pinned)]
    assert all(source.is_contiguous() and source.all() for source in pending)


def test_a_sparse_tensor_moves_on_the_model_s_stream(cuda):
    (moved,) = fl.torch.Loader(fl.Dataset.range(1).map(lambda _: torch.eye(2).to_sparse()), "cuda")
    assert (moved.is_meta, len(cuda.model.copies), cuda.model.recorded) == (True, 1, [])


@NEEDS_CUDA
@pytest.mark.parametrize("pin_memory", [None, False])
def test_batches_arrive_whole_however_far_a_real_gpu_lags(pin_memory):
    def picture(number):  # In memory that is recycled.
        return fl.image.resize(np.full((4, 4, 3), number, np.float32), (256, 256))

    batches = fl.Dataset.range(400).map(picture, 4).batch(8).prefetch()
    sums, model = [], torch.cuda.Stream()
    with torch.cuda.stream(model):
        for batch in fl.torch.Loader(batches, device="cuda", pin_memory=pin_memory):
            torch.cuda._sleep(20_000_000)
            sums.append(torch.stack([batch.amin((1, 2, 3)), batch.amax((1, 2, 3))]))
    model.synchronize()
    assert torch.cat(sums, 1).tolist() == [list(range(400))] * 2
