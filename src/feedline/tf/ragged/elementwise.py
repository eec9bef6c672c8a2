"""Ops that work on the flat values of ragged tensors, and leave the rows as they are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.tf.core import structures
from feedline.tf.core.api import Public
from feedline.tf.core.conversion import as_value
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import broadcast
from feedline.tf.core.value import Value
from feedline.tf.ragged.specs import depth_of, spec_with, splits_type
from feedline.tf.ragged.tensor import RaggedTensor
from feedline.values import ragged_arrays


def _broadcast_specs(*parts: Value, rank: int, depth: int, splits: Any) -> list[Any]:
    shapes = [(1,) * (rank - len(part.dims)) + part.dims for part in parts]
    outer = broadcast(*[shape[: depth + 1] for shape in shapes])
    return [
        spec_with(outer + shape[depth + 1 :], part.dtype, depth, splits)
        for part, shape in zip(parts, shapes, strict=True)
    ]


def _broadcast(*parts: Any, rank: int, depth: int, splits: Any) -> list[Any]:
    results = ragged_arrays.broadcast(parts, rank, depth)
    return [each.with_row_splits_dtype(splits.storage) for each in results]


def _same_rows(first: Any, *others: Any) -> Any:
    levels = [first, *others]
    for _ in range(first.ragged_rank):
        levels = [each.values for each in ragged_arrays.shared_rows(levels)]
    return first


_BROADCAST = Op("ragged_broadcast", _broadcast, spec=_broadcast_specs)
_SAME_ROWS = Op("ragged_same_rows", _same_rows, spec=lambda first, *_: first.spec)


def _flat_operands(operands: Sequence[Any]) -> tuple[Any, list[Any]]:
    """A ragged tensor with the rows of the result, and operands that match its flat values."""
    model = next(each for each in operands if depth_of(each))
    if all(each is model or each.shape.rank == 0 for each in operands):
        return model, [each.flat_values if each is model else each for each in operands]
    rank = max(len(each.dims) for each in operands)
    depth = max(depth_of(each) + rank - len(each.dims) for each in operands if depth_of(each))
    # NumPy broadcasts a tensor that reaches no ragged dimension.
    outer = {id(each): each for each in operands if len(each.dims) >= rank - depth}
    parts = list(outer.values())
    if len(parts) > 1:
        parts = _BROADCAST(*parts, rank=rank, depth=depth, splits=splits_type(*parts))
    flat = {key: part.flat_values for key, part in zip(outer, parts, strict=True)}
    return parts[0], [flat.get(id(each), each) for each in operands]


def _holds_ragged(argument: Any) -> bool:
    return any(isinstance(leaf, RaggedTensor) for leaf in structures.leaves(argument))


def on_flat_values(dense: Public) -> Public:
    """The ragged form of an op that broadcasts its tensors, and treats each value by itself."""

    def function(*args: Any, **kwargs: Any) -> Any:
        tensors = [each for each in structures.leaves([args, kwargs]) if isinstance(each, Value)]
        hint = next((each.dtype for each in tensors if not each.dtype.is_bool), None)

        def converted(argument: Any) -> Any:
            is_plain = isinstance(argument, np.ndarray | list | tuple)
            is_operand = is_plain and not _holds_ragged(argument)
            return as_value(argument, dtype_hint=hint) if is_operand else argument

        given = [list(map(converted, args)), {key: converted(kwargs[key]) for key in kwargs}]
        model, flat = _flat_operands([x for x in structures.leaves(given) if isinstance(x, Value)])
        remaining = iter(flat)
        args, kwargs = structures.mapped(
            lambda leaf: next(remaining) if isinstance(leaf, Value) else leaf, given
        )
        return model.with_flat_values(dense(*args, **kwargs))

    return function


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    found = [each for each in structures.leaves([args, kwargs]) if isinstance(each, RaggedTensor)]
    if not found:
        return op(*args, **kwargs)
    if len(set(map(depth_of, found))) > 1:
        raise ValueError("the ragged arguments must have one ragged_rank")
    model = _SAME_ROWS(*found) if len(found) > 1 else found[0]
    args, kwargs = structures.mapped(
        lambda leaf: leaf.flat_values if isinstance(leaf, RaggedTensor) else leaf, [args, kwargs]
    )
    return model.with_flat_values(op(*args, **kwargs))
