"""Takes a function's result away from the function, which may keep or reuse what it returned.

Most results are new arrays, and their reference counts say so: only the others are copied.
"""

from collections import Counter
from sys import getrefcount
from typing import Any

import numpy as np

from feedline.values import nest
from feedline.values.elements import IMMUTABLE, copied, holds_objects, is_flat, normalize, root_of
from feedline.values.nest import CONTAINERS, Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

_ndarray = np.ndarray
_NATIVE_OWNERS = ("PyCapsule", "nb_ndarray")


def detached(box: list[Nest], argument: Nest = None) -> Nest:
    """The result as an element. `box` holds the caller's only reference to it."""
    kind = type(box[0])
    if kind in IMMUTABLE or (kind is tuple and IMMUTABLE.issuperset(map(type, box[0]))):
        return box[0]
    box[0] = normalize(box[0])
    leaves: list[Any] = []
    _collect(box[0], leaves)
    doubtful = leaves and _not_new(leaves)
    if not doubtful:
        return box[0]
    given: list[Any] = []
    _collect(argument, given)
    lent = _not_from(given, doubtful)
    if not lent:
        return box[0]
    return nest.map_structure(lambda leaf: copied(leaf) if id(leaf) in lent else leaf, box[0])


def _collect(value: Nest, leaves: list[Any]) -> None:
    kind = type(value)
    if kind is _ndarray:
        leaves.append(value)
    elif kind is tuple or (kind is dict and not is_flat(value)):
        for child in value.values() if kind is dict else value:
            if type(child) is _ndarray:
                leaves.append(child)
            elif type(child) not in IMMUTABLE:
                _collect(child, leaves)
    elif kind is dict:
        return
    elif isinstance(value, CONTAINERS):
        _collect(tuple(nest.children(value)), leaves)
    elif value is not None and kind not in IMMUTABLE:
        leaves.append(value)


def _not_new(leaves: list[Any]) -> list[Any]:
    found = []
    for place in range(len(leaves)):
        if getrefcount(leaves[place]) > _ALONE or not _is_new(leaves[place]):
            found.append(leaves[place])
    return found


def _references_if_alone() -> tuple[int, int]:
    """Measured, since they differ between Python's versions."""
    box, leaves = [np.empty(2)[1:]], list[Any]()
    _collect(box[0], leaves)
    return getrefcount(leaves[0]), getrefcount(leaves[0].base)


_ALONE, _BASE_ALONE = _references_if_alone()


def _is_new(leaf: Any) -> bool:
    """Whether nothing else reaches the memory of a leaf that has no other reference."""
    if type(leaf) is not _ndarray:
        if type(leaf) not in (RaggedTensor, SparseTensor):
            return False
        return not _not_new(_parts(leaf))
    if leaf.dtype.hasobject and holds_objects(leaf):
        return False
    if leaf.base is None:
        return True
    view: Any = leaf
    while type(view) is _ndarray and view.base is not None:
        if not isinstance(view.base, bytes) and getrefcount(view.base) > _BASE_ALONE:
            return False
        view = view.base
    if type(view) is memoryview:
        return type(view.obj) is bytes or type(view.obj).__name__ in _NATIVE_OWNERS
    return type(view) in (_ndarray, bytes) or type(view).__name__ in _NATIVE_OWNERS


def _parts(leaf: RaggedTensor | SparseTensor) -> list[Any]:
    if isinstance(leaf, SparseTensor):
        return [leaf.indices, leaf.values, leaf.dense_shape]
    return [leaf.values, leaf.row_splits]


def _not_from(given: list[Any], leaves: list[Any]) -> set[int]:
    """The ids of the leaves to copy: all but those that the function was given and passed on."""
    passed, unique = set(map(id, given)), set(map(id, leaves))
    lent: set[int] = set()
    if len(unique) == len(leaves) and unique <= passed:
        return lent
    roots = set(map(id, map(root_of, given)))
    owners = list(map(root_of, leaves))
    keys = list(map(id, owners))
    is_each_alone = len(keys) == 1 or len(set(keys)) == len(keys)
    shared = () if is_each_alone else {key for key, count in Counter(keys).items() if count > 1}
    for leaf, root, key in zip(leaves, owners, keys):  # noqa: B905  # `strict` is slow.
        if not isinstance(leaf, _ndarray):
            is_own = key in passed and key not in shared
        elif key in roots:
            is_own = key not in shared or not leaf.flags.writeable
        else:
            is_own = not (root.flags.writeable or root.dtype.hasobject or _is_borrowed(root))
        if not is_own:
            lent.add(id(leaf))
    return lent


def _is_borrowed(root: Any) -> bool:
    """Whether a read-only array shows memory that something else can write to."""
    return root.base is not None and type(root.base) is not bytes
