"""TensorFlow's names for input code: `import feedline.tf as tf`."""

import importlib
import pkgutil
import sys
from typing import Any

from feedline.tf.arrays import *  # noqa: F403
from feedline.tf.control import *  # noqa: F403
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

_ELSEWHERE = {"RaggedTensor": "ragged", "SparseTensor": "sparse", "as_string": "strings"}


def load_all_ops() -> None:
    for module in pkgutil.walk_packages(sys.modules[__name__].__path__, f"{__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def __getattr__(name: str) -> Any:
    from feedline.tf.core import dtypes

    if isinstance(vars(dtypes).get(name), DType):
        return vars(dtypes)[name]
    if name in _ELSEWHERE:
        return getattr(importlib.import_module(f"{__name__}.{_ELSEWHERE[name]}"), name)
    if name in {module.name for module in pkgutil.iter_modules(sys.modules[__name__].__path__)}:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(name)
