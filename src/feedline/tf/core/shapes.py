"""`TensorShape`, and arithmetic on shapes that are known only in part."""

import math
import operator
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from feedline.values.spec_types import Shape, fits

Dims = tuple[int | None, ...]


class UnknownRankError(ValueError):
    """In an op's shape rule, it makes the rank of the result unknown too."""


def merged(first: Shape, second: Shape) -> Shape:
    """All that is known of a tensor that has both shapes."""
    if not fits(first, second):
        raise ValueError(f"the shapes {first} and {second} are not compatible")
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second, strict=True))


def common(first: Shape, second: Shape) -> Shape:
    """What is known of a tensor that has either shape."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def broadcast(*shapes: Dims) -> Dims:
    sizes: list[int | None] = []
    for along in zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(known := set(along) - {None, 1}) > 1:
            raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        sizes.append(known.pop() if known else None if None in along else 1)
    return tuple(reversed(sizes))


def size_of(shape: Shape) -> int | None:
    return None if shape is None or None in shape else math.prod(shape)  # type: ignore[arg-type]


def axis_in(axis: Any, rank: int) -> int:
    """Counted from the start."""
    if not -rank <= (axis := operator.index(axis)) < rank:
        raise ValueError(f"axis {axis} is out of range for {rank} dimensions")
    return int(axis % rank)


class Dimension(int):
    """A known size in `TensorShape.dims`."""

    @property
    def value(self) -> int:
        return int(self)


class _UnknownDimension:
    value = None


class TensorShape:
    """A static shape, with None for each unknown size, or of unknown rank."""

    __slots__ = ("sizes",)

    def __init__(self, dims: Any) -> None:
        self.sizes: Shape = as_sizes(dims)

    def _known(self) -> Dims:
        if self.sizes is None:
            raise UnknownRankError("the shape's rank is unknown")
        return self.sizes

    @property
    def rank(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    ndims = rank

    @property
    def dims(self) -> list[Any] | None:
        if self.sizes is None:
            return None
        return [_UnknownDimension() if size is None else Dimension(size) for size in self.sizes]

    def as_list(self) -> list[int | None]:
        return list(self._known())

    def num_elements(self) -> int | None:
        return size_of(self.sizes)

    def is_fully_defined(self) -> bool:
        return size_of(self.sizes) is not None

    def is_compatible_with(self, other: Any) -> bool:
        return fits(self.sizes, as_sizes(other))

    def is_subtype_of(self, other: Any) -> bool:
        return fits(self.sizes, as_sizes(other), strict=True)

    def merge_with(self, other: Any) -> "TensorShape":
        return TensorShape(merged(self.sizes, as_sizes(other)))

    def most_specific_compatible_shape(self, other: Any) -> "TensorShape":
        return TensorShape(common(self.sizes, as_sizes(other)))

    def concatenate(self, other: Any) -> "TensorShape":
        more = as_sizes(other)
        return TensorShape(None if self.sizes is None or more is None else self.sizes + more)

    def with_rank(self, rank: int) -> "TensorShape":
        if self.rank not in (None, rank):
            raise ValueError(f"the shape {self} must have rank {rank}")
        return self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"the shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"the shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        if (sizes := as_sizes(other)) is not None:
            self.with_rank(len(sizes))

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"the shape {self} is not fully defined")

    def __add__(self, other: Any) -> "TensorShape":
        return self.concatenate(other)

    def __radd__(self, other: Any) -> "TensorShape":
        return TensorShape(other).concatenate(self)

    def __len__(self) -> int:
        return len(self._known())

    def __iter__(self) -> Iterator[int | None]:
        return iter(self._known())

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __getitem__(self, key: Any) -> Any:
        found = None if self.sizes is None else self.sizes[key]
        return TensorShape(found) if isinstance(key, slice) else found

    def __eq__(self, other: object) -> bool:
        try:
            return self.sizes == as_sizes(other)
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self.sizes,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self.sizes is None else list(self.sizes)})"

    def __str__(self) -> str:
        return "<unknown>" if self.sizes is None else str(self.sizes)


def as_sizes(shape: Any) -> Shape:
    """A static shape, however it is spelt, as a tuple."""
    if shape is None or isinstance(shape, TensorShape):
        return None if shape is None else shape.sizes
    is_one_size = getattr(shape, "ndim", None) == 0 or not hasattr(shape, "__iter__")
    sizes = tuple(
        None if size is None or type(size) is _UnknownDimension else operator.index(size)
        for size in ([shape] if is_one_size else shape)
    )
    if any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"the shape {list(sizes)} has a negative size")
    return sizes
