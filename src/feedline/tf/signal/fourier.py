"""Fourier and cosine transforms, along the last axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.audio import spectra
from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, api, unsupported
from feedline.tf.core.blocks import stacked
from feedline.tf.core.conversion import as_integers, convert_to_tensor, require_kind, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import axis_in
from feedline.tf.core.value import Value


def _axes(rank: int, least: int) -> tuple[int, ...]:
    if rank < least:
        raise ValueError(f"the input needs {least} or more dimensions, but has {rank}")
    return tuple(range(-least, 0))


def _complex(x: Any, rank: int, is_inverse: bool) -> Any:
    axes = _axes(x.ndim, rank)
    return (np.fft.ifftn if is_inverse else np.fft.fftn)(x, axes=axes) if x.size else x


def _real_sizes(sizes: Sequence[Any], lengths: Any, rank: int, is_inverse: bool) -> Any:
    """The shape of a real transform. Without `lengths` they follow from the input's sizes."""
    _axes(len(sizes), rank)
    *others, last = sizes[-rank:] if lengths is None else lengths
    if len(others) != rank - 1:
        raise ValueError(f"fft_length must have {rank} entries")
    if last and not is_inverse:
        last = last // 2 + 1
    elif last and lengths is None:
        last = 2 * (last - 1)
    return (*sizes[:-rank], *others, last)


def _real(x: Any, lengths: Any = None, window: Any = None, *, rank: int, is_inverse: bool) -> Any:
    lengths = None if lengths is None else lengths.tolist()
    shape = _real_sizes(x.shape, lengths, rank, is_inverse)
    if not (x.size and math.prod(shape)):
        return np.zeros(shape)
    if rank == 1 and not is_inverse:
        return spectra.rfft(x, lengths[0] if lengths else x.shape[-1], window)
    return (np.fft.irfftn if is_inverse else np.fft.rfftn)(x, lengths, _axes(x.ndim, rank))


def _real_type(x: Value, *_: Any, is_inverse: bool, **__: Any) -> dtypes.DType:
    if is_inverse:
        return x.dtype.real_dtype
    return dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64


def _real_shape(x: Value, lengths: Value | None = None, *_: Value, **how: Any) -> Any:
    return _real_sizes(x.dims, None if lengths is None else known_sizes(lengths), **how)


def on_last_axes(least: Any = 1) -> Any:
    """The batch rule of a kernel whose first input needs `least` axes, or else its `rank`."""

    def rule(kernel: Any, count: int, inputs: Any, attributes: Any) -> Any:
        def call(x: Any, *others: Any, **attributes: Any) -> Any:
            _axes(x.ndim - 1, attributes.get("rank", least))
            return kernel(x, *others, **attributes)

        return stacked(call, 1)(kernel, count, inputs, attributes)

    return rule


_FFT = Op("fft", _complex, batch=on_last_axes())
_RFFT = Op("rfft", _real, shape=_real_shape, dtype=_real_type, batch=on_last_axes())


def _complex_transform(rank: int, is_inverse: bool) -> Public:
    def transform(input: Any) -> Any:
        require_kind(x := convert_to_tensor(input, dtype_hint=dtypes.complex64), "c", "fft")
        return _FFT(x, rank=rank, is_inverse=is_inverse)

    return api(transform)


def _real_transform(rank: int, is_inverse: bool) -> Public:
    def transform(input_tensor: Any, fft_length: Any = None) -> Any:
        hint = dtypes.complex64 if is_inverse else dtypes.float32
        x = convert_to_tensor(input_tensor, dtype_hint=hint)
        require_kind(x, "c" if is_inverse else "f", "irfft" if is_inverse else "rfft")
        lengths = [] if fft_length is None else [as_integers(fft_length, "fft_length")]
        return _RFFT(x, *lengths, rank=rank, is_inverse=is_inverse)

    return api(transform)


def windowed_rfft(frames: Any, window: Any, fft_length: Any) -> Any:
    """As `rfft(frames * window, fft_length)`, without making the product if it can."""
    window = convert_to_tensor(window, frames.dtype)
    is_plain = window.shape.rank == 1 and frames.shape.rank and frames.dtype.is_floating
    if not (is_plain and window.shape[0] and window.shape[0] == frames.shape[-1]):
        return rfft(frames * window, fft_length)
    return _RFFT(frames, as_integers(fft_length, "fft_length"), window, rank=1, is_inverse=False)


fft, fft2d, fft3d = (_complex_transform(rank, False) for rank in (1, 2, 3))
ifft, ifft2d, ifft3d = (_complex_transform(rank, True) for rank in (1, 2, 3))
rfft, rfft2d, rfft3d = (_real_transform(rank, False) for rank in (1, 2, 3))
irfft, irfft2d, irfft3d = (_real_transform(rank, True) for rank in (1, 2, 3))


def _shift(x: Any, axes: Any, is_inverse: bool, leading: int = 0) -> Any:
    rank = x.ndim - leading
    axes = [axis_in(axis, rank) + leading for axis in (range(rank) if axes is None else axes)]
    return (np.fft.ifftshift if is_inverse else np.fft.fftshift)(x, axes) if axes else x


_SHIFT = Op("fftshift", _shift, batch=stacked(lambda x, **how: _shift(x, **how, leading=1)))


def _shifted(x: Any, axes: Any, is_inverse: bool) -> Any:
    axes = static(axes, "axes")
    axes = [axes] if isinstance(axes, int) else axes
    return _SHIFT(convert_to_tensor(x), axes=axes, is_inverse=is_inverse)


@api
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, is_inverse=False)


@api
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, is_inverse=True)


def _cosine_sums(x: Any, kind: int) -> Any:
    """The transforms without scaling, each as a Fourier transform of twice the length."""
    count = x.shape[-1]
    if kind == 1:
        return np.fft.rfft(np.concatenate([x, x[..., -2:0:-1]], -1)).real
    turns = np.exp(-0.5j * np.pi * np.arange(count) / count)
    if kind == 2:
        return 2 * (np.fft.rfft(x, 2 * count)[..., :count] * turns).real
    sums = np.fft.fft(x * turns, 2 * count)[..., :count]
    if kind == 3:
        return 2 * sums.real - x[..., :1]
    return 2 * (sums * turns * np.exp(-0.25j * np.pi / count)).real


def _dct(x: Any, kind: int, length: int | None, is_orthonormal: bool) -> Any:
    _axes(x.ndim, 1)
    count = length or x.shape[-1]
    if count < 1 + (kind == 1):
        raise ValueError(f"a transform of type {kind} cannot have {count} values")
    wide = np.zeros((*x.shape[:-1], count))
    wide[..., : x.shape[-1]] = x[..., :count]
    if not is_orthonormal:
        return _cosine_sums(wide, kind)
    wide[..., 0] *= math.sqrt(2) if kind == 3 else 1
    result = _cosine_sums(wide, kind) / math.sqrt(2 * count)
    result[..., 0] /= math.sqrt(2) if kind == 2 else 1
    return result


_DCT = Op(
    "dct",
    _dct,
    shape=lambda x, length, **_: (*x.dims[:-1], length or x.dims[-1]),
    batch=on_last_axes(),
)


@api
def dct(input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None) -> Any:
    unsupported("signal.dct", axis=axis != -1)
    n = static(n, "n")
    if type not in (1, 2, 3, 4) or (n is not None and n < 1):
        raise ValueError(f"type must be from 1 to 4 and n positive, not {type} and {n}")
    if norm not in (None, "ortho") or (norm and type == 1):
        raise ValueError(f"a transform of type {type} cannot have the norm {norm!r}")
    require_kind(x := convert_to_tensor(input), "f", "dct")
    return _DCT(x, kind=type, length=n, is_orthonormal=bool(norm))


@api
def idct(input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None) -> Any:
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)
