"""The types of ragged tensors and of their parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core.blocks import Kernel
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import Dims, size_of
from feedline.tf.core.value import Value
from feedline.values.ragged_arrays import with_ragged_rank
from feedline.values.spec_types import RaggedTensorSpec, TensorSpec


def depth_of(value: Value) -> int:
    """Its ragged rank, which is 0 for a dense tensor."""
    return getattr(value.spec, "ragged_rank", 0)


def splits_type(*values: Value) -> DType:
    """That of the row splits of the ragged values, and int64 if they differ."""
    found = {value.spec.row_splits_dtype for value in values if depth_of(value)}
    return as_dtype(found.pop() if len(found) == 1 else np.int64)


def spec_with(shape: Any, dtype: DType, depth: int, splits: DType) -> Any:
    """The spec of a ragged tensor, or without ragged dimensions of a dense one."""
    if depth <= 0:
        return TensorSpec(shape, dtype.in_specs)
    return RaggedTensorSpec(shape, dtype.in_specs, depth, splits.in_specs)


def spec_like(model: Value, shape: Any, depth: int | None = None) -> Any:
    depth = depth_of(model) if depth is None else depth
    return spec_with(shape, model.dtype, depth, splits_type(model))


def count_of(sizes: Dims) -> int | None:
    return 0 if 0 in sizes else size_of(sizes)


def inner_spec(x: Value, levels: int) -> Any:
    """That of the values, so many ragged dimensions down."""
    shape = x.spec.shape
    if shape is not None:
        shape = (count_of(shape[: levels + 1]), *shape[levels + 1 :])
    return spec_like(x, shape, depth_of(x) - levels)


def spec_over(x: Value, values: Value, levels: int) -> Any:
    """That of other values, in the outer `levels` ragged dimensions of `x`."""
    outer = (None,) * (levels + 1) if x.spec.shape is None else x.dims[: levels + 1]
    shape = None if values.spec.shape is None else (*outer, *values.dims[1:])
    return spec_with(shape, values.dtype, levels + depth_of(values), splits_type(x))


def op_with_spec(name: str, kernel: Kernel) -> Op:
    """An op that is called with `spec=`, which says how ragged its result is."""

    def conforming(*inputs: Any, spec: Any, **attributes: Any) -> Any:
        depth = getattr(spec, "ragged_rank", 0)
        result = with_ragged_rank(kernel(*inputs, **attributes), depth)
        return result.with_row_splits_dtype(spec.row_splits_dtype) if depth else result

    return Op(name, conforming, spec=lambda *_, spec, **__: spec)


def made_ragged(shape: Sequence[Any], first: int, last: int) -> list[Any]:
    """The shape with no sizes from axis `first` to axis `last`."""
    return [None if first <= axis <= last else size for axis, size in enumerate(shape)]
