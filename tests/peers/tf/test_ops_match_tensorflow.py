import tensorflow as tf
from support import tf_cases
from support.tf_ops import cases, check


@cases(tf_cases.all_cases())
def test_values_types_and_shapes_are_tensorflows(case):
    check(case, tf)
