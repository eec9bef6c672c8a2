"""The gradient of the parameter that stands in for a module's tables, and what may touch it."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")

_NORMS = ("norm", "linalg_norm", "linalg_vector_norm", "_foreach_norm")
_NOT_SCALING = ("add", "sub", "clamp", "clamp_min", "clamp_max", "clip", "sign", "nan_to_num")

_OVERWRITING = ("copy_", "_foreach_copy_", "fill_", "set_", "__setitem__")


def never_compiled(method: Callable[P, T]) -> Callable[P, T]:
    """`torch.compiler.disable`, without the second that it takes to import the compiler."""
    if not hasattr(torch.compiler, "is_compiling"):  # PyTorch 2.2.
        return torch.compiler.disable(method)  # type: ignore[no-untyped-call, no-any-return]

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        chosen = method
        if torch.compiler.is_compiling():
            chosen = torch.compiler.disable(method)  # type: ignore[no-untyped-call]
        return chosen(*args, **kwargs)

    return call


def is_sharded(tensor: object) -> bool:
    """Whether it is a `DTensor`, as FSDP makes of parameters."""
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def value_of(gradient: Any) -> float:
    """Every rank must ask, if it is sharded."""
    if is_sharded(gradient):
        return float(gradient.full_tensor().item())
    return float(gradient.item())


def gradient_for(handle: torch.Tensor, norm: float) -> torch.Tensor:
    gradient = torch.full_like(handle, norm)
    if not is_sharded(handle):
        return gradient.as_subclass(HandleGradient)
    gradient.__class__ = _sharded_kind(type(gradient))
    return gradient


@functools.cache
def _sharded_kind(kind: type) -> type:
    return type("ShardedHandleGradient", (HandleGradient, kind), {})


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
        alias = result if is_sharded(result) else result.as_subclass(cls)
        alias.__class__ = cls
        alias.original = vars(first).get("original", first)
        return alias

    # PyTorch does these two for its own class alone.
    def __format__(self, spec: str) -> str:
        return format(self.reshape(()), spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.clone()
