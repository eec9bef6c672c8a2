import numpy as np
from support.tf_ops import array, case, rows

import feedline as fl


def sparse(*lists, dtype="int64"):
    return rows(*[fl.SparseTensor.from_dense(np.array(each, dtype)) for each in lists])


LISTS = [[0, 2, -1], [0, 0, 0], [4, 0, 3]], [[0] * 3] * 3, [[1, 0, 0], [0, -5, 0], [0, 0, 0]]
INTS, FLOATS = sparse(*LISTS), sparse(*LISTS, dtype="float32")
OTHERS = sparse([[1, -2, 0], [0, 0, 6], [4, 0, -1]], [[0, 0, 0], [0, 1, 0], [0, 0, 0]])
WORDS = sparse([[b"a", b""], [b"", b""], [b"c", b"b"]], [[b"", b"d"]] * 3, dtype=object)
VECTORS = sparse([1, 2, 3], [], [0, 4])
CUBES = sparse([[[0, 1], [2, 3]], [[0, 0], [4, 0]]], [[[5, 0], [0, 0]], [[0, 0], [0, 6]]])
UNORDERED = rows(fl.SparseTensor([[1, 0], [0, 2], [0, 1]], [1, 2, 3], [2, 3]))
KINDS = {"ints": INTS, "words": WORDS, "cubes": CUBES}
COUNT = rows(np.int64(2), np.int64(0), np.int64(1))


def parts(tf, x):
    again = tf.SparseTensor(x.indices, x.values, x.dense_shape)
    return again, x.indices, x.values, x.dense_shape, tf.sparse.to_dense(x), tf.shape(x)


def shaping(tf, x, n):
    rank = x.shape.rank
    return (
        (tf.sparse.reshape(x, [-1]), tf.sparse.reshape(x, [1, -1, tf.shape(x)[0]])),
        (tf.sparse.expand_dims(x), tf.sparse.expand_dims(x, 0), tf.sparse.transpose(x)),
        (tf.sparse.concat(0, [x, x]), tf.sparse.concat(-1, [x, x])),
        (tf.sparse.slice(x, [n] + [0] * (rank - 1), [2] * rank), tf.size(x), tf.rank(x)),
        (
            tf.sparse.split(x, num_split=2, axis=0),
            tf.sparse.split(sp_input=x, num_split=2, axis=-1),
        ),
        (tf.sparse.reset_shape(x), tf.sparse.reset_shape(x, [5] * rank)),
        (tf.sparse.retain(x, x.indices[:, 0] < n), tf.sparse.from_dense(tf.sparse.to_dense(x))),
    )


def reductions(tf, x):
    return [
        (reduce(x), reduce(x, 0), reduce(x, [-1], True), reduce(x, 1, output_is_sparse=True))
        for reduce in (tf.sparse.reduce_sum, tf.sparse.reduce_max)
    ]


def sets(tf, a, b):
    operations = tf.sets.union, tf.sets.intersection, tf.sets.difference
    return [each(a, b) for each in operations], tf.sets.difference(a, b, aminusb=False)


def failure(name, function, *inputs):
    return case(name, function, *(inputs or [INTS]), fails=True)


CASES = [
    *[
        case(f"parts-{name}", parts, x, by_block=True)
        for name, x in {**KINDS, "vectors": VECTORS}.items()
    ],
    *[case(f"shaping-{name}", shaping, x, COUNT) for name, x in KINDS.items() if name != "ints"],
    case(
        "after-parsing",
        lambda tf, x: (
            tf.sparse.to_dense(tf.cast(x, tf.float32), default_value=-1),
            tf.sparse.to_indicator(x, 6),
            x.with_values(x.values > 1),
            tf.sparse.reorder(x),
            tf.sparse.map_values(tf.add, x, 1),
        ),
        VECTORS,
        by_block=True,
    ),
    case(
        "constructor",
        lambda tf, values: tf.SparseTensor([[0, 1], [2, 0]], values, [3, 2]),
        array(2),
        by_block=True,
    ),
    case(
        "unordered",
        lambda tf, x: (tf.sparse.reorder(x), tf.sparse.to_dense(x, validate_indices=False)),
        UNORDERED,
    ),
    case("permutation", lambda tf, x: tf.sparse.transpose(x, [1, 2, 0]), CUBES),
    case("widening", lambda tf, x, y: tf.sparse.concat(0, [x, y], True), INTS, UNORDERED),
    case("fill-numbers", lambda tf, x: tf.sparse.fill_empty_rows(x, 7), INTS),
    case("fill-strings", lambda tf, x: tf.sparse.fill_empty_rows(x, "?"), WORDS),
    case("indicator", lambda tf, x: tf.sparse.to_indicator(x, 7), CUBES),
    case("eye", lambda tf, n: (tf.sparse.eye(2), tf.sparse.eye(3, n, tf.int32)), COUNT),
    case("reduce-floats", reductions, FLOATS),
    case("reduce-cubes", reductions, CUBES),
    case(
        "elementwise",
        lambda tf, x, row: (
            (tf.abs(x), tf.negative(x), tf.square(x), tf.sign(x), tf.tanh(x), tf.sqrt(tf.abs(x))),
            (x * row, x / 2.0, tf.sparse.softmax(x), tf.sparse.map_values(tf.multiply, x, y=x)),
        ),
        FLOATS,
        array(3),
    ),
    case(
        "pairs",
        lambda tf, x, y, dense: (
            (tf.sparse.add(x, y), tf.sparse.add(x, y, 3), tf.sparse.add(dense, x)),
            (tf.sparse.maximum(x, y), tf.sparse.minimum(x, y)),
        ),
        INTS,
        OTHERS,
        array(3, 3, dtype="int64"),
    ),
    case(
        "matmul",
        lambda tf, x, y: (
            tf.sparse.sparse_dense_matmul(x, y),
            tf.sparse.sparse_dense_matmul(x, tf.transpose(y), True, True),
            tf.sparse.sparse_dense_matmul(y, x, adjoint_a=True),
        ),
        FLOATS,
        array(3, 2),
        tolerance=1e-5,
    ),
    case(
        "crosses",
        lambda tf, x, words, dense: (
            tf.sparse.cross([words, x, dense]),
            tf.sparse.cross([words, words], separator="-"),
            tf.sparse.cross_hashed([words, x, dense]),
            tf.sparse.cross_hashed([x, words], num_buckets=100, hash_key=7),
        ),
        INTS,
        WORDS,
        array(3, 2, dtype="int64"),
    ),
    case(
        "counts",
        lambda tf, x, dense: (
            (tf.sparse.bincount(x), tf.math.bincount(x, axis=-1, minlength=2)),
            tf.sparse.bincount(dense, axis=-1, maxlength=3, binary_output=True),
        ),
        sparse([[1, 1, 3], [0, 0, 2]]),
        array(2, 4, dtype="int32", low=0),
    ),
    case(
        "segments",
        lambda tf, x: (
            tf.sparse.segment_sum(x, [2, 0, 0], [0, 0, 2]),
            tf.sparse.segment_mean(x, [2, 0, 1], [0, 0, 2], 4),
            tf.sparse.segment_sqrt_n(x, [2, 0], [1, 1]),
        ),
        array(3, 2),
    ),
    failure("unsorted-segments", lambda tf, x: tf.sparse.segment_sum(x, [0, 1], [1, 0]), array(2)),
    case("sets-sparse", sets, INTS, OTHERS),
    case("sets-dense", sets, array(2, 2, 4, dtype="int32"), array(2, 2, range(3), dtype="int32")),
    case("sets-strings", sets, array(3, 4, dtype="string"), WORDS),
    case("set-sizes", lambda tf, x: tf.sets.size(x.with_values(x.values // 2)), CUBES),
    failure("out-of-order", lambda tf, x: tf.sparse.to_dense(x), UNORDERED),
    failure(
        "out-of-bounds",
        lambda tf, x: tf.sparse.to_dense(tf.SparseTensor(x.indices, x.values, [2, 2])),
    ),
    failure("too-few-values", lambda tf, x: tf.SparseTensor(x.indices, x.values[1:], [3, 3])),
    failure("wrong-size", lambda tf, x: tf.sparse.reshape(x, [2, -1])),
    failure("smaller-shape", lambda tf, x: tf.sparse.reset_shape(x, [2, 2])),
    failure("unlike-shapes", lambda tf, x, y: tf.sparse.concat(1, [x, y]), INTS, UNORDERED),
    failure("id-out-of-range", lambda tf, x: tf.sparse.to_indicator(x, 2), VECTORS),
    failure("dense-input", lambda tf, x: tf.sparse.to_dense(x), array(2)),
    failure("dense-op", lambda tf, x: tf.exp(x), FLOATS),
    failure("sets-of-floats", lambda tf, x: tf.sets.union(x, x), FLOATS),
]
