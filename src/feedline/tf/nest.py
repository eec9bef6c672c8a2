"""`tf.nest`. Unlike `fl.nest`, it goes into lists."""

from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from typing import Any

from feedline.tf.core import structures
from feedline.tf.core.structures import entries, is_nested
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Composite, Value
from feedline.values.nest import opened

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]


def _listed(structure: Any) -> Any:
    return (
        list(structure)
        if isinstance(structure, KeysView | ValuesView | ItemsView | range)
        else structure
    )


def _components(leaf: Any) -> list[Any]:
    """The dense tensors of a ragged or sparse one. Any other leaf is its own."""
    if isinstance(leaf, Composite):
        return leaf._parts()
    if isinstance(leaf, Tensor) or not isinstance(leaf, Value):
        return [leaf]
    other: Any = leaf
    if hasattr(other, "dense_shape"):
        return [other.indices, other.values, other.dense_shape]
    return [other.flat_values, *other.nested_row_splits]


def _with_components(leaf: Any, parts: list[Any]) -> Any:
    if isinstance(leaf, Composite):
        return leaf._with_parts(parts)
    if len(parts) == 1:
        return parts[0]
    if hasattr(leaf, "dense_shape"):
        return type(leaf)(*parts)
    return type(leaf).from_nested_row_splits(parts[0], parts[1:], validate=False)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    found = list(structures.leaves(_listed(structure)))
    return [part for leaf in found for part in _components(leaf)] if expand_composites else found


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    if not is_nested(_listed(flat_sequence)):
        raise TypeError(f"flat_sequence must be a sequence, not {type(flat_sequence).__name__}")
    if (count := len(flatten(structure, expand_composites))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but {len(flat_sequence)} were given")
    remaining = iter(flat_sequence)

    def fill(leaf: Any) -> Any:
        if expand_composites:
            return _with_components(leaf, [next(remaining) for _ in _components(leaf)])
        return next(remaining)

    return structures.mapped(fill, _listed(structure))


def _kind(container: Any) -> Any:
    """Named tuples with the same name and fields count as one type, and so do all mappings."""
    if isinstance(container, Mapping | list):
        return list if isinstance(container, list) else dict
    kind = type(container)
    return (kind.__name__, kind._fields) if hasattr(kind, "_fields") else kind


def _outline(value: Any) -> str:
    if not is_nested(value):
        return "a single value"
    if isinstance(parts := opened(value), Mapping):
        return f"a {type(value).__name__} with keys {list(parts)}"
    return f"a {type(value).__name__} of {len(parts)}"


def _compare(first: Any, second: Any, check_types: bool, path: str) -> None:
    def refuse(kind: type[Exception]) -> Exception:
        place = f" at {path}" if path else ""
        return kind(f"the structures differ{place}: {_outline(first)} and {_outline(second)}")

    if is_nested(first) != is_nested(second):
        raise refuse(ValueError)
    if not is_nested(first):
        return
    if check_types and _kind(first) != _kind(second):
        raise refuse(TypeError)
    mine, theirs = entries(first), entries(second)
    if len(mine) != len(theirs) or (check_types and dict(mine).keys() != dict(theirs).keys()):
        raise refuse(ValueError)
    for (key, child), (_, other) in zip(mine, theirs, strict=True):
        _compare(child, other, check_types, f"{path}[{key!r}]")


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    _compare(_listed(nest1), _listed(nest2), check_types, "")
    if expand_composites:
        for first, second in zip(flatten(nest1), flatten(nest2), strict=True):
            if len(_components(first)) != len(_components(second)):
                raise ValueError(f"{first!r} and {second!r} are made of different tensors")


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    if not callable(func):
        raise TypeError(f"func must be callable, not {func!r}")
    if not structure:
        raise ValueError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = [flatten(each, expand_composites) for each in structure]
    results = [func(*leaves) for leaves in zip(*columns, strict=True)]
    return pack_sequence_as(structure[0], results, expand_composites)
