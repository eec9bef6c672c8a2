"""The update that a PyTorch optimizer would make, for a table that has no optimizer of its own."""

import functools
import inspect
import math
from typing import Any

import torch

from feedline.tables.optimizers import SGD, Adagrad, Adam, Optimizer, Step

_FOLLOWED = ("SGD", "Adagrad", "Adam", "AdamW")
_LEAST_EPSILON = 1e-30
_UNFOLLOWED_OPTIONS = ("momentum", "amsgrad")
"""They move, or keep state for, the rows that a step has no gradient for."""


def step_like(optimizer: Any, group: dict[str, Any], number: int, own: Optimizer) -> Step:
    """`number` counts the steps of the table's present rule, `own`, this one included."""
    kind = _kind_of(optimizer)
    if option := next((name for name in _UNFOLLOWED_OPTIONS if group.get(name)), None):
        raise _refusal(f"{kind} with {option}")
    rate, decay = float(group["lr"]), float(group.get("weight_decay", 0))
    rule: Optimizer
    if kind == "SGD":
        rule = _rule(SGD, rate)
    elif kind == "Adagrad":
        number = number if isinstance(own, Adagrad) else 1
        first = group.get("initial_accumulator_value", 0.0)
        rate /= 1 + (number - 1) * group["lr_decay"]
        rule = _rule(Adagrad, rate, first, max(group["eps"], _LEAST_EPSILON))
    else:
        number = number if isinstance(own, Adam) else 1
        beta_1, beta_2 = map(float, group["betas"])
        # The table's rule adds epsilon before it corrects the bias, and PyTorch's after.
        epsilon = group["eps"] * math.sqrt(1 - beta_2**number)
        rule = _rule(Adam, rate, beta_1, beta_2, max(epsilon, _LEAST_EPSILON))
    sign = -1 if group.get("maximize") else 1
    if kind == "AdamW" or group.get("decoupled_weight_decay"):
        return Step(rule, sign, shrink=1 - rate * decay)
    return Step(rule, sign, l2=decay)


@functools.lru_cache(8)
def _rule(kind: type[Optimizer], *settings: float) -> Optimizer:
    """Checking the settings again for each table would cost more than a small step."""
    return kind(*settings)


def _kind_of(optimizer: Any) -> str:
    """By whose `step` it runs, so that a subclass which only sets defaults is followed too."""
    for name in "optim", "optimizer":  # Wrappers, such as ZeroRedundancyOptimizer.
        inner = vars(optimizer).get(name)
        if isinstance(inner, torch.optim.Optimizer) and type(optimizer).__module__.startswith(
            "torch"
        ):
            return _kind_of(inner)
    step = inspect.unwrap(type(optimizer).step)
    kind: str = step.__qualname__.partition(".")[0]
    if kind not in _FOLLOWED or not step.__module__.startswith("torch.optim"):
        raise _refusal(type(optimizer).__name__)
    return kind


def _refusal(what: str) -> RuntimeError:
    return RuntimeError(
        f"an embedding table cannot follow {what}, only plain SGD, Adagrad, Adam and AdamW: give "
        "it an optimizer of its own, as in optimizer=feedline.tables.Adagrad(0.1)"
    )
