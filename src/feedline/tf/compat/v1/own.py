"""What only version 1 has, or what means something else there."""

import logging
from functools import partial
from operator import attrgetter
from typing import Any

import feedline.tf as namespace
from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor, static
from feedline.tf.missing import for_annotations
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

tf: Any = namespace


@api
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """A vector of conditions picks whole rows, and nothing else broadcasts."""
    if x is None and y is None:
        return tf.where(condition)
    condition, x = convert_to_tensor(condition), convert_to_tensor(x, dtype_hint=_dtype_of(y))
    if condition.shape.rank == 1 and x.shape.rank != 1:
        condition = tf.reshape(condition, [-1] + [1] * (len(x.dims) - 1))
    elif condition.shape.rank != 0:
        condition.shape.assert_is_compatible_with(x.shape)
    x.shape.assert_is_compatible_with(convert_to_tensor(y).shape)
    return tf.where(condition, x, y)


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, tf.Tensor) else None


def _unless_single(result: Any) -> Any:
    return result[0] if isinstance(result, list | tuple) and len(result) == 1 else result


def cond(
    pred: Any, true_fn: Any = None, false_fn: Any = None, strict: bool = False, name: Any = None
) -> Any:
    result = tf.cond(pred, true_fn, false_fn)
    return result if strict or not tf.executing_eagerly() else _unless_single(result)


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: Any = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    result = tf.while_loop(
        cond, body, loop_vars, shape_invariants, maximum_iterations=maximum_iterations
    )
    return result if return_same_structure else _unless_single(result)


def _to(dtype: str, x: Any, name: Any = None) -> Any:
    return tf.cast(x, dtype)


def div(x: Any, y: Any, name: Any = None) -> Any:
    return (
        x // y if (x := convert_to_tensor(x, dtype_hint=_dtype_of(y))).dtype.is_integer else x / y
    )


def name_scope(name: Any, default_name: Any = None, values: Any = None) -> Any:
    return tf.name_scope(name or default_name or "")


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: Any = None) -> Any:
    return tf.numpy_function(func, inp, Tout)


def _split(
    input: Any, sep: Any = None, maxsplit: int = -1, result_type: str = "SparseTensor"
) -> Any:
    texts = convert_to_tensor(input)
    pieces = tf.strings.split(texts[None] if texts.shape.rank == 0 else texts, sep, maxsplit)
    return _as_result(pieces, result_type)


def _as_result(pieces: Any, result_type: str) -> Any:
    return {"SparseTensor": pieces.to_sparse, "RaggedTensor": lambda: pieces}[result_type]()


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: Any = None,
) -> Any:
    """Splits at each byte of the separator, and into bytes if that is empty."""
    given = next(each for each in (sep, delimiter, " ") if each is not None)
    texts, marks = convert_to_tensor(source), tf.compat.as_bytes(static(given, "sep"))
    texts.shape.assert_has_rank(1)
    if not marks:
        return _as_result(tf.strings.bytes_split(texts), result_type)
    for mark in marks[1:]:
        # As a separator of ragged rows, the first mark would be lost after leading empty pieces.
        marked = tf.strings.join([marks[:1], tf.strings.split(texts, bytes([mark]))])
        texts = tf.strings.substr(tf.strings.reduce_join(marked, axis=1), 1, -1)
    pieces = tf.strings.split(texts, marks[:1])
    lengths = tf.strings.length(pieces if skip_empty else texts)
    is_kept = lengths > 0 if skip_empty else tf.ones_like(pieces, tf.bool) & (lengths > 0)[:, None]
    return _as_result(tf.ragged.boolean_mask(pieces, is_kept), result_type)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: Any = None,
) -> Any:
    indices, shape = (tf.cast(each, tf.int64) for each in (sparse_indices, output_shape))
    indices = indices if indices.shape.rank == 2 else tf.reshape(indices, [-1, 1])
    values = tf.broadcast_to(sparse_values, tf.shape(indices)[:1])
    sparse = tf.SparseTensor(indices, values, shape)
    return tf.sparse.to_dense(sparse, default_value, validate_indices)


def batch_gather(params: Any, indices: Any, name: Any = None) -> Any:
    return tf.gather(params, indices, batch_dims=len(convert_to_tensor(indices).dims) - 1)


def multinomial(
    logits: Any, num_samples: Any, seed: Any = None, name: Any = None, output_dtype: Any = None
) -> Any:
    return tf.random.categorical(logits, num_samples, output_dtype, seed)


def _already_so(*args: Any, **kwargs: Any) -> None:
    """Ops always run at once."""


_logger = logging.getLogger("tensorflow")

OWN = {
    **{each.__name__: each for each in (cond, div, name_scope, py_func, where, while_loop)},
    **{f"logging.{each}": getattr(_logger, each) for each in ("debug", "error", "info", "warning")},
    **{f"logging.{each}": getattr(logging, each) for each in ("DEBUG", "ERROR", "INFO", "WARN")},
    **{each.__name__: each for each in (batch_gather, multinomial, sparse_to_dense, string_split)},
    "SparseTensorValue": SparseTensor,
    "SummaryMetadata": for_annotations("tf.compat.v1.SummaryMetadata"),
    "data.get_output_shapes": attrgetter("output_shapes"),
    "data.get_output_types": attrgetter("output_types"),
    "data.make_one_shot_iterator": iter,
    "enable_eager_execution": _already_so,
    "enable_v2_behavior": _already_so,
    "logging.set_verbosity": _logger.setLevel,
    "logging.warn": _logger.warning,
    "ragged.RaggedTensorValue": RaggedTensor,
    "random.multinomial": multinomial,
    "strings.split": _split,
    "to_double": partial(_to, "float64"),
    "to_float": partial(_to, "float32"),
    "to_int32": partial(_to, "int32"),
    "to_int64": partial(_to, "int64"),
}
"""By the dotted name under `tf.compat.v1`."""
