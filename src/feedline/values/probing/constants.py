"""The numbers and strings that a function can see, which are where its behaviour may change."""

import dis
import gc
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from feedline.values.reach import names_in, reached

_LIBRARIES = sys.stdlib_module_names | {"numpy", "feedline"}
_MAX_OBJECTS = 2000
_MAX_NUMBERS = 32
_MAX_TEXTS = 48
_MAX_TEXT_LENGTH = 256
_ITEMS_TAKEN = 16
_ITEMS_SCANNED = 10_000


class Constants:
    """Those nearest to the function come first. Nothing is called and no property is read."""

    def __init__(self, function: Any) -> None:
        objects = list(islice(reached([function]), _MAX_OBJECTS))
        self.codes = frozenset(each.__code__ for each in objects if _has_own_code(each))
        names = sorted({"__call__", "__getitem__"}.union(*map(names_in, self.codes)))
        # Attributes and methods that no code names would crowd out the constants that matter.
        skipped = {id(_attributes(each)) for each in objects if not isinstance(each, type | dict)}
        for at, kind in enumerate(objects):
            if isinstance(kind, type):
                used = [*objects[:at], *map(vars(kind).get, names)]
                methods = filter(_has_own_code, vars(kind).values())
                skipped |= set(map(id, methods)) - set(map(id, used))
        found = [v for each in objects if id(each) not in skipped for v in _in_object(each, names)]
        found = [each.item() if isinstance(each, np.generic) else each for each in found]
        numbers = [each for each in found if isinstance(each, int | float) and abs(each) < 2**64]
        numbers = [int(each) if each == int(each) else each for each in numbers]
        texts = [each.encode(errors="replace") if isinstance(each, str) else each for each in found]
        texts = [each for each in texts if type(each) is bytes and len(each) <= _MAX_TEXT_LENGTH]
        self.numbers: list[float] = list(dict.fromkeys(numbers))[:_MAX_NUMBERS]
        self.texts: list[bytes] = list(dict.fromkeys(texts))[:_MAX_TEXTS]


def _has_own_code(value: Any) -> bool:
    return type(value) is FunctionType and str(value.__module__).split(".")[0] not in _LIBRARIES


def _attributes(value: Any) -> Any:
    return getattr(value, "__dict__", None) if type(value).__dictoffset__ else None


def _in_code(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    if "LOAD_SMALL_INT" in dis.opmap:  # From Python 3.14 on, these are not among the constants.
        yield from (op.arg for op in dis.get_instructions(code) if op.opname == "LOAD_SMALL_INT")
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _in_code(each, scope)
        else:
            yield from (
                _in_object(each, []) if isinstance(each, tuple | frozenset | slice) else [each]
            )
    yield from map(scope.get, code.co_names)


def _in_object(value: Any, names: list[str]) -> Iterable[Any]:
    if _has_own_code(value):
        held = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        held += gc.get_referents(*value.__closure__ or ())
        return [*_in_code(value.__code__, value.__globals__), *held]
    if isinstance(value, np.ndarray):
        return [*value.shape, *np.asarray(value).flat[:_ITEMS_TAKEN]]
    if isinstance(value, dict):
        return [*[dict.get(value, name) for name in names], *_in_table(dict.items(value), True)]
    if isinstance(value, list | tuple):
        return _in_table(enumerate(value), False)
    if isinstance(value, set | frozenset):  # Its order differs between processes.
        members = (each for each in islice(value, _ITEMS_SCANNED) if np.isscalar(each))
        return sorted(members, key=repr)[:_ITEMS_TAKEN]
    if isinstance(value, slice | range):
        return [value.start, value.stop, value.step]
    attributes = _attributes(value)
    has_slots = attributes is None or hasattr(type(value), "__slots__")
    slots = gc.get_referents(value) if has_slots else []
    return [*map((attributes or {}).get, names), *slots]


def _in_table(items: Iterable[tuple[Any, Any]], with_keys: bool) -> Iterator[Any]:
    """The first entries, and the keys that lead to entries of a few other shapes."""
    shapes: set[Any] = set()
    for at, (key, entry) in enumerate(islice(items, _ITEMS_SCANNED)):
        length = len(entry) if isinstance(entry, list | tuple | bytes | str) else None
        shape = entry.shape if isinstance(entry, np.ndarray) else length
        if at < _ITEMS_TAKEN:
            yield from (key, entry) if with_keys else (entry,)
        elif shape not in shapes and len(shapes) < _ITEMS_TAKEN + 4:
            yield key
        shapes.add(shape)
