import numpy as np
from support.tf_ops import array, case, rows

UNEVEN, NOT_EMPTY = range(0, 30, 13), range(1, 30, 13)
ODD = rows(np.float32([np.nan, np.inf, -np.inf, 0, -1, 0.5, 1, 1.5, 2.5, -2.5, 100]))
FOLDS = "reduce_sum reduce_mean reduce_prod reduce_min reduce_max"
SPREADS = "reduce_std reduce_variance reduce_logsumexp reduce_euclidean_norm"
OF_FLOATS = """floor ceil rint round sign square is_nan is_inf is_finite sqrt rsqrt reciprocal exp
    reciprocal_no_nan expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    sigmoid log_sigmoid softplus softsign erf erfc real imag conj"""
OF_TWO = """minimum maximum divide squared_difference multiply_no_nan xdivy xlogy xlog1py atan2
    divide_no_nan pow"""


def each(names, *arguments, space="math", **keywords):
    """Calls each of these ops on the inputs, followed by the arguments."""

    def function(tf, *inputs):
        module = getattr(tf, space) if space else tf
        return [getattr(module, name)(*inputs, *arguments, **keywords) for name in names.split()]

    return function


def integers(*shape, dtype="int32", low=-5, high=5):
    return array(*shape, dtype=dtype, low=low, high=high)


def ordered(length):
    return lambda rng, row: np.sort(integers(length, low=0, high=9)(rng, row))


def in_bfloat16(tf, x):
    x = tf.cast(x, tf.bfloat16)
    return x * 0.1, x / 3, x < 1, tf.exp(x), tf.reduce_max(x), tf.argmax(x), tf.cast(x, tf.int8)


POINTWISE = [
    case("floats", each(OF_FLOATS), array(UNEVEN), by_block=True, tolerance=2e-6),
    case("odd-floats", each(OF_FLOATS), ODD),
    case("scalars", each("sigmoid softsign softplus rsqrt round erf reciprocal_no_nan"), array()),
    case("halves", each("sqrt sigmoid floor tanh"), array(5, dtype="float16"), tolerance=2e-3),
    case("bfloat16", in_bfloat16, array(5), tolerance=1e-2),
    case("integers", each("round sign square abs negative"), integers(4)),
    case("complex", each("real imag angle conj abs exp sign"), array(3, dtype="complex64")),
    case("making-complex", each("complex", space=None), array(3), array()),
    case(
        "special",
        each("erf erfc erfinv erfcinv ndtri lgamma digamma bessel_i0 lbeta"),
        array(6, dtype="float64", low=0, high=1),
        tolerance=1e-12,
    ),
    case("special-ends", each("erfinv ndtri lgamma digamma"), rows(np.float32([-1.5, 0, 1, 9]))),
    case("pairs", each(OF_TWO + " nextafter"), array(UNEVEN, 2), array(2), by_block=True),
    case("zeros", each(OF_TWO), rows(np.float32([0, 0, 2])), rows(np.float32([0, 3, 0]))),
    case("nans", each("minimum maximum", 1.0), ODD),
    case("integer-pairs", each("minimum maximum divide divide_no_nan"), integers(9), integers(9)),
    case("truncated", each("truncatediv truncatemod", -2, space=None), integers(9)),
    case("exponents", each("pow"), array(40, low=0), rows(*np.float32([2, 0.5, -1]))),
    case("negative-exponent", lambda tf, x: x**-1, integers(2), fails=True),
    case("root-of-integers", each("sqrt"), integers(2), fails=True),
    case("logic", each("logical_and logical_or logical_xor"), *[array(UNEVEN, dtype="bool")] * 2),
    case("masks", lambda tf, x: (x * x, ~x, tf.logical_not(x)), array(3, dtype="bool")),
    case("logic-of-numbers", each("logical_not"), integers(2), fails=True),
    *[
        case(
            f"bits-{dtype}",
            each("bitwise_and bitwise_or bitwise_xor left_shift right_shift", space="bitwise"),
            integers(9, dtype=dtype, low=-99, high=255),
            integers(9, dtype=dtype, high=40),
            by_block=True,
        )
        for dtype in ("uint8", "int32")
    ],
    case("sums", lambda tf, x: (tf.add_n([x, x, x]), tf.math.polyval([2.0, 1.0], x)), array(3)),
    case("unlike-terms", lambda tf, x, y: tf.add_n([x, y]), array(3), array(1), fails=True),
    case("numpy-operands", lambda tf, x: (np.arange(2) < x, np.ceil(1.5) * x), integers(2)),
    case("unlike-shapes", lambda tf: tf.cast([1, 2], "int32") == [1, 2, 3]),
    case("clip", each("clip_by_value", space=None), array(UNEVEN), array(), array(), by_block=True),
    case("clip-many", each("clip_by_value", space=None), array(1100), array(), array()),
    case("clip-constants", each("clip_by_value", 0, 2, space=None), ODD),
    case("clip-grows", each("clip_by_value", [0, 1], 2, space=None), array(), fails=True),
    case(
        "norms",
        lambda tf, x: (
            tf.clip_by_norm(x, 2),
            tf.clip_by_norm(x, 4.0, [1]),
            tf.clip_by_global_norm([x, x[0]], 3.0),
            tf.math.l2_normalize(x, -1),
            tf.math.l2_normalize(x * 0),
        ),
        array(2, 3),
    ),
]

CASTS = [
    case(
        "cast",
        lambda tf, x: [tf.cast(x, to) for to in ("int8", "int64", "bool", "half", "complex64")],
        array(UNEVEN),
        by_block=True,
    ),
    case(
        "cast-of-bright-pixels",
        lambda tf, x: [tf.cast(x, to) for to in ("uint8", "int8", "uint16")],
        array(128, low=-200, high=500),
    ),
    case("cast-wraps-integers", each("cast", "uint8", space=None), integers(64, high=999)),
    case("cast-numbers", lambda tf: (tf.cast(0.1, tf.float64), tf.cast(2**40 + 1, tf.int64))),
    case(
        "saturate-floats",
        lambda tf, x: [tf.saturate_cast(x, to) for to in ("uint8", "int32", "half", "double")],
        rows(np.float32([np.inf, -np.inf, 3e9, 300.5, -1, 7.9])),
    ),
    case(
        "saturate-integers",
        lambda tf, x: [tf.saturate_cast(x, to) for to in ("uint8", "uint64", "float32")],
        integers(9, low=-999, high=999),
    ),
]

REDUCTIONS = [
    *[
        case(
            f"fold-{number}",
            each(FOLDS, axis, keepdims),
            array(*shape, dtype=dtype),
            by_block=True,
            tolerance=1e-5,
        )
        for number, (shape, dtype, axis, keepdims) in enumerate(
            [
                ((UNEVEN,), "float32", None, False),
                ((UNEVEN,), "int32", 0, True),
                ((UNEVEN, 3), "float64", 0, False),
                ((UNEVEN, 3), "int64", -1, False),
                ((UNEVEN, 2, 3), "float32", [2, 0], True),
                ((2, UNEVEN), "float32", 1, False),
                ((3, 4, 9), "float32", 1, False),
                ((UNEVEN, 3), "float32", -1, True),
                ((range(2, 5),), "float32", 0, False),
                ((2, 0), "float32", 0, False),
                ((), "float32", None, False),
                ((3,), "int32", [], False),
            ]
        )
    ],
    case(
        "long-sums", each("reduce_sum reduce_mean"), array(range(999, 1002), low=0), tolerance=1e-5
    ),
    case("fold-bytes", each(FOLDS), integers(9, dtype="uint8", high=255)),
    case("spreads", each(SPREADS), array(NOT_EMPTY), by_block=True),
    case("spreads-by-axis", each(SPREADS + " softmax log_softmax", 0), array(3, 2), tolerance=2e-6),
    case("spreads-kept", each(SPREADS, None, True), array(3, 2)),
    case("logsumexp-of-nothing", each("reduce_logsumexp"), rows(np.float32([-np.inf] * 2))),
    case("fold-nans", each(FOLDS), ODD),
    case("any-all", each("reduce_any reduce_all"), array(range(3), dtype="bool"), by_block=True),
    case("nonzero", each("count_nonzero zero_fraction"), integers(UNEVEN), by_block=True),
    case("nonempty", each("count_nonzero", 1, dtype="int32"), array(2, 5, dtype="string")),
    case("axis-twice", each("reduce_sum", [0, -2]), array(2, 2), fails=True),
    case("axis-beyond", each("reduce_sum", 1), array(2), fails=True),
    case("sum-of-bools", each("reduce_sum"), array(2, dtype="bool"), fails=True),
    *[
        case(
            f"scan-{dtype}-{axis}",
            each("cumsum cumprod", axis, exclusive, reverse),
            array(UNEVEN, 2, dtype=dtype),
            by_block=True,
            tolerance=1e-5,
        )
        for dtype, axis, exclusive, reverse in [
            ("float32", 0, False, False),
            ("int32", 0, True, True),
            ("float32", -2, False, True),
            ("int64", 1, True, False),
        ]
    ],
    case("scan-logs", each("cumulative_logsumexp"), array(5)),
    case("extremes", each("argmax argmin"), integers(NOT_EMPTY, 2), by_block=True),
    case("extremes-last", each("argmax argmin", -1, "int32"), array(UNEVEN, 3, dtype="bool")),
    case("extremes-with-nans", each("argmax argmin"), ODD),
    case("extreme-of-nothing", each("argmax"), array(0), fails=True),
    case("top", each("top_k", 3), integers(2, 9, dtype="uint8"), by_block=True),
    case("top-of-many", each("top_k", 3), array(2, 300)),
    case("top-of-many-ties", each("top_k", 3), integers(300)),
    case("top-traced", each("top_k"), array(9), integers(low=0)),
    case("top-too-many", each("top_k", 3), array(2), fails=True),
    case("in-top", each("in_top_k", 2), integers(9, low=-1), array(9, 4)),
    case("order", each("is_non_decreasing is_strictly_increasing"), ordered(3)),
    case("inverse", each("invert_permutation"), rows(np.int32([2, 0, 1]))),
    case("no-permutation", each("invert_permutation"), rows(np.int32([1, 1])), fails=True),
]

SORTED = "segment_sum segment_mean segment_prod segment_min segment_max"
UNSORTED = SORTED.replace("segment", "unsorted_segment")

TALLIES = [
    case("sorted", each(SORTED), array(UNEVEN), ordered(UNEVEN), by_block=True),
    case("sorted-integers", each(SORTED), integers(6, 2), ordered(6)),
    case("not-sorted", each("segment_sum", [1, 0]), array(2), fails=True),
    case(
        "unsorted",
        each(UNSORTED + " unsorted_segment_sqrt_n", 6),
        array(UNEVEN, 2),
        integers(UNEVEN, low=-1),
        by_block=True,
    ),
    case("unsorted-traced", each(UNSORTED), *[integers(2, 3)] * 2, integers(low=5, high=9)),
    case("id-beyond", each("unsorted_segment_sum", [0, 2], 2), array(2), fails=True),
    case("bincount", each("bincount"), integers(UNEVEN, low=0), by_block=True),
    case("bincount-weights", each("bincount", 3, 3), integers(9, low=0), array(9)),
    case("bincount-rows", each("bincount", axis=-1, binary_output=True), integers(2, 5, low=0)),
    case("bincount-negative", each("bincount"), integers(3, high=0), fails=True),
    case("confusion", each("confusion_matrix"), *[integers(9, low=0)] * 2),
    case("confusion-weights", each("confusion_matrix", 5, [2, 3]), *[integers(2, low=0)] * 2),
    case("confusion-beyond", each("confusion_matrix", 1), *[integers(2, low=1)] * 2, fails=True),
    case(
        "histograms",
        each("histogram_fixed_width histogram_fixed_width_bins", [-4.0, 3.0], 7, space=None),
        array(9, 9),
    ),
    case(
        "pixel-histogram",
        each("histogram_fixed_width", [0, 255], 256, space=None),
        rows(np.arange(256, dtype=np.int32)),
    ),
    case("nan-histogram", each("histogram_fixed_width", [0.0, 1.0], space=None), ODD, fails=True),
]


def nn(names, *arguments, **keywords):
    return each(names, *arguments, space="nn", **keywords)


IMAGE, ONES = array(1, range(5, 8), 6, 2, low=-1, high=1), [1, 1, 1, 1]
FILTER = np.random.default_rng(0).uniform(-1, 1, (3, 2, 2, 2)).astype(np.float32)
PADS = [[0, 0], [1, 2], [0, 1], [0, 0]]

LAYERS = [
    case("activations", nn("relu relu6 leaky_relu elu selu gelu silu"), array(UNEVEN, high=9)),
    case("rough-gelu", nn("gelu", True), array(4)),
    case("moments", nn("moments", [0]), array(4, 2)),
    case("bias", lambda tf, x: (tf.nn.bias_add(x, [1.0, 2.0]), tf.nn.l2_loss(x)), array(3, 2)),
    case("normalize", nn("batch_normalization", 1.0, 2.0, 0.1), array(3), array(3), array(low=0)),
    case("embedding", nn("embedding_lookup", 4.0), array(5, 3), integers(2, 2, low=0)),
    case("conv-same", nn("conv2d depthwise_conv2d", FILTER, [1, 2, 2, 1], "SAME"), IMAGE),
    case(
        "conv-valid",
        nn("conv2d depthwise_conv2d", ONES, "VALID"),
        IMAGE,
        array(2, 3, 2, 1, high=1, low=0),
    ),
    case("conv-padded", nn("conv2d depthwise_conv2d", FILTER, ONES, PADS), IMAGE),
    case(
        "conv-dilated",
        nn("convolution depthwise_conv2d", FILTER, ONES, "SAME", None, [2, 2]),
        IMAGE,
    ),
    case("conv-groups", nn("conv2d", FILTER, 1, "SAME"), array(1, 3, 3, 4, low=0, high=1)),
    case(
        "conv-separable",
        nn("separable_conv2d", FILTER[..., :1], FILTER[:1, :1], ONES, "SAME"),
        IMAGE,
    ),
    case("conv1d", nn("conv1d", FILTER[0], 2, "SAME"), array(2, 7, 2)),
    case(
        "conv3d", nn("conv3d", FILTER[None], [1] * 5, "SAME"), array(1, 2, 3, 3, 2, low=0, high=1)
    ),
    case("conv-channels", nn("conv2d", FILTER, 1, "SAME"), array(1, 3, 3, 3), fails=True),
    case(
        "morphology", nn("dilation2d erosion2d", FILTER[..., 0], ONES, "SAME", "NHWC", ONES), IMAGE
    ),
    case("pool-same", nn("max_pool avg_pool max_pool2d avg_pool2d", 3, 2, "SAME"), IMAGE),
    case("pool-valid", nn("max_pool avg_pool", [1, 2, 3, 1], [1, 2], "VALID"), IMAGE),
    case("pool1d", nn("max_pool1d avg_pool1d", 2, 2, "SAME"), array(2, 5, 1), by_block=True),
    case(
        "pool-bytes", nn("pool", [2, 2], "MAX", padding="SAME"), integers(1, 3, 3, 1, dtype="uint8")
    ),
    case("depth", nn("space_to_depth depth_to_space", 2), array(1, range(2, 8, 2), 4, 4)),
]


def passing(tf, x):
    checks = tf.debugging
    with tf.control_dependencies([tf.assert_equal(x, x), tf.Assert(tf.reduce_all(x > 0), [x])]):
        checks.assert_none_equal(x, 0.0)
        checks.assert_less_equal(x, 5.0, message="too large")
        checks.assert_positive(x)
        checks.assert_near(x, x + 1e-7)
        checks.assert_rank_in(x, (1, 2))
        checks.assert_type(x, tf.float32)
        checks.assert_shapes([(x, ("N", 2)), (x[:, 0], ("N",)), (x, (..., 2)), (1, ())])
        return checks.check_numerics(x, "x")


def failing(name, *arguments):
    def function(tf, x):
        getattr(tf.debugging, name)(x, *arguments)
        return x

    return case(name, function, rows(np.float32([-1, 1, np.nan])), fails=True)


CHECKS = [
    case("checks-that-hold", passing, array(UNEVEN, 2, low=1)),
    *[failing(f"assert_{name}", 0.0) for name in ("equal", "less", "greater_equal", "near")],
    *[failing(f"assert_{name}") for name in ("negative", "non_negative", "scalar", "integer")],
    failing("assert_rank", 2),
    failing("assert_rank_at_least", 2),
    failing("assert_type", "int32"),
    failing("check_numerics", "x"),
    case(
        "unlike-sizes",
        lambda tf, x, y: tf.debugging.assert_shapes([(x, "N"), (y, "N")]),
        array(2),
        array(3),
        fails=True,
    ),
]

CASES = [*POINTWISE, *CASTS, *REDUCTIONS, *TALLIES, *LAYERS, *CHECKS]
