"""`while` and `for` in converted code."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from feedline.tf.autograph.conditions import Block, and_, if_stmt, is_unset, traced_if
from feedline.tf.autograph.overloads import Items, as_items
from feedline.tf.control.bodies import as_predicate, is_traced, joined
from feedline.tf.control.branches import REQUIRE
from feedline.tf.control.loops import traced_loop, widened
from feedline.tf.core import tracing
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.graph import current_graph
from feedline.tf.core.value import Value
from feedline.tf.data import Dataset


class _Variables(NamedTuple):
    """Those that a loop's body assigns."""

    get: Block
    set: Callable[[Any], None]
    names: Sequence[str]


def _staged(test: Block, body: Block, variables: _Variables, options: Any) -> None:
    """Records a loop. A first step that gives variables their types is recorded by itself."""
    limit = options.get("maximum_iterations")
    declared = list(options.get("shape_invariants", ()))
    invariants = [next((i for v, i in declared if v is each), None) for each in variables.get()]
    if not any(each is None or is_unset(each) for each in variables.get()):
        _repeat(test, body, variables, invariants, limit)
        return

    def all_steps() -> None:
        body()
        _repeat(test, body, variables, invariants, None if limit is None else limit - 1)

    starts = as_predicate(and_(lambda: limit is None or limit > 0, test))
    blocks = [lambda: None, all_steps]
    if filled := traced_if(starts, blocks, *variables, len(variables.names), fills=True):
        REQUIRE(starts, message=f"the loop must run at least once, to set {', '.join(filled)}")


def _repeat(test: Block, body: Block, variables: _Variables, invariants: Any, limit: Any) -> None:
    before = variables.get()

    def load(state: Sequence[Any]) -> None:
        pairs = zip(before, state, strict=True)
        variables.set(tuple(old if is_unset(old) else new for old, new in pairs))

    def stored() -> list[Any]:
        return [None if is_unset(each) else each for each in variables.get()]

    def check(*state: Any) -> Any:
        load(state)
        return test()

    def step(*state: Any) -> Any:
        load(state)
        body()
        return stored()

    state = tracing.as_values(stored())
    load(traced_loop(check, step, state, widened(state, invariants), limit))


def while_stmt(
    test: Block, body: Block, get_state: Block, set_state: Any, names: Any, options: Any
) -> None:
    while True:
        graph = current_graph()
        start = 0 if graph is None else len(graph.calls)
        going = test()
        if graph is not None and isinstance(going, Value):
            del graph.calls[start:]  # The recorded loop makes this test again.
            _staged(test, body, _Variables(get_state, set_state, names), options)
            return
        if not going:
            return
        body()


def _over_items(items: Items, going: Any, body: Any, variables: _Variables, options: Any) -> None:
    index = convert_to_tensor(0)

    def load(state: Any) -> None:
        nonlocal index
        index = state[0]
        variables.set(state[1:])

    def step() -> None:
        nonlocal index
        body(items.at(index))
        index += 1

    def test() -> Any:
        return index < items.count if going is None else and_(lambda: index < items.count, going)

    counted = _Variables(lambda: (index, *variables.get()), load, ("index", *variables.names))
    _staged(test, step, counted, options)


def _over_dataset(dataset: Any, going: Any, body: Any, variables: _Variables, options: Any) -> None:
    for name, value in zip(variables.names, variables.get(), strict=True):
        if value is None or is_unset(value):
            raise ValueError(f"{name} must have a value before a loop over a dataset")
    if (limit := options.get("maximum_iterations")) is not None:
        dataset = dataset.take(limit)
    model = tracing.as_values(variables.get())
    # A dataset's state holds plain tensors, and at least one.
    start = convert_to_tensor(True), *tracing.values_in(model)
    models = [model]

    def step(state: Any, element: Any) -> Any:
        variables.set(tracing.with_values(model, state[1:]))
        runs = True if going is None else going()
        if_stmt(runs, lambda: body(element), lambda: None, *variables, len(variables.names))
        models[0], (_, leaves) = joined([model, variables.get()], "a loop's variables")
        return runs, *tracing.values_in(leaves)

    if going is None:
        end = dataset.reduce(start, step)
    else:  # The dataset may have no end of its own.
        states = dataset.scan(start, lambda state, element: (step(state, element),) * 2)
        end = states.take_while(lambda runs, *_: runs).reduce(start, lambda _, state: state)
    variables.set(tracing.with_values(models[0], end[1:]))


def for_stmt(
    iterable: Any, going: Any, body: Any, get_state: Block, set_state: Any, names: Any, options: Any
) -> None:
    """`going` is None, or says that no `break` or `return` has been reached."""
    variables = _Variables(get_state, set_state, names)
    if current_graph() is not None and isinstance(iterable, Dataset):
        _over_dataset(iterable, going, body, variables, options)
    elif current_graph() is not None and (items := as_items(iterable)) is not None:
        _over_items(items, going, body, variables, options)
    else:
        _over_python(iterable, going or (lambda: True), body)


def _over_python(iterable: Any, going: Block, body: Any) -> None:
    def goes_on() -> bool:
        if is_traced(verdict := going()):
            raise NotImplementedError(
                "a `break` or `return` that depends on a tensor needs a loop over a tensor, such "
                "as tf.range(n)"
            )
        return bool(verdict)

    if goes_on():
        for item in iterable:
            body(item)
            if not goes_on():
                break
