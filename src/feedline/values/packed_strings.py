"""Strings on their way from one string function to the next, without a `bytes` for each."""

import math
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline.values.arrays import OBJECT, Array


class PackedStrings:
    """It stands for an object array, and becomes one for NumPy. No user ever gets one."""

    __slots__ = ("shape", "texts")
    dtype = OBJECT

    def __init__(self, texts: native.Texts, shape: tuple[int, ...] | None = None) -> None:
        self.texts = texts
        self.shape = (len(texts),) if shape is None else shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.texts)

    def __len__(self) -> int:
        return self.shape[0]

    def reshape(self, *shape: Any) -> "PackedStrings":
        """To sizes that are all given."""
        sizes = tuple(shape[0]) if isinstance(shape[0], tuple | list) else shape
        if math.prod(sizes) != len(self.texts):
            raise ValueError(f"{self.size} strings cannot have the shape {sizes}")
        return PackedStrings(self.texts, sizes)

    def places(self) -> Array:
        """Whatever rearranges an array can rearrange these, and `take` the result."""
        return np.arange(len(self.texts), dtype=np.int64).reshape(self.shape)

    def take(self, places: Any) -> "PackedStrings":
        places = np.asarray(places, np.int64)
        return PackedStrings(self.texts.take(places.ravel()), places.shape)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not slice or key.step is not None:
            places = self.places()[key]
            return self.take(places) if type(places) is np.ndarray else self.take(places).tolist()
        rows, inner = range(len(self))[key], self.shape[1:]
        if len(rows) == len(self):
            return self
        width = math.prod(inner)
        texts = self.texts.slice(rows.start * width, (rows.start + len(rows)) * width)
        return PackedStrings(texts, (len(rows), *inner))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.texts.to_array().reshape(self.shape)

    def tolist(self) -> Any:
        return self.__array__().tolist()
