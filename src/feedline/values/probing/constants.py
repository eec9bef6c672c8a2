"""The numbers and strings that a function can see, which are where its behaviour may change."""

import dis
import gc
import sys
from collections.abc import Iterable
from itertools import chain, islice
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from feedline.values.reach import names_in, reached

_LIBRARIES = sys.stdlib_module_names | {"numpy", "feedline"}
_MAX_OBJECTS = 2000
_ITEMS_TAKEN = 16
_ITEMS_SCANNED = 10_000


def functions_of(function: Any) -> list[FunctionType]:
    return list(filter(_has_own_code, islice(reached([function]), _MAX_OBJECTS)))


class Constants:
    """The first few, starting with those that the code names."""

    def __init__(self, function: Any) -> None:
        objects, functions = list(islice(reached([function]), _MAX_OBJECTS)), functions_of(function)
        names = sorted({"__call__"}.union(*[names_in(each.__code__) for each in functions]))
        called = functions[:1] + [each for each in functions if each.__name__ in names]
        scopes = list({id(f.__globals__): f.__globals__ for f in functions}.values())
        scopes += [each for each in objects if isinstance(each, dict)]
        scopes += [vars(each) for each in objects if type(each).__dictoffset__]
        named = [scope.get(name) for scope in scopes for name in names]
        found = [*chain(*map(_contents, called)), *named, *chain(*map(_contents, objects))]
        found = [each.item() if isinstance(each, np.generic) else each for each in found]
        numbers = [each for each in found if isinstance(each, int | float) and abs(each) < 2**64]
        texts = [each.encode(errors="replace") if isinstance(each, str) else each for each in found]
        short = [each for each in texts if type(each) is bytes and len(each) <= 256]
        self.numbers: list[float] = list(dict.fromkeys(numbers))[:32]
        self.sizes = [int(abs(n)) for n in self.numbers if n % 1 == 0 and 0 < abs(n) <= 2**22]
        self.texts: list[bytes] = list(dict.fromkeys(short))[:48]


def _has_own_code(value: Any) -> bool:
    return type(value) is FunctionType and str(value.__module__).split(".")[0] not in _LIBRARIES


def _contents(value: Any) -> Iterable[Any]:
    if _has_own_code(value):
        held = [value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())]
        return chain(*map(_contents, [value.__code__, *held]))
    if isinstance(value, CodeType):  # From Python 3.14 on, small integers are in the instructions.
        small = [op.arg for op in dis.get_instructions(value) if op.opname == "LOAD_SMALL_INT"]
        return chain(small, value.co_consts, *map(_contents, value.co_consts))
    if isinstance(value, np.ndarray):
        return [*value.shape, *np.asarray(value).flat[:_ITEMS_TAKEN]]
    if isinstance(value, set | frozenset):  # Its order differs between processes.
        return sorted(filter(np.isscalar, islice(value, _ITEMS_SCANNED)), key=repr)[:_ITEMS_TAKEN]
    if isinstance(value, dict | list | tuple):
        pairs = dict.items(value) if isinstance(value, dict) else enumerate(value)
        items = list(islice(pairs, _ITEMS_SCANNED))
        # A table is also tried with one key for each shape among its entries.
        keys = {_shape(entry): key for key, entry in items[::-1]}
        first = chain(*items[:_ITEMS_TAKEN]) if isinstance(value, dict) else value[:_ITEMS_TAKEN]
        return chain(first, islice(keys.values(), _ITEMS_TAKEN))
    if isinstance(value, range):
        return [value.start, value.stop]
    has_slots = hasattr(type(value), "__slots__") or not type(value).__dictoffset__
    return gc.get_referents(value)[:_ITEMS_SCANNED] if has_slots else ()


def _shape(entry: Any) -> Any:
    if isinstance(entry, np.ndarray):
        return entry.shape
    return len(entry) if isinstance(entry, list | tuple | bytes | str) else None
