import numpy as np
from support.tf_ops import array, case, rows

import feedline as fl

FLAGS = rows(np.array(True), np.array(False), np.array(True))
COUNTS = rows(np.int32(4), np.int32(0), np.int32(2))
UNEVEN = array(range(1, 4))
RAGGED = rows(
    *[fl.RaggedTensor.from_row_lengths(np.arange(sum(n)), n) for n in ([2, 0], [1, 3, 1], [4])]
)


def grow(tf, n):
    return tf.while_loop(
        lambda i, _: i < n,
        lambda i, x: (i + 1, tf.concat([x, [i * i]], 0)),
        (0, tf.zeros([0], tf.int32)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )


def collect(tf, x):
    def step(i, kept):
        return i + 1, tf.cond(x[i, 0] > -4, lambda: kept.write(kept.size(), x[i]), lambda: kept)

    empty = tf.TensorArray(x.dtype, size=0, dynamic_size=True, element_shape=[2])
    _, kept = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, empty))
    return kept.stack(), kept.size(), kept.concat()


def fixed_array(tf, x):
    values = tf.TensorArray(x.dtype, size=4, clear_after_read=False).write(2, x[0]).write(0, x[1])
    return values.stack(), values.read(2), values.gather([2, 0]), values.size()


def scattered(tf, x):
    return (
        tf.TensorArray(x.dtype, size=3).scatter([2, 0, 1], x).stack(),
        tf.TensorArray(x.dtype, size=3).unstack(x).read(1),
        tf.TensorArray(x.dtype, size=2, infer_shape=False).split(x, [1, 2]).concat(),
    )


def ragged_rows(tf, n):
    spec = tf.RaggedTensorSpec([None], tf.int32, ragged_rank=0)
    return tf.map_fn(tf.range, n, fn_output_signature=spec)


def decorated(tf, x):
    @tf.numpy_function(Tout=tf.float32)
    def scaled(x, factor):
        return x * factor

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32), tf.TensorSpec([], tf.int64)])
    def pair(x, n):
        return {"x": x, "n": n, "one": 1}

    with tf.name_scope("s"), tf.device("CPU"), tf.control_dependencies([]):
        return scaled(x, tf.constant(2.0)), pair(x, 3)


CASES = [
    case(
        "cond",
        lambda tf, p, x: tf.cond(p, lambda: {"a": x + 1, "b": x}, lambda: {"a": x[:1], "b": x}),
        FLAGS,
        array(3),
        by_block=True,
    ),
    case("cond-uneven", lambda tf, p, x: tf.cond(p, lambda: -x, lambda: x * 2), FLAGS, UNEVEN),
    case(
        "cond-strings",
        lambda tf, p, x: tf.cond(p, lambda: (x + "!", 1), lambda: (tf.constant("no"), 2)),
        FLAGS,
        array(dtype="string"),
    ),
    case("cond-ragged", lambda tf, p, x: tf.cond(p, lambda: x + 1, lambda: x[:1]), FLAGS, RAGGED),
    case("cond-guards", lambda tf, n: tf.cond(n > 0, lambda: 8 // n, lambda: n), COUNTS),
    case("cond-of-many", lambda tf, x: tf.cond(x > 0, lambda: x, lambda: x), array(2), fails=True),
    case(
        "case",
        lambda tf, n: tf.case([(n > 3, lambda: n), (n > 1, lambda: -n)], default=lambda: n + 9),
        COUNTS,
    ),
    case(
        "case-exclusive",
        lambda tf, n: tf.case([(n > 3, lambda: n), (n > 1, lambda: -n)], lambda: n, exclusive=True),
        COUNTS,
        fails=True,
    ),
    case(
        "switch_case",
        lambda tf, n, x: (
            tf.switch_case(n, [lambda: x, lambda: x + 1, lambda: x * 3, lambda: -x]),
            tf.switch_case(n - 1, {1: lambda: x, 0: lambda: x + 1}, default=lambda: x * 0),
        ),
        COUNTS,
        UNEVEN,
    ),
    case("switch_case-gap", lambda tf, n: tf.switch_case(n, {1: lambda: n}), COUNTS, fails=True),
    case("while_loop-grows", grow, COUNTS),
    case(
        "while_loop-limit",
        lambda tf, n, x: tf.while_loop(
            lambda i, d: i < 3,
            lambda i, d: [i + 1, {"x": d["x"] * 2}],
            [0, {"x": x}],
            maximum_iterations=n,
        ),
        COUNTS,
        UNEVEN,
        by_block=True,
    ),
    case("TensorArray-in-loop", collect, array(range(1, 4), 2)),
    case("TensorArray", fixed_array, array(2, 3)),
    case("TensorArray-scatter", scattered, array(3, 2, dtype="string")),
    case(
        "TensorArray-full",
        lambda tf, x: tf.TensorArray(x.dtype, size=1).write(1, x).stack(),
        array(2),
        fails=True,
    ),
    case("map_fn", lambda tf, x, y: tf.map_fn(lambda v: v * y, x), array(range(1, 4), 2), array(2)),
    case(
        "map_fn-structures",
        lambda tf, x, s: tf.map_fn(
            lambda v: {"n": tf.cast(v[0], tf.int32), "s": v[1] + "x"},
            (x, s),
            fn_output_signature={"n": tf.int32, "s": tf.string},
        ),
        array(3),
        array(3, dtype="string"),
        by_block=True,
    ),
    case("map_fn-empty", lambda tf, x: tf.map_fn(lambda v: v + 1, x), array(range(3))),
    case("map_fn-to-ragged", ragged_rows, array(range(1, 4), dtype="int32", low=0)),
    case(
        "map_fn-of-ragged",
        lambda tf, x: (
            tf.map_fn(tf.reduce_sum, x, fn_output_signature=tf.int64),
            tf.map_fn(lambda v: v[:2], x),
        ),
        RAGGED,
    ),
    case("map_fn-type", lambda tf, x: tf.map_fn(lambda v: v > 0, x), array(2), fails=True),
    case("map_fn-shapes", lambda tf, x: tf.map_fn(tf.range, x), rows(np.int32([1, 2])), fails=True),
    case(
        "vectorized_map",
        lambda tf, x, y: tf.vectorized_map(lambda v: (v[0] + v[1], v[0] > 0), (x, y)),
        array(3, 2),
        array(1, 2),
    ),
    *[
        case(
            f"scan-{reverse}-{start}",
            lambda tf, x, reverse=reverse, start=start: tf.scan(
                lambda a, v: a * 0.5 + v, x, start, reverse=reverse
            ),
            UNEVEN,
            by_block=True,
        )
        for reverse in (False, True)
        for start in (None, 1.0)
    ],
    case(
        "scan-structures",
        lambda tf, x: tf.scan(lambda a, v: (a[0] + v, a[1] + 1), x, (x[0], tf.constant(0))),
        array(4, 2),
    ),
    case(
        "folds",
        lambda tf, x: (tf.foldl(lambda a, v: a * 2 - v, x), tf.foldr(lambda a, v: a - v, x, x[0])),
        UNEVEN,
    ),
    case(
        "py_function",
        lambda tf, x, s: tf.py_function(
            lambda x, s: (x * 2, s.numpy().upper(), 3), [x, s], [tf.float32, tf.string, tf.int64]
        ),
        UNEVEN,
        array(dtype="string"),
    ),
    case(
        "py_function-list",
        lambda tf, x: tf.py_function(lambda x: [[1, 2, 3]], [x], tf.int32),
        UNEVEN,
    ),
    case(
        "numpy_function",
        lambda tf, x, s: tf.numpy_function(
            lambda x, s: (np.sort(x), np.asarray(s, object).item() + b"!", np.int64(len(x))),
            [x, s],
            [tf.float32, tf.string, tf.int64],
        ),
        UNEVEN,
        array(dtype="string"),
    ),
    case("decorators", decorated, UNEVEN),
    case(
        "nest",
        lambda tf, x: (
            tf.nest.map_structure(lambda a, b: a + b, {"b": [x, 1], "a": x}, {"a": x, "b": [x, 2]}),
            tf.nest.pack_sequence_as({"z": 0, "y": [0]}, tf.nest.flatten([x, (x[:1],)])),
            tf.nest.flatten(x, expand_composites=True),
        ),
        RAGGED,
    ),
]
