"""Random orders and random classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.blocks import Kernel, as_stacked, as_uneven, stacked, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, require_kind
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.random.streams import drawn, width_of, with_shape
from feedline.values.arrays import Array

_FEW_ROWS = 32


def _orders(streams: Array, width: int, lengths: Array) -> Array:
    """For each stream, a row that starts with a random order of so many places."""
    count, longest = len(lengths), int(lengths.max())
    places = np.arange(longest)
    left = lengths[:, None] - places
    if width == 1:  # Nothing has to equal TensorFlow's here, and sorting needs no loop.
        ranks = drawn(streams, width, (count, longest), np.float64)
        return np.where(left > 0, ranks, 1).argsort(1, kind="stable")
    # Each place swaps with one from there on, as by Fisher and Yates.
    partners = places + drawn(streams, width, (count, longest), np.uint32) % np.maximum(left, 1)
    orders = np.tile(places, (count, 1))
    if count < _FEW_ROWS:
        for row, others in enumerate(partners.tolist()):
            order = list(range(longest))
            for place, other in enumerate(others):
                order[place], order[other] = order[other], order[place]
            orders[row] = order
    else:
        rows = np.arange(count)
        for place, other in enumerate(partners.T):
            orders[:, place], orders[rows, other] = orders[rows, other], orders[:, place].copy()
    return orders


def _shuffle(value: Array, stream: Array, width: int) -> Any:
    return value[_orders(stream, width, np.array(value.shape[:1]))[0]] if value.ndim else value


def _shuffle_rows(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    streams: Any = as_stacked(inputs[1], count)
    if (whole := as_stacked(inputs[0], count)) is not None:
        if whole.ndim == 1:
            return whole
        orders = _orders(streams, attributes["width"], np.full(count, whole.shape[1]))
        return whole[np.arange(count)[:, None], orders]
    if (flat := as_uneven(inputs[0])) is None:
        return None
    values, splits = flat
    lengths = np.diff(splits)
    if lengths.max() * count > 16 * len(values):
        return None
    orders = _orders(streams, attributes["width"], lengths)
    places = (orders + splits[:-1, None])[np.arange(orders.shape[1]) < lengths[:, None]]
    return uneven(values[places], splits)


_SHUFFLE = Op("RandomShuffle", _shuffle, batch=_shuffle_rows)


def shuffle(stream: Tensor, value: Any) -> Any:
    return _SHUFFLE(convert_to_tensor(value), stream, width=width_of(stream))


def _classes(logits: Array, streams: Array, samples: Array, width: int, dtype: DType) -> Any:
    if logits.ndim != 2 + streams.ndim - (width > 1) or not logits.shape[-1]:
        raise ValueError(f"logits must have the shape [batch, classes], not {logits.shape}")
    wide = logits.astype(np.float64)
    is_finite = np.isfinite(wide)
    top = wide.max(-1, keepdims=True, where=is_finite, initial=-np.inf)
    totals = np.where(is_finite, np.exp(wide - top), 0).cumsum(-1)
    targets = drawn(streams, width, (*logits.shape[:-1], int(samples)), float) * totals[..., -1:]
    if int(samples) * logits.shape[-1] <= 1024:
        return (totals[..., None, :] <= targets[..., None]).sum(-1)
    out = np.empty(targets.shape, dtype.storage)
    for row in np.ndindex(logits.shape[:-1]):
        out[row] = totals[row].searchsorted(targets[row], "right")
    return out


def _classes_shape(logits: Value, stream: Value, samples: Value, **_: Any) -> Any:
    return logits.shape.with_rank(2)[0], *known_sizes(samples)


_CLASSES = Op(
    "Multinomial",
    _classes,
    shape=_classes_shape,
    dtype=lambda *_, dtype, **__: dtype,
    batch=stacked(varying=2),
)


def categorical(stream: Tensor, logits: Any, num_samples: Any, dtype: Any) -> Any:
    if (dtype := as_dtype(dtype or dtypes.int64)) not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"dtype must be int32 or int64, not {dtype.name}")
    require_kind(logits := convert_to_tensor(logits), "f", "categorical")
    samples = with_shape(as_integers(num_samples, "num_samples"), [], "num_samples")
    return _CLASSES(logits, stream, samples, width=width_of(stream), dtype=dtype)
