"""Python's control flow on tensors. Tracing must give what plain Python gives eagerly."""

import functools

import numpy as np
from support.tf_ops import array, case, rows

BEYOND_TENSORFLOW = {"same_static_shapes": False}
"""For code that TensorFlow runs only eagerly."""
COUNTS = rows(np.int32(4), np.int32(0), np.int32(2))
UNEVEN = rows(np.float32([1, -2, 3, 9]), np.float32([-1]), np.float32([2, 5]))


def branches(tf, n, x):
    features = {"x": x, "n": n}
    if n > 3 and x[0] > 0:
        features["x"] = x[1:]
        label = "many"
    elif not n > 0 or x[1] > 7:
        features["n"] += 10
        label = "none"
    else:
        label = "few"
    return features, label, x if 0 < n < 3 else -x


def early_returns(tf, n, x):
    if n > 0:
        if n > 3:
            return x * 2
        x = x + 1
    return x


def loops(tf, n, x):
    total, steps = 0.0, 0
    for value in x:
        if value < 0:
            continue
        if value > 4:
            break
        total += value
    while n > 0:
        n, steps = n // 2, steps + 1
    for _ in range(steps):
        x = x * 2
    return total, steps, x


def first_above(tf, x):
    for i in tf.range(len(x)):
        if x[i] > 2:
            return i
    return -1


def packing(tf, x):
    partial, done = {"x": x[:0]}, tf.TensorArray(x.dtype, size=0, dynamic_size=True)
    for i in tf.range(tf.size(x)):
        tf.autograph.experimental.set_loop_options(
            shape_invariants=[(partial, {"x": tf.TensorShape([None])})]
        )
        if tf.size(partial["x"]) == 2:
            done = done.write(done.size(), tf.reduce_sum(partial["x"]))
            partial = {"x": x[:0]}
        partial = {"x": tf.concat([partial["x"], x[i : i + 1]], 0)}
        last = x[i]
    return partial, done.write(done.size(), last).stack()


def built_ins(tf, n, x):
    return int(x[0]), float(n), abs(x), min(n, 3), max(x[0], 0.5, x[-1]), len(x)


def twice(function):
    @functools.wraps(function)
    def call(*args):
        return 2 * function(*args)

    return call


class Base:
    def clipped(self, x, most):
        return most if x > most else x


class Clip(Base):
    @twice
    def __call__(self, most, x):
        return super().clipped(x, most)


def callables(tf, n):
    @tf.function
    def sign(x):
        return 1 if x > 0 else 0

    return functools.partial(Clip(), 3)(n), tf.nest.map_structure(sign, [n, n - 2])


def limited(tf, n):
    @tf.function
    def count():
        i = tf.constant(0)
        while i < 9:
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            i += 1
        return i

    return count() + n


CASES = [
    case("branches", branches, COUNTS, UNEVEN),
    case("early-returns", early_returns, COUNTS, array(2), by_block=True, **BEYOND_TENSORFLOW),
    case("loops", loops, COUNTS, UNEVEN),
    case("return-in-loop", first_above, UNEVEN, **BEYOND_TENSORFLOW),
    case("packing", packing, UNEVEN),
    case("built-ins", built_ins, COUNTS, UNEVEN, **BEYOND_TENSORFLOW),
    case("callables", callables, COUNTS),
    case("lambda", lambda tf, n: n if n > 1 else n - 7, COUNTS),
    case("maximum_iterations", limited, COUNTS),
]
