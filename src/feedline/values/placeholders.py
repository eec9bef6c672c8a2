"""Made-up elements, on which a user's function is called to learn its type without data."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import bytes_array, splits_from_lengths, storage_dtype
from feedline.values.elements import fresh, nbytes
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import DatasetSpec, RaggedTensorSpec, SparseTensorSpec, require_spec

MakeDataset = Callable[[list[Any], Nest], Any]

_MAX_LEAF_BYTES = 2**24
_MAX_DATASET_ELEMENTS = 1024


current_inference: ContextVar[Any] = ContextVar("feedline_inference", default=None)
"""What an inference shares with those inside it: a copier, a watchdog, and the earlier searches."""


def probing() -> bool:
    """Whether this code is being called by type inference, on made-up elements."""
    return current_inference.get() is not None


class Recipe(NamedTuple):
    """What a placeholder is made of."""

    sizes: tuple[int, ...] = (4,)  # Of a leaf's unknown dimensions in turn. The last one repeats.
    rank: int = 1  # Of a leaf whose rank is unknown.
    number: float = 1
    text: bytes = b"00000001"
    mixed: bool = False  # Other values stand beside `number` and `text`, and ragged rows differ.


def placeholder(spec: Nest, variant: int, make_dataset: MakeDataset | None = None) -> Nest:
    """A made-up element of type `spec`. Variants differ in their values and unknown sizes."""
    n = variant % 4
    return Maker(Recipe((4 - n,), n, n, b"1".zfill(4 - n), n > 1)).make(spec, make_dataset)


class _MadeUpBytes(np.bytes_):  # type: ignore[misc]
    """NumPy would take a direct subclass of `bytes` for a number."""

    maker: "Maker"


def maker_of(value: Any) -> "Maker | None":
    """The maker of a made-up string, or of an array or list of them. None for real data."""
    if type(value) is _MadeUpBytes:
        return value.maker
    if isinstance(value, np.ndarray):
        return maker_of(value.item(0)) if value.size else None
    return maker_of(value[0]) if type(value) in (list, tuple) and value else None


@dataclass
class Maker:
    """Makes the placeholders of one call: its argument, and what parsers return during it."""

    recipe: Recipe
    exceptions: dict[int, Recipe] = field(default_factory=dict)  # By position in `leaves`.
    wrap: Callable[[Any], Any] = lambda array: array
    leaves: list[Any] = field(default_factory=list)  # The specs of what has been made.

    def make(self, spec: Nest, make_dataset: MakeDataset | None = None) -> Any:
        """`make_dataset(elements, element_spec)` builds the leaves that are datasets."""
        return nest.map_with_paths(partial(self._leaf, make_dataset), spec)

    def _leaf(self, make_dataset: MakeDataset | None, path: nest.Path, spec: Any) -> Any:
        recipe = self.exceptions.get(len(self.leaves), self.recipe)
        self.leaves.append(require_spec(path, spec))
        if isinstance(spec, DatasetSpec):
            if make_dataset is None:
                raise SpecError("a placeholder for a dataset needs make_dataset")
            element = self.make(spec.element_spec, make_dataset)
            count = min(recipe.sizes[0], _MAX_LEAF_BYTES // (nbytes(element) + 1) + 2)
            elements = [fresh(element) for _ in range(min(count, _MAX_DATASET_ELEMENTS))]
            return make_dataset(elements, spec.element_spec)
        if isinstance(spec, SparseTensorSpec):
            sizes = _sizes(spec, recipe, 1)
            places = np.arange(min(math.prod(sizes), recipe.sizes[0]))
            indices = np.zeros((len(places), len(sizes)), np.int64)
            for axis in reversed(range(len(sizes))):
                places, indices[:, axis] = np.divmod(places, sizes[axis] or 1)
            values = self._values([len(places)], spec.dtype, recipe)
            return SparseTensor(indices, values, np.array(sizes, np.int64))
        if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank:
            return self._ragged(spec, recipe, _sizes(spec, recipe, spec.ragged_rank + 1), 1)
        return self._values(_sizes(spec, recipe, 0), spec.dtype, recipe)

    def _ragged(self, spec: RaggedTensorSpec, recipe: Recipe, sizes: list[int], axis: int) -> Any:
        if axis > spec.ragged_rank:
            return self._values(sizes, spec.dtype, recipe)
        uniform = None if spec.shape is None else spec.shape[axis]
        lengths = np.full(sizes[0], sizes[1])
        if uniform is None and recipe.mixed:
            lengths[1::2] //= 2
        values = self._ragged(spec, recipe, [int(lengths.sum()), *sizes[2:]], axis + 1)
        return RaggedTensor(values, splits_from_lengths(lengths, spec.row_splits_dtype), uniform)

    def _values(self, shape: list[int], dtype: Any, recipe: Recipe) -> Any:
        if dtype is object:
            raise SpecError("no placeholder can be made for a Python object of unknown type")
        if dtype is bytes:
            texts = [recipe.text, b"0", b"0002"] if recipe.mixed else [recipe.text]
            cycle = bytes_array(list(map(_MadeUpBytes, texts)))
            for text in cycle:
                text.maker = self
        else:
            cycle = _numbers(recipe.number, recipe.mixed, dtype)
        size = math.prod(shape)
        array = cycle[None].repeat(size // len(cycle) + 1, 0).ravel()[:size].reshape(shape)
        return self.wrap(array[()])


def _sizes(spec: Any, recipe: Recipe, least_rank: int) -> list[int]:
    shape = (None,) * max(recipe.rank, least_rank) if spec.shape is None else spec.shape
    unknown = [axis for axis, size in enumerate(shape) if size is None]
    sizes = [size or 0 for size in shape]
    for turn, axis in enumerate(unknown):
        sizes[axis] = recipe.sizes[min(turn, len(recipe.sizes) - 1)]
    # Later dimensions shrink first, so that leaves keep agreeing on their first.
    for axis in () if isinstance(spec, SparseTensorSpec) else reversed(unknown):
        room = _MAX_LEAF_BYTES // storage_dtype(spec.dtype).itemsize
        rest = math.prod(size or 1 for other, size in enumerate(sizes) if other != axis)
        sizes[axis] = min(sizes[axis], max(room // rest, 2))
    return sizes


@lru_cache(1024)
def _numbers(number: float, mixed: bool, dtype: np.dtype[Any]) -> Any:
    numbers = [number, 0, number / 2, 1, number / 4] if mixed else [number]
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([0 if math.isnan(n) else min(max(n, low), high) for n in numbers], dtype)
    return np.array(numbers, float).astype(dtype)
