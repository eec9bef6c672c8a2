"""Carries a table's gradients from `backward` to the step of an ordinary PyTorch optimizer.

A growing table cannot be a parameter, so each module has a one-value parameter, its handle, that
stands in for it. Backward keeps the gradients by key and sets the handle's gradient to a tiny
marker. What the training loop then does to the marker is done to the table's gradients:
`zero_grad` drops them, clipping and loss scaling scale them, and `step` applies them.
"""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from feedline.tables.keys import Keys
from feedline.tables.store import Floats
from feedline.tables.table import EmbeddingTable
from feedline.torch.sharded import ShardedTable

# Gradients that pile up past this are summed by key, which bounds them by the number of keys.
_MERGE_BYTES = 2**26
_MAX_SCALE = 2**24

_Part = tuple[Keys, Floats]

# By the id of the handle, which each value keeps alive.
_unapplied: "weakref.WeakValueDictionary[int, Gradients]" = weakref.WeakValueDictionary()


class Gradients:
    """The gradients that have reached a table since its last step, by key rather than by row."""

    def __init__(self, table: EmbeddingTable, handle: torch.Tensor) -> None:
        self.table = table
        self.handle = handle
        self._watching = False
        self._by_pass: dict[int, list[_Part]] = {}
        self._parts: list[_Part] = []
        self._latest: list[_Part] = []
        self._latest_is_first = False
        self.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        # As for any parameter, a copy has neither gradients nor hooks.
        return Gradients, (self.table, self.handle)

    def watch(self) -> None:
        """Starts following the handle's gradient."""
        if self._watching or not self.handle.requires_grad:
            return
        self._watching = True
        handle: Any = self.handle
        handle.register_hook(_weakly(self._end_pass))
        handle.register_post_accumulate_grad_hook(_weakly(self._keep))
        _watch_optimizers()

    def add(self, keys: Keys, gradients: Floats) -> None:
        self._by_pass.setdefault(_current_pass(), []).append((keys, gradients))

    def apply(self, loss_scale: float = 1.0) -> None:
        # The caller may have assigned the result of `torch.autograd.grad` to the handle.
        self._parts = self._parts or self._latest
        scale = self._scale() / loss_scale
        if self._parts and scale:
            keys, gradients = self._joined()
            # A gradient that is not finite has spoiled the marker, but not the other gradients.
            scale = scale if math.isfinite(scale) else 1.0
            if abs(scale) > _MAX_SCALE:
                raise RuntimeError(
                    "something was added to the gradient of an embedding's handle, which stands "
                    "for the table's gradients and may only be scaled or zeroed"
                )
            if isinstance(self.table, ShardedTable):
                scale /= self.table.world_size
            self.table.apply_gradients(keys, gradients if scale == 1 else gradients * scale)
        self.clear()
        self._by_pass.clear()
        self.handle.grad = None
        _unapplied.pop(id(self.handle), None)

    def clear(self) -> None:
        self._parts = []
        self._latest = []
        self._bytes = 0
        self._merge_at = _MERGE_BYTES

    def _end_pass(self, gradient: torch.Tensor) -> torch.Tensor:
        """Runs when `backward` or `torch.autograd.grad` has reached all the table's lookups."""
        self._latest_is_first = not self._scale()
        if self._latest_is_first:
            self.clear()
        self._latest = self._by_pass.pop(_current_pass(), [])
        _unapplied[id(self.handle)] = self
        # Only a NaN passes, since a penalty on all parameters may have added to the gradient.
        return gradient * 0 + (self._marker() if self._latest_is_first else 0)

    def _keep(self, handle: torch.Tensor) -> None:
        """Runs after `_end_pass`, in `backward` alone."""
        self._parts += self._latest
        self._bytes += sum(gradients.nbytes for _, gradients in self._latest)
        self._latest = []
        if self._bytes > self._merge_at and not self._latest_is_first:
            self._merge()

    def _marker(self) -> float:
        # Too small to change a gradient norm, with room left to be scaled down.
        return math.sqrt(torch.finfo(self.handle.dtype).tiny)

    def _scale(self) -> float:
        return 0.0 if self.handle.grad is None else self.handle.grad.item() / self._marker()

    def _joined(self) -> tuple[Keys, Floats]:
        if len(self._parts) == 1:
            return self._parts[0]
        keys, gradients = zip(*self._parts, strict=True)
        return np.concatenate(keys), np.concatenate(gradients)

    def _merge(self) -> None:
        keys, gradients = self._joined()
        distinct, places = np.unique(keys, return_inverse=True)
        sums = np.zeros((len(distinct), self.table.dim), np.float32)
        np.add.at(sums, places, gradients)
        self._parts, self._bytes = [(distinct, sums)], sums.nbytes
        self._merge_at = max(_MERGE_BYTES, 2 * sums.nbytes)


class Lookup(torch.autograd.Function):
    """The rows of flat keys, on the device and in the dtype of the handle."""

    @staticmethod
    def forward(
        ctx: Any, handle: torch.Tensor, gradients: Gradients, keys: Keys, insert: bool
    ) -> torch.Tensor:
        gradients.watch()
        ctx.gradients, ctx.keys = gradients, keys
        return torch.from_numpy(gradients.table.lookup(keys, insert=insert)).to(handle)

    @staticmethod
    def backward(ctx: Any, *outputs: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        # Copied, since autograd may hand the same memory to other nodes and reuse it.
        gradient = (
            outputs[0]
            .detach()
            .to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
        )
        ctx.gradients.add(ctx.keys, gradient.numpy())
        # Zero, or NaN after an overflow, so that a GradScaler skips the step.
        return (gradient.sum() * 0).to(ctx.gradients.handle), None, None, None


def _weakly(method: Callable[[torch.Tensor], Any]) -> Callable[[torch.Tensor], Any]:
    """A hook that does not keep a dropped module's table alive."""
    weak = weakref.WeakMethod(method)
    return lambda tensor: (live := weak()) and live(tensor)


def _current_pass() -> int:
    # Passes nest, and one that fails never ends, so each keeps its gradients apart.
    return torch._C._current_graph_task_id()


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_before_step)


def _before_step(
    optimizer: torch.optim.Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    if not callable(closure):
        _step_tables(optimizer)
        return None

    def closure_then_step() -> Any:
        loss = closure()
        _step_tables(optimizer)
        return loss

    if len(args) > 1:
        return (args[0], closure_then_step, *args[2:]), kwargs
    return args, kwargs | {"closure": closure_then_step}


def _step_tables(optimizer: torch.optim.Optimizer) -> None:
    if not _unapplied:
        return
    # A GradScaler leaves it to a fused optimizer to unscale and to skip.
    if getattr(optimizer, "found_inf", False):
        return
    loss_scale = getattr(optimizer, "grad_scale", None)
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if gradients := _unapplied.get(id(parameter)):
                gradients.apply(1.0 if loss_scale is None else float(loss_scale))
