"""Strings from their parts."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from feedline import strings
from feedline.strings.arrays import packed, packing
from feedline.tf.arrays import expand_dims
from feedline.tf.core import dtypes
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import as_stacked, as_uneven, elementwise, first_of, stacked, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import axis_in, merged
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.ragged.specs import depth_of, spec_like, spec_with, splits_type
from feedline.tf.strings.elementwise import as_text
from feedline.values.arrays import as_bytes, bytes_array, splits_from_lengths
from feedline.values.ragged import RaggedTensor


def as_ragged(column: Any) -> RaggedTensor | None:
    """A block of vectors as one ragged value."""
    flat = as_uneven(column)
    return None if flat is None or flat[0].ndim != 1 else RaggedTensor(*flat)


def without_last_axis(x: Value, **_: Any) -> Any:
    """The spec of the strings that each join a row of `x`."""
    depth = min(depth_of(x), len(x.dims) - 2)
    return spec_with(x.dims[:-1], dtypes.string, depth, splits_type(x))


def _common_shape(*inputs: Value, **_: Any) -> Any:
    shapes = [each.spec.shape for each in inputs if each.spec.shape != ()]
    return functools.reduce(merged, shapes) if shapes else ()


def _check_alike(shapes: Sequence[Any]) -> None:
    if len(found := set(shapes) - {()}) > 1:
        raise ValueError(f"the inputs must be scalars or of one shape, not {sorted(found)}")


def _join(*arrays: Any, separator: bytes) -> Any:
    _check_alike([array.shape for array in arrays])
    return packing(strings.join)(arrays, separator)


def _join_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    arrays: list[Any] = [as_stacked(each, count) for each in inputs]
    if all(each is not None for each in arrays):
        _check_alike([array.shape[1:] for array in arrays])
        inputs = arrays
    return elementwise(lambda *parts: packing(strings.join)(parts, **attributes), count, inputs, {})


_JOIN = Op("string_join", _join, shape=_common_shape, batch=_join_rows, packs_strings=True)


@api
def join(inputs: Any, separator: Any = "") -> Any:
    texts, between = list(map(as_text, inputs)) or [as_text("")], as_bytes(separator)
    if all(isinstance(each, Tensor) for each in texts):
        return _JOIN(*texts, separator=between)
    return functools.reduce(operator.add, [*[each + between for each in texts[:-1]], texts[-1]])


def _axes(axis: Any, rank: int) -> list[int]:
    """Of those listed, the first varies fastest."""
    return list(reversed(range(rank))) if axis is None else [axis_in(each, rank) for each in axis]


def _reduced_shape(x: Value, axis: Any, keepdims: bool, separator: bytes) -> Any:
    if axis is None and not keepdims:
        return ()
    axes = _axes(axis, len(x.dims))
    return [1 if at in axes else n for at, n in enumerate(x.dims) if keepdims or at not in axes]


def _reduce_join(x: Any, axis: Any, keepdims: bool, separator: bytes, leading: int = 0) -> Any:
    axes = [leading + each for each in _axes(axis, x.ndim - leading)]
    return packing(strings.reduce_join)(x, axes, keepdims, separator) if axes else x


def _reduce_vectors(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    if attributes["axis"] not in (None, (0,), (-1,)) or (rows := as_ragged(inputs[0])) is None:
        return None
    joined = packing(strings.reduce_join)(rows, -1, separator=attributes["separator"])
    return joined[:, None] if attributes["keepdims"] else joined


_REDUCE_JOIN = Op(
    "reduce_join",
    _reduce_join,
    shape=_reduced_shape,
    batch=first_of(_reduce_vectors, stacked(functools.partial(_reduce_join, leading=1))),
    packs_strings=True,
)


def _without_leading_blanks(x: RaggedTensor) -> RaggedTensor:
    if isinstance(x.values, RaggedTensor):
        return x.with_values(_without_leading_blanks(x.values))
    words, splits = packed(x.values), x.row_splits
    if (has_text := strings.length(words) > 0).all():
        return x.with_values(words)
    before = splits_from_lengths(has_text)
    is_kept = before[1:] > before[splits[:-1]].repeat(x.row_lengths())
    return RaggedTensor(words.take(is_kept.nonzero()[0]), splits_from_lengths(is_kept)[splits])


def _join_last_axis(x: RaggedTensor, separator: bytes) -> Any:
    # TensorFlow joins ragged rows as segments: no separator follows the empty strings at the start.
    if separator and x.flat_values.ndim == 1:
        x = _without_leading_blanks(x)
    return packing(strings.reduce_join)(x, -1, separator=separator)


_JOIN_LAST_AXIS = Op(
    "ragged_reduce_join", _join_last_axis, spec=without_last_axis, packs_strings=True
)


@api
def reduce_join(inputs: Any, axis: Any = None, keepdims: Any = False, separator: Any = "") -> Any:
    text, between, axis = as_text(inputs), as_bytes(separator), static(axis, "axis")
    axis = None if axis is None else tuple(axis) if isinstance(axis, list) else (axis,)
    if isinstance(text, Tensor):
        return _REDUCE_JOIN(text, axis=axis, keepdims=bool(keepdims), separator=between)
    rank = len(text.dims)
    axes = sorted(_axes(axis, rank))
    is_inner = axes == list(range(rank - len(axes), rank))
    unsupported("strings.reduce_join, for a ragged tensor,", axis=not is_inner)
    if axis is None:
        text = reduce_join(text.flat_values, separator=between)
    for _ in axis or ():
        text = _JOIN_LAST_AXIS(text, separator=between)
    if keepdims:
        for _ in axes:
            text = expand_dims(text, len(text.dims))
    return text


_SEGMENT_JOIN = Op(
    "unsorted_segment_join",
    lambda x, ids, count, separator: strings.unsorted_segment_join(x, ids, count.item(), separator),
    shape=lambda x, ids, count, separator: (*known_sizes(count), *x.dims[len(ids.dims) :]),
)


@api
def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: Any = ""
) -> Any:
    ids, count = as_integers(segment_ids, "segment_ids"), as_integers(num_segments, "num_segments")
    text = convert_to_tensor(inputs, dtypes.string)
    return _SEGMENT_JOIN(text, ids, count, separator=as_bytes(separator))


def _ngrams(x: Any, **settings: Any) -> Any:
    # Where there are no strings at all, TensorFlow does not pad.
    if not (x.flat_values if isinstance(x, RaggedTensor) else x).size:
        settings.update(pad_values=None, padding_width=None)
    return packing(strings.ngrams)(x, **settings)


def _ngrams_of_vectors(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    rows = as_ragged(inputs[0])
    if rows is None or (attributes["pad_values"] is not None and not rows.row_lengths().all()):
        return None
    found = kernel(rows, **attributes)
    return uneven(found.values, found.row_splits)


_NGRAMS = Op(
    "ngrams",
    _ngrams,
    spec=lambda x, **_: spec_like(x, x.spec.shape and (*x.dims[:-1], None)),
    batch=_ngrams_of_vectors,
    packs_strings=True,
)


@api
def ngrams(
    data: Any,
    ngram_width: Any,
    separator: Any = " ",
    pad_values: Any = None,
    padding_width: Any = None,
    preserve_short_sequences: bool = False,
) -> Any:
    settings = {
        "ngram_width": static(ngram_width, "ngram_width"),
        "separator": as_bytes(separator),
        "pad_values": static(pad_values, "pad_values"),
        "padding_width": padding_width,
        "preserve_short_sequences": preserve_short_sequences,
    }
    strings.ngrams(bytes_array([]), **settings)  # It checks them.
    return _NGRAMS(as_text(data), **settings)
