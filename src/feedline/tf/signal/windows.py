"""Windows to multiply frames with."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.audio.spectra import cosine_window
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.op import Op, known_sizes


def _derived_from_kaiser(length: int, beta: float) -> Any:
    sums = np.cumsum(np.kaiser(length // 2 + 1, beta))
    half = np.sqrt(sums[:-1] / sums[-1])
    return np.concatenate([half, half[::-1]])


_FORMULAS: dict[str, Callable[..., Any]] = {
    "hann": cosine_window,
    "hamming": lambda length, periodic: cosine_window(length, periodic, 0.54),
    "kaiser": np.kaiser,
    "kaiser_bessel_derived": _derived_from_kaiser,
    "vorbis": lambda n: np.sin(np.pi / 2 * np.sin(np.pi / n * (np.arange(n) + 0.5)) ** 2),
}


def _values(length: Any, *settings: Any, kind: str, dtype: dtypes.DType) -> Any:
    if length.ndim or length < 0:
        raise ValueError(f"window_length must be one number of 0 or more, not {length}")
    return _FORMULAS[kind](length.item(), *[each.item() for each in settings])


def _shape(length: Any, *_: Any, kind: str, dtype: dtypes.DType) -> Any:
    (size,) = known_sizes(length)
    return [size // 2 * 2 if size and kind == "kaiser_bessel_derived" else size]


_WINDOW = Op("window", _values, shape=_shape, dtype=lambda *_, kind, dtype: dtype)


def _window(kind: str, length: Any, dtype: Any, *settings: Any) -> Any:
    if not (dtype := dtypes.as_dtype(dtype)).is_floating:
        raise ValueError(f"a window must be of floats, not {dtype.name}")
    inputs = as_integers(length, "window_length"), *map(convert_to_tensor, settings)
    return _WINDOW(*inputs, kind=kind, dtype=dtype)


@api
def hann_window(window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32) -> Any:
    return _window("hann", window_length, dtype, periodic)


@api
def hamming_window(window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32) -> Any:
    return _window("hamming", window_length, dtype, periodic)


@api
def kaiser_window(window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32) -> Any:
    return _window("kaiser", window_length, dtype, beta)


@api
def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32
) -> Any:
    return _window("kaiser_bessel_derived", window_length, dtype, beta)


@api
def vorbis_window(window_length: Any, dtype: Any = dtypes.float32) -> Any:
    return _window("vorbis", window_length, dtype)
