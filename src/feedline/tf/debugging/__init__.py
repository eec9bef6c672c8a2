"""`tf.debugging`."""

from feedline.tf.debugging.values import Assert, assert_equal, assert_none_equal, assert_less, assert_less_equal, assert_greater, assert_greater_equal, assert_negative, assert_non_positive, assert_positive, assert_non_negative, assert_near, check_numerics, assert_all_finite
from feedline.tf.debugging.types import assert_rank, assert_rank_at_least, assert_rank_in, assert_scalar, assert_shapes, assert_type, assert_integer, assert_same_float_dtype, assert_proper_iterable, is_numeric_tensor

__all__ = ['Assert', 'assert_all_finite', 'assert_equal', 'assert_greater', 'assert_greater_equal', 'assert_integer', 'assert_less', 'assert_less_equal', 'assert_near', 'assert_negative', 'assert_non_negative', 'assert_non_positive', 'assert_none_equal', 'assert_positive', 'assert_proper_iterable', 'assert_rank', 'assert_rank_at_least', 'assert_rank_in', 'assert_same_float_dtype', 'assert_scalar', 'assert_shapes', 'assert_type', 'check_numerics', 'is_numeric_tensor']
