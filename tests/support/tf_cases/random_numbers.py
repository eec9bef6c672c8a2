import numpy as np
from support.tf_ops import array, case, rows

SEED = array(2, dtype="int32", low=-(2**31), high=2**31)
WIDE_SEED = array(2, dtype="int64", low=-(2**62), high=2**62)
LENGTH = rows(np.int32(3), np.int32(0), np.int32(6))
FLOATS = ("float16", "float32", "float64")


def drawing(name, function, *inputs, **settings):
    """`function` takes tf.random and a seed."""
    return case(
        name, lambda tf, *args: function(tf.random, *args), SEED, *inputs, by_block=True, **settings
    )


def refused(name, function, seed=SEED):
    return case(name, lambda tf, s: function(tf.random, s), seed, fails=True)


CASES = [
    *[
        drawing(
            f"uniform-{dtype}",
            lambda r, s, dtype=dtype: [
                r.stateless_uniform([], s, -0.3, 7.1, dtype),
                r.stateless_uniform([3, 5], s, dtype=dtype, alg="philox"),
                r.stateless_uniform([0, 2], s, dtype=dtype),
            ],
            tolerance=0,
        )
        for dtype in FLOATS
    ],
    *[
        drawing(
            f"uniform-{dtype}",
            lambda r, s, dtype=dtype: [
                r.stateless_uniform([], s, -3, 1000, dtype),
                r.stateless_uniform([7], s, np.iinfo(dtype).min, np.iinfo(dtype).max, dtype),
                r.stateless_uniform([], s, np.iinfo(dtype).min, np.iinfo(dtype).max, dtype),
                r.stateless_uniform([0], s, 0, 0, dtype),
                r.stateless_uniform([5], s, None, None, dtype),
                r.stateless_uniform([], s, None, None, f"u{dtype}"),
            ],
        )
        for dtype in ("int32", "int64")
    ],
    drawing(
        "traced-bounds",
        lambda r, s, low, high, top: [
            r.stateless_uniform([2], s, low, 9.0),
            r.stateless_uniform([2, 3], s, low, high),
            r.stateless_uniform([2], s, 0, top, "int32"),
            r.stateless_normal([], s, high, low),
        ],
        array(),
        array(3),
        array(dtype="int32", low=1, high=99),
    ),
    drawing(
        "traced-shapes",
        lambda r, s, n: [
            r.stateless_uniform([n, 2], s),
            r.stateless_uniform([2, n], s),
            r.stateless_truncated_normal([n], s),
            r.stateless_gamma([n], s, 0.4),
        ],
        LENGTH,
    ),
    *[
        drawing(
            f"normal-{dtype}",
            lambda r, s, dtype=dtype: [
                r.stateless_normal([], s, 1.5, 0.1, dtype),
                r.stateless_normal([9, 7], s, dtype=dtype),
                r.stateless_truncated_normal([], s, dtype=dtype),
                r.stateless_truncated_normal([1001], s, 1, 3, dtype),
            ],
        )
        for dtype in FLOATS
    ],
    *[
        case(
            f"new-seeds-{name}",
            lambda tf, s, n: [
                tf.random.split(s, 3),
                tf.random.experimental.stateless_split(s),
                tf.random.fold_in(s, 7),
                tf.random.experimental.stateless_fold_in(s, n),
            ],
            seed,
            array(dtype="int64"),
            by_block=True,
        )
        for name, seed in (("int32", SEED), ("int64", WIDE_SEED))
    ],
    *[
        drawing(f"shuffle-{name}", lambda r, s, x: r.experimental.stateless_shuffle(x, s), values)
        for name, values in {
            "matrix": array(9, 2),
            "uneven": array(range(0, 12, 4), dtype="string"),
            "scalar": array(),
        }.items()
    ],
    drawing(
        "categorical",
        lambda r, s, x: [
            r.stateless_categorical(x, 5, s),
            r.stateless_categorical(x[:1], 300, s, "int32"),
            r.stateless_categorical([[0, -np.inf, 1]], 9, s),
            r.stateless_categorical(x, 0, s),
        ],
        array(2, 6, low=-1, high=1),
    ),
    drawing(
        "gamma",
        lambda r, s, x: [
            r.stateless_gamma([40, 4], s, [0.1, 1, 1.2, 30]),
            r.stateless_gamma([2, 2, 3], s, x, [[1.0], [2.0]]),
            r.stateless_gamma([], s, 0.2, dtype="float64"),
        ],
        array(3, low=0.1),
    ),
    drawing("poisson", lambda r, s: r.stateless_poisson([30, 5], s, [0, 0.5, 6, 10, 500])),
    drawing(
        "binomial",
        lambda r, s: r.stateless_binomial([9, 3, 5], s, [[0], [8], [200]], [0, 0.02, 0.4, 0.8, 1]),
    ),
    refused("three-seeds", lambda r, s: r.stateless_uniform([], s), array(3, dtype="int32")),
    refused("float-seed", lambda r, s: r.stateless_uniform([], s), array(2)),
    refused("empty-range", lambda r, s: r.stateless_uniform([], s, 3, 3, "int32")),
    refused("one-bound", lambda r, s: r.stateless_uniform([], s, dtype="int32")),
    refused("negative-size", lambda r, s: r.stateless_normal([-1], s)),
    refused("unknown-algorithm", lambda r, s: r.stateless_normal([1], s, alg="dice")),
    refused("flat-logits", lambda r, s: r.stateless_categorical([0.0, 1.0], 1, s)),
    refused("unfitting-alphas", lambda r, s: r.stateless_gamma([3], s, [1.0, 2.0])),
]
