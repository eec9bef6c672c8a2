"""`Tensor`: an array of numbers or strings."""

import enum
import math
import operator
import zlib
from typing import Any, ClassVar

import numpy as np

from feedline.errors import ParseError
from feedline.features.columns import rows_of
from feedline.features.connector import Doc, FeatureConnector
from feedline.features.json_form import TFDS_PACKAGE, Json
from feedline.features.tensor_info import (
    TensorInfo,
    checked_array,
    refuse_masked,
    stored_dtype_name,
)
from feedline.io.codecs import decode_raw
from feedline.io.codecs.buffers import inflate
from feedline.values.arrays import Array
from feedline.values.nest import Nest
from feedline.values.placeholders import maker_of
from feedline.values.spec_types import fits


class Encoding(enum.Enum):
    """How a `Tensor` is stored: as a list of values, as its bytes, or as compressed bytes."""

    NONE = "none"
    BYTES = "bytes"
    ZLIB = "zlib"


class Tensor(FeatureConnector, tfds_module="tensor_feature"):
    """An array, in whose `shape` None is a size that may vary.

    By default it is stored as a list of values if that is exact, and otherwise as bytes: float64,
    bfloat16, complex numbers, and shapes with several unknown sizes. With `encoding="none"`,
    float64 is rounded to float32. If it is `optional`, its value may be None.
    """

    ALIASES: ClassVar[list[str]] = [f"{TFDS_PACKAGE}feature.Tensor"]
    _content_key: ClassVar[str | None] = "tensor"

    def __init__(
        self,
        *,
        shape: Any,
        dtype: Any,
        encoding: str | Encoding | None = None,
        doc: Doc = None,
        minimum: int | None = None,
        maximum: int | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(doc=doc)
        self._info = TensorInfo(shape, dtype, optional=bool(optional))
        self._stores_shape = self._info.shape.count(None) > 1
        self._reshape_to = [-1 if size is None else size for size in self._info.shape]
        self.minimum, self.maximum = _bound(minimum), _bound(maximum)
        if encoding is None:
            encoding = self._exact_encoding()
        self.encoding = Encoding(encoding.lower() if isinstance(encoding, str) else encoding)
        self._is_packed = self.encoding is not Encoding.NONE
        if self._is_packed and self._info.dtype is bytes:
            raise ValueError("a Tensor of strings takes no encoding")

    def _exact_encoding(self) -> Encoding:
        dtype = self._info.dtype
        if dtype is bytes:
            return Encoding.NONE
        is_listable = dtype.kind in "biu" or dtype in (np.float16, np.float32)
        return Encoding.NONE if is_listable and not self._stores_shape else Encoding.BYTES

    @property
    def optional(self) -> bool:
        """Whether the value may be None."""
        return self._info.optional

    def get_tensor_info(self) -> Nest:
        return self._info

    def get_serialized_info(self) -> Nest:
        if not self._is_packed:
            return self._info
        value = TensorInfo((), bytes, optional=self.optional)
        if not self._stores_shape:
            return value
        sizes = TensorInfo((len(self._info.shape),), np.int32, optional=self.optional)
        return {"shape": sizes, "value": value}

    def encode_example(self, example_data: Any, /) -> Any:
        stores_shape = self._is_packed and self._stores_shape
        if example_data is None and self.optional:
            return {"shape": None, "value": None} if stores_shape else None
        self._check_dtype(example_data)
        array = checked_array(example_data, self._info.shape, self._info.dtype)
        self._check_values(array)
        if not self._is_packed:
            return array if array.ndim else array[()]
        packed = array.tobytes()
        if self.encoding is Encoding.ZLIB:
            packed = zlib.compress(packed)
        return {"shape": array.shape, "value": packed} if stores_shape else packed

    def _encode_column(self, items: Any) -> Array | None:
        if self._is_packed or type(self).encode_example is not Tensor.encode_example:
            return None
        try:
            if self._info.shape:
                for item in [items] if isinstance(items, np.ndarray) else items:
                    refuse_masked(item)
                    self._check_dtype(item)
            column = checked_array(items, (None, *self._info.shape), self._info.dtype)
            self._check_values(column)
        except (TypeError, ValueError):
            return None  # Going one by one finds the item at fault.
        return column

    def _check_dtype(self, value: Any) -> None:
        dtype = self._info.dtype
        is_typed = isinstance(value, np.ndarray) and value.ndim and value.size
        if is_typed and dtype is not bytes and value.dtype.name != dtype.name:
            raise ValueError(
                f"expected dtype {dtype}, but the array has dtype {value.dtype}: convert it with "
                "astype"
            )

    def _check_values(self, array: Array) -> None:
        if self.minimum is not None and (array < self.minimum).any():
            raise ValueError(f"{np.nanmin(array)} is below the minimum, {self.minimum}")
        if self.maximum is not None and (array > self.maximum).any():
            raise ValueError(f"{np.nanmax(array)} is above the maximum, {self.maximum}")

    def decode_example(self, stored: Any, /) -> Any:
        if not self._is_packed:
            return stored
        packed = stored["value"] if self._stores_shape else stored
        if packed is None:
            return None
        if maker := maker_of(packed):
            return maker.make(self.get_tensor_spec())
        if not self._stores_shape:
            return self._unpacked(packed, self._reshape_to)
        sizes = np.ravel(stored["shape"]).tolist()
        if not fits(sizes, self._info.shape) or min(sizes) < 0:
            raise ParseError(f"expected shape {self._info.shape}, but it is stored as {sizes}")
        return self._unpacked(packed, sizes)

    def _unpacked(self, packed: Any, sizes: list[int], rows: tuple[int, ...] = ()) -> Any:
        if self.encoding is Encoding.ZLIB:
            size = None if -1 in sizes else math.prod(sizes) * self._info.np_dtype.itemsize
            packed = inflate(packed, "ZLIB", size)
        values = decode_raw(packed, self._info.dtype)
        try:
            array = values.reshape((*rows, *sizes))
        except ValueError:
            raise ParseError(f"{values.shape[-1]} values do not make shape {sizes}") from None
        return array if array.ndim else array[()]

    def _decode_column(self, column: Array) -> Any:
        if not self._is_packed:
            return column
        if None in self._info.shape or maker_of(column):
            return super()._decode_column(column)
        return self._unpacked(column, self._reshape_to, column.shape)

    def _decode_each(self, column: Array) -> list[Any]:
        if None in self._info.shape:
            return super()._decode_each(column)
        return rows_of(self._decode_column(column), len(column))

    def to_json_content(self) -> Json:
        return {
            "shape": list(self._info.shape),
            "dtype": stored_dtype_name(self._info.dtype),
            "encoding": self.encoding.value,
            "minimum": self.minimum,
            "maximum": self.maximum,
            "optional": self.optional,
        }

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(
            shape=value.get("shape", ()),
            dtype=value["dtype"],
            encoding=value.get("encoding") or Encoding.NONE,
            minimum=value.get("minimum"),
            maximum=value.get("maximum"),
            optional=value.get("optional", False),
        )

    def _shown(self) -> dict[str, Any]:
        shown = super()._shown()
        if self._is_packed:
            shown["encoding"] = self.encoding.value
        return shown | ({"optional": True} if self.optional else {})


def _bound(bound: Any) -> int | None:
    if isinstance(bound, float | np.floating):
        if not float(bound).is_integer():
            raise ValueError(f"features.json holds only whole numbers as bounds, not {bound}")
        return int(bound)
    return None if bound is None else operator.index(bound)
