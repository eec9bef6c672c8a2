"""Checks of values. In a traced function they always run, with or without control dependencies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import Shared, as_stacked, as_uneven, elementwise
from feedline.tf.core.conversion import as_value, convert_to_tensor, require_kind
from feedline.tf.core.op import Op
from feedline.tf.errors import InvalidArgumentError
from feedline.tf.math import operators


def _shown(data: Any, summarize: int) -> str:
    flat = data.ravel()
    items = flat if summarize < 0 else flat[: max(summarize, not data.ndim)]
    words = [x.decode(errors="replace") if type(x) is bytes else str(x) for x in items]
    return f"[{' '.join(words)}{'...' if len(items) < len(flat) else ''}]"


def _assert(condition: Any, *data: Any, summarize: int) -> tuple[()]:
    if not condition.all():
        shown = " ".join(_shown(each, summarize) for each in data)
        raise InvalidArgumentError(f"assertion failed: {shown}")
    return ()


def _all_hold(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """If one does not, the rows go one by one, which makes the message of the first bad one."""
    whole = inputs[0].data if type(inputs[0]) is Shared else as_stacked(inputs[0], count)
    if whole is None and (flat := as_uneven(inputs[0])) is not None:
        whole = flat[0]
    return () if whole is not None and whole.all() else None


_ASSERT = Op("assert", _assert, spec=lambda *_, summarize: (), batch=_all_hold, effect="checks")


def _dense(value: Any, dtype: Any = None) -> Any:
    value = as_value(value)
    return convert_to_tensor(getattr(value, "flat_values", value), dtype)


@api
def Assert(condition: Any, data: Any, summarize: int | None = None) -> None:
    shown = data if isinstance(data, list | tuple) else [data]
    summarize = 3 if summarize is None else int(summarize)
    _ASSERT(_dense(condition, "bool"), *map(_dense, shown), summarize=summarize)


def require(condition: Any, claim: str, message: Any, summarize: Any = None, **shown: Any) -> None:
    data = [] if message is None else [message]
    data.append(f"Condition {claim} did not hold element-wise:")
    for name, value in shown.items():
        data += [f"{name} = ", value]
    Assert(condition, data, summarize)


def _of_two(name: str, sign: str, compare: Public) -> Public:
    def function(
        x: Any,
        y: Any,
        message: Any = None,
        summarize: Any = None,
        name: Any = None,
        data: Any = None,
    ) -> None:
        if data is None:
            require(compare(x, y), f"x {sign} y", message, summarize, x=x, y=y)
        else:
            Assert(compare(x, y), data, summarize)

    function.__name__ = function.__qualname__ = name
    return api(function)


def _of_one(name: str, sign: str, compare: Public) -> Public:
    def function(x: Any, message: Any = None, summarize: Any = None) -> None:
        require(compare(x := as_value(x), 0), f"x {sign} 0", message, summarize, x=x)

    function.__name__ = function.__qualname__ = name
    return api(function)


assert_equal = _of_two("assert_equal", "==", operators.equal)
_assert_none_equal = _of_two("assert_none_equal", "!=", operators.not_equal)
assert_less = _of_two("assert_less", "<", operators.less)
assert_less_equal = _of_two("assert_less_equal", "<=", operators.less_equal)
assert_greater = _of_two("assert_greater", ">", operators.greater)
assert_greater_equal = _of_two("assert_greater_equal", ">=", operators.greater_equal)
assert_negative = _of_one("assert_negative", "<", operators.less)
assert_non_positive = _of_one("assert_non_positive", "<=", operators.less_equal)
assert_positive = _of_one("assert_positive", ">", operators.greater)
assert_non_negative = _of_one("assert_non_negative", ">=", operators.greater_equal)


@api
def assert_near(
    x: Any, y: Any, rtol: Any = None, atol: Any = None, message: Any = None, summarize: Any = None
) -> None:
    require_kind(x := as_value(x), "fc", "assert_near")
    y, default = as_value(y, x.dtype), 10 * np.finfo(x.dtype.storage).eps
    rtol, atol = default if rtol is None else rtol, default if atol is None else atol
    is_near = abs(x - y) < atol + rtol * abs(y)
    require(is_near, "|x - y| < atol + rtol * |y|", message, summarize, x=x, y=y)


def _check_numerics(x: Any, message: str) -> Any:
    if not np.isfinite(x).all():
        found = [word for word, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
        raise InvalidArgumentError(f"{message} : Tensor had {' and '.join(found)} values")
    return x


_CHECK_NUMERICS = Op("check_numerics", _check_numerics, batch=elementwise, effect="checks")


@operators.elementwise_api
def check_numerics(tensor: Any, message: str) -> Any:
    require_kind(x := convert_to_tensor(tensor), "f", "check_numerics")
    return _CHECK_NUMERICS(x, message=message)


@api
def assert_all_finite(x: Any, message: str) -> Any:
    return check_numerics(x, message)


def assert_none_equal(
    x: Any, y: Any, summarize: Any = None, message: Any = None, name: Any = None
) -> None:
    """TensorFlow orders its arguments unlike those of the others."""
    _assert_none_equal(x, y, message, summarize)
