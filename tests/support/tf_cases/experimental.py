"""The experimental namespaces, and liberties that published pipelines take."""

import numpy as np
from support.tf_ops import array, case, rows

SEED = array(2, dtype="int64", low=-(2**40), high=2**40)


def numpy(name, *args):
    return case(
        f"numpy-{name}-{len(args)}",
        lambda tf, x: getattr(tf.experimental.numpy, name)(x, *args),
        array(2, 3, 1),
    )


CASES = [
    *[
        case(
            f"index-shuffle-{most}",
            lambda tf, i, seed, most=most: tf.random.experimental.index_shuffle(i, seed, most),
            array(4, dtype="int64", low=0, high=most),
            SEED,
        )
        for most in (9, 20_000, 2**17 + 5, 2**40 - 9)
    ],
    case(
        "seed-of-uint32",
        lambda tf, n: tf.random.experimental.stateless_fold_in(np.array([2**32 - 1, 7], "u4"), n),
        array(dtype="int64"),
    ),
    case(
        "sizes-of-mixed-types",
        lambda tf, a, b: (tf.zeros([1, a, b]), tf.ones([a, a])),
        rows(np.float32(2), np.float32(3.5)),
        array(dtype="int32", low=1),
    ),
    numpy("diff", 2, 1),
    numpy("expand_dims", -1),
    numpy("flip"),
    numpy("flip", 1),
    numpy("fliplr"),
    numpy("moveaxis", [0, 1], [-1, 0]),
    numpy("reshape", -1),
    numpy("roll", 2),
    numpy("roll", 2, 1),
    numpy("squeeze"),
    numpy("swapaxes", 0, -1),
    numpy("take", [-1, 1, 9]),
    numpy("take", [2, 0], 1),
    numpy("transpose"),
    case(
        "numpy-asarray",
        lambda tf, x: [tf.experimental.numpy.asarray(each) for each in (x, [1], 0.5)],
        array(2),
    ),
]
