"""`tensor[...]`."""

from typing import Any

from feedline.tf.core.blocks import stacked
from feedline.tf.core.op import Op

_SLICE = Op(
    "slice (to be replaced)",
    lambda x, key: x[(*key, ...) if ... not in key else key],
    shape=lambda x, key: x.dims[1:] if len(key) == 1 and type(key[0]) is int else None,
    batch=stacked(lambda x, key: x[(slice(None), *key)]),
    moves=1,
)


def getitem(tensor: Any, key: Any) -> Any:
    return _SLICE(tensor, key=key if type(key) is tuple else (key,))
