"""`tf.Variable`, for counters and settings that eager code keeps."""

from collections.abc import Callable
from typing import Any

from feedline.backports import Self
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.graph import current_graph
from feedline.tf.core.shapes import TensorShape
from feedline.tf.errors import UnimplementedError


class Variable:
    """A traced function takes it as a constant, so from then on it cannot be assigned."""

    __array_priority__ = 100

    def __init__(
        self,
        initial_value: Any,
        trainable: bool | None = None,
        name: str | None = None,
        dtype: Any = None,
        shape: Any = None,
    ) -> None:
        if current_graph() is not None:
            raise UnimplementedError("a tf.Variable cannot be made in a function that is traced")
        value = initial_value() if callable(initial_value) else initial_value
        self._value, self._is_frozen = convert_to_tensor(value, dtype), False
        self.dtype, self.name = self._value.dtype, f"{name or 'Variable'}:0"
        self.shape = self._value.shape if shape is None else TensorShape(shape)
        self.trainable = trainable is not False

    def read_value(self) -> Any:
        self._is_frozen |= current_graph() is not None
        return self._value

    value = read_value

    def assign(self, value: Any, use_locking: bool = False, name: Any = None) -> Self:
        if self._is_frozen or current_graph() is not None:
            raise UnimplementedError(
                "a tf.Variable that a dataset's function uses cannot change: keep such state with "
                "Dataset.scan or Dataset.enumerate, or read it in tf.py_function"
            )
        value = convert_to_tensor(value, self.dtype)
        self.shape.assert_is_compatible_with(value.shape)
        self._value = value
        return self

    def assign_add(self, delta: Any, use_locking: bool = False, name: Any = None) -> Self:
        return self.assign(self._value + delta)

    def assign_sub(self, delta: Any, use_locking: bool = False, name: Any = None) -> Self:
        return self.assign(self._value - delta)

    def __repr__(self) -> str:
        return f"<tf.Variable {self.name!r} holding {self._value!r}>"


def _of_its_value(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self.read_value(), name)(*args, **kwargs)


_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "matmul"]
_OTHERS = "lt le gt ge eq ne neg abs invert getitem iter array bool int index float format"
for _name in *_BINARY, *[f"r{name}" for name in _BINARY], *_OTHERS.split():
    setattr(Variable, f"__{_name}__", _of_its_value(f"__{_name}__"))
Variable.numpy = _of_its_value("numpy")  # type: ignore[attr-defined]
