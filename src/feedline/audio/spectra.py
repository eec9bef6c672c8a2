"""Spectrograms, along the last axis."""

import functools
import math
import operator
from typing import Any

import numpy as np

from feedline._native.audio import Transform
from feedline.values.arrays import Array
from feedline.values.memory import recycled_empty

_MOST_NATIVE_LENGTH = 8192
"""The native transform works on eight frames at once, and longer ones would leave the cache."""
_transform = functools.lru_cache(16)(Transform)


def frame_count(length: int, frame_length: int, frame_step: int, pad_end: bool) -> int:
    if frame_length < 0 or frame_step < 1:
        raise ValueError(f"frames cannot have length {frame_length} and step {frame_step}")
    return (
        -(-length // frame_step) if pad_end else max(0, 1 + (length - frame_length) // frame_step)
    )


def frames(signals: Array, length: int, step: int, pad_end: bool = False, fill: Any = 0) -> Array:
    """`[..., frames, length]`, as a view unless it is padded."""
    # A narrow NumPy integer would overflow in the strides, which nothing checks.
    length, step = operator.index(length), operator.index(step)
    count = frame_count(signals.shape[-1], length, step, pad_end)
    if not count:
        return np.empty((*signals.shape[:-1], 0, length), signals.dtype)
    if (missing := (count - 1) * step + length - signals.shape[-1]) > 0:
        padding = np.full((*signals.shape[:-1], missing), fill, signals.dtype)
        signals = np.concatenate([signals, padding], -1)
    *outer, last = signals.strides
    shape, strides = (*signals.shape[:-1], count, length), (*outer, last * step * (count > 1), last)
    return np.lib.stride_tricks.as_strided(signals, shape, strides, writeable=False)


def cosine_window(length: int, periodic: bool = True, mean: float = 0.5) -> Array:
    """Hann's window, or with a mean of 0.54 Hamming's. As in TensorFlow, odd ones are symmetric."""
    if length == 1:
        return np.ones(1)
    period = length - 1 + (periodic and length % 2 == 0)
    return mean - (1 - mean) * np.cos(2 * np.pi * np.arange(length) / period)


def enclosing_power_of_two(length: int) -> int:
    return 1 << max(operator.index(length) - 1, 0).bit_length()


def fitted(signals: Array, length: int) -> Array:
    """Cut, or padded with zeros, to this length."""
    if signals.shape[-1] >= length:
        return signals[..., :length]
    padded = recycled_empty((*signals.shape[:-1], length), signals.dtype)
    padded[..., : signals.shape[-1]], padded[..., signals.shape[-1] :] = signals, 0
    return padded


def rfft(signals: Array, length: int, window: Array | None = None) -> Array:
    """The transform of each row, times any `window`, and cut or padded to this length."""
    is_short = 2 <= length <= _MOST_NATIVE_LENGTH and length == enclosing_power_of_two(length)
    if is_short and signals.dtype == np.float32:
        return _native_rfft(signals, length, window)
    signals = signals if window is None else signals * window
    # NumPy's is several times faster on rows that it need not pad, and that it is to scale.
    spectra = np.fft.rfft(fitted(signals, length), norm="forward")
    parts = spectra.view(spectra.real.dtype) if spectra.flags.c_contiguous else spectra
    parts *= length
    return spectra


def _native_rfft(signals: Array, length: int, window: Array | None) -> Array:
    *outer, size = signals.shape
    if signals.strides[-1] != signals.itemsize or not signals.flags.aligned:
        signals = signals.copy()
    # With the last two axes kept apart, frames that overlap stay a view.
    rows = signals.reshape(math.prod(outer[:-1]), math.prod(outer[-1:]), size)
    spectra = recycled_empty((math.prod(outer), length // 2 + 1), np.dtype(np.complex64))
    _transform(length).run(rows, np.ones(size, np.float32) if window is None else window, spectra)
    return spectra.reshape(*outer, length // 2 + 1)


@functools.lru_cache(8)
def _kept_window(length: int, dtype: Any) -> Array:
    return cosine_window(length).astype(dtype)


def stft(
    signals: Any,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    pad_end: bool = False,
) -> Array:
    """The short-time Fourier transform with Hann's window: `[..., frames, fft_length // 2 + 1]`.

    `fft_length` is by default the least power of two that holds a frame. The result is complex128
    for float64 signals, and otherwise complex64.
    """
    signals = np.asarray(signals)
    real = np.float64 if signals.dtype == np.float64 else np.float32
    parts = frames(signals.astype(real, copy=False), frame_length, frame_step, pad_end)
    length = enclosing_power_of_two(frame_length) if fft_length is None else fft_length
    spectra = rfft(parts, operator.index(length), _kept_window(parts.shape[-1], real))
    return spectra.astype(np.result_type(real, np.complex64), copy=False)


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: int = 129,
    sample_rate: float = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = np.float32,
) -> Array:
    """`[num_spectrogram_bins, num_mel_bins]`: triangles that peak at 1, on HTK's mel scale."""
    if num_mel_bins < 1 or not 0 <= lower_edge_hertz < upper_edge_hertz <= sample_rate / 2:
        raise ValueError(
            f"{num_mel_bins} mel bins cannot span {lower_edge_hertz} to {upper_edge_hertz} Hz at "
            f"a sample rate of {sample_rate}"
        )
    bins = _mel(np.linspace(0, sample_rate / 2, num_spectrogram_bins))[:, None]
    edges = np.linspace(_mel(lower_edge_hertz), _mel(upper_edge_hertz), num_mel_bins + 2)
    rising = (bins - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - bins) / (edges[2:] - edges[1:-1])
    weights: Array = np.maximum(0, np.minimum(rising, falling)).astype(dtype)
    return weights


_kept_weights = functools.lru_cache(maxsize=8)(linear_to_mel_weight_matrix)


def log_mel_spectrogram(
    signals: Any,
    sample_rate: float,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    num_mel_bins: int = 80,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float | None = None,
    offset: float = 1e-6,
) -> Array:
    """`log(abs(stft) @ mel weights + offset)`, of shape `[..., frames, num_mel_bins]`.

    `upper_edge_hertz` is by default half the sample rate.
    """
    sizes = np.abs(stft(signals, frame_length, frame_step, fft_length))
    upper = sample_rate / 2 if upper_edge_hertz is None else upper_edge_hertz
    hertz = float(sample_rate), float(lower_edge_hertz), float(upper)
    weights = _kept_weights(num_mel_bins, sizes.shape[-1], *hertz, sizes.dtype)
    spectrogram: Array = np.log(sizes @ weights + sizes.dtype.type(offset))
    return spectrogram
