"""`tf.io.gfile`, which is feedline's own with paths that may also be tensors."""

import functools
from collections.abc import Callable
from typing import Any

from feedline.io import gfile as own
from feedline.tf.core.tensor import Tensor

__all__ = [
    "GFile",
    "copy",
    "exists",
    "get_registered_schemes",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]


def plain(value: Any) -> Any:
    """A tensor's strings as `bytes`, or a list of them. Anything else as it is."""
    if isinstance(value, Tensor):
        return value.concrete("given to a Python file function; use tf.py_function").tolist()
    return list(map(plain, value)) if type(value) in (list, tuple) else value


def _taking_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def public(*args: Any, **kwargs: Any) -> Any:
        return function(*plain(args), **{name: plain(each) for name, each in kwargs.items()})

    return public


class GFile(own.GFile):
    def __init__(self, name: Any, mode: str = "r") -> None:
        super().__init__(plain(name), mode)

    def write(self, file_content: Any) -> int:
        return super().write(plain(file_content))


def get_registered_schemes() -> list[str]:
    """Those that fsspec knows, though some need a further package."""
    import fsspec

    return ["", *sorted(fsspec.available_protocols())]


copy = _taking_tensors(own.copy)
exists = _taking_tensors(own.exists)
glob = _taking_tensors(own.glob)
isdir = _taking_tensors(own.isdir)
join = _taking_tensors(own.join)
listdir = _taking_tensors(own.listdir)
makedirs = _taking_tensors(own.makedirs)
mkdir = _taking_tensors(own.mkdir)
remove = _taking_tensors(own.remove)
rename = _taking_tensors(own.rename)
rmtree = _taking_tensors(own.rmtree)
stat = _taking_tensors(own.stat)
walk = _taking_tensors(own.walk)
