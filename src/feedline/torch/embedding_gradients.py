"""Carries a table's gradients from `backward` to the step of an ordinary PyTorch optimizer.

A growing table cannot be a parameter, so each module has a one-value parameter, its handle, that
stands in for it. Backward sums the gradients by key and sets the handle's gradient to their norm.
What the training loop then does to that number is done to the table's gradients: `zero_grad` drops
them, clipping and loss scaling scale them, and `step` applies them.
"""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from feedline.tables.keys import Keys, recycled_rows
from feedline.tables.store import Floats
from feedline.tables.table import EmbeddingTable

_NORMS = ("norm", "linalg_norm", "linalg_vector_norm", "_foreach_norm")
_NOT_SCALING = ("add", "sub", "clamp", "clamp_min", "clamp_max", "clip", "sign", "nan_to_num")

_Part = tuple[Keys, Floats]

# By the id of the handle, which each value keeps alive.
_unapplied: "weakref.WeakValueDictionary[int, Gradients]" = weakref.WeakValueDictionary()


class _Sums(NamedTuple):
    keys: Keys
    gradients: Floats
    norm: float
    """The handle's gradient for as long as nothing has scaled it."""


class HandleGradient(torch.Tensor):
    """The norm of a table's gradients. It refuses what cannot be passed on to them."""

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        first = args[0] if args else None
        subjects = first if isinstance(first, list | tuple) else [first]
        if any(isinstance(each, cls) for each in subjects):
            order = args[1] if len(args) > 1 else kwargs.get("ord", kwargs.get("p"))
            is_other_norm = name in _NORMS and order not in (None, "fro", 2)
            if is_other_norm or name.removeprefix("_foreach_").removesuffix("_") in _NOT_SCALING:
                raise RuntimeError(
                    "the gradient of an embedding's handle is the 2-norm of the table's gradients "
                    f"and may only be scaled or zeroed: leave the handle out of this {name}"
                )
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
        is_alias = name == "detach" or func == torch.Tensor.data.__get__  # type: ignore[attr-defined]
        return result.as_subclass(cls) if is_alias else result

    # PyTorch does these two for its own class alone.
    def __format__(self, spec: str) -> str:
        return format(self.clone(), spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.clone()


class Gradients:
    """The gradients that have reached a table since its last step, by key rather than by row."""

    def __init__(self, table: EmbeddingTable, handle: torch.Tensor) -> None:
        self.table = table
        self.handle = handle
        self._watching = False
        self._by_pass: dict[int, list[_Part]] = {}
        self._kept: _Sums | None = None
        self._latest: _Sums | None = None
        self._scale_before_pass = 0.0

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
        sums = self._kept or self._latest
        if sums and (scale := self._scale(sums) / loss_scale):
            self.table.apply_gradients(*_scaled(sums, scale))
        self.clear()
        self._by_pass.clear()
        self.handle.grad = None
        _unapplied.pop(id(self.handle), None)

    def clear(self) -> None:
        self._kept = self._latest = None

    def _end_pass(self, gradient: torch.Tensor) -> torch.Tensor:
        """Runs when `backward` or `torch.autograd.grad` has reached all the table's lookups."""
        self._scale_before_pass = self._scale(self._kept) if self._kept else 0.0
        if not self._scale_before_pass:
            self._kept = None
        # There are none if only a penalty on all parameters has reached the handle.
        parts = self._by_pass.pop(_current_pass(), None)
        self._latest = self._summed(parts, average=True) if parts else None
        _unapplied[id(self.handle)] = self
        return torch.full_like(gradient, self._latest.norm if self._latest else 0)

    def _keep(self, handle: torch.Tensor) -> None:
        """Runs after `_end_pass`, in `backward` alone."""
        sums, self._latest = self._latest, None
        if self._kept:
            parts = [_scaled(self._kept, self._scale_before_pass), *([sums[:2]] if sums else [])]
            sums = self._summed(parts, average=False)
        self._kept = sums
        if sums:
            handle.grad = torch.full_like(handle, sums.norm)
            # Queued twice, to run after DistributedDataParallel has written its averages.
            _after_pass(lambda: _after_pass(self._settle))

    def _settle(self) -> None:
        """Averaging and compressing the norm between ranks must not count as scaling."""
        if self._kept and self.handle.grad is not None:
            self._kept = self._kept._replace(norm=self._representable(self.handle.grad.item()))
            self.handle.grad = torch.full_like(self.handle, self._kept.norm).as_subclass(
                HandleGradient
            )

    def _summed(self, parts: list[_Part], average: bool) -> _Sums:
        keys, gradients = map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
        keys, sums, norm = self.table._sum_gradients(keys, gradients, average)
        return _Sums(keys, sums, self._representable(norm))

    def _representable(self, norm: float) -> float:
        # Never zero, which stands for `zero_grad`: Adam steps on gradients that are all zeros.
        least = torch.finfo(self.handle.dtype).tiny
        return torch.tensor(norm, dtype=torch.float64).to(self.handle.dtype).clamp_min(least).item()

    def _scale(self, sums: _Sums) -> float:
        value = 0.0 if self.handle.grad is None else self.handle.grad.item()
        if math.isinf(sums.norm) and math.isnan(value):
            return 0.0  # Clipping has multiplied a norm that overflowed by zero.
        # A gradient that is not finite has spoiled the norm, but not the other gradients.
        return value / sums.norm if math.isfinite(sums.norm) else float(value != 0)


def _scaled(sums: _Sums, scale: float) -> _Part:
    return sums.keys, sums.gradients if scale == 1 else sums.gradients * scale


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
        gradient = recycled_rows(*outputs[0].shape)
        torch.from_numpy(gradient).copy_(outputs[0].detach())
        ctx.gradients.add(ctx.keys, gradient)
        return torch.zeros_like(ctx.gradients.handle), None, None, None


def _weakly(method: Callable[[torch.Tensor], Any]) -> Callable[[torch.Tensor], Any]:
    """A hook that does not keep a dropped module's table alive."""
    weak = weakref.WeakMethod(method)
    return lambda tensor: (live := weak()) and live(tensor)


def _current_pass() -> int:
    # Passes nest, and one that fails never ends, so each keeps its gradients apart.
    return torch._C._current_graph_task_id()


def _after_pass(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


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
