"""What only version 1 has, or what means something else there."""

import logging
from functools import partial
from operator import attrgetter
from typing import Any

import feedline.tf as namespace
from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor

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
    return {"SparseTensor": pieces.to_sparse, "RaggedTensor": lambda: pieces}[result_type]()


def _already_so(*args: Any, **kwargs: Any) -> None:
    """Ops always run at once."""


_logger = logging.getLogger("tensorflow")

OWN = {
    **{each.__name__: each for each in (cond, div, name_scope, py_func, where, while_loop)},
    **{f"logging.{each}": getattr(_logger, each) for each in ("debug", "error", "info", "warning")},
    **{f"logging.{each}": getattr(logging, each) for each in ("DEBUG", "ERROR", "INFO", "WARN")},
    "data.get_output_shapes": attrgetter("output_shapes"),
    "data.get_output_types": attrgetter("output_types"),
    "data.make_one_shot_iterator": iter,
    "enable_eager_execution": _already_so,
    "enable_v2_behavior": _already_so,
    "logging.set_verbosity": _logger.setLevel,
    "logging.warn": _logger.warning,
    "strings.split": _split,
    "to_double": partial(_to, "float64"),
    "to_float": partial(_to, "float32"),
    "to_int32": partial(_to, "int32"),
    "to_int64": partial(_to, "int64"),
}
"""By the dotted name under `tf.compat.v1`."""
