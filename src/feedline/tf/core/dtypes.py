"""`DType`, and TensorFlow's types."""

import builtins
import functools
from typing import Any

import numpy as np

_NUMBERS = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "string": 7,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "variant": 21,
    "uint32": 22,
    "uint64": 23,
}
"""TensorFlow's `DataType` enum."""
_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "object": "string"}


class DType:
    """The type of a tensor's values. There is one object for each type."""

    def __init__(self, name: str) -> None:
        self.name, self.as_datatype_enum = name, _NUMBERS[name]
        self.is_bool = name == "bool"
        self.is_integer, self.is_unsigned = "int" in name, "uint" in name
        self.is_floating, self.is_complex = "float" in name, "complex" in name
        self.is_numeric = self.is_integer or self.is_floating or self.is_complex
        self.is_quantized, self.is_numpy_compatible = False, name != "variant"
        self.base_dtype = self

    @property
    def storage(self) -> np.dtype[Any]:
        """The dtype of the arrays that hold such values."""
        if self.name == "bfloat16":
            import ml_dtypes

            found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return found
        return np.dtype(object if self.name in ("string", "variant") else self.name)

    @property
    def in_specs(self) -> Any:
        """The dtype as feedline's own specs have it."""
        return {"string": bytes, "variant": object}.get(self.name) or self.storage

    @property
    def as_numpy_dtype(self) -> Any:
        return self.storage.type

    @property
    def size(self) -> int:
        return self.storage.itemsize

    @property
    def real_dtype(self) -> "DType":
        return {complex64: float32, complex128: float64}.get(self, self)

    def _bounds(self) -> Any:
        if self.name == "bfloat16":
            import ml_dtypes

            describe: Any = ml_dtypes.finfo
            return describe(self.storage)
        if not (self.is_integer or self.is_floating):
            raise TypeError(f"{self!r} has no least or greatest value")
        return np.iinfo(self.storage) if self.is_integer else np.finfo(self.storage)

    @property
    def min(self) -> Any:
        return self._bounds().min

    @property
    def max(self) -> Any:
        return self._bounds().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities."""
        return (0, self.max) if self.is_integer else (0, 1)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __int__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


_BY_NAME = {name: DType(name) for name in _NUMBERS}
_BY_SPELLING: dict[Any, DType] = {
    **_BY_NAME,
    **{alias: _BY_NAME[name] for alias, name in _ALIASES.items()},
    **{number: _BY_NAME[name] for name, number in _NUMBERS.items()},
    float: _BY_NAME["float32"],
}


def as_dtype(type_value: Any) -> DType:
    """The `DType` for a name, a NumPy or Python type, or a number of TensorFlow's enum."""
    if type(type_value) is DType:
        return type_value
    if not isinstance(type_value, np.dtype) and type_value in _BY_SPELLING:
        return _BY_SPELLING[type_value]
    if type_value is not None and (found := _of_numpy(np.dtype(type_value))) is not None:
        return found
    raise TypeError(f"{type_value!r} is no type of TensorFlow's")


@functools.lru_cache(256)
def _of_numpy(dtype: np.dtype[Any]) -> DType | None:
    """NumPy takes microseconds to tell a dtype's name."""
    return string if dtype.kind in "OSUT" else _BY_NAME.get(dtype.name)


def dtype_of_spec(spec: Any) -> DType:
    return variant if spec.dtype is object else as_dtype(spec.dtype)


bfloat16, float16, float32, float64 = map(as_dtype, ("bfloat16", "half", "float", "double"))
int8, int16, int32, int64 = map(as_dtype, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(as_dtype, ("uint8", "uint16", "uint32", "uint64"))
complex64, complex128 = map(as_dtype, ("complex64", "complex128"))
bool, string, variant = map(as_dtype, ("bool", "string", "variant"))
half, double = float16, float64
