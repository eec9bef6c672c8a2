"""Running sums and products."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import as_stacked, as_uneven, uneven
from feedline.tf.core.conversion import convert_to_tensor, require_kind, static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import axis_in
from feedline.tf.math.folding import padded, widened
from feedline.tf.math.operators import NUMBERS


def _scan(name: str, ufunc: np.ufunc, start: float, kinds: str) -> Public:
    def kernel(x: Any, axis: int, exclusive: bool, reverse: bool) -> Any:
        before = (slice(None),) * (axis := axis_in(axis, x.ndim))
        order = (*before, slice(None, None, -1 if reverse else 1))
        x = widened(x)[order]
        if not exclusive:
            return ufunc.accumulate(x, axis, x.dtype)[order]
        totals = np.full(x.shape, start, x.dtype)
        earlier, later = (*before, slice(-1)), (*before, slice(1, None))
        ufunc.accumulate(x[earlier], axis, x.dtype, totals[later])
        return totals[order]

    def batch(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        if (whole := as_stacked(inputs[0], count)) is not None:
            axis = axis_in(attributes["axis"], whole.ndim - 1)
            return kernel(whole, **{**attributes, "axis": axis + 1})
        if (flat := as_uneven(inputs[0])) is None:
            return None
        values, splits = flat
        if axis_in(attributes["axis"], values.ndim):
            return uneven(kernel(values, **attributes), splits)
        if (found := padded(values, splits, start)) is None:
            return None
        return uneven(kernel(found[0], **{**attributes, "axis": 1})[found[1]], splits)

    op = Op(name, kernel, batch=batch)

    def function(x: Any, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Any:
        require_kind(x := convert_to_tensor(x), kinds, name)
        return op(x, axis=static(axis, "axis"), exclusive=bool(exclusive), reverse=bool(reverse))

    function.__name__ = function.__qualname__ = name
    return api(function)


cumsum = _scan("cumsum", np.add, 0, NUMBERS)
cumprod = _scan("cumprod", np.multiply, 1, NUMBERS)
cumulative_logsumexp = _scan("cumulative_logsumexp", np.logaddexp, -np.inf, "f")
