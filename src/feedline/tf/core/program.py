"""A traced graph, made ready to run on one row or on a block of rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.tf.core.blocks import LARGE_ROW_BYTES, Shared, as_leaf, rows_of
from feedline.tf.core.graph import Call, Graph
from feedline.tf.core.op import BAD_VALUES, PACKED, Op, conformed, storage_of
from feedline.values.columns import RaggedColumn
from feedline.values.elements import shared
from feedline.values.packed_strings import PackedStrings
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import Shape, fits


def _check_shape(value: Any, shape: Shape) -> tuple[()]:
    if not fits(tuple(value.shape), shape):
        raise ValueError(f"a tensor of shape {tuple(value.shape)} was declared to be {shape}")
    return ()


def _check_shapes(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    return kernel(inputs[0][0, ...], **attributes) if type(inputs[0]) is np.ndarray else None


_SET_SHAPE = Op("set_shape", _check_shape, batch=_check_shapes, effect="checks")


class Program:
    """Only the calls that its outputs need, or that have an effect. It can be pickled."""

    def __init__(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self.calls = _needed(list(_with_checks(graph)), outputs)
        used = {*outputs, *[slot for call in self.calls for slot in call.inputs]}
        self.used_inputs = [slot in used for slot in inputs]
        self.start = [
            _read_only(graph.constants.get(slot)) if slot in used else None
            for slot in range(len(graph.specs))
        ]
        self.storage: list[Any] = list(map(storage_of, graph.specs))
        for slot in _keep_packed(self.calls, graph.specs, outputs):
            self.storage[slot] = PACKED
        made = [graph.specs[slot] for call in self.calls for slot in call.outputs]
        self.row_bytes = max(map(_least_bytes, made), default=0)
        """Of the largest value that it makes of one row, as far as the static shapes tell."""
        self.last_uses = _last_uses(self.calls, outputs)
        self.has_effects = any(call.op.effect == "outside" for call in self.all_calls())

    def all_calls(self) -> Iterator[Call]:
        """With those of the programs that they run, which are among their attributes."""
        for call in self.calls:
            yield call
            for program in _programs_of(call):
                yield from program.all_calls()

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """On the data of one row."""
        values, storage = self.start.copy(), self.storage
        for slot, data in zip(self.inputs, inputs, strict=True):
            values[slot] = data
        with np.errstate(all="ignore"):
            for call, dead in zip(self.calls, self.last_uses, strict=True):
                op, slots, attributes, outputs, is_single = call
                try:
                    results = op.kernel(*[values[slot] for slot in slots], **attributes)
                    if is_single:
                        values[outputs[0]] = conformed(results, storage[outputs[0]])
                    else:
                        for slot, result in zip(outputs, results, strict=True):
                            values[slot] = conformed(result, storage[slot])
                except BAD_VALUES as error:
                    raise op.refusal(error)  # noqa: B904  # It sets the cause.
                for slot in dead:
                    values[slot] = None
        return [values[slot] for slot in self.outputs]

    def run_block(self, count: int, inputs: Sequence[Any]) -> list[Any]:
        """On the columns of one or more rows, which may be `Shared`. Raises if a row is bad."""
        values: list[Any] = [None if data is None else Shared(data) for data in self.start]
        for slot, column in zip(self.inputs, inputs, strict=True):
            values[slot] = column
        with np.errstate(all="ignore"):
            for number, call in enumerate(self.calls):
                try:
                    results = self._on_block(call, count, [values[slot] for slot in call.inputs])
                except BAD_VALUES as error:
                    raise call.op.refusal(error)  # noqa: B904  # It sets the cause.
                for slot, result in zip(call.outputs, results, strict=True):
                    values[slot] = _conformed_column(result, self.storage[slot])
                for slot in self.last_uses[number]:
                    values[slot] = None
        return [values[slot] for slot in self.outputs]

    def _on_block(self, call: Call, count: int, inputs: list[Any]) -> Sequence[Any]:
        op, attributes = call.op, call.attributes
        if op.effect != "outside" and all(type(each) is Shared for each in inputs):
            results = op.kernel(*[each.data for each in inputs], **attributes)
            return list(map(Shared, [results] if call.is_single else results))
        if op.batch and not any(map(_has_large_rows, inputs)):
            results = op.batch(op.kernel, count, inputs, attributes)
            if results is not None:
                return [results] if call.is_single else results
        rows = zip(*[rows_of(each, count) for each in inputs], strict=True)
        results = [op.kernel(*row, **attributes) for row in (rows if inputs else [()] * count)]
        parts = [results] if call.is_single else zip(*results, strict=True)
        return [
            [as_leaf(conformed(result, self.storage[slot])) for result in part]
            for slot, part in zip(call.outputs, parts, strict=True)
        ]


def _keep_packed(calls: list[Call], specs: list[Any], outputs: Sequence[int]) -> set[int]:
    """The slots of strings that need never be objects. It picks the calls' ops to suit."""
    made, refused = set[int](), set(outputs)
    for place, call in enumerate(calls):
        if made.intersection(call.inputs[:1]):
            calls[place] = call = call._replace(op=call.op.for_strings)
        if call.op.packs_strings:
            made.update(slot for slot in call.outputs if specs[slot].dtype is bytes)
        else:
            refused.update(call.inputs)
    return made - refused


def _least_bytes(spec: Any) -> int:
    storage = storage_of(spec)
    return 0 if storage is None else math.prod(filter(None, spec.shape or ())) * storage.itemsize


def _has_large_rows(value: Any) -> bool:
    return type(value) is list and getattr(value[0], "nbytes", 0) >= LARGE_ROW_BYTES


def _conformed_column(value: Any, storage: Any) -> Any:
    kind = type(value)
    if kind is Shared:
        return Shared(conformed(value.data, storage))
    if storage is None or storage is PACKED:
        return value
    if kind is RaggedColumn:
        values = np.asarray(value.values, storage)
        return value if values is value.values else RaggedColumn(values, value.starts, value.stops)
    if kind is list and type(value[0]) is PackedStrings:
        return list(map(np.asarray, value))
    return conformed(value, storage) if kind is np.ndarray or kind is PackedStrings else value


def _read_only(data: Any) -> Any:
    """A constant may come out as part of every element."""
    return shared(data) if isinstance(data, np.ndarray | RaggedTensor | SparseTensor) else data


def _with_checks(graph: Graph) -> Iterator[Call]:
    """The calls, each followed by a check of any shape that was declared for its results."""
    promised = dict(graph.promised_shapes)

    def checks(slots: Any) -> list[Call]:
        declared = [slot for slot in slots if slot in promised]
        return [Call(_SET_SHAPE, (s,), {"shape": promised.pop(s)}, (), False) for s in declared]

    made = {slot for call in graph.calls for slot in call.outputs}
    yield from checks(sorted(promised.keys() - made))
    for call in graph.calls:
        yield call
        yield from checks(call.outputs)


def _needed(calls: list[Call], outputs: Sequence[int]) -> list[Call]:
    """As in TensorFlow, work whose result nothing uses is not done, and so cannot fail."""
    wanted, kept = set(outputs), []
    for call in reversed(calls):
        if call.op is not _SET_SHAPE and (_must_run(call) or wanted.intersection(call.outputs)):
            wanted.update(call.inputs)
            kept.append(call)
        elif call.op is _SET_SHAPE and call.inputs[0] in wanted:
            kept.append(call)
    return kept[::-1]


def _programs_of(call: Call) -> list[Program]:
    return [
        each
        for attribute in call.attributes.values()
        for each in (attribute if type(attribute) in (tuple, list) else (attribute,))
        if isinstance(each, Program)
    ]


def _must_run(call: Call) -> bool:
    inner = [each for program in _programs_of(call) for each in program.calls]
    return bool(call.op.effect) or any(map(_must_run, inner))


def _last_uses(calls: list[Call], outputs: Sequence[int]) -> list[list[int]]:
    """For each call, the slots that can be freed after it, so that memory is reused while warm."""
    seen, dead = set(outputs), []
    for call in reversed(calls):
        dead.append([slot for slot in {*call.inputs, *call.outputs} if slot not in seen])
        seen.update(call.inputs)
    return dead[::-1]
