"""Carries tables' gradients from `backward` to the step of an ordinary PyTorch optimizer.

A growing table cannot be a parameter, so each module has a one-value parameter, its handle, that
stands in for it. Backward sums the gradients by key and sets the handle's gradient to their norm.
What the training loop then does to that number is done to the table's gradients: `zero_grad` drops
them, clipping and loss scaling scale them, and `step` applies them.
"""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from feedline.tables import passes
from feedline.tables.locks import holding
from feedline.tables.optimizers import SGD, Step
from feedline.tables.passes import Sums
from feedline.tables.store import Store
from feedline.tables.table import EmbeddingTable
from feedline.torch.following import step_like
from feedline.torch.handle import HandleGradient, gradient_for, never_compiled, value_of

_LOSES_HOOKS = torch.__version__ < "2.3"
"""There the first `torch.compile` takes the hooks off every optimizer's step."""

_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer", "sum", "square_avg")

ByTable = dict[EmbeddingTable, Sums]

# By the id of the handle, which each value keeps alive.
_unapplied: "weakref.WeakValueDictionary[int, Gradients]" = weakref.WeakValueDictionary()
_followed: "weakref.WeakKeyDictionary[Store, weakref.ref[Any]]" = weakref.WeakKeyDictionary()


class _Sums(NamedTuple):
    tables: ByTable
    norm: float
    """The handle's gradient for as long as nothing has scaled it."""


class Gradients:
    """The gradients that have reached some tables since their last step, by key and not by row."""

    def __init__(self, tables: list[EmbeddingTable], handle: torch.Tensor) -> None:
        self.tables = tables
        self.handle = handle
        """As `forward` sees it."""
        self.parameter = handle
        """As the optimizer sees it. Under FSDP that is another tensor, which is sharded."""
        self._watching = False
        self._by_pass: dict[int, list[ByTable]] = {}
        self._kept: _Sums | None = None
        self._latest: _Sums | None = None
        self._has_dropped = False
        """Whether a pass since the last step is no part of those two."""
        self._scale_before_pass = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        # As for any parameter, a copy has neither gradients nor hooks.
        return Gradients, (self.tables, self.handle)

    def watch(self) -> None:
        """Starts following the handle's gradient."""
        if self._watching or not self.handle.requires_grad:
            return
        self._watching = True
        handle: Any = self.handle
        handle.register_hook(_weakly(self._end_pass))
        handle.register_post_accumulate_grad_hook(_weakly(self._keep))
        _watch_optimizers()

    def add(self, sums: ByTable) -> None:
        self._by_pass.setdefault(current_pass(), []).append(sums)

    def pending(self) -> tuple[ByTable, float]:
        """The sums, and what the training loop has scaled them by."""
        # The caller may have assigned the result of `torch.autograd.grad` to the handle.
        sums, grad = self._kept or self._latest, self.parameter.grad
        if not sums or not (scale := self._scale(sums)):
            return {}, 0.0
        is_ours = isinstance(grad, HandleGradient) and not grad.is_overwritten
        has_others = self._has_dropped or (self._kept and self._latest)
        if has_others and scale != 1 and not is_ours:
            raise RuntimeError(
                "the gradient of an embedding's handle was put together from several passes, but "
                "it only stands for the table's gradients, which cannot be combined that way: "
                "weigh the losses and call backward on their sum, or on each in turn"
            )
        return sums.tables, scale

    def finish(self) -> None:
        self.clear()
        self._by_pass.clear()
        self.parameter.grad = None
        _unapplied.pop(id(self.parameter), None)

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
        self._latest = self._averaged(_merged([(part, 1.0) for part in parts])) if parts else None
        _unapplied[id(self.parameter)] = self
        if _LOSES_HOOKS:
            _restore_step_hooks()
        # FSDP adds what it is given to the sharded gradient, which must keep telling its scale.
        is_passed_on = self._latest and self.parameter is self.handle
        return torch.full_like(gradient, self._latest.norm if self._latest and is_passed_on else 0)

    def _keep(self, handle: torch.Tensor) -> None:
        """Runs after `_end_pass`, in `backward` alone."""
        sums, self._latest = self._latest, None
        if self._kept:
            parts = [(self._kept.tables, self._scale_before_pass)]
            sums = self._with_norm(_merged(parts + ([(sums.tables, 1.0)] if sums else [])))
        self._kept = sums
        if sums:
            if self.parameter is handle:
                handle.grad = torch.full_like(handle, sums.norm)
            # Queued twice, to run after DistributedDataParallel has written its averages.
            _after_pass(lambda: _after_pass(self._settle))

    def _settle(self) -> None:
        """Averaging and compressing the norm between ranks must not count as scaling."""
        if self._kept and self.parameter is not self.handle:
            self.parameter.grad = gradient_for(self.parameter, self._agreed_norm(self._kept.norm))
        elif self._kept and self.handle.grad is not None:
            self.handle.grad = gradient_for(self.handle, self._agreed_norm(self.handle.grad.item()))

    def _agreed_norm(self, norm: float) -> float:
        if self.parameter is not self.handle:  # Tables may differ by rank; one rank's norm counts.
            norm = value_of(torch.full_like(self.parameter, norm))
        self._kept = self._kept and self._kept._replace(norm=(norm := self._representable(norm)))
        return norm

    def _averaged(self, own: ByTable) -> _Sums:
        """Sends the sums to the ranks that hold their keys."""
        shards = self.tables[0]._shards
        if shards.count == 1:
            return self._with_norm(own)
        parts = [own.get(table) or _no_sums(table) for table in self.tables]
        keys, gradients, _ = zip(*parts, strict=True)
        sums = passes.sum_at_owners(shards, keys, gradients, 1 / shards.count)
        held = dict(zip(self.tables, sums, strict=True))
        return self._with_norm({table: held[table] for table in own}, held)

    def _with_norm(self, reached: ByTable, held: ByTable | None = None) -> _Sums:
        """A table takes a step if a gradient has reached it on any rank."""
        held = reached if held is None else held
        own = sum(sums.squares for sums in held.values()), [t in reached for t in self.tables]
        squares, flags = zip(*self.tables[0]._shards.gather(own), strict=True)
        kept = {
            table: held[table] for table, *on in zip(self.tables, *flags, strict=True) if any(on)
        }
        return _Sums(kept, self._representable(math.sqrt(sum(squares))))

    def _representable(self, norm: float) -> float:
        # Never zero, which stands for `zero_grad`: Adam steps on gradients that are all zeros.
        least = torch.finfo(self.parameter.dtype).tiny
        return max(torch.tensor(norm, dtype=torch.float64).to(self.parameter.dtype).item(), least)

    def _scale(self, sums: _Sums) -> float:
        value = 0.0 if self.parameter.grad is None else value_of(self.parameter.grad)
        if math.isinf(sums.norm) and math.isnan(value):
            return 0.0  # Clipping has multiplied a norm that overflowed by zero.
        # A gradient that is not finite has spoiled the norm, but not the other gradients.
        return value / sums.norm if math.isfinite(sums.norm) else float(value != 0)


def _no_sums(table: EmbeddingTable) -> Sums:
    return Sums(table._keys([]), np.empty((0, table.dim), np.float32), 0.0)


def _merged(parts: Sequence[tuple[ByTable, float]]) -> ByTable:
    if len(parts) == 1 and parts[0][1] == 1:
        return parts[0][0]
    tables = dict.fromkeys(table for part, _ in parts for table in part)
    return {
        table: passes.merged([(part[table], scale) for part, scale in parts if table in part])
        for table in tables
    }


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


@never_compiled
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


@never_compiled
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
        for table in gradients.tables:
            _restart_for_new_optimizer(table, optimizer)
        state = optimizer.state.get(gradients.parameter, {})
        for name, value in state.items():  # In the states of release 0.1.0 the handle is a scalar.
            if name in _MOMENTS and isinstance(value, torch.Tensor) and not value.ndim:
                state[name] = value.reshape(1)
    step_tables(held, 1.0 if loss_scale is None else float(loss_scale))
    is_stateless = type(optimizer) is torch.optim.SGD and not optimizer.defaults["momentum"]
    if not (is_stateless or isinstance(optimizer, torch.optim.SparseAdam)):
        # `torch.distributed.checkpoint` expects a state for every parameter, so one step makes it.
        for gradients, _ in held:
            if not optimizer.state.get(gradients.parameter):
                gradients.parameter.grad = torch.zeros_like(gradients.parameter)


def _restart_for_new_optimizer(table: EmbeddingTable, optimizer: torch.optim.Optimizer) -> None:
    """A new optimizer has no moments. A table that was just loaded keeps its own."""
    store = table._store
    earlier, _followed[store] = _followed.get(store), weakref.ref(optimizer)
    if earlier and earlier() is not optimizer and not optimizer.state and store.settings.follows:
        with table._lock:
            store.use(SGD())


def step_tables(held: list[tuple[Gradients, Any]], loss_scale: float = 1.0) -> None:
    """Modules that share a table make one step of it, like the first one's optimizer."""
    by_table: dict[EmbeddingTable, tuple[Any, list[tuple[Sums, float]]]] = {}
    for gradients, like in held:
        tables, scale = gradients.pending()
        for table, sums in tables.items():
            by_table.setdefault(table, (like, []))[1].append((sums, scale / loss_scale))
    with holding([table._lock for table in by_table]):
        updates = []
        for table, (like, parts) in by_table.items():
            store, step = table._store, Step(table.optimizer)
            if like is not None and store.settings.follows:
                step = like(store.updates + 1, table.optimizer)
            sums, scale = (passes.merged(parts), 1) if parts[1:] else parts[0]
            updates.append(
                (store, sums, step._replace(scale=step.scale * scale) if scale != 1 else step)
            )
        passes.apply(updates)
    for gradients, _ in held:
        gradients.finish()
