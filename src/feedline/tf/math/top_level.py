"""The maths ops that TensorFlow also has directly under `tf`."""

from feedline.tf.math import abs, acos, acosh, add, add_n, argmax, argmin, asin, asinh, atan, atan2, atanh, cos, cosh, cumsum, divide, equal, exp, floor, greater, greater_equal, less, less_equal, logical_and, logical_not, logical_or, maximum, minimum, multiply, negative, not_equal, pow, reduce_all, reduce_any, reduce_logsumexp, reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_sum, round, scalar_mul, sigmoid, sign, sin, sinh, sqrt, square, subtract, tan, tanh, truediv
from feedline.tf.math.casting import cast, saturate_cast
from feedline.tf.math.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
from feedline.tf.math.counting import histogram_fixed_width, histogram_fixed_width_bins
from feedline.tf.debugging import Assert, assert_equal, assert_greater, assert_less, assert_rank
from feedline.tf.math.pointwise import complex, realdiv, truncatediv, truncatemod

__all__ = ['Assert', 'abs', 'acos', 'acosh', 'add', 'add_n', 'argmax', 'argmin', 'asin', 'asinh', 'assert_equal', 'assert_greater', 'assert_less', 'assert_rank', 'atan', 'atan2', 'atanh', 'cast', 'clip_by_global_norm', 'clip_by_norm', 'clip_by_value', 'complex', 'cos', 'cosh', 'cumsum', 'divide', 'equal', 'exp', 'floor', 'greater', 'greater_equal', 'histogram_fixed_width', 'histogram_fixed_width_bins', 'less', 'less_equal', 'logical_and', 'logical_not', 'logical_or', 'maximum', 'minimum', 'multiply', 'negative', 'not_equal', 'pow', 'realdiv', 'reduce_all', 'reduce_any', 'reduce_logsumexp', 'reduce_max', 'reduce_mean', 'reduce_min', 'reduce_prod', 'reduce_sum', 'round', 'saturate_cast', 'scalar_mul', 'sigmoid', 'sign', 'sin', 'sinh', 'sqrt', 'square', 'subtract', 'tan', 'tanh', 'truediv', 'truncatediv', 'truncatemod']
