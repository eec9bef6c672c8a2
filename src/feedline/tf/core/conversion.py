"""Python and NumPy values as tensors, by TensorFlow's rules."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.blocks import stacked
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import TensorShape, axis_in, merged
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value, value_of
from feedline.values.arrays import Array, first_item, to_array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

_PYTHON_KINDS = {bool: "b", int: "i", float: "f", complex: "c", str: "O", bytes: "O"}
_MAY_BECOME = {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c", "O": "O"}


class DTypeError(TypeError, ValueError):
    """TensorFlow raises either of these for a wrong type, by whether it is tracing."""


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: Any = None
) -> Tensor:
    """Python numbers become int32 and float32, unless `dtype_hint` names a type that holds them."""
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(value, Tensor):
        if dtype is not None and value.dtype is not dtype:
            raise DTypeError(
                f"a {dtype.name} tensor is needed, not {value.dtype.name}: use tf.cast"
            )
        return value
    if isinstance(value, Value | RaggedTensor | SparseTensor) or value is None:
        raise DTypeError(f"a dense tensor is needed here, not {type(value).__name__}")
    hint = dtype or (None if dtype_hint is None else as_dtype(dtype_hint))
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(f"the shape {value} is not fully known: use tf.shape")
        value, hint = value.as_list(), hint or dtypes.int32
    elif isinstance(value, range | deque):
        value = list(value)
    items = list(_items(value))
    tensor = next((item for item in items if isinstance(item, Tensor)), None)
    if tensor is not None:
        rows = [_packed_row(row, dtype, tensor.dtype) for row in value]
        return STACK(*rows, axis=0)  # type: ignore[no-any-return]
    return value_of(_as_array(value, set(map(type, items)), hint, dtype is not None))  # type: ignore[no-any-return]


def _packed_row(row: Any, wanted: DType | None, found: DType) -> Tensor:
    """As in TensorFlow, the tensors in a list are cast to the type that is asked for."""
    if isinstance(row, Tensor) and wanted is not None and row.dtype is not wanted:
        from feedline.tf.math.casting import cast  # It is built on this module.

        row = cast(row, wanted)
    if wanted is None and isinstance(row, list | tuple):
        row = convert_to_tensor(row, dtype_hint=found)
    return convert_to_tensor(row, wanted or found)


def _items(value: Any) -> Iterator[Any]:
    first_item(value)  # It refuses lists that are nested without end.
    if not isinstance(value, list | tuple):
        yield value
    elif any(issubclass(kind, list | tuple) for kind in set(map(type, value))):
        for row in value:
            yield from _items(row)
    else:
        yield from value


def _kind(dtype: np.dtype[Any]) -> str:
    return "f" if dtype.name == "bfloat16" else dtype.kind


def _as_array(value: Any, types: set[type], wanted: DType | None, is_required: bool) -> Array:
    array = to_array(value)
    is_python = all(issubclass(kind, tuple(_PYTHON_KINDS)) for kind in types)
    is_python = is_python and not any(issubclass(kind, np.generic) for kind in types)
    kind = _kind(array.dtype)
    if array.ndim and all(issubclass(each, int | np.signedinteger) for each in types):
        is_python = True  # TensorFlow takes a list of NumPy's integers as Python's.
    if kind == "O" and not all(type(item) is bytes for item in array.flat):
        found = next(item for item in array.flat if type(item) is not bytes)
        raise DTypeError(f"a tensor cannot hold {found!r}, of type {type(found).__name__}")
    if wanted is not None:
        target = wanted.storage
        is_cast = is_required and not is_python and "O" not in (kind, target.kind)
        if not array.size or is_cast or _kind(target) in _MAY_BECOME[kind]:
            with np.errstate(all="ignore"):
                converted = array.astype(target)
            # As in TensorFlow, a number wraps around in a type of 8 or 16 bits.
            is_wide = target.kind in "iu" and target.itemsize > 2
            if not is_wide or (converted == array).all() or is_cast:
                return converted
            if is_required:
                raise DTypeError(f"{value!r} does not fit in {wanted.name}")
        elif is_required:
            raise DTypeError(f"{as_dtype(array.dtype).name} values cannot become {wanted.name}")
    # TensorFlow reads the arrays in a list number by number, and goes by the first.
    is_list = isinstance(value, list | tuple)
    if not (is_python or is_list) or kind not in "fiu":
        return array.astype(as_dtype(array.dtype).storage)
    first = getattr(first_item(value), "dtype", None)
    with np.errstate(all="ignore"):
        if kind == "f":
            is_float = isinstance(first, np.dtype) and _kind(first) == "f"
            return array.astype(first if is_float else np.float32)
        if ((narrow := array.astype(np.int32)) == array).all():
            return narrow
    return array.astype(np.int64) if array.max() < 2**63 else array


def as_value(value: Any, dtype: Any = None, dtype_hint: Any = None) -> Any:
    """Like `convert_to_tensor`, but ragged and sparse values stay so."""
    if isinstance(value, RaggedTensor | SparseTensor):
        return value_of(value)
    if isinstance(value, Value) and not isinstance(value, Tensor):
        return value
    return convert_to_tensor(value, dtype, dtype_hint)


def of_one_type(*values: Any) -> list[Tensor]:
    """The operands of an op. Plain values take the type of a tensor, or else of the first."""
    model = next((each for each in values if isinstance(each, Tensor)), None)
    dtype = (convert_to_tensor(values[0]) if model is None else model).dtype
    tensors = [convert_to_tensor(each, dtype_hint=dtype) for each in values]
    if any(each.dtype is not dtype for each in tensors):
        names = " and ".join(dict.fromkeys(each.dtype.name for each in tensors))
        raise DTypeError(f"the operands must have one type, but are {names}: use tf.cast")
    return tensors


def as_integers(value: Any, role: str) -> Tensor:
    """An argument such as a shape or indices."""
    tensor = convert_to_tensor(value, dtype_hint=dtypes.int32)
    if not tensor.dtype.is_integer:
        raise DTypeError(f"{role} must be integers, not {tensor.dtype.name}")
    return tensor


def static(value: Any, role: str) -> Any:
    """An argument as plain Python, for one that must be known when the function is traced."""
    if isinstance(value, list | tuple | TensorShape | range):
        return [static(each, role) for each in value]
    if isinstance(value, Value):
        if value.data is None:
            raise NotImplementedError(f"{role} must be a constant, and not depend on the element")
        value = value.data
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def require_kind(tensor: Value, kinds: str, op: str) -> None:
    """`kinds` has NumPy's letters: b, i, u, f, c, and O for strings."""
    if _kind(tensor.dtype.storage) not in kinds:
        raise DTypeError(f"{op} does not take {tensor.dtype.name} values")


def _stacked_shape(*values: Value, axis: int) -> Any:
    shape = None
    for value in values:
        shape = merged(shape, value.spec.shape)
    if shape is None:
        return None
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], len(values), *shape[axis:])


STACK = Op(
    "stack",
    # A view spares `resize([image], size)` a copy of the image.
    lambda *xs, axis: np.stack(xs, axis) if len(xs) > 1 else np.expand_dims(xs[0], axis),
    shape=_stacked_shape,
    batch=stacked(lambda *arrays, axis: np.stack(arrays, axis_in(axis, arrays[0].ndim) + 1)),
    moves=-1,
)
