"""`tf.cast`."""

from typing import Any

import numpy as np

from feedline.tf.core.api import api
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.conversion import DTypeError, convert_to_tensor
from feedline.tf.core.dtypes import DType, as_dtype, string
from feedline.tf.core.op import Op
from feedline.tf.math.operators import ELEMENTWISE


def _cast(x: Any, dtype: DType) -> Any:
    is_real = x.dtype.kind == "c" and not dtype.is_complex
    return np.asarray(x.real if is_real else x).astype(dtype.storage)


_CAST = Op("cast", _cast, dtype=lambda x, dtype: dtype, batch=elementwise, moves=1)


@api
def cast(x: Any, dtype: Any) -> Any:
    x, dtype = convert_to_tensor(x), as_dtype(dtype)
    if x.dtype is dtype:
        return x
    if string in (x.dtype, dtype):
        raise DTypeError(f"{x.dtype.name} cannot be cast to {dtype.name}: see tf.strings")
    return _CAST(x, dtype=dtype)


ELEMENTWISE.append(cast)
