"""Leaves that are not NumPy's: other libraries' tensors, pictures, and objects of the user's."""

import copy
import functools
import sys
from typing import Any

import numpy as np

from feedline.errors import SpecError
from feedline.values.dataset_value import DatasetValue


def _is_tensor(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(kind, torch.Tensor)


def is_foreign_array(leaf: Any) -> bool:
    """Whether it is a dense tensor of PyTorch's or JAX's, whose numbers NumPy can hold."""
    if _is_tensor(type(leaf)):
        is_dense = leaf.layout == sys.modules["torch"].strided
        return is_dense and not (leaf.is_nested or leaf.is_quantized or leaf.is_meta)
    array_class = getattr(sys.modules.get("jax"), "Array", ())
    return isinstance(leaf, array_class) and isinstance(leaf.dtype, np.dtype)


def as_numpy(leaf: Any) -> Any:
    """Such a tensor as an array, which may share its memory. Any other leaf stays as it is."""
    if type(leaf) is np.ndarray or not is_foreign_array(leaf):
        return leaf
    if not _is_tensor(type(leaf)):
        return np.asarray(leaf)
    try:
        return leaf.numpy(force=True)
    except TypeError:  # NumPy has no such dtype of its own.
        name = str(leaf.dtype).removeprefix("torch.")
    try:
        import ml_dtypes

        dtype = getattr(ml_dtypes, name)
    except (ImportError, AttributeError):
        message = f"a tensor of {name} needs the package ml_dtypes, or converting to float32"
        raise SpecError(message) from None
    bits = getattr(sys.modules["torch"], f"int{8 * leaf.element_size()}")
    return leaf.detach().view(bits).numpy(force=True).view(dtype)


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
