"""Control flow and wrappers, which TensorFlow has directly under `tf`."""

from feedline.tf.control.branches import case, cond, switch_case
from feedline.tf.control.callbacks import numpy_function, py_function
from feedline.tf.control.functions import (
    control_dependencies,
    device,
    executing_eagerly,
    function,
    group,
    init_scope,
    name_scope,
    no_op,
)
from feedline.tf.control.loops import while_loop
from feedline.tf.control.mapping import map_fn, vectorized_map
from feedline.tf.control.printing import print
from feedline.tf.control.scanning import foldl, foldr, scan
from feedline.tf.control.tensor_array import TensorArray
from feedline.tf.control.variable import Variable

__all__ = [
    "TensorArray",
    "Variable",
    "case",
    "cond",
    "control_dependencies",
    "device",
    "executing_eagerly",
    "foldl",
    "foldr",
    "function",
    "group",
    "init_scope",
    "map_fn",
    "name_scope",
    "no_op",
    "numpy_function",
    "print",
    "py_function",
    "scan",
    "switch_case",
    "vectorized_map",
    "while_loop",
]
