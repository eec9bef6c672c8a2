"""`tf.TensorArray`."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from feedline.backports import Self
from feedline.tf.control.functions import is_in_function
from feedline.tf.control.slots import Slots
from feedline.tf.core import dtypes
from feedline.tf.core.api import unsupported
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.dtypes import DType
from feedline.tf.core.graph import current_graph
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import TensorShape, as_sizes, common, merged, size_of
from feedline.tf.core.value import Composite, Value
from feedline.values.spec_types import Shape, fits


def _slots(flow: Any) -> Slots:
    return flow if type(flow) is Slots else flow[()]


def _new(size: Any) -> Slots:
    if size.ndim or size < 0:
        raise ValueError(f"the size must be one number of 0 or more, not {size}")
    return Slots(int(size))


def _written(slots: Slots, index: int, value: Any, grows: bool, shape: Shape) -> Slots:
    if index < 0 or (index >= slots.size and not grows):
        raise IndexError(f"index {index} is out of range for a TensorArray of size {slots.size}")
    if not fits(value.shape, shape):
        raise ValueError(f"a value of shape {value.shape} does not fit the element shape {shape}")
    return slots.written(index, value)


def _write(flow: Any, index: Any, value: Any, **settings: Any) -> Slots:
    return _written(_slots(flow), index.item(), value, **settings)


def _scatter(flow: Any, indices: Any, values: Any, **settings: Any) -> Slots:
    if indices.shape != values.shape[:1] or indices.ndim != 1:
        raise ValueError(f"{indices.shape} indices do not go with values of shape {values.shape}")
    slots = _slots(flow)
    for place, index in enumerate(indices.tolist()):
        slots = _written(slots, index, values[place, ...], **settings)
    return slots


def _unstack(values: Any) -> Slots:
    return Slots(values.shape[0], {place: values[place, ...] for place in range(len(values))})


def _split(values: Any, lengths: Any) -> Slots:
    if lengths.sum() != values.shape[0] or (lengths < 0).any():
        raise ValueError(f"the lengths {lengths.tolist()} do not add up to {len(values)}")
    return Slots(len(lengths), dict(enumerate(np.split(values, np.cumsum(lengths))[:-1])))


def _read_all(slots: Slots, indices: Iterable[int], dtype: DType, shape: Shape) -> Iterator[Any]:
    """What was never written reads as zeros, if its shape can be told."""
    blank = None
    for index in indices:
        if not 0 <= index < slots.size:
            raise IndexError(
                f"index {index} is out of range for a TensorArray of size {slots.size}"
            )
        if (value := slots.get(index)) is None:
            if blank is None:
                for other in () if size_of(shape) is not None else slots.values().values():
                    shape = merged(shape, other.shape)
                if size_of(shape) is None:
                    raise ValueError(f"index {index} was not written, and its shape is unknown")
                sizes: Any = shape
                blank = np.full(sizes, b"" if dtype is dtypes.string else 0, dtype.storage)
            value = blank
        if not fits(value.shape, shape):
            raise ValueError(f"a value of shape {value.shape} does not fit the shape {shape}")
        yield value


def _read(flow: Any, index: Any, dtype: DType, shape: Shape) -> Any:
    return next(_read_all(_slots(flow), [index.item()], dtype, shape))


def _gather(flow: Any, indices: Any = None, *, dtype: DType, shape: Shape) -> Any:
    slots = _slots(flow)
    wanted = range(slots.size) if indices is None else indices.tolist()
    if values := list(_read_all(slots, wanted, dtype, shape)):
        return np.stack(values)
    return np.zeros((0, *[size or 0 for size in shape or ()]), dtype.storage)


def _concat(flow: Any, dtype: DType, shape: Shape) -> Any:
    slots = _slots(flow)
    if values := list(_read_all(slots, range(slots.size), dtype, shape)):
        return np.concatenate(values)
    return np.zeros((0, *[size or 0 for size in (shape or ())[1:]]), dtype.storage)


def _changing(name: str, kernel: Any) -> Op:
    return Op(f"TensorArray{name}", kernel, shape=lambda *_, **__: (), dtype=dtypes.variant)


def _reading(name: str, kernel: Any, shape: Any) -> Op:
    return Op(f"TensorArray{name}", kernel, shape=shape, dtype=lambda *_, dtype, shape: dtype)


def _gathered_shape(
    flow: Value, indices: Value | None = None, *, dtype: DType, shape: Shape
) -> Any:
    return None if shape is None else (None if indices is None else indices.shape[0], *shape)


_NEW, _WRITE = _changing("", _new), _changing(".write", _write)
_SCATTER, _SPLIT = _changing(".scatter", _scatter), _changing(".split", _split)
_UNSTACK = _changing(".unstack", _unstack)
_READ = _reading(".read", _read, lambda *_, dtype, shape: shape)
_GATHER = _reading(".gather", _gather, _gathered_shape)
_CONCAT = _reading(".concat", _concat, lambda _, dtype, shape: shape and (None, *shape[1:]))
_SIZE = Op("TensorArray.size", lambda flow: _slots(flow).size, dtype=dtypes.int32)


class TensorArray(Composite):
    """A list of tensors. As in TensorFlow, only eager writes change it; others give a new one."""

    handle = None

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        unsupported("TensorArray", handle=handle is not None)
        if (size is None) == (flow is None):
            raise ValueError("a TensorArray needs either a size or a flow")
        self.dtype, self.dynamic_size = dtypes.as_dtype(dtype), bool(dynamic_size)
        self._shape, self._infers = as_sizes(element_shape), infer_shape
        self._size = None
        """The size, if it is known and fixed."""
        if flow is None:
            flow = _NEW(size := as_integers(size, "size"))
            self._size = None if dynamic_size or size.data is None else int(size)
        self.flow = flow

    def _parts(self) -> list[Value]:
        return [self.flow]

    def _with_parts(self, parts: list[Value]) -> Self:
        other = copy.copy(self)
        (other.flow,) = parts
        return other

    def _either(self, other: "TensorArray") -> Self:
        """What is known of one that may be this or the other. Reads check the shape."""
        if not isinstance(other, TensorArray) or other.dtype is not self.dtype:
            raise TypeError(f"{self!r} and {other!r} must have one type")
        either = self._with_parts([self.flow])
        shapes = [each for each in (self._shape, other._shape) if each is not None]
        either._shape = common(shapes[0], shapes[-1]) if shapes else None
        either._size = self._size if self._size == other._size else None
        return either

    def _changed(self, flow: Any, written: Shape) -> Self:
        shape = merged(self._shape, written)
        is_in_place = current_graph() is None and not is_in_function()
        changed = self if is_in_place else copy.copy(self)
        changed.flow, changed._shape = flow, shape if self._infers else self._shape
        return changed

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self._shape)

    def write(self, index: Any, value: Any, name: str | None = None) -> Self:
        index, value = as_integers(index, "index"), convert_to_tensor(value, self.dtype)
        flow = _WRITE(self.flow, index, value, grows=self.dynamic_size, shape=self._shape)
        return self._changed(flow, value.spec.shape)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> Self:
        indices, value = as_integers(indices, "indices"), convert_to_tensor(value, self.dtype)
        flow = _SCATTER(self.flow, indices, value, grows=self.dynamic_size, shape=self._shape)
        return self._changed(flow, value.shape[1:].sizes)

    def unstack(self, value: Any, name: str | None = None) -> Self:
        value = convert_to_tensor(value, self.dtype)
        changed = self._changed(_UNSTACK(value), value.shape[1:].sizes)
        changed._size = None if self.dynamic_size else value.shape[0]
        return changed

    def split(self, value: Any, lengths: Any, name: str | None = None) -> Self:
        value, lengths = convert_to_tensor(value, self.dtype), as_integers(lengths, "lengths")
        changed = self._changed(
            _SPLIT(value, lengths), value.spec.shape and (None, *value.dims[1:])
        )
        changed._size = None if self.dynamic_size else lengths.shape[0]
        return changed

    def read(self, index: Any, name: str | None = None) -> Any:
        return _READ(self.flow, as_integers(index, "index"), dtype=self.dtype, shape=self._shape)

    def gather(self, indices: Any, name: str | None = None) -> Any:
        indices = as_integers(indices, "indices")
        return _GATHER(self.flow, indices, dtype=self.dtype, shape=self._shape)

    def stack(self, name: str | None = None) -> Any:
        result = _GATHER(self.flow, dtype=self.dtype, shape=self._shape)
        if self._shape is not None:
            result.set_shape((self._size, *self._shape))
        return result

    def concat(self, name: str | None = None) -> Any:
        shape = self._shape and (None, *self._shape[1:])
        return _CONCAT(self.flow, dtype=self.dtype, shape=shape)

    def size(self, name: str | None = None) -> Any:
        return _SIZE(self.flow) if self._size is None else convert_to_tensor(self._size)

    def identity(self) -> Self:
        return self

    def mark_used(self) -> None:
        """It silences a warning of TensorFlow's that is never given here."""

    def close(self, name: str | None = None) -> None:
        """Memory is freed with the last reference."""

    def __repr__(self) -> str:
        return f"<tf.TensorArray: dtype={self.dtype.name}, element_shape={self.element_shape}>"
