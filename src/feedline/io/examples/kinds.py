"""The three kinds of list that a Feature can hold."""

from enum import IntEnum
from typing import Any

import numpy as np


class Kind(IntEnum):
    """Numbered as the fields of the Feature message."""

    NONE = 0
    BYTES = 1
    FLOAT = 2
    INT64 = 3


DTYPE_OF: dict[Kind, type] = {Kind.BYTES: bytes, Kind.FLOAT: np.float32, Kind.INT64: np.int64}
KIND_OF: dict[type, Kind] = {dtype: kind for kind, dtype in DTYPE_OF.items()}

_SPELLINGS: dict[Any, type] = {
    **dict.fromkeys([np.float32, np.dtype("float32"), "float32", "f4", "<f4"], np.float32),
    **dict.fromkeys([np.int64, np.dtype("int64"), "int64", "i8", "<i8", int], np.int64),
    **dict.fromkeys([bytes, str, object, np.bytes_, np.str_, np.object_], bytes),
    **dict.fromkeys([np.dtype(object), "bytes", "str", "string", "object"], bytes),
}


def dtype_name(dtype: Any) -> str:
    """The plain name of a dtype of NumPy's or of another library's."""
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or dtype
    return str(name).removeprefix("torch.")


def stored_dtype(dtype: Any) -> type:
    """Returns `np.float32`, `np.int64` or `bytes`, whichever `dtype` spells."""
    try:
        return _SPELLINGS[dtype]
    except (KeyError, TypeError):
        name = dtype_name(dtype)
    if name in _SPELLINGS:
        return _SPELLINGS[name]
    if "float" in name or name == "double":
        remedy = "Parse it as np.float32, then convert with .astype()."
    elif "int" in name or name == "bool":
        remedy = "Parse it as np.int64, then convert with .astype()."
    else:
        remedy = "For an array stored as a string, parse it as bytes and call decode_raw."
    raise ValueError(f"An Example holds only float32, int64 and bytes, not {name}. {remedy}")
