"""Leaves that are not NumPy's: other libraries' tensors, pictures, and objects of the user's."""

import copy
import functools
import sys
from typing import Any

from feedline.values.dataset_value import DatasetValue


def _is_tensor(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(kind, torch.Tensor)


@functools.lru_cache(1024)
def _is_constant(kind: type) -> bool:
    """By Python's convention, an object that hashes by its value does not change."""
    if kind in (object, type(None), type(sys)) or issubclass(kind, DatasetValue):
        return True
    is_hashed_by_value = kind.__hash__ not in (None, object.__hash__) and not _is_tensor(kind)
    return is_hashed_by_value or kind.__module__.partition(".")[0] in ("jax", "jaxlib", "feedline")


def copy_of(leaf: Any) -> Any:
    """A leaf that no edit of the original changes, or the original if it cannot be copied."""
    kind: type = type(leaf)
    if _is_constant(kind):
        return leaf
    if _is_tensor(kind):
        return leaf.clone()  # A deep copy of a view would copy all that it is a view of.
    try:
        return copy.deepcopy(leaf)
    except Exception:  # It holds a lock, an open file or the like, and so is no mere value.
        return leaf
