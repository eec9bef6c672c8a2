"""Says in a few words what a stored value is."""

from typing import Any

import numpy as np
from rich.filesize import decimal

from feedline.errors import ParseError
from feedline.io.codecs.headers import ImageInfo, image_info
from feedline.values.arrays import Array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.wording import shortened

KIND_NAMES: dict[type, str] = {
    bytes: "bytes",
    np.float32: "float",
    np.int64: "int64",
    np.float64: "float",
    np.bool_: "bool",
}


def as_image(value: bytes) -> ImageInfo | None:
    """What the header says, if the value is an image file."""
    try:
        return image_info(value)
    except ParseError:
        return None


def as_text(value: bytes) -> str | None:
    """The value as text, unless it is more likely packed numbers that happen to be UTF-8."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return None
    head = value[:256]
    controls = sum(byte < 9 for byte in head)
    return None if controls * 8 > len(head) else text


def as_row(element: Any) -> dict[str, Any]:
    """An element as a dict of Python's dicts, lists and scalars. A tuple is keyed by place."""
    row = _plain(element)
    return row if isinstance(row, dict) else {"value": row}


def _plain(value: Any) -> Any:
    if isinstance(value, SparseTensor):
        value = {name: getattr(value, name) for name in ("indices", "values", "dense_shape")}
    if isinstance(value, tuple):
        value = dict(
            zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True)
        )
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, RaggedTensor | np.ndarray):
        return [_plain(each) for each in value]
    if isinstance(value, np.generic) and value.dtype.name.endswith("float16"):
        return np.float32(value.item())
    return [value.real, value.imag] if isinstance(value, np.complexfloating) else value


def describe_bytes(value: bytes) -> str:
    """Such as `<jpeg 640x480, 12.0 kB>`, for a value that is not text."""
    size = decimal(len(value))
    image = as_image(value)
    return f"<{image.format} {image.width}x{image.height}, {size}>" if image else f"<{size}>"


def show_value(value: Any, width: int = 40) -> str:
    if not isinstance(value, bytes):
        return show_number(value, 6)
    text = as_text(value)
    return describe_bytes(value) if text is None else f'"{shortened(text, width)}"'


def show_values(values: Array, width: int = 40) -> str:
    """The values of one feature of one record."""
    if len(values) == 1:
        return show_value(values[0], width)
    shown: list[str] = []
    for value in values:
        if shown and len(", ".join(shown)) > width // 2:
            shown.append("...")
            break
        shown.append(show_value(value, width))
    return f"[{', '.join(shown)}]"


def show_number(number: Any, digits: int = 4) -> str:
    if isinstance(number, int | np.integer):
        return str(number)
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e12 else f"{number:.{digits}g}"


def show_range(bounds: tuple[int, int]) -> str:
    fewest, most = bounds
    return str(most) if fewest == most else f"{fewest} to {most}"


def show_share(share: float) -> str:
    """A percentage that is "0%" or "100%" only if it is exactly that."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"
