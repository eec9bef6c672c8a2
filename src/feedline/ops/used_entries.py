"""Spares making the entries of a dict that a function provably never looks at."""

import dis
import inspect
import types
from functools import lru_cache
from typing import Any

from feedline.ops.functions import Function
from feedline.values.columns import Column, Columns

_UNUSUAL = inspect.CO_VARARGS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
_SEE_ALL_NAMES = {"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe"}


@lru_cache(256)
def _keys_of(code: types.CodeType) -> frozenset[Any] | None:
    """None unless each use of the first argument is `argument[constant]`."""
    if code.co_flags & _UNUSUAL or not code.co_argcount or _SEE_ALL_NAMES & {*code.co_names}:
        return None
    argument, steps, keys = code.co_varnames[0], list(dis.get_instructions(code)), set()
    if argument in code.co_cellvars:
        return None
    for place, step in enumerate(steps):
        # Newer Pythons join two uses of locals in one instruction.
        names = step.argval if type(step.argval) is tuple else (step.argval,)
        if "FAST" in step.opname and argument in names:
            key, use = [*steps[place + 1 : place + 3], step, step][:2]
            is_load = "LOAD_FAST" in step.opname and argument not in names[:-1]
            is_index = use.opname == "BINARY_SUBSCR" or (use.opname, use.argrepr) == (
                "BINARY_OP",
                "[]",
            )
            is_straight = not (key.is_jump_target or use.is_jump_target)
            if not (is_load and key.opname == "LOAD_CONST" and is_index and is_straight):
                return None
            keys.add(key.argval)
    return frozenset(keys)


def used_keys(function: Function) -> frozenset[Any] | None:
    return _keys_of(function.__code__) if type(function) is types.FunctionType else None


def used_entries(function: Function, values: Column) -> Column:
    is_dict = type(values) is Columns and type(values.model) is dict
    if not is_dict or (keys := used_keys(function)) is None:
        return values
    kept = {key: part for key, part in zip(values.model, values.parts, strict=True) if key in keys}
    return Columns(dict.fromkeys(kept), list(kept.values()), len(values))
