"""Reads from a function's bytecode which variables it uses, and how."""

import dis
from collections import defaultdict
from functools import lru_cache
from types import CodeType

Chain = tuple[str, ...]
"""The attributes that follow a variable, such as `("data", "size")` in `config.data.size`."""
LOOKUP = "[]"
"""Ends a chain whose value is only asked for an item, so that its order does not matter."""

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_EDITING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "move_to_end"),
    *("pop", "popitem", "popleft", "remove", "setdefault", "update"),
}


class Uses:
    """What some code, with the code inside it, names."""

    def __init__(self) -> None:
        self.globals: dict[str, set[Chain]] = defaultdict(set)
        self.variables: dict[str, set[Chain]] = defaultdict(set)
        """Arguments, locals and the variables of closures."""
        self.written: set[str] = set()
        """The variables and attributes that it visibly assigns or edits."""
        self.names: set[str] = set()
        self.strings: set[str] = set()
        self.imports: list[tuple[str, tuple[str, ...]]] = []
        """Each module, with the dots of a relative import, and the names taken from it."""


@lru_cache(1024)
def uses_of(code: CodeType) -> Uses:
    uses = Uses()
    _scan(code, uses)
    return uses


def _scan(code: CodeType, uses: Uses) -> None:
    uses.names.update(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _scan(constant, uses)
        elif isinstance(constant, str):
            uses.strings.add(constant)
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for number, step in enumerate(steps):
        name = step.argval
        if step.opname in _STORES:
            uses.written.add(name)
        elif step.opname == "IMPORT_NAME":
            level, taken = steps[number - 2].argval, steps[number - 1].argval
            uses.imports.append(("." * level + name, taken or ()))
        elif step.opname in _GLOBAL_LOADS or _loads_variable(step):
            found = uses.globals if step.opname in _GLOBAL_LOADS else uses.variables
            *others, name = name if isinstance(name, tuple) else (name,)
            for other in others:
                found[other].add(())
            found[name].add(_chain(steps, number + 1))
            if _is_edited(steps, number + 1) or (number and steps[number - 1].argval == "next"):
                uses.written.add(name)
        elif step.opname in _ATTRIBUTE_LOADS and _is_edited(steps, number + 1):
            uses.written.add(name)


def _loads_variable(step: dis.Instruction) -> bool:
    return "LOAD_FAST" in step.opname or (step.opname[:4], step.opname[-5:]) == ("LOAD", "DEREF")


def _copies(step: dis.Instruction, depth: int) -> bool:
    older = "DUP_TOP" if depth == 1 else "DUP_TOP_TWO"
    return step.opname == older or (step.opname, step.arg) == ("COPY", depth)


def _subscript(steps: list[dis.Instruction], number: int) -> int | None:
    """The step that takes an item of the value which lies on top of the stack before `number`."""
    above = 0
    for at in range(number, len(steps)):
        step = steps[at]
        is_item = step.opname.endswith("_SUBSCR") or step.argrepr == "[]" or _copies(step, 2)
        if above == 1 and is_item and step.opname != "LOAD_CONST":
            return at
        above += dis.stack_effect(step.opcode, step.arg)
        if above <= 0 or "JUMP" in step.opname:
            break
    return None


def _is_edited(steps: list[dis.Instruction], number: int) -> bool:
    """As by `x.append(1)`, `x[k] = 1`, `x[k] += 1` or `x[k].append(1)`."""
    while (at := _subscript(steps, number)) is not None:
        if not steps[at].opname.startswith("BINARY"):
            return True
        number = at + 1
    return steps[number].opname in _ATTRIBUTE_LOADS and steps[number].argval in _EDITING_METHODS


def _chain(steps: list[dis.Instruction], number: int) -> Chain:
    chain: list[str] = []
    while True:
        step = steps[number]
        if step.opname == "STORE_ATTR":
            return (*chain, step.argval)
        if step.opname in _ATTRIBUTE_LOADS:
            chain.append(step.argval)
        # `counts.calls += 1` copies `counts` first.
        elif not _copies(step, 1) or steps[number + 1].opname != "LOAD_ATTR":
            is_looked_up = step.opname == "CONTAINS_OP" or _subscript(steps, number) is not None
            return (*chain, LOOKUP) if is_looked_up else (*chain,)
        number += 1
