"""The numbers and strings that a function can see, which are where its behaviour may change."""

import dis
import functools
import inspect
import math
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"numpy", "feedline"}
_MAX_VISITS = 2000
_MAX_NUMBERS = 32
_MAX_TEXTS = 48
_MAX_TEXT_LENGTH = 256
_ITEMS_PER_CONTAINER = 16
_TABLE_SCAN = 10_000


class Constants:
    """Found in a function's code, defaults, closure and globals, and in the functions it names.

    Those nearest to the function come first. Nothing is called and no property is read.
    """

    def __init__(self, function: Any) -> None:
        self.numbers: list[float] = []
        self.texts: list[bytes] = []
        self.codes: set[CodeType] = set()
        self._names: dict[str, None] = {}
        queue = deque([function])
        seen: dict[int, Any] = {}
        while queue and len(seen) < _MAX_VISITS:
            value = queue.popleft()
            if id(value) not in seen:
                seen[id(value)] = value
                queue.extend(self._visit(value))
        self.numbers = list(dict.fromkeys(self.numbers))[:_MAX_NUMBERS]
        self.texts = list(dict.fromkeys(self.texts))[:_MAX_TEXTS]

    def _visit(self, value: Any) -> Iterable[Any]:
        """Notes `value` if it is a constant, and returns what it refers to."""
        if isinstance(value, int | float):
            if abs(value) < 2**64 and math.isfinite(value):
                self.numbers.append(int(value) if value == int(value) else float(value))
        elif isinstance(value, str | bytes):
            if len(value) <= _MAX_TEXT_LENGTH:
                text = value.encode(errors="replace") if isinstance(value, str) else bytes(value)
                self.texts.append(text)
        elif isinstance(value, np.ndarray | np.generic):
            return [*value.shape, *np.asarray(value).flat[:_ITEMS_PER_CONTAINER].tolist()]
        elif isinstance(value, dict):
            keys = _telling_keys(dict.items(value))
            return [*keys, *[dict.get(value, key) for key in keys]]
        elif isinstance(value, list | tuple):
            rows = _telling_keys(enumerate(value))
            return [*[value[row] for row in rows], *rows[_ITEMS_PER_CONTAINER:]]
        elif isinstance(value, set | frozenset):
            # Sorted, because the order of a set differs between processes.
            members = (m for m in islice(value, _TABLE_SCAN) if type(m) in (int, float, str, bytes))
            return sorted(members, key=repr)[:_ITEMS_PER_CONTAINER]
        elif isinstance(value, slice | range):
            return [value.start, value.stop, value.step]
        elif isinstance(value, FunctionType):
            return self._visit_function(value)
        elif isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        elif isinstance(value, property):
            return [value.fget]
        elif value is not None and not (
            isinstance(value, ModuleType) and _in_library(vars(value).get("__name__"))
        ):
            return self._visit_object(value)
        return ()

    def _visit_function(self, function: FunctionType) -> Iterator[Any]:
        if not _in_library(function.__module__):
            for code in _nested_codes(function.__code__):
                self.codes.add(code)
                self._names.update(dict.fromkeys(code.co_names))
                yield from (each for each in code.co_consts if not isinstance(each, CodeType))
                yield from _small_integers(code)
                yield from (function.__globals__.get(name) for name in code.co_names)
            yield from function.__defaults__ or ()
            yield from (function.__kwdefaults__ or {}).values()
        # A library's closure may be a wrapper around the user's function.
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents

    def _visit_object(self, value: Any) -> Iterator[Any]:
        """The attributes that the code seen so far names, and those that its methods name."""
        names = deque(["__call__", "__wrapped__", *self._names])
        tried = set(names)
        while names:
            found = inspect.getattr_static(value, names.popleft(), None)
            if isinstance(found, MemberDescriptorType):
                with suppress(AttributeError, TypeError):
                    yield found.__get__(value)
            elif found is not None and not inspect.isbuiltin(found):
                yield found
            method = found.fget if isinstance(found, property) else found
            if isinstance(method, FunctionType) and not _in_library(method.__module__):
                for code in _nested_codes(method.__code__):
                    names.extend(name for name in code.co_names if name not in tried)
                    tried.update(code.co_names)


def _small_integers(code: CodeType) -> list[int]:
    """From Python 3.14 on, they are part of an instruction and not among the constants."""
    if "LOAD_SMALL_INT" not in dis.opmap:
        return []
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_SMALL_INT"]


def _in_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_codes(constant)


def _telling_keys(items: Iterable[tuple[Any, Any]]) -> list[Any]:
    """The first keys of a table, then one for each further shape among its entries."""
    keys: list[Any] = []
    shapes = set()
    for key, entry in islice(items, _TABLE_SCAN):
        if isinstance(entry, np.ndarray):
            shape = entry.shape
        else:
            shape = (len(entry),) if isinstance(entry, list | tuple | bytes | str) else ()
        if len(keys) < _ITEMS_PER_CONTAINER or shape not in shapes:
            keys.append(key)
            shapes.add(shape)
        if len(keys) == _ITEMS_PER_CONTAINER + 4:
            break
    return keys
