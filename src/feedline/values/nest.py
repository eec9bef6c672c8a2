"""Nests: mappings, tuples, dataclasses and the like, of leaves. A list is a leaf, as in tf.data."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from feedline.values.records import Record, fields_of, with_fields

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]

Nest = Any
Path = tuple[Any, ...]

CONTAINERS = (dict, tuple, Record)


def is_nested(value: Nest) -> bool:
    """Whether `value` is a container rather than a leaf."""
    return isinstance(value, CONTAINERS)


def opened(value: Nest) -> Any:
    """A container as a dict or a tuple, to look into. A leaf stays as it is."""
    is_record = not isinstance(value, (dict, tuple)) and isinstance(value, Record)
    return fields_of(value) if is_record else value


def keys(container: Any) -> Iterable[Any]:
    """Of an opened container."""
    return container if isinstance(container, dict) else range(len(container))


def children(container: Any) -> Iterable[Any]:
    """In the container's own order."""
    parts: Iterable[Any] = opened(container)
    return parts.values() if isinstance(parts, dict) else parts


def rebuild(container: Any, children: Iterable[Any], is_same_element: bool = True) -> Nest:
    """A container of the same type and keys, holding `children` in its own order."""
    kind = type(container)
    if kind is dict:
        return dict(zip(container, children, strict=True))
    if kind is tuple:
        return tuple(children)
    if isinstance(container, dict):
        # Copying keeps what a subclass holds beside its items, such as a default factory.
        rebuilt = container.__copy__() if hasattr(container, "__copy__") else kind()
        rebuilt.update(zip(container, children, strict=True))
        return rebuilt
    if not isinstance(container, tuple):
        fields = dict(zip(fields_of(container), children, strict=True))
        return with_fields(container, fields, is_same_element)
    return kind(*children) if hasattr(kind, "_fields") else kind(children)


def flatten(structure: Nest) -> list[Any]:
    """The leaves, with dict entries in order of their keys, as `tf.nest.flatten` gives them."""
    if type(structure) is np.ndarray or not isinstance(structure, CONTAINERS):
        return [structure]
    parts = opened(structure)
    in_order = map(parts.__getitem__, sorted_keys(parts)) if isinstance(parts, dict) else parts
    return [leaf for child in in_order for leaf in flatten(child)]


def sorted_keys(mapping: dict[Any, Any]) -> list[Any]:
    """The keys in an order that does not depend on the order of insertion."""
    try:
        return sorted(mapping)
    except TypeError:
        return sorted(mapping, key=lambda key: (type(key).__name__, repr(key)))


def flatten_with_paths(structure: Nest, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Like `flatten`, with the keys and indices that lead to each leaf."""
    structure = opened(structure)
    if isinstance(structure, dict):
        for key in sorted_keys(structure):
            yield from flatten_with_paths(structure[key], (*path, key))
    elif isinstance(structure, tuple):
        for index, child in enumerate(structure):
            yield from flatten_with_paths(child, (*path, index))
    else:
        yield path, structure


def pack_sequence_as(structure: Nest, flat_sequence: Iterable[Any]) -> Nest:
    """The inverse of `flatten`."""
    leaves, count = list(flat_sequence), len(flatten(structure))
    if len(leaves) != count:
        raise ValueError(f"the structure has {count} leaves, but {len(leaves)} were given")
    remaining = iter(leaves)
    return map_in_order(lambda _: next(remaining), structure)


def map_in_order(function: Callable[[Any], Any], structure: Nest) -> Nest:
    """Like `map_structure`, with the calls in the order of `flatten`."""
    if not isinstance(structure, CONTAINERS):
        return function(structure)
    if isinstance(parts := opened(structure), dict):
        mapped = {key: map_in_order(function, parts[key]) for key in sorted_keys(parts)}
        return rebuild(structure, map(mapped.__getitem__, parts))
    return rebuild(structure, [map_in_order(function, child) for child in parts])


def map_structure(function: Callable[..., Any], structure: Nest, *others: Nest) -> Nest:
    """Applies `function` to the corresponding leaves of nests of one structure."""
    if others:
        return map_with_paths(lambda _, *leaves: function(*leaves), structure, *others)
    if type(structure) is dict:
        return {key: map_structure(function, child) for key, child in structure.items()}
    if type(structure) is tuple:
        return tuple([map_structure(function, child) for child in structure])
    if type(structure) is not np.ndarray and isinstance(structure, CONTAINERS):
        return rebuild(structure, [map_structure(function, child) for child in children(structure)])
    return function(structure)


def map_with_paths(
    function: Callable[..., Any], structure: Nest, *others: Nest, path: Path = ()
) -> Nest:
    """Like `map_structure`, with each leaf's path as the first argument."""
    for other in others:
        check_same_level(structure, other, path)
    if not is_nested(structure):
        return function(path, structure, *others)
    nests = list(map(opened, (structure, *others)))
    mapped = [
        map_with_paths(function, *[each[key] for each in nests], path=(*path, key))
        for key in keys(nests[0])
    ]
    return rebuild(structure, mapped)


def assert_same_structure(first: Nest, second: Nest) -> None:
    """Raises ValueError, naming the place, unless both nests have the same keys and lengths."""
    map_with_paths(lambda *_: None, first, second)


def check_same_level(first: Nest, second: Nest, path: Path) -> None:
    """Raises ValueError unless both are leaves, or containers with the same keys."""
    first, second = opened(first), opened(second)
    if isinstance(first, dict):
        same = isinstance(second, dict) and first.keys() == second.keys()
    elif isinstance(first, tuple):
        same = isinstance(second, tuple) and len(first) == len(second)
    else:
        same = not is_nested(second)
    if not same:
        raise ValueError(
            f"structures differ at {format_path(path)}: {_outline(first)} and {_outline(second)}"
        )


def format_path(path: Path) -> str:
    """A path as messages show it: `element['image'][0]`."""
    return "element" + "".join(f"[{key!r}]" for key in path)


def _outline(value: Nest) -> str:
    if isinstance(value, dict):
        return f"a dict with keys {list(value)}"
    return f"a tuple of {len(value)}" if isinstance(value, tuple) else "a single value"
