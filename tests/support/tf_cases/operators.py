import operator

import numpy as np
from support.tf_ops import array, case

CASES = [
    *[
        case(
            f"{name}-{dtype}",
            lambda tf, x, y, name=name: getattr(operator, name)(x, y),
            array(range(3), 3, dtype=dtype),
            array(3, dtype=dtype, low=1),
            by_block=True,
        )
        for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "ge", "eq")
        for dtype in ("int32", "float32")
    ],
    case("python-numbers", lambda tf, x: (2 * x + 1, 1 - x / 2), array(2), by_block=True),
    case("strings", lambda tf, x: (x == "a", x != b"b", x + "s"), array(4, dtype="string")),
    case("one-string", lambda tf, x: (x == "a", "s" + x), array(dtype="string")),
    case("wrapping-number", lambda tf, x: (x < 256, x + 300), array(3, dtype="uint8")),
    case("list-of-numpy-integers", lambda tf: tf.convert_to_tensor([np.int64(1), np.int64(2)])),
    case("channels", lambda tf, x, c: (x - c, c / x, x > [0.0, 1, 2]), array(64, 20, 3), array(3)),
    case("mixed-types", lambda tf, x, y: x + y, array(2), array(2, dtype="int32"), fails=True),
    case("float-with-integers", lambda tf, x: x * 0.5, array(2, dtype="int32"), fails=True),
    case("division-by-zero", lambda tf, x: x // 0, array(2, dtype="int32"), fails=True),
    case(
        "known-sizes",
        lambda tf, x: tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], 1]),
        array(range(1, 4), 3),
    ),
]
