from support.tf_ops import array, case


def v1(name, function, *inputs, **settings):
    return case(name, lambda tf, *each: function(tf.compat.v1, *each), *inputs, **settings)


CASES = [
    v1("where-by-rows", lambda tf, c, x: tf.where(c, x, -x), array(2, dtype="bool"), array(2, 2)),
    v1("where-scalar", lambda tf, c, x: tf.where(c, x, -x), array(dtype="bool"), array(2, 3)),
    v1("where-no-broadcast", lambda tf, x: tf.where(x > 0, x, 0.0), array(2, 2), fails=True),
    v1(
        "keep-dims",
        lambda tf, x: tf.reduce_sum(x, reduction_indices=1, keep_dims=True),
        array(2, 3),
    ),
    v1("argmax", lambda tf, x: tf.argmax(x, dimension=1), array(2, 3)),
    v1("gather", lambda tf, x: tf.gather(x, [1], None, "name", 1), array(2, 3)),
    v1("pad", lambda tf, x: tf.pad(x, [[1, 0]], "CONSTANT", "name", 7), array(3)),
    v1("shape", lambda tf, x: tf.shape(x, "name", tf.int64), array(range(3))),
    v1("casts", lambda tf, x: (tf.to_int32(x), tf.to_float(tf.to_int64(x))), array(3)),
    v1("div", lambda tf, x: (tf.div(x, 2), tf.div(tf.to_float(x), 2)), array(4, dtype="int32")),
    v1("moved", lambda tf, x: (tf.log(x), tf.ceil(x)), array(3, low=1)),
    v1("cond", lambda tf, x: tf.cond(x > 0, lambda: x, lambda: -x, strict=True), array()),
    v1("loop", lambda tf, x: tf.while_loop(lambda y: y < 9, lambda y: y + 4, [x]) + 1, array()),
    v1("split", lambda tf, x: tf.strings.split(x), array(3, dtype="string")),
]
