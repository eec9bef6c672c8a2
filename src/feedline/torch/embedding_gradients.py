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

from feedline.tables.keys import Keys, recycled_rows, sum_by_key
from feedline.tables.optimizers import SGD
from feedline.tables.store import Floats, Store
from feedline.tables.table import EmbeddingTable
from feedline.torch.following import step_like

_NORMS = ("norm", "linalg_norm", "linalg_vector_norm", "_foreach_norm")
_NOT_SCALING = ("add", "sub", "clamp", "clamp_min", "clamp_max", "clip", "sign", "nan_to_num")

_OVERWRITING = ("copy_", "_foreach_copy_", "fill_", "set_", "__setitem__")

_LOSES_HOOKS = torch.__version__ < "2.3"
"""There the first `torch.compile` takes the hooks off every optimizer's step."""

_Part = tuple[Keys, Floats]

# By the id of the handle, which each value keeps alive.
_unapplied: "weakref.WeakValueDictionary[int, Gradients]" = weakref.WeakValueDictionary()
_followed: "weakref.WeakKeyDictionary[Store, weakref.ref[Any]]" = weakref.WeakKeyDictionary()


class _Sums(NamedTuple):
    keys: Keys
    gradients: Floats
    norm: float
    """The handle's gradient for as long as nothing has scaled it."""


class HandleGradient(torch.Tensor):
    """The norm of a table's gradients. It refuses what cannot be passed on to them."""

    is_overwritten = False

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
        if name in _OVERWRITING or func == torch.Tensor.data.__set__:  # type: ignore[attr-defined]
            for each in subjects:
                if isinstance(each, cls):
                    vars(each).get("original", each).is_overwritten = True
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
        is_alias = name == "detach" or func == torch.Tensor.data.__get__  # type: ignore[attr-defined]
        if not is_alias:
            return result
        alias = result.as_subclass(cls)
        alias.original = vars(first).get("original", first)
        return alias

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
        self._has_dropped = False
        """Whether a pass since the last step is no part of those two."""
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
        self._by_pass.setdefault(current_pass(), []).append((keys, gradients))

    def pending(self, loss_scale: float) -> _Part | None:
        # The caller may have assigned the result of `torch.autograd.grad` to the handle.
        sums, grad = self._kept or self._latest, self.handle.grad
        if not sums or not (scale := self._scale(sums)):
            return None
        is_ours = isinstance(grad, HandleGradient) and not grad.is_overwritten
        has_others = self._has_dropped or (self._kept and self._latest)
        if has_others and scale != 1 and not is_ours:
            raise RuntimeError(
                "the gradient of an embedding's handle was put together from several passes, but "
                "it only stands for the table's gradients, which cannot be combined that way: "
                "weigh the losses and call backward on their sum, or on each in turn"
            )
        return _scaled(sums, scale / loss_scale)

    def finish(self) -> None:
        self.clear()
        self._by_pass.clear()
        self.handle.grad = None
        _unapplied.pop(id(self.handle), None)

    def clear(self) -> None:
        self._kept = self._latest = None
        self._has_dropped = False

    def _end_pass(self, gradient: torch.Tensor) -> torch.Tensor:
        """Runs when `backward` or `torch.autograd.grad` has reached all the table's lookups."""
        self._scale_before_pass = self._scale(self._kept) if self._kept else 0.0
        self._has_dropped |= bool(self._latest or (self._kept and not self._scale_before_pass))
        if not self._scale_before_pass:
            self._kept = None
        # There are none if only a penalty on all parameters has reached the handle.
        parts = self._by_pass.pop(current_pass(), None)
        self._latest = self._summed(parts, average=True) if parts else None
        _unapplied[id(self.handle)] = self
        if _LOSES_HOOKS:
            _restore_step_hooks()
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


def current_pass() -> int:
    # Passes nest, and one that fails never ends, so each keeps its gradients apart.
    return torch._C._current_graph_task_id()


def _after_pass(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_before_step)


def _restore_step_hooks() -> None:
    hooked: Any = torch.optim.Optimizer.profile_hook_step
    for kind in vars(torch.optim).values():
        step = getattr(kind, "step", None)
        if getattr(step, "hooked", False) and step.__code__ is not hooked(step).__code__:  # type: ignore[union-attr]
            kind.step = hooked(step)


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
    held = [
        (gradients, functools.partial(step_like, optimizer, group))
        for group in optimizer.param_groups
        for parameter in group["params"]
        if (gradients := _unapplied.get(id(parameter)))
    ]
    for gradients, _ in held:
        _restart_for_new_optimizer(gradients.table, optimizer)
    step_tables(held, 1.0 if loss_scale is None else float(loss_scale))


def _restart_for_new_optimizer(table: EmbeddingTable, optimizer: torch.optim.Optimizer) -> None:
    """A new optimizer has no moments. A table that was just loaded keeps its own."""
    store = table._store
    earlier, _followed[store] = _followed.get(store), weakref.ref(optimizer)
    if earlier and earlier() is not optimizer and not optimizer.state and store.settings.follows:
        with table._lock:
            store.use(SGD())


def step_tables(held: list[tuple[Gradients, Any]], loss_scale: float = 1.0) -> None:
    """Modules that share a table make one step of it, like the first one's optimizer."""
    by_table: dict[EmbeddingTable, tuple[Any, list[_Part]]] = {}
    for gradients, like in held:
        if part := gradients.pending(loss_scale):
            by_table.setdefault(gradients.table, (like, []))[1].append(part)
    for table, (like, parts) in by_table.items():
        joined = map(np.concatenate, zip(*parts, strict=True))
        keys, sums = sum_by_key(*joined) if parts[1:] else parts[0]
        table._step(keys, sums, like)
    for gradients, _ in held:
        gradients.finish()
