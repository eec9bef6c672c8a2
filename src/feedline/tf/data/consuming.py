"""Reading a dataset from TensorFlow code: by iterator, or inside a traced function."""

from itertools import islice
from typing import Any

import numpy as np

from feedline.dataset import iterator
from feedline.dataset.draws import draws_at
from feedline.engine.handle import node_of
from feedline.engine.randomness import fold
from feedline.ops.numbering import RandomKeys
from feedline.tf.core import dtypes, keys
from feedline.tf.core.blocks import as_data
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.graph import current_graph
from feedline.tf.core.op import Op
from feedline.tf.core.specs import outer_specs
from feedline.tf.core.value import Value
from feedline.tf.data import elements
from feedline.tf.data.functions import ElementFunction, with_state
from feedline.tf.errors import InvalidArgumentError, OutOfRangeError, UnimplementedError
from feedline.values import nest
from feedline.values.nest import Nest


class Iterator(iterator.Iterator):
    """feedline's iterator, with `state_dict` and all, but its elements hold tensors."""

    def __next__(self) -> Any:
        if current_graph() is None:
            return elements.as_tensors(super().__next__())
        spec = self._stage.spec
        return _as_result(spec, _NEXT(reader=self, specs=tuple(nest.flatten(spec))))

    next = __next__

    def get_next(self) -> Any:
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("the dataset has ended") from None

    def get_next_as_optional(self) -> "Optional":
        if current_graph() is not None:
            raise UnimplementedError("get_next_as_optional cannot be traced: use get_next")
        return Optional(list(islice(self, 1)))

    @property
    def element_spec(self) -> Nest:
        return outer_specs(self._stage.spec)


class Optional:
    """An element, or nothing."""

    def __init__(self, held: list[Any]) -> None:
        self._held = held

    def has_value(self, name: Any = None) -> Any:
        return convert_to_tensor(bool(self._held))

    def get_value(self, name: Any = None) -> Any:
        if not self._held:
            raise InvalidArgumentError("the optional has no value")
        return self._held[0]


def _next(reader: Iterator, specs: Any) -> list[Any]:
    try:
        return _leaves(iterator.Iterator.__next__(reader))
    except StopIteration:
        raise OutOfRangeError("the dataset has ended") from None


def _reader(dataset: Any, key: Any) -> iterator.Iterator:
    """With the key of an element, random ops and stages that have no seed draw from that."""
    node = node_of(dataset, "dataset")
    if not (key and node.seeds):
        return iterator.Iterator(node)
    is_fixed = [seed.given is not None and seed.kind != RandomKeys.name for seed in node.seeds]
    seeds = [
        (seed.value if is_fixed[place] else fold(int(key[0]), place), 0)
        for place, seed in enumerate(node.seeds)
    ]
    return iterator.Iterator(node, draws_at(node, 0)._replace(seeds=seeds))


def _key_for(dataset: Any, draws: bool = False) -> list[Value]:
    """A key also keeps the dataset from being read only once, while tracing."""
    may_vary = current_graph() is not None and dataset._may_vary()
    return [keys.new_key()] if may_vary or draws else []


def _leaves(element: Nest) -> list[Any]:
    return list(map(as_data, nest.flatten(element)))


def _single(dataset: Any, *key: Any, specs: Any) -> list[Any]:
    with _reader(dataset, key) as reader:
        found = list(islice(reader, 2))
    if len(found) != 1:
        raise InvalidArgumentError(f"the dataset has {'more than one' if found else 'no'} element")
    return _leaves(found[0])


def _reduce(dataset: Any, *data: Any, function: ElementFunction, state: Any, **_: Any) -> list[Any]:
    count = len(nest.flatten(state))
    captures = len(function.program.inputs) - len(function.paths) - len(function.key_paths)
    current = elements.arranged(state, data[:count])
    function, key = function.with_captured(data[count : count + captures]), data[count + captures :]
    with _reader(dataset, key) as reader:
        for number, element in enumerate(reader):
            pair = current, element
            if function.draws:
                drawn = np.uint64(fold(int(key[0]), ~number % 2**64))
                pair = (drawn, drawn) if function.has_seeds else drawn, pair
            current = function.on_element(pair)
    return _leaves(current)


def _given_specs(*_: Any, specs: Any, **__: Any) -> Any:
    return specs


_NEXT = Op("get_next", _next, spec=_given_specs, effect="outside")
_SINGLE = Op("get_single_element", _single, spec=_given_specs)
_REDUCE = Op("reduce", _reduce, spec=_given_specs)
CARDINALITY = Op(
    "cardinality", lambda dataset: dataset.cardinality(), shape=lambda _: (), dtype=dtypes.int64
)


def _as_result(spec: Nest, values: Any) -> Nest:
    return nest.pack_sequence_as(spec, map(elements.as_argument, values))


def single_element(dataset: Any) -> Nest:
    spec = dataset._stage.spec
    values = _SINGLE(*dataset._parts(), *_key_for(dataset), specs=tuple(nest.flatten(spec)))
    return _as_result(spec, values)


def reduce(dataset: Any, initial_state: Nest, reduce_func: Any) -> Nest:
    state = elements.as_element(initial_state)
    function = with_state(reduce_func, elements.specs_of(state), dataset._stage.spec, lambda s: s)
    inputs = [*nest.flatten(state), *function.captured, *_key_for(dataset, function.draws)]
    values = _REDUCE(
        *dataset._parts(),
        *inputs,
        function=function.with_captured([]),
        program=function.program,
        state=elements.numbered(state),
        specs=tuple(nest.flatten(function.state_spec)),
    )
    return _as_result(function.state_spec, values)
