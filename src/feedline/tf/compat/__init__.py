"""`tf.compat`."""

import os
from typing import Any

from feedline.tf.missing import refusing

bytes_or_text_types = bytes, str


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    if not isinstance(bytes_or_text, bytes | bytearray):
        raise TypeError(f"bytes or a string is needed, not {bytes_or_text!r}")
    return bytes(bytes_or_text)


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    is_text = isinstance(bytes_or_text, str)
    return bytes_or_text if is_text else as_bytes(bytes_or_text).decode(encoding)


as_str = as_text


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    return as_text(value, encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


def dimension_value(dimension: Any) -> Any:
    return getattr(dimension, "value", dimension)


__getattr__ = refusing("tf.compat", __name__, ["v1", "v2"])
