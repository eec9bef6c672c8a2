"""Numbers as strings."""

import math
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline.strings.arrays import int64s, packing, public, shaped
from feedline.values.arrays import bytes_array, to_array
from feedline.values.ragged import RaggedTensor


@public
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Any:
    """Each value as C's `printf` writes it, floats by default with six decimals.

    `fill` is one of its flags: " ", "+", "-", "0" or "#". Booleans become "true" and "false".
    """
    if isinstance(input, RaggedTensor):
        texts = packing(as_string)(input.flat_values, precision, scientific, shortest, width, fill)
        return input.with_flat_values(texts)
    array = to_array(input)
    kind = array.dtype.kind
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise ValueError(f"fill must be one of ' +-0#' or empty, not {fill!r}")
    if kind in "biuO" and (precision >= 0 or scientific or shortest):
        raise ValueError("precision, scientific and shortest are only for floats")
    if scientific and shortest:
        raise ValueError("scientific and shortest cannot both be chosen")
    if kind in "iu" and np.can_cast(array.dtype, np.int64) and width <= 0 and not fill:
        return shaped(native.decimals(int64s(array)), array.shape)
    flag = "" if kind == "u" and fill in "+ " else fill
    start = f"%{flag}{width if width > 0 else ''}".encode()
    form = start + b".%d" % precision * (precision >= 0)
    form += b"e" if scientific else b"g" if shortest else b"f"

    def write(number: float) -> bytes:
        if math.isfinite(number):
            return form % number
        sign = b"-" if math.copysign(1, number) < 0 else fill.strip("-0#").encode()
        return (start + b"b") % (sign + b"%f" % abs(number))

    items = array.astype(np.float64) if kind == "V" else array
    writers: dict[str, Any] = {
        **dict.fromkeys("iu", (start + b"d").__mod__),
        "O": (start + b"b").__mod__,
        "b": (b"false", b"true").__getitem__,
        "c": lambda number: b"(%b,%b)" % (write(number.real), write(number.imag)),
    }
    texts = list(map(writers.get(kind, write), items.ravel().tolist()))
    return bytes_array(texts).reshape(array.shape)[()]
