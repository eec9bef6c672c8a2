"""Made-up elements, on which a user's function is called to learn its type without data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.backports import Self
from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import (
    Array,
    DType,
    bytes_array,
    splits_from_lengths,
    storage_dtype,
)
from feedline.values.elements import fresh, nbytes
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import (
    ArraySpec,
    DatasetSpec,
    RaggedTensorSpec,
    SparseTensorSpec,
    require_spec,
)

MakeDataset = Callable[[list[Any], Nest], Any]

_MAX_LEAF_BYTES = 2**24
_MAX_DATASET_ELEMENTS = 1024


class Recipe(NamedTuple):
    """What a placeholder is made of."""

    sizes: tuple[int, ...] = (4,)
    """The sizes of a leaf's unknown dimensions in turn; the last one repeats."""
    rank: int = 1
    """The rank of a leaf whose rank is unknown."""
    number: float = 1
    text: bytes = b"00000001"
    mixed: bool = False
    """Whether other values stand beside `number` and `text`, and ragged rows differ."""


_STANDARD_RECIPES = (
    Recipe(),
    Recipe((3, 5), 2, 2, b"0002", mixed=True),
    Recipe((6, 2), 3, 0, b"000000000000"),
    Recipe((1,), 0, 3, b"3", mixed=True),
)


class Variant(int):
    """A variant number that carries its recipe through parsers, and notes what was made from it.

    With `only`, the recipe is for that leaf alone, in order of making, and `others` for the rest.
    """

    recipe: Recipe
    only: int | None
    others: Recipe
    wrap: Callable[[Array], Any] | None
    made: list[Any]
    clipped: bool

    def __new__(
        cls,
        number: int,
        recipe: Recipe | None = None,
        only: int | None = None,
        others: Recipe | None = None,
        wrap: Callable[[Array], Any] | None = None,
    ) -> Self:
        self = super().__new__(cls, number)
        self.recipe = recipe or _STANDARD_RECIPES[number % len(_STANDARD_RECIPES)]
        self.only, self.others, self.wrap, self.made = only, others or self.recipe, wrap, []
        self.clipped = False
        return self


class PlaceholderBytes(np.bytes_):  # type: ignore[misc]
    """A made-up string. A parser that meets one returns a placeholder of the same `variant`.

    NumPy would take a direct subclass of `bytes` for a number.
    """

    variant: int

    def __new__(cls, text: bytes = b"", variant: int = 0) -> Self:
        self = super().__new__(cls, text)
        self.variant = variant
        return self


def placeholder_variant(value: Any) -> int | None:
    """The variant of a made-up string, or of an array or list of them; None for real data."""
    kind = type(value)
    if kind is bytes:
        return None
    if kind is PlaceholderBytes:
        return value.variant  # type: ignore[no-any-return]
    if kind is list or kind is tuple:
        return placeholder_variant(value[0]) if value else None
    if isinstance(value, np.ndarray):
        first = value.item(0) if value.size else None
        return first.variant if type(first) is PlaceholderBytes else None
    return placeholder_variant(value.values) if kind is RaggedTensor else None


def placeholder(spec: Nest, variant: int, make_dataset: MakeDataset | None = None) -> Nest:
    """A made-up element of type `spec`. Variants differ in their values and unknown sizes.

    `make_dataset(elements, element_spec)` builds the leaves that are datasets.
    """
    chosen = variant if isinstance(variant, Variant) else Variant(variant)

    def make(path: nest.Path, leaf: Any) -> Any:
        require_spec(path, leaf)
        recipe = chosen.recipe if chosen.only in (None, len(chosen.made)) else chosen.others
        chosen.made.append(leaf)
        if isinstance(leaf, DatasetSpec):
            return _dataset(leaf.element_spec, recipe, chosen, make_dataset)
        if isinstance(leaf, SparseTensorSpec):
            return _sparse(leaf, recipe, chosen)
        if isinstance(leaf, RaggedTensorSpec) and leaf.ragged_rank:
            return _ragged(leaf, recipe, chosen)
        array = _values(_sizes(leaf, recipe, chosen), leaf.dtype, recipe, chosen)
        return array if array.ndim else array[()]

    return nest.map_with_paths(make, spec)


def _sizes(spec: ArraySpec, recipe: Recipe, variant: Variant, least_rank: int = 0) -> list[int]:
    shape = (None,) * max(recipe.rank, least_rank) if spec.shape is None else spec.shape
    unknown = [axis for axis, size in enumerate(shape) if size is None]
    sizes = [size or 0 for size in shape]
    for turn, axis in enumerate(unknown):
        sizes[axis] = recipe.sizes[min(turn, len(recipe.sizes) - 1)]
    if isinstance(spec, SparseTensorSpec):
        return sizes
    # Later dimensions give way first, so that leaves keep agreeing on their first.
    room = _MAX_LEAF_BYTES // storage_dtype(spec.dtype).itemsize
    for axis in reversed(unknown):
        rest = math.prod(size or 1 for other, size in enumerate(sizes) if other != axis)
        sizes[axis] = min(sizes[axis], max(room // rest, 2))
    if unknown and sizes[unknown[0]] < recipe.sizes[0]:
        variant.clipped = True
    return sizes


def _values(shape: list[int], dtype: DType, recipe: Recipe, variant: Variant) -> Array:
    if dtype is object:
        raise SpecError("no placeholder can be made for a Python object of unknown type")
    if dtype is bytes:
        texts = [recipe.text, b"0", b"0002"] if recipe.mixed else [recipe.text]
        cycle = bytes_array([PlaceholderBytes(text, variant) for text in texts])
    else:
        number = recipe.number
        numbers = [number, 0, number / 2, 1, number / 4] if recipe.mixed else [number]
        with np.errstate(all="ignore"):
            cycle = np.array([_nearest(each, dtype) for each in numbers]).astype(dtype)
    array = np.empty(math.prod(shape), cycle.dtype)
    for at in range(len(cycle)):
        array[at :: len(cycle)] = cycle[at : at + 1]
    array = array.reshape(shape)
    wrap = variant.wrap if shape or dtype is not bytes else None
    return wrap(array) if wrap else array


def _nearest(number: float, dtype: np.dtype[Any]) -> Any:
    if dtype.kind not in "iu":
        return float(number)
    bounds = np.iinfo(dtype)
    return dtype.type(0 if math.isnan(number) else int(min(max(number, bounds.min), bounds.max)))


def _ragged(spec: RaggedTensorSpec, recipe: Recipe, variant: Variant) -> Any:
    sizes = _sizes(spec, recipe, variant, spec.ragged_rank + 1)
    count, levels = sizes[0], []
    for axis in range(1, spec.ragged_rank + 1):
        uniform = None if spec.shape is None else spec.shape[axis]
        lengths = np.full(count, sizes[axis])
        if uniform is None and recipe.mixed:
            lengths[1::2] //= 2
        levels.append((splits_from_lengths(lengths, spec.row_splits_dtype), uniform))
        count = int(lengths.sum())
    result: Any = _values([count, *sizes[spec.ragged_rank + 1 :]], spec.dtype, recipe, variant)
    for splits, uniform in reversed(levels):
        result = RaggedTensor(result, splits, uniform)
    return result


def _sparse(spec: SparseTensorSpec, recipe: Recipe, variant: Variant) -> SparseTensor:
    sizes = _sizes(spec, recipe, variant, 1)
    count = min(math.prod(sizes), recipe.sizes[0], _MAX_LEAF_BYTES // 8)
    indices = np.zeros((count, len(sizes)), np.int64)
    places = np.arange(count)
    for axis in reversed(range(len(sizes))):
        places, indices[:, axis] = np.divmod(places, sizes[axis] or 1)
    values = _values([count], spec.dtype, recipe, variant)
    return SparseTensor(indices, values, np.array(sizes, np.int64))


def _dataset(spec: Nest, recipe: Recipe, variant: Variant, make: MakeDataset | None) -> Any:
    if make is None:
        raise SpecError("a placeholder for a dataset needs make_dataset")
    element = placeholder(spec, variant, make)
    room = min(_MAX_DATASET_ELEMENTS, max(_MAX_LEAF_BYTES // (nbytes(element) + 1), 2))
    if room < recipe.sizes[0]:
        variant.clipped = True
    return make([fresh(element) for _ in range(min(recipe.sizes[0], room))], spec)
