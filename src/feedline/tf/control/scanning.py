"""`tf.scan`, `tf.foldl` and `tf.foldr`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.control import items
from feedline.tf.control.bodies import for_step, in_order, nesting_op, next_state, settled, specs_in
from feedline.tf.core import structures, tracing
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_leaf, as_stacked, taken
from feedline.tf.core.graph import current_graph
from feedline.tf.core.op import storage_of
from feedline.tf.core.shapes import size_of
from feedline.values.spec_types import TensorSpec


def _scan(
    *inputs: Any,
    programs: Any,
    specs: Any,
    size: int,
    draws: bool,
    reverse: bool,
    keeps: bool,
    skips: bool,
) -> Any:
    """The inputs are `size` tensors of items, the first state, and the body's extra inputs.

    With `keeps` it gives every state, and else the last. With `skips` the first state stands
    for the first item.
    """
    (body,), rows = programs, list(items.rows(inputs[:size]))
    state, extras = inputs[size : size + len(specs)], inputs[size + len(specs) :]
    states = []
    for step, row in enumerate(reversed(rows) if reverse else rows):
        if step or not skips:
            state = body.run([*row, *state, *for_step(extras, draws, step)])
        if keeps:
            states.append(state)
    if not keeps:
        return state
    states = states[::-1] if reverse else states
    return [
        items.stack([as_leaf(each[place]) for each in states], len(rows), spec)
        for place, spec in enumerate(specs)
    ]


def _scan_by_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """Each step runs on the rows that are long enough for it."""
    (body,), specs, size = attributes["programs"], attributes["specs"], attributes["size"]
    kept = specs if attributes["keeps"] else ()
    if not all(
        type(s) is TensorSpec and s.shape and size_of(s.shape[1:]) is not None for s in kept
    ):
        return None
    if count < 3 or (flat := items.laid_out(inputs[:size], count)) is None:
        return None
    (values, splits), live = flat, list(inputs[size:])
    wholes = [np.empty((splits[-1], *spec.shape[1:]), storage_of(spec)) for spec in kept]
    lengths, places, width = np.diff(splits), np.arange(count), len(specs)
    ends, pieces = set(lengths.tolist()), []
    for step in range(max(ends)):
        if step in ends:
            ended, rest = np.flatnonzero(lengths == step), np.flatnonzero(lengths > step)
            pieces.append((places[ended], [taken(each, ended) for each in live[:width]]))
            live, lengths, places = (
                [taken(each, rest) for each in live],
                lengths[rest],
                places[rest],
            )
        here = splits[places + 1] - 1 - step if attributes["reverse"] else splits[places] + step
        if step or not attributes["skips"]:
            row = [items.column(each[here]) for each in values]
            extras = for_step(live[width:], attributes["draws"], step)
            live[:width] = body.run_block(len(places), [*row, *live[:width], *extras])
        for whole, state in zip(wholes, live, strict=False):
            if (states := as_stacked(state, len(places))) is None:
                return None
            whole[here] = states
    if attributes["keeps"]:
        return [items.by_row(whole, splits) for whole in wholes]
    return in_order([*pieces, (places, live[:width])])


_SCAN = nesting_op("scan", _scan, _scan_by_block)


def _accumulated(fn: Any, elems: Any, initializer: Any, reverse: bool, keeps: bool) -> Any:
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}")
    elems, skips = tracing.as_values(elems), initializer is None
    inputs = tracing.values_in(elems)
    length = items.static_count(inputs)
    if skips:
        initializer = structures.mapped(lambda each: each[-1 if reverse else 0], elems)
    state = tracing.as_values(initializer)

    def run(function: Any, state: Any, values: list[Any]) -> Any:
        return function(state, tracing.with_values(elems, values))

    if current_graph() is None and (rows := list(items.eager(inputs))):
        states = [state] if skips else []
        for row in (rows[::-1] if reverse else rows)[skips:]:
            states.append(state := next_state(state, run(fn, state, row)))
        if not keeps:
            return state
        results = [
            items.eager_stack(
                [as_leaf(v.data) for v in each], items.stacked_spec(each[0].spec, length)
            )
            for each in zip(
                *map(tracing.values_in, states[::-1] if reverse else states), strict=True
            )
        ]
        return tracing.with_values(state, results)
    body, model, outputs = settled(fn, state, [items.item_spec(v.spec) for v in inputs], run)
    program, extras = body.compiled(outputs)
    specs = [items.stacked_spec(spec, length) if keeps else spec for spec in specs_in(model)]
    how = {
        "size": len(inputs),
        "draws": body.draws,
        "reverse": reverse,
        "keeps": keeps,
        "skips": skips,
    }
    results = _SCAN(
        *inputs, *tracing.values_in(state), *extras, programs=[program], specs=specs, **how
    )
    return tracing.with_values(model, results)


@api
def scan(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
) -> Any:
    return _accumulated(fn, elems, initializer, bool(reverse), keeps=True)


@api
def foldl(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
) -> Any:
    return _accumulated(fn, elems, initializer, reverse=False, keeps=False)


@api
def foldr(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
) -> Any:
    return _accumulated(fn, elems, initializer, reverse=True, keeps=False)
