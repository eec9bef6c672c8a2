"""TensorFlow's names for input code: `import feedline.tf as tf`."""

import importlib
import pkgutil
import sys
from typing import Any

from feedline.tf.aliases import install as install
from feedline.tf.arrays import *  # noqa: F403
from feedline.tf.control import *  # noqa: F403
from feedline.tf.core import dtypes as _dtypes
from feedline.tf.core.conversion import convert_to_tensor as convert_to_tensor
from feedline.tf.core.dtypes import DType as DType
from feedline.tf.core.dtypes import as_dtype as as_dtype
from feedline.tf.core.shapes import TensorShape as TensorShape
from feedline.tf.core.specs import RaggedTensorSpec as RaggedTensorSpec
from feedline.tf.core.specs import SparseTensorSpec as SparseTensorSpec
from feedline.tf.core.specs import TensorSpec as TensorSpec
from feedline.tf.core.specs import TypeSpec as TypeSpec
from feedline.tf.core.specs import type_spec_from_value as type_spec_from_value
from feedline.tf.core.tensor import Tensor as Tensor
from feedline.tf.math.top_level import *  # noqa: F403
from feedline.tf.missing import refusing
from feedline.tf.version import VERSION as __version__  # noqa: F401

_NAMESPACES = [
    *("audio", "autograph", "bitwise", "compat", "config", "data", "debugging", "distribute"),
    *("dtypes", "errors", "image", "io", "linalg", "lookup", "math", "nest", "nn", "ragged"),
    *("random", "raw_ops", "sets", "signal", "sparse", "strings", "train", "version"),
    *("__internal__", "experimental", "summary", "types"),
]
_FROM_NAMESPACES = {
    "RaggedTensor": "ragged",
    "SparseTensor": "sparse",
    "as_string": "strings",
    **dict.fromkeys(["einsum", "matmul", "norm", "tensordot"], "linalg"),
}
_namespace = refusing("tf", __name__, _NAMESPACES)


def __getattr__(name: str) -> Any:
    if name in _FROM_NAMESPACES:
        return getattr(_namespace(_FROM_NAMESPACES[name]), name)
    found = vars(_dtypes).get(name)
    return found if isinstance(found, DType) else _namespace(name)


def get_logger() -> Any:
    import logging

    return logging.getLogger("tensorflow")


def load_all_ops() -> None:
    """For a process that is handed a traced function, whose ops it finds by name."""
    for module in pkgutil.walk_packages(sys.modules[__name__].__path__, f"{__name__}."):
        importlib.import_module(module.name)
