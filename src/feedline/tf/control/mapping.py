"""`tf.map_fn` and `tf.vectorized_map`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import feedline.tf.nest as nest
from feedline.tf.control import items
from feedline.tf.control.bodies import Body, for_step, layout, nesting_op, outline
from feedline.tf.core import dtypes, keys, structures, tracing
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Shared, as_leaf, as_stacked, taken
from feedline.tf.core.conversion import DTypeError, as_value
from feedline.tf.core.graph import current_graph
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import broadcast
from feedline.tf.core.specs import TypeSpec, outer_specs
from feedline.values.arrays import Array
from feedline.values.spec_types import RaggedTensorSpec, TensorSpec

_MOST_REPEATED_BYTES = 1024
"""What a row's items all use is copied for each of them, unless it is larger than this."""


def _item_keys(row_keys: Any, numbers: Array) -> Any:
    return keys.folded(keys.folded(row_keys, 0) + numbers.astype(np.uint64), 1)


def _map(*inputs: Any, programs: Any, specs: Any, size: int, draws: bool) -> Any:
    (body,), count = programs, items.count_of(inputs[:size])
    if not count:
        results: Any = [[] for _ in specs]
    elif body.has_effects:
        rows = enumerate(items.rows(inputs[:size]))
        ends = [body.run([*row, *for_step(inputs[size:], draws, step)]) for step, row in rows]
        results = [list(map(as_leaf, each)) for each in zip(*ends, strict=True)]
    else:
        extras: list[Any] = list(map(Shared, inputs[size:]))
        if draws:
            extras[-1] = _item_keys(inputs[-1], np.arange(count))
        results = body.run_block(count, [*map(items.column, inputs[:size]), *extras])
    return [items.stack(each, count, spec) for each, spec in zip(results, specs, strict=True)]


def _map_by_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """The items of all the rows make one block."""
    size, (body,) = attributes["size"], attributes["programs"]
    extras: Any = [x if type(x) is Shared else as_stacked(x, count) for x in inputs[size:]]
    flat = items.laid_out(inputs[:size], count)
    if flat is None or any(type(spec) is not TensorSpec for spec in attributes["specs"]):
        return None
    own = [each for each in extras if type(each) is not Shared]
    if any(each is None or each.nbytes > _MOST_REPEATED_BYTES * count for each in own):
        return None
    values, splits = flat
    lengths, total = np.diff(splits), int(splits[-1])
    owners = np.repeat(np.arange(count), lengths)
    extras = [taken(each, owners) for each in extras]
    if attributes["draws"]:
        row_keys: Any = as_stacked(extras[-1], total)
        extras[-1] = _item_keys(row_keys, np.arange(total) - splits[owners])
    results = body.run_block(total, [*map(items.column, values), *extras])
    wholes: list[Any] = [as_stacked(each, total) for each in results]
    if any(whole is None for whole in wholes):
        return None
    return [items.by_row(whole, splits) for whole in wholes]


_MAP = nesting_op("map_fn", _map, _map_by_block)


def _declared(result: Any, signature: Any) -> tuple[list[Any], list[Any]]:
    """The values that `fn` gave, checked, and for each the type of one item of the output."""
    if layout(result) != layout(signature):
        raise ValueError(
            f"fn returned {outline(result)} where {outline(signature)} was expected: say what it "
            "returns with fn_output_signature"
        )
    values, specs = [], []
    for leaf, wanted in zip(nest.flatten(result), nest.flatten(signature), strict=True):
        spec = wanted.inner if isinstance(wanted, TypeSpec) else None
        dtype = dtypes.as_dtype(wanted) if spec is None else wanted.dtype
        value = as_value(leaf, dtype_hint=dtype)
        kind = type(spec or TensorSpec(None))
        is_row = kind is RaggedTensorSpec and not spec.ragged_rank  # type: ignore[union-attr]
        if value.dtype is not dtype or type(value.spec) is not (TensorSpec if is_row else kind):
            raise DTypeError(
                f"fn returned {value.spec!r} where {wanted!r} was expected: say what it returns "
                "with fn_output_signature"
            )
        if spec is not None:
            value.set_shape(spec.shape)
        values.append(value)
        specs.append(spec.with_shape(value.spec.shape) if is_row else value.spec)  # type: ignore[union-attr]
    return values, specs


def _own_signature(value: Any) -> Any:
    """By default `fn` gives items of the type that it takes, in any shape."""
    spec = value.spec
    if type(spec) is TensorSpec:
        return value.dtype
    if type(spec) is RaggedTensorSpec:
        spec = RaggedTensorSpec(None, spec.dtype, spec.ragged_rank - 1, spec.row_splits_dtype)
    return outer_specs(spec.with_shape(None))


def _mapped(fn: Any, elems: Any, signature: Any) -> Any:
    """With no signature, the results may be of any type."""
    inputs = tracing.values_in(elems)
    length = items.static_count(inputs)

    def run(function: Any, values: list[Any]) -> Any:
        result = function(tracing.with_values(elems, values))
        if signature is not None:
            return signature, *_declared(result, signature)
        values = tracing.values_in(result := tracing.as_values(result))
        return result, values, [each.spec for each in values]

    if current_graph() is None and items.count_of([each.data for each in inputs]):
        ends = [run(fn, values) for values in items.eager(inputs)]
        model, _, specs = ends[0]
        specs = [items.stacked_spec(spec, length) for spec in specs]
        columns = zip(
            *[[as_leaf(each.data) for each in values] for _, values, _ in ends], strict=True
        )
        pairs = zip(columns, specs, strict=True)
        results = [items.eager_stack(list(column), spec) for column, spec in pairs]
        return nest.pack_sequence_as(model, results)
    body = Body(fn, [items.item_spec(each.spec) for each in inputs], run)
    model, values, specs = body.result
    program, extras = body.compiled(values)
    specs = [items.stacked_spec(spec, length) for spec in specs]
    results = _MAP(
        *inputs, *extras, programs=[program], specs=specs, size=len(inputs), draws=body.draws
    )
    return nest.pack_sequence_as(model, results)


@api
def map_fn(
    fn: Any,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    elems = tracing.as_values(elems)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if signature is None:
        signature = structures.mapped(_own_signature, elems)
    return _mapped(fn, elems, signature)


def _broadcast(*arrays: Array) -> list[Array]:
    """A tensor of one item goes with every item of the others."""
    (count,) = np.broadcast_shapes(*[each.shape[:1] for each in arrays])
    return [np.broadcast_to(each, (count, *each.shape[1:])) for each in arrays]


def _broadcast_specs(*values: Any) -> list[Any]:
    (count,) = broadcast(*[each.dims[:1] for each in values])
    return [each.spec.with_shape((count, *each.dims[1:])) for each in values]


_BROADCAST = Op("vectorized_map", _broadcast, spec=_broadcast_specs)


@api
def vectorized_map(
    fn: Any, elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    inputs = tracing.values_in(elems := tracing.as_values(elems))
    counts = {each.shape[0] for each in inputs if each.spec.shape}
    is_dense = all(type(each.spec) is TensorSpec and each.spec.shape for each in inputs)
    if len(inputs) > 1 and is_dense and (len(counts) > 1 or None in counts):
        inputs = _BROADCAST(*inputs)
    return _mapped(fn, tracing.with_values(elems, inputs), None)
