"""What a user's function can reach through its closure, its globals and their attributes."""

import gc
import os
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)))
)
_MOST_VISITS = 20_000
_MOST_ITEMS = 256
"""Of one container. A longer one is data."""


def is_installed(path: str) -> bool:
    return (
        "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_LIBRARY_FOLDERS)
    )


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own code, and not Python's or an installed library's."""
    if module in (None, "__main__", "__mp_main__"):
        return True
    package = str(module).partition(".")[0]
    names = getattr(sys.modules.get(package), "__dict__", {})
    place = str(names.get("__file__") or next(iter(names.get("__path__", ())), ""))
    return (
        not is_installed(place) if os.path.isabs(place) else package not in sys.stdlib_module_names
    )


@lru_cache(1024)
def names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that the code, or code inside it, names."""
    inner = [names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(code.co_names).union(*inner)


def reached(roots: Iterable[Any]) -> Iterator[Any]:
    """The objects that `roots` lead to, nearest first, without numbers and strings."""
    waiting, seen, names = deque(roots), dict[int, Any](), set[str]()
    while waiting and len(seen) < _MOST_VISITS:
        value = waiting.popleft()
        if id(value) in seen or isinstance(value, str | bytes | int | float | FrameType | CodeType):
            continue
        yield seen.setdefault(id(value), value)
        if isinstance(value, FunctionType):
            waiting += [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
            if is_users(value.__globals__.get("__name__")):
                names |= names_in(value.__code__)
                waiting += map(value.__globals__.get, sorted(names_in(value.__code__)))
        elif isinstance(value, ModuleType):
            if is_users(value.__name__):
                waiting += map(vars(value).get, sorted(names))
        elif isinstance(value, type):
            if is_users(value.__module__):
                waiting += [*vars(value).values(), *value.__bases__]
        elif isinstance(value, dict | list | tuple | set):
            waiting += islice(dict.values(value) if isinstance(value, dict) else value, _MOST_ITEMS)
        else:
            waiting += gc.get_referents(value)[:_MOST_ITEMS]


def generators_of(functions: Iterable[Any]) -> list[Any]:
    """The random generators that the functions hold: Python's, NumPy's and PyTorch's."""
    kinds: tuple[type, ...] = (random.Random, np.random.BitGenerator, np.random.RandomState)
    if torch := sys.modules.get("torch"):
        kinds += (torch.Generator,)
    found: list[Any] = []
    for value in reached(functions):
        if isinstance(value, np.random.Generator):
            found.append(value.bit_generator)
        elif isinstance(value, kinds) and not isinstance(value, random.SystemRandom):
            found.append(value)
    return list({id(each): each for each in found}.values())
