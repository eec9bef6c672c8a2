"""`tf.while_loop`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.control.bodies import (
    Body,
    as_predicate,
    for_step,
    in_order,
    nesting_op,
    next_state,
    one_per_row,
    settled,
    specs_in,
)
from feedline.tf.core import structures, tracing
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_leaf, rows_of, taken
from feedline.tf.core.conversion import as_integers
from feedline.tf.core.graph import current_graph
from feedline.tf.core.shapes import as_sizes
from feedline.tf.core.specs import TypeSpec
from feedline.tf.core.value import Value, value_of_spec
from feedline.tf.math.casting import cast
from feedline.values.spec_types import SparseTensorSpec, fits

_FEWEST_FOR_A_BLOCK = 3
"""Fewer rows than this are quicker one by one."""


def _apart(inputs: Sequence[Any], programs: Any) -> tuple[Sequence[Any], ...]:
    """The state, and the extra inputs of the test and of the body."""
    size, end = len(programs[1].outputs), len(programs[0].inputs)
    return inputs[:size], inputs[size:end], inputs[end:]


def _loop(limit: Any, *inputs: Any, programs: Any, specs: Any, draws: Any, step: int = 0) -> Any:
    (test, body), most = programs, limit.item()
    state, of_test, of_body = _apart(inputs, programs)
    while step != most and test.run([*state, *for_step(of_test, draws[0], step)])[0].item():
        state = body.run([*state, *for_step(of_body, draws[1], step)])
        step += 1
    return state


def _loop_by_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """Each step runs on the rows whose loops have not ended."""
    (test, body), draws = attributes["programs"], attributes["draws"]
    limits, live = one_per_row(inputs[0], count), list(inputs[1:])
    size, places, step = len(body.outputs), np.arange(count), 0
    pieces: list[Any] = []

    def keep(going: Any) -> None:
        nonlocal limits, live, places
        if not going.any():
            pieces.append((places, live[:size]))
            places = places[:0]
        elif not going.all():
            ended, rest = np.flatnonzero(~going), np.flatnonzero(going)
            pieces.append((places[ended], [taken(each, ended) for each in live[:size]]))
            limits, live, places = limits[rest], [taken(each, rest) for each in live], places[rest]

    while len(places) >= _FEWEST_FOR_A_BLOCK:
        keep(limits != step)
        if len(places):
            state, of_test, _ = _apart(live, (test, body))
            (going,) = test.run_block(len(places), [*state, *for_step(of_test, draws[0], step)])
            keep(one_per_row(going, len(places)))
        if len(places):
            state, _, of_body = _apart(live, (test, body))
            live[:size] = body.run_block(len(places), [*state, *for_step(of_body, draws[1], step)])
        step += 1
    if len(places):
        rows = zip(limits, *[rows_of(each, len(places)) for each in live], strict=True)
        ends = [kernel(*row, step=step, **attributes) for row in rows]
        pieces.append((places, [list(map(as_leaf, each)) for each in zip(*ends, strict=True)]))
    return in_order(pieces)


_LOOP = nesting_op("while_loop", _loop, _loop_by_block)


def widened(state: Any, invariants: Any) -> Any:
    """The types of a loop's variables, with the shapes that were declared for them."""
    if structures.is_nested(state) and invariants is not None:
        declared = dict(structures.entries(invariants)) if structures.is_nested(invariants) else {}
        children = structures.entries(state)
        if declared.keys() != dict(children).keys():
            raise ValueError("shape_invariants must have the structure of the loop's variables")
        return structures.rebuilt(state, {k: widened(child, declared[k]) for k, child in children})
    if invariants is None or not isinstance(state, Value):
        return state
    shape = as_sizes(invariants.inner.shape if isinstance(invariants, TypeSpec) else invariants)
    if fits(state.spec.shape, shape, strict=True):
        return value_of_spec(state.spec.with_shape(shape))
    # For a sparse tensor, an invariant may be the shape of its `dense_shape`.
    if type(state.spec) is not SparseTensorSpec and not fits(state.spec.shape, shape):
        raise ValueError(f"a loop variable of shape {state.shape} has the invariant {shape}")
    return state


def _stepped(function: Any, state: Any, _: Any = None) -> Any:
    result = function(*state)
    return [result] if len(state) == 1 and not isinstance(result, list | tuple) else result


def traced_loop(test: Any, step: Any, state: Any, model: Any, limit: Any) -> Any:
    """Records a loop. The functions take the entries of `state`, whose types `model` may widen."""

    body, model, outputs = settled(step, model, [], _stepped)
    specs = specs_in(model)
    check = Body(
        test, specs, lambda f, values: as_predicate(f(*tracing.with_values(model, values)))
    )
    (first, of_test), (second, of_body) = check.compiled(check.result), body.compiled(outputs)
    limit = as_integers(-1 if limit is None else _not_negative(limit), "maximum_iterations")
    inputs = [limit, *tracing.values_in(state), *of_test, *of_body]
    results = _LOOP(*inputs, programs=(first, second), specs=specs, draws=(check.draws, body.draws))
    return tracing.with_values(model, results)


def _not_negative(limit: Any) -> Any:
    limit = as_integers(limit, "maximum_iterations")
    return limit * cast(limit > 0, limit.dtype)


@api
def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
) -> Any:
    """A variable whose shape changes needs no invariant: its static shape is widened."""
    if not (callable(cond) and callable(body)):
        raise TypeError("cond and body must be functions")
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"loop_vars must be a list or a tuple, not {type(loop_vars).__name__}")
    state = tracing.as_values(loop_vars)
    if current_graph() is not None:
        return traced_loop(cond, body, state, widened(state, shape_invariants), maximum_iterations)
    step = 0
    while (maximum_iterations is None or step < int(maximum_iterations)) and cond(*state):
        state, step = next_state(state, _stepped(body, state)), step + 1
    return state
