"""`tf.cond`, `tf.case` and `tf.switch_case`."""

import functools
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from feedline.tf.control.bodies import (
    Body,
    as_predicate,
    in_order,
    is_traced,
    joined,
    nesting_op,
    one_per_row,
    specs_in,
)
from feedline.tf.core import dtypes, structures, tracing
from feedline.tf.core.api import api
from feedline.tf.core.blocks import elementwise, taken
from feedline.tf.core.conversion import DTypeError, convert_to_tensor
from feedline.tf.core.graph import current_graph
from feedline.tf.core.op import Op
from feedline.tf.core.program import Program
from feedline.tf.math.casting import cast


def _inputs_of(programs: Sequence[Program], number: int, extras: Sequence[Any]) -> Sequence[Any]:
    start = sum([len(each.inputs) for each in programs[:number]])
    return extras[start : start + len(programs[number].inputs)]


def _branch(index: Any, *extras: Any, programs: Sequence[Program], specs: Any) -> Any:
    """False and true are branches 0 and 1. A number out of range takes the last."""
    number = int(index.item())
    number = number if 0 <= number < len(programs) else len(programs) - 1
    return programs[number].run(_inputs_of(programs, number, extras))


def _branch_by_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    programs, numbers = attributes["programs"], one_per_row(inputs[0], count).astype(np.int64)
    numbers[(numbers < 0) | (numbers >= len(programs))] = len(programs) - 1
    pieces = []
    for number, program in enumerate(programs):
        if len(places := np.flatnonzero(numbers == number)):
            own = _inputs_of(programs, number, inputs[1:])
            own = own if len(places) == count else [taken(each, places) for each in own]
            pieces.append((places, program.run_block(len(places), own)))
    return in_order(pieces)


_BRANCH = nesting_op("cond", _branch, _branch_by_block)


def traced_branch(function: Any) -> Body:
    def run(function: Any, _: Any) -> Any:
        current_graph().is_branch = True  # type: ignore[union-attr]
        return function()

    return Body(function, [], run)


def one_of(index: Any, bodies: Sequence[Body], model: Any, outputs: Sequence[Any]) -> Any:
    """The `outputs` of the branch that the index names, in the structure and types of `model`."""
    # What all branches only pass on need not go through them.
    places = list(zip(*outputs, strict=True))
    differ = [any(leaf is not leaves[0] for leaf in leaves) for leaves in places]
    pairs = zip(bodies, outputs, strict=True)
    compiled = [body.compiled(list(compress(own, differ))) for body, own in pairs]
    extras = [value for _, own in compiled for value in own]
    programs = [program for program, _ in compiled]
    types = list(compress(structures.leaves(model), differ))
    results = _BRANCH(index, *extras, programs=programs, specs=specs_in(types))
    chosen = iter(tracing.with_values(types, results))
    leaves = iter([next(chosen) if d else own[0] for d, own in zip(differ, places, strict=True)])
    return structures.mapped(lambda _: next(leaves), model)


def _chosen(index: Any, functions: Sequence[Any]) -> Any:
    if not all(map(callable, functions)):
        raise TypeError("each branch must be a function of no arguments")
    if is_traced(index):
        bodies = list(map(traced_branch, functions))
        return one_of(index, bodies, *joined([b.result for b in bodies], "the branches' results"))
    number = int(index)
    result = functions[number if 0 <= number < len(functions) else -1]()
    return result if current_graph() is None else tracing.as_values(result)


@api
def cond(pred: Any, true_fn: Any = None, false_fn: Any = None) -> Any:
    return _chosen(as_predicate(pred), [false_fn, true_fn])


def _at_most_one(count: Any) -> Any:
    if (count > 1).any():
        raise ValueError("with exclusive=True, at most one condition may be true")
    return count


_EXCLUSIVE = Op("case", _at_most_one, batch=elementwise, effect="checks")


@api
def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, strict: bool = False
) -> Any:
    pairs = [(as_predicate(pred), function) for pred, function in pred_fn_pairs]
    if not pairs and default is None:
        raise ValueError("case needs a condition or a default")
    if exclusive:
        _EXCLUSIVE(sum([cast(pred, dtypes.int32) for pred, _ in pairs], convert_to_tensor(0)))
    if default is None:
        pred, default = pairs.pop()
        default = functools.partial(_last_case, pred, default)
    for pred, function in reversed(pairs):
        default = functools.partial(cond, pred, function, default)
    result = default()
    is_single = not strict and type(result) in (list, tuple) and len(result) == 1
    return result[0] if is_single else result


def _require_true(holds: Any, message: str) -> Any:
    if not holds.all():
        raise ValueError(message)
    return holds


REQUIRE = Op("require", _require_true, batch=elementwise, effect="checks")


def _last_case(pred: Any, function: Any) -> Any:
    REQUIRE(pred, message="no condition of tf.case is true, and it has no default")
    return function()


@api
def switch_case(branch_index: Any, branch_fns: Any, default: Any = None) -> Any:
    index = convert_to_tensor(branch_index)
    if not index.dtype.is_integer:
        raise DTypeError(f"branch_index must be an integer, not {index.dtype.name}")
    pairs = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    by_number = dict(enumerate(pairs) if all(map(callable, pairs)) else pairs)
    if not pairs or sorted(by_number) != list(range(len(pairs))):
        raise ValueError("the branches must be numbered from 0, with no gap and no repeat")
    functions = [by_number[number] for number in range(len(pairs))]
    return _chosen(index, functions if default is None else [*functions, default])
