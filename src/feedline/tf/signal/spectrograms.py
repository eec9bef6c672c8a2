"""Signals as frames and spectrograms, and back."""

import functools
from typing import Any

import numpy as np

from feedline.audio import spectra
from feedline.audio.spectra import fitted
from feedline.tf import arrays
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import stacked
from feedline.tf.core.conversion import as_integers, convert_to_tensor, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import axis_in
from feedline.tf.core.value import Value
from feedline.tf.math.casting import cast
from feedline.tf.signal.fourier import dct, irfft, on_last_axes, rfft, windowed_rfft
from feedline.tf.signal.windows import hann_window


def _frame(
    x: Any, length: Any, step: Any, fill: Any, pad_end: bool, axis: int, leading: int = 0
) -> Any:
    axis = axis_in(axis, x.ndim - leading) + leading
    frames = spectra.frames(np.moveaxis(x, axis, -1), length.item(), step.item(), pad_end, fill)
    return np.moveaxis(frames, (-2, -1), (axis, axis + 1))


def _framed_shape(
    x: Value, length: Value, step: Value, fill: Value, pad_end: bool, axis: int
) -> Any:
    axis = axis_in(axis, len(x.dims))
    sizes: Any = x.dims[axis], *known_sizes(length), *known_sizes(step)
    count = None if None in sizes else spectra.frame_count(sizes[0], sizes[1], sizes[2], pad_end)
    return (*x.dims[:axis], count, sizes[1], *x.dims[axis + 1 :])


_FRAME = Op(
    "frame",
    _frame,
    shape=_framed_shape,
    batch=stacked(functools.partial(_frame, leading=1), 1),
)


@api
def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
) -> Any:
    signal = convert_to_tensor(signal)
    sizes = as_integers(frame_length, "frame_length"), as_integers(frame_step, "frame_step")
    fill = convert_to_tensor(pad_value, signal.dtype if pad_end else None)
    return _FRAME(signal, *sizes, fill, pad_end=bool(pad_end), axis=static(axis, "axis"))


def _overlapped(x: Any, step: Any) -> Any:
    *outer, count, length = x.shape
    if (step := step.item()) < 1:
        raise ValueError(f"frame_step must be positive, not {step}")
    pieces = -(-length // step)
    sums = np.zeros((*outer, count + pieces, step), x.dtype)
    for piece in range(pieces):
        part = x[..., piece * step : (piece + 1) * step]
        sums[..., piece : piece + count, : part.shape[-1]] += part
    return sums.reshape(*outer, (count + pieces) * step)[..., : max(0, length + step * (count - 1))]


def _overlapped_shape(x: Value, step: Value) -> Any:
    *outer, count, length = x.dims
    (size,) = known_sizes(step)
    if count is None or length is None or size is None:
        return (*outer, None)
    return (*outer, max(0, length + size * (count - 1)))


_OVERLAP = Op("overlap_and_add", _overlapped, shape=_overlapped_shape, batch=on_last_axes(2))


@api
def overlap_and_add(signal: Any, frame_step: Any) -> Any:
    return _OVERLAP(convert_to_tensor(signal), as_integers(frame_step, "frame_step"))


_POWER_OF_TWO = Op("fft_length", lambda length: spectra.enclosing_power_of_two(length.item()))


def _fft_length(fft_length: Any, frame_length: Any) -> Any:
    return [
        _POWER_OF_TWO(as_integers(frame_length, "frame_length"))
        if fft_length is None
        else fft_length
    ]


@api
def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
) -> Any:
    frames = frame(signals, frame_length, frame_step, pad_end)
    length = _fft_length(fft_length, frame_length)
    if window_fn is None:
        return rfft(frames, length)
    window = window_fn(convert_to_tensor(frame_length), dtype=frames.dtype)
    return windowed_rfft(frames, window, length)


_FIT = Op(
    "inverse_stft",
    lambda x, length: fitted(x, length.item()),
    shape=lambda x, length: (*x.dims[:-1], *known_sizes(length)),
    batch=on_last_axes(),
)


@api
def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
) -> Any:
    length = as_integers(frame_length, "frame_length")
    frames = _FIT(irfft(stfts, _fft_length(fft_length, length)), length)
    if window_fn is not None:
        frames *= window_fn(length, dtype=frames.dtype)
    return overlap_and_add(frames, frame_step)


def _inverse_window(window: Any, step: Any) -> Any:
    """Each value over the sum of the squares of all that overlap it."""
    phases = np.arange(len(window)) % step.item()
    return window / np.bincount(phases, window.astype(np.float64) ** 2)[phases]


_INVERSE_WINDOW = Op("inverse_stft_window", _inverse_window)


@api
def inverse_stft_window_fn(frame_step: Any, forward_window_fn: Any = hann_window) -> Any:
    def window_fn(frame_length: Any, dtype: Any) -> Any:
        window = convert_to_tensor(forward_window_fn(frame_length, dtype=dtype))
        return _INVERSE_WINDOW(window, as_integers(frame_step, "frame_step"))

    return window_fn


def _mel_weights(*numbers: Any, dtype: dtypes.DType) -> Any:
    mels, bins, rate, lower, upper = (each.item() for each in numbers)
    return spectra.linear_to_mel_weight_matrix(mels, bins, rate, lower, upper, dtype.storage)


_MEL_WEIGHTS = Op(
    "linear_to_mel_weight_matrix",
    _mel_weights,
    shape=lambda mels, bins, *_, dtype: (*known_sizes(bins), *known_sizes(mels)),
    dtype=lambda *_, dtype: dtype,
)


@api
def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: Any = 125.0,
    upper_edge_hertz: Any = 3800.0,
    dtype: Any = dtypes.float32,
) -> Any:
    if not (dtype := dtypes.as_dtype(dtype)).is_floating:
        raise ValueError(f"the weights must be floats, not {dtype.name}")
    counts = [as_integers(n, "a number of bins") for n in (num_mel_bins, num_spectrogram_bins)]
    hertz = sample_rate, lower_edge_hertz, upper_edge_hertz
    rates = [convert_to_tensor(each, dtype_hint=dtypes.float64) for each in hertz]
    return _MEL_WEIGHTS(*counts, *rates, dtype=dtype)


@api
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any) -> Any:
    sums = dct(log_mel_spectrograms)
    return sums * (2 * cast(arrays.shape(sums)[-1], sums.dtype)) ** -0.5
