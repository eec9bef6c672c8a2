"""`if`, `and`, `or` and `not` in converted code.

A statement comes with functions that get and set the variables that its blocks assign.
"""

from collections.abc import Callable, Sequence
from typing import Any

from malt.operators.variables import Undefined, UndefinedReturnValue

from feedline.tf.control import items
from feedline.tf.control.bodies import as_predicate, is_traced, joined
from feedline.tf.control.branches import cond, one_of, traced_branch
from feedline.tf.core import structures, tracing
from feedline.tf.core.value import value_of_spec
from feedline.values.spec_types import ArraySpec

Block = Callable[[], Any]


def is_unset(value: Any) -> bool:
    return isinstance(value, Undefined | UndefinedReturnValue)


def _own_containers(value: Any) -> Any:
    """So that what one branch does to a dict or a list is not seen by the other."""
    return structures.mapped(lambda leaf: leaf, value) if structures.is_nested(value) else value


def _stand_in(value: Any) -> Any:
    """A constant of the same type, for a path on which nothing reads it."""
    value = tracing.as_values(value)
    specs = [each.spec for each in tracing.values_in(value)]
    if not all(isinstance(spec, ArraySpec) for spec in specs):
        raise TypeError("a dataset must be returned or assigned in both branches")
    return tracing.with_values(value, [value_of_spec(spec, items.blank(spec)) for spec in specs])


def _is_same(first: Any, second: Any) -> bool:
    is_plain = type(first) is type(second) and type(first) in (int, float, str, bytes)
    return first is second or (is_plain and first == second)


def traced_if(
    pred: Any,
    blocks: Sequence[Block],
    get_state: Block,
    set_state: Callable[[Any], None],
    names: Sequence[str],
    used: int,
    fills: bool = False,
) -> list[str]:
    """Records the blocks for false and true. The first `used` variables are read afterwards.

    With `fills`, variables that only the true block sets get stand-ins. It returns their names.
    """
    before = get_state()

    def run(block: Block) -> Any:
        set_state(tuple(map(_own_containers, before)))
        block()
        return get_state()

    bodies = [traced_branch(lambda block=block: run(block)) for block in blocks]
    after, filled = list(before), []
    models, outputs = {}, [[], []]  # type: ignore[var-annotated]
    for place, (name, no, yes) in enumerate(zip(names, *[b.result for b in bodies], strict=True)):
        if _is_same(no, yes) or (is_unset(no) and is_unset(yes)):
            after[place] = yes
            continue
        if isinstance(yes, UndefinedReturnValue):
            yes = _stand_in(no)
        elif isinstance(no, UndefinedReturnValue):
            no = _stand_in(yes)
        elif fills and (no is None or is_unset(no)):
            no = _stand_in(yes)
            filled.append(name)
        elif is_unset(no) or is_unset(yes):
            if not name.isidentifier():
                raise ValueError(f"{name} must be set in both branches of an `if` on a tensor")
            after[place] = Undefined(f"{name} (which only one branch on a tensor sets)")
            continue
        try:
            models[place], pair = joined([no, yes], f"after an `if` on a tensor, {_spoken(name)}")
        except TypeError:
            if place < used:
                raise
            after[place] = Undefined(name)
        else:
            outputs = [mine + more for mine, more in zip(outputs, pair, strict=True)]
    for place, value in one_of(pred, bodies, models, outputs).items():
        after[place] = value
    set_state(tuple(after))
    return filled


def _spoken(name: str) -> str:
    return "the result" if name.startswith("retval_") else name


def if_stmt(
    test: Any, body: Block, orelse: Block, get_state: Block, set_state: Any, names: Any, used: int
) -> None:
    if is_traced(test):
        traced_if(as_predicate(test), [orelse, body], get_state, set_state, names, used)
    else:
        (body if test else orelse)()


def if_exp(test: Any, if_true: Block, if_false: Block, text: str) -> Any:
    if is_traced(test):
        return cond(test, if_true, if_false)
    return if_true() if test else if_false()


def and_(first: Block, second: Block) -> Any:
    value = first()
    return cond(value, second, lambda: value) if is_traced(value) else value and second()


def or_(first: Block, second: Block) -> Any:
    value = first()
    return cond(value, lambda: value, second) if is_traced(value) else value or second()


def not_(value: Any) -> Any:
    if is_traced(value):
        return ~value if value.dtype.is_bool else ~as_predicate(value)
    return not value
