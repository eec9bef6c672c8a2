import numpy as np
from support.tf_ops import array, case, rows

N, SOME = range(0, 6, 2), range(2, 8, 2)
TABLE = np.arange(24, dtype=np.float32).reshape(6, 4)


def ints(*shape, low=0, high=5, dtype="int32"):
    return array(*shape, dtype=dtype, low=low, high=high)


def words(*shape):
    return array(*shape, dtype="string")


def flags(*shape):
    return array(*shape, dtype="bool")


def each(*values):
    return rows(*[np.array(value, np.int32) for value in values])


def block(name, function, *inputs, **settings):
    return case(name, function, *inputs, by_block=True, **settings)


def bad(name, function, *inputs):
    return case(name, function, *inputs, fails=True)


SLICING = [
    block(
        "index",
        lambda tf, x: (x[1], x[-1, 2], x[:, ::-2], x[..., None, 1:], x[None], x[5:1], x[-9:9:2]),
        array(3, 4),
    ),
    block(
        "index-uneven",
        lambda tf, x: (x[1:], x[:3], x[-1], x[::-1], x[1::2, 0], x[:, tf.newaxis], x[None, :-1]),
        array(SOME, 2),
    ),
    block("index-strings", lambda tf, x: (x[0], x[1:], x[0][None], x[0][...]), words(SOME)),
    block(
        "index-traced",
        lambda tf, x, i, j: (x[i], x[:i], x[i:j], x[j:i:-1], x[i, j], x[:, j], x[:: j + 3]),
        array(SOME, 3),
        each(1, -2, 0),
        each(2, 0, -1),
    ),
    block(
        "crop",
        lambda tf, x, i, j: (x[i : i + 2, j : j + 3], x[1, None, j : j + 3, i], x[:i], x[:, :j]),
        array(5, 6, 3),
        each(0, 2, 1),
        each(3, 0, 1),
    ),
    block("crop-strings", lambda tf, x, i: (x[i : i + 2], x[i]), words(4), each(0, 2, 1)),
    block(
        "index-table",
        lambda tf, i: (tf.constant(TABLE)[i], tf.constant(TABLE)[:i]),
        ints(dtype="int64"),
    ),
    block("index-mask", lambda tf, x: (x[x > 0], x[x[:, 0] > 0]), array(N, 2)),
    block(
        "index-shape",
        lambda tf, x: tf.zeros(tf.concat([tf.shape(x)[:-1], [tf.shape(x)[-1] * 2]], 0)),
        array(N, 2, 3),
    ),
    block(
        "slice",
        lambda tf, x, at: (tf.slice(x, at, [2, 2]), tf.slice(x, at, [-1, 1])),
        array(4, 5),
        ints(2, high=3),
    ),
    block("slice-uneven", lambda tf, x: tf.slice(x, [1, 0], [-1, 1]), array(SOME, 2)),
    block(
        "strided_slice",
        lambda tf, x: (
            tf.strided_slice(x, [0, 3], [2, 0], [1, -1]),
            tf.strided_slice(x, [1, 1], [2, 3], begin_mask=2, shrink_axis_mask=1),
            tf.strided_slice(x, [0, 0, 1], [0, 0, 0], None, 0, 4, 1, 2),
        ),
        array(3, 4),
    ),
    bad("index-outside", lambda tf, x: x[3], array(3)),
    bad("index-traced-outside", lambda tf, x, i: x[i], array(3), each(-4)),
    bad("index-too-many", lambda tf, x: x[0, 0], array(3)),
    bad("index-vector", lambda tf, x, i: x[i], array(3), each([0, 1])),
    bad("index-float", lambda tf, x: x[1.0], array(3)),
    bad("index-no-step", lambda tf, x: x[::0], array(3)),
    bad("slice-outside", lambda tf, x: tf.slice(x, [2], [2]), array(3)),
]

SHAPES = [
    block(
        "measures",
        lambda tf, x: (tf.size(x), tf.rank(x), tf.size(x, tf.int64), tf.shape_n([x, x[1:]])),
        array(N, 2),
    ),
    block("measures-scalar", lambda tf, x: (tf.size(x), tf.rank(x), tf.shape(x)), words()),
    block(
        "reshape",
        lambda tf, x: [tf.reshape(x, s) for s in ([-1], [-1, 2, 1], [tf.shape(x)[0], -1], [2, -1])],
        array(SOME, 4),
    ),
    block("reshape-empty", lambda tf, x: tf.reshape(x, [tf.shape(x)[0], -1]), array(N, 2, 2)),
    block(
        "expand_dims",
        lambda tf, x: [tf.expand_dims(x, axis) for axis in (0, 1, -1, [1])],
        array(N, 2),
    ),
    block(
        "squeeze",
        lambda tf, x: (tf.squeeze(x), tf.squeeze(x, -1), tf.squeeze(x, [1, 3])),
        array(SOME, 1, 2, 1),
    ),
    block("squeeze-string", lambda tf, x: tf.expand_dims(tf.squeeze(x, 0), 0), words(1)),
    block("ensure_shape", lambda tf, x: tf.ensure_shape(x[: tf.size(x)], [None, 2]), array(N, 2)),
    block(
        "identity",
        lambda tf, x: (tf.identity(x), tf.stop_gradient(x), tf.identity_n([x, 1])),
        array(N),
    ),
    case(
        "broadcast_shapes",
        lambda tf, x: (
            tf.broadcast_dynamic_shape(tf.shape(x), [2, 1, 3]),
            tf.zeros(tf.broadcast_static_shape(tf.TensorShape([2, 1]), tf.TensorShape([3]))),
        ),
        array(N, 1),
    ),
    bad("squeeze-wide", lambda tf, x: tf.squeeze(x, 0), array(2)),
    bad("expand_dims-axis", lambda tf, x: tf.expand_dims(x, 2), array(2)),
    bad("ensure_shape-other", lambda tf, x, n: tf.ensure_shape(x[:n], [3]), array(3), each(2)),
    bad("reshape-other", lambda tf, x: tf.reshape(x, [-1, 2]), array(3)),
]

CREATING = [
    case(
        "constant",
        lambda tf, x: (
            tf.constant(1, shape=[2, 2]),
            tf.constant([1, 2, 3, 4], tf.float64, (2, 2)),
            tf.constant("a", shape=[1, 2]),
            tf.constant([]),
            tf.constant(np.arange(3), tf.float32),
            tf.zeros(3),
            tf.zeros([], tf.string),
            tf.ones((2, 0), tf.bool),
        ),
        array(),
    ),
    block(
        "fill",
        lambda tf, n, x, s: (tf.fill([n, 2], x), tf.fill([2], s), tf.fill([n], s), tf.ones([2, n])),
        each(0, 3, 1),
        array(),
        words(),
    ),
    block("zeros-scalar-shape", lambda tf, n: tf.zeros(n, tf.int64), each(0, 3, 1)),
    *[
        block(
            f"like-{dtype}",
            lambda tf, x: (tf.zeros_like(x), tf.ones_like(x, tf.int64), tf.zeros_like(x, "string")),
            array(N, 2, dtype=dtype),
        )
        for dtype in ("float32", "bool", "string")
    ],
    block(
        "range",
        lambda tf, n: (
            tf.range(n),
            tf.range(n, -3, -2),
            tf.range(1, n + 1, dtype=tf.float32),
            tf.range(0, n, 0.3),
            tf.range(tf.cast(n, tf.int64)),
        ),
        each(0, 5, 2),
        tolerance=0,
    ),
    block(
        "one_hot",
        lambda tf, x: (
            tf.one_hot(x, 3),
            tf.one_hot(x, 3, axis=0, dtype=tf.int64),
            tf.one_hot(x, 2, "y", "n"),
            tf.one_hot(x, 2, 0.9, 0.1),
            tf.one_hot(x, 2, 5),
            tf.one_hot(x, 2, 1, 0, dtype=tf.float32),
            tf.one_hot(x, 2, True, False),
        ),
        ints(N, low=-1),
    ),
    block("one_hot-scalar", lambda tf, x, n: tf.one_hot(x, n), ints(dtype="uint8"), each(4, 2, 0)),
    case(
        "sequence_mask",
        lambda tf, x: (tf.sequence_mask(x), tf.sequence_mask(x, 3, tf.float32)),
        ints(SOME, dtype="int64"),
    ),
    block("sequence_mask-scalar", lambda tf, x, n: tf.sequence_mask(x, n), ints(), ints()),
    case("eye", lambda tf, n: (tf.eye(n), tf.eye(2, n, [2], tf.int32), tf.eye(2)), each(0, 3, 1)),
    case(
        "linspace",
        lambda tf, x, n: (
            tf.linspace(0.0, x[0], n),
            tf.linspace(x, 1, 4, axis=-1),
            tf.linspace(0, 10, 4),
        ),
        array(2),
        each(1, 2, 7),
    ),
    case(
        "unravel_index",
        lambda tf, x: (tf.unravel_index(x, [2, 3]), tf.unravel_index(x[0], [2, 3])),
        ints(3),
    ),
    bad("constant-shape", lambda tf, x: tf.constant([1, 2], shape=[3]), array()),
    bad("fill-negative", lambda tf, n: tf.fill([n], 1), each(-1)),
    bad("fill-vector", lambda tf, x: tf.fill([2], x), array(2)),
    bad("range-backwards", lambda tf, n: tf.range(n), each(-1)),
    bad("range-no-step", lambda tf, n: tf.range(0, 3, n), each(0)),
    bad("one_hot-floats", lambda tf, x: tf.one_hot(x, 2), array(2)),
    bad("one_hot-types", lambda tf, x: tf.one_hot(x, 2, 1.0, 0), ints(2)),
]

JOINING = [
    block(
        "concat-tokens", lambda tf, x: tf.concat([[1], x, [2], x[:1]], 0), ints(N, dtype="int64")
    ),
    block("concat-strings", lambda tf, x, y: tf.concat([x, ["s"], [y]], -1), words(N), words()),
    block(
        "concat",
        lambda tf, x, y: (tf.concat([x, y], -1), tf.concat([x, x], 0), tf.concat(x, 0)),
        array(N, 2),
        array(N, 3),
    ),
    block("concat-dense", lambda tf, x: tf.concat([x, TABLE, x[::-1]], 0), array(2, 4)),
    block(
        "stack",
        lambda tf, x, y: (tf.stack([x, y]), tf.stack([x, y], 1), tf.stack((x, y), -1)),
        array(N, 2),
        array(N, 2),
    ),
    block("stack-scalars", lambda tf, x: tf.stack([x, "a"], -1), words()),
    block(
        "unstack",
        lambda tf, x: (tf.unstack(x, axis=1), tf.unstack(x[:2], 2), tf.unstack(tf.shape(x))),
        array(SOME, 3),
    ),
    block("unstack-strings", lambda tf, x: tf.unstack(x), words(2)),
    block(
        "split",
        lambda tf, x: (tf.split(x, 2), tf.split(x, [1, -1, 2], 1), tf.split(x, 4, -1)),
        array(N, 4),
    ),
    block("split-traced", lambda tf, x, n: tf.split(x, [n, -1]), array(4), ints()),
    bad("concat-types", lambda tf, x, y: tf.concat([x, y], 0), array(2), ints(2)),
    bad("concat-shapes", lambda tf, x, y: tf.concat([x, y], 0), array(2, 2), array(2, 3)),
    bad("concat-scalars", lambda tf, x: tf.concat([x, x], 0), array()),
    bad("stack-shapes", lambda tf, x: tf.stack([x, x[1:]], 1), array(3)),
    bad("unstack-number", lambda tf, x: tf.unstack(x, 2), array(3)),
    bad("split-unevenly", lambda tf, x: tf.split(x, 2), array(3)),
    bad("split-sizes", lambda tf, x: tf.split(x, [1, 1]), array(3)),
]

REPEATING = [
    block("pad-to-length", lambda tf, x: tf.pad(x, [[0, 6 - tf.shape(x)[0]]]), ints(N)),
    block(
        "pad",
        lambda tf, x, n: (
            tf.pad(x, [[1, 2], [0, 1]], constant_values=7),
            tf.pad(x, [[n, 0], [0, 0]]),
            tf.pad(x, [[0, 0], [n, 1]], constant_values=tf.cast(n, tf.float32)),
        ),
        array(N, 2),
        ints(),
    ),
    block(
        "pad-strings",
        lambda tf, x: (tf.pad(x, [[1, 1]]), tf.pad(x, [[0, 2]], constant_values="p\0")),
        words(N),
    ),
    block("pad-flags", lambda tf, x: tf.pad(x, [[1, 0]], constant_values=True), flags(2)),
    block(
        "pad-mirrored",
        lambda tf, x: [tf.pad(x, [[2, 1], [0, 2]], mode) for mode in ("REFLECT", "symmetric")],
        array(3, 4),
    ),
    block(
        "tile",
        lambda tf, x, n: (tf.tile(x, [2, 1]), tf.tile(x, [n, 2]), tf.tile(x[:1], [1, n])),
        array(N, 2),
        each(2, 0, 3),
    ),
    block("tile-string", lambda tf, x, n: tf.tile(x[None], [n]), words(), ints()),
    block(
        "broadcast_to",
        lambda tf, x, y: (
            tf.broadcast_to(x, [2, 3]),
            tf.broadcast_to(x, tf.shape(y)),
            tf.broadcast_to(x[None], tf.shape(y)),
            tf.broadcast_to(y[:, :1], tf.shape(y)),
            tf.broadcast_to(x[0], [tf.shape(y)[0]]),
        ),
        array(3),
        array(N, 3),
    ),
    block(
        "repeat",
        lambda tf, x, n, counts: (
            tf.repeat(x, 2),
            tf.repeat(x, n, 0),
            tf.repeat(x, counts, 0),
            tf.repeat(x, [1, 2], -1),
            tf.repeat(x, [2], 1),
        ),
        array(SOME, 2),
        ints(),
        ints(SOME),
    ),
    block("repeat-string", lambda tf, x, n: (tf.repeat(x, n), tf.repeat(x, 2, 0)), words(), ints()),
    case(
        "meshgrid",
        lambda tf, x, y: (tf.meshgrid(x, y), tf.meshgrid(x, y, x, indexing="ij"), tf.meshgrid(x)),
        array(2),
        array(3),
    ),
    bad("pad-negative", lambda tf, x: tf.pad(x, [[-1, 0]]), array(3)),
    bad("pad-rank", lambda tf, x: tf.pad(x, [[1, 0]]), array(3, 2)),
    bad("pad-mirrored-far", lambda tf, x: tf.pad(x, [[3, 0]], "REFLECT"), array(3)),
    bad("tile-rank", lambda tf, x: tf.tile(x, [2, 2]), array(3)),
    bad("broadcast_to-other", lambda tf, x: tf.broadcast_to(x, [2]), array(3)),
    bad("repeat-counts", lambda tf, x: tf.repeat(x, [1, 2]), array(3)),
]

GATHERING = [
    block(
        "gather-table",
        lambda tf, i: (tf.gather(TABLE, i), tf.gather(TABLE, i, axis=1), tf.gather(TABLE.T, i)),
        ints(N, high=4),
    ),
    block("gather-word", lambda tf, i: tf.gather(["a", "b\0"], i), ints(high=2, dtype="int64")),
    block(
        "gather",
        lambda tf, x, i, j: [
            *[tf.gather(x, k, axis=axis) for k in (i, j, 1, [1, 0]) for axis in (0, -1)],
        ],
        array(SOME, 3),
        ints(N, 2, high=2),
        ints(2, high=2),
    ),
    block(
        "gather-batches",
        lambda tf, x, i: (
            tf.gather(x, i, batch_dims=1),
            tf.gather(x, i, axis=2, batch_dims=1),
            tf.gather(x, i, axis=1, batch_dims=-1),
            tf.gather(x, i[:, 0], axis=1, batch_dims=1),
        ),
        array(2, 3, 4),
        ints(2, 5, high=3),
    ),
    block(
        "gather_nd",
        lambda tf, x, i: (
            tf.gather_nd(x, i),
            tf.gather_nd(x, i[0]),
            tf.gather_nd(x, i[:, :1], 1),
            tf.gather_nd(x, i[:, :0]),
            tf.gather_nd(TABLE, i),
        ),
        array(2, 3, 4),
        ints(2, 2, high=2),
    ),
    block("gather_nd-where", lambda tf, x: tf.gather_nd(x, tf.where(x > 0)), array(N, 2)),
    block(
        "boolean_mask",
        lambda tf, x, m, k: (
            tf.boolean_mask(x, m),
            tf.boolean_mask(x, k, axis=1),
            tf.boolean_mask(x, tf.cast(m, tf.int32)),
            tf.boolean_mask(TABLE[:2], k),
        ),
        words(N, 2),
        flags(N),
        flags(2),
    ),
    block(
        "where",
        lambda tf, m, x: (tf.where(m, x, 0), tf.where(m, 1, 2), tf.where(m, "a", "b"), tf.where(m)),
        flags(N, 2),
        array(N, 1),
    ),
    block("where-scalar", lambda tf, m, s: tf.where(m, s, "z"), flags(), words()),
    block(
        "scatter",
        lambda tf, x, i, y: [
            tf.scatter_nd(i, y, [2, 3]),
            *[
                getattr(tf, f"tensor_scatter_nd_{how}")(x, i, y)
                for how in ("update", "add", "sub", "min", "max")
            ],
        ],
        array(SOME, 3),
        ints(N, 1, high=2),
        array(N, 3),
    ),
    block(
        "scatter-strings",
        lambda tf, x, i: tf.tensor_scatter_nd_update(x, i, [["u", "v"]]),
        words(2, 2),
        ints(1, 2, 2, high=2),
    ),
    case(
        "dynamic_partition",
        lambda tf, x, p: (
            parts := tf.dynamic_partition(x, p, 2),
            tf.dynamic_stitch(tf.dynamic_partition(tf.range(tf.size(p)), p, 2), parts),
        ),
        array(N, 2),
        ints(N, high=2),
    ),
    case("dynamic_stitch", lambda tf, x: tf.dynamic_stitch([[1, 0], 1], [x, x[1]]), words(2)),
    bad("gather-negative", lambda tf, x, i: tf.gather(x, i), array(3), each([0, -1])),
    bad("gather-outside", lambda tf, x, i: tf.gather(x, i), array(3), each(3)),
    bad("gather-floats", lambda tf, x: tf.gather(x, x), array(3)),
    bad("gather_nd-negative", lambda tf, x: tf.gather_nd(x, [[0, -1]]), array(3, 2)),
    bad("boolean_mask-length", lambda tf, x, m: tf.boolean_mask(x, m), array(3), flags(2)),
    bad("where-numbers", lambda tf, x: tf.where(x, x, x), ints(3)),
    bad("where-types", lambda tf, x, y: tf.where(x > 0, x, y), ints(3), array(3)),
    bad("scatter-outside", lambda tf, x: tf.scatter_nd([[-1]], x, [3]), array(1)),
    bad("scatter-shape", lambda tf, x: tf.tensor_scatter_nd_update(x, [[0]], x), array(2)),
    bad("dynamic_partition-outside", lambda tf, x: tf.dynamic_partition(x, [2], 2), array(1)),
]

ORDERING = [
    block(
        "transpose",
        lambda tf, x: (
            tf.transpose(x),
            tf.transpose(x, [0, 2, 1]),
            tf.transpose(x, [1, 0, 2], True),
        ),
        array(N, 2, 3, dtype="complex64"),
    ),
    block(
        "reverse",
        lambda tf, x: [tf.reverse(x, axes) for axes in ([0], [-1], [0, 1])],
        array(N, 2),
    ),
    block(
        "roll",
        lambda tf, x, n: (tf.roll(x, n, 0), tf.roll(x, 1, -1), tf.roll(x, [1, -1], [0, 1])),
        array(N, 3),
        ints(low=-7),
    ),
    case(
        "reverse_sequence",
        lambda tf, x, n: (tf.reverse_sequence(x, n, 1), tf.reverse_sequence(x, n, 0, 1)),
        array(4, 4, 2),
        ints(4),
    ),
    block(
        "space_and_depth",
        lambda tf, x: (tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2)),
        array(1, 2, 4, 8),
    ),
    *[
        block(
            f"sort-{dtype}",
            lambda tf, x: [
                function(x, axis, direction)
                for function in (tf.sort, tf.argsort)
                for axis, direction in ((0, "ASCENDING"), (-1, "DESCENDING"))
            ],
            array(SOME, 5, dtype=dtype, low=0, high=3),
        )
        for dtype in ("float32", "uint8")
    ],
    case("searchsorted-nan", lambda tf, x: tf.searchsorted([1.0, 2.0], x * np.nan), array(N)),
    block(
        "searchsorted",
        lambda tf, x, y: (
            tf.searchsorted([0, 2, 2, 4], x),
            tf.searchsorted(tf.sort(y), y, "right", tf.int64),
        ),
        ints(SOME),
        ints(2, 3),
    ),
    *[
        case(
            f"unique-{dtype}",
            lambda tf, x: (tf.unique(x).y, tf.unique(x).idx, tf.unique_with_counts(x, tf.int64)),
            array(range(0, 18, 6), dtype=dtype),
        )
        for dtype in ("int64", "float32", "string")
    ],
    block(
        "bitcast",
        lambda tf, x: [tf.bitcast(x, dtype) for dtype in (tf.uint8, tf.uint32, tf.int64)],
        ints(3, 2, low=-9),
    ),
    block(
        "fingerprint",
        lambda tf, x, s: (tf.fingerprint(x), tf.fingerprint(s), tf.fingerprint(s[:, 0])),
        array(SOME, 3),
        words(SOME, 2),
    ),
    bad("transpose-twice", lambda tf, x: tf.transpose(x, [0, 0]), array(2, 2)),
    bad("reverse-scalar-axis", lambda tf, x: tf.reverse(x, 0), array(2)),
    bad("sort-strings", lambda tf, x: tf.sort(x), words(2)),
    bad("unique-matrix", lambda tf, x: tf.unique(x), ints(2, 2)),
    bad("bitcast-size", lambda tf, x: tf.bitcast(x, tf.int64), ints(3)),
]

CASES = [*SLICING, *SHAPES, *CREATING, *JOINING, *REPEATING, *GATHERING, *ORDERING]
