"""Nests as `tf.nest` sees them, which unlike tf.data's go into lists."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedline.values import nest


def is_nested(seq: Any) -> bool:
    return isinstance(seq, list | Mapping) or nest.is_nested(seq)


def entries(container: Any) -> list[tuple[Any, Any]]:
    """Keys and children, those of a mapping in order of their keys."""
    opened = nest.opened(container)
    if isinstance(opened, Mapping):
        return [(key, opened[key]) for key in nest.sorted_keys(dict(opened))]
    return list(enumerate(opened))


def rebuilt(container: Any, children: Mapping[Any, Any]) -> Any:
    """A container of the same type and order, with these children for its keys."""
    opened = nest.opened(container)
    keys = opened if isinstance(opened, Mapping) else range(len(opened))
    ordered = [children[key] for key in keys]
    if nest.is_nested(container):
        return nest.rebuild(container, ordered)
    is_list = isinstance(container, list)
    return type(container)(ordered if is_list else dict(zip(keys, ordered, strict=True)))


def leaves(structure: Any) -> Iterator[Any]:
    if not is_nested(structure):
        yield structure
        return
    for _, child in entries(structure):
        yield from leaves(child)


def mapped(function: Callable[[Any], Any], structure: Any) -> Any:
    """Calls the function in the order of `leaves`."""
    if not is_nested(structure):
        return function(structure)
    return rebuilt(structure, {key: mapped(function, child) for key, child in entries(structure)})
