import numpy as np
from support.tf_ops import array, case, rows

import feedline as fl


def ragged(*lists, dtype="int32", ragged_rank=None):
    return rows(*[fl.RaggedTensor.constant(each, dtype, ragged_rank) for each in lists])


LISTS = [[3, 1, 4], [], [5, -2]], [[], [], []], [[7], [2, 0, 8, 1], [6]]
INTS, FLOATS = ragged(*LISTS), ragged(*LISTS, dtype="float32")
OTHERS = ragged([[1], [2, 3], []], [[4], [], [5]], [[], [], [9]])
WORDS = ragged([["a", "b"], [], ["c"]], [[], [], []], [[""], ["d\0"], ["e", "f"]], dtype=bytes)
DEEP = ragged([[[1, 2], [3]], [], [[], [4, 5, 6]]], [[[]], [], []], [[[7]], [[8], [9, 1]], [[2]]])
PAIRS = ragged([[[1, 2], [3, 4]], [], [[5, 6]]], [[], [[7, 8]], [[9, 0]]], ragged_rank=1)
NO_ROWS = rows(fl.RaggedTensor(np.zeros(0, np.int32), [0]))
KINDS = {"ints": INTS, "words": WORDS, "deep": DEEP, "pairs": PAIRS}
COUNT = rows(np.int32(2), np.int32(0), np.int32(1))


def attributes(tf, x):
    return (
        (x.values, x.flat_values, x.row_splits, x.nested_row_splits, x.nrows()),
        (x.row_starts(), x.row_limits(), x.value_rowids(), x.nested_value_rowids()),
        (x.row_lengths(), x.row_lengths(0), x.row_lengths(-1), x.nested_row_lengths()),
        (x.bounding_shape(), x.bounding_shape(1), x.bounding_shape([0, 1], out_type=tf.int32)),
        (x.to_tensor(), x.to_sparse(), x.with_row_splits_dtype(tf.int32)),
        (x.merge_dims(0, 1), x.merge_dims(0, -1), x.merge_dims(1, -1)),
        (tf.size(x), tf.rank(x), tf.shape(x)[0], tf.identity(x), tf.zeros_like(x)),
    )


def factories(tf, values):
    make, n = tf.RaggedTensor, tf.shape(values)[0]
    return (
        make.from_row_splits(values, [0, 0, n]),
        make.from_row_lengths(values, [1, n - 1, 0]),
        make.from_row_starts(values, tf.cast([0, 1], tf.int64)),
        make.from_row_limits(values, [1, n]),
        make.from_value_rowids(values, tf.range(n) // 2),
        make.from_value_rowids(values, tf.range(n), nrows=7),
        make.from_uniform_row_length(values, 1),
        make.from_uniform_row_length(values, n, 1),
        make.from_nested_row_splits(values, [[0, 2], tf.cast([0, 1, n], tf.int64)]),
        make.from_nested_row_lengths(values, [[2, 0], tf.cast([1, n - 1], tf.int64)]),
        make.from_nested_value_rowids(values, [[0, 2], tf.zeros([n], tf.int64)], [4, 2]),
        make.from_row_lengths(values, [n]).flat_values,
    )


def from_tensor(tf, x, lengths):
    make = tf.RaggedTensor.from_tensor
    return (
        make(x),
        make(x, ragged_rank=2, row_splits_dtype=tf.int32),
        make(x, lengths),
        make(x, [0, 9]),
        make(x, padding=[0, 0]),
        make(x, padding=0, ragged_rank=2),
        make(x, lengths=([1, 3], [2, 0, 1, 1])),
        make(x)[:, 1],
        make(x)[:, 1:, None],
        make(x, ragged_rank=2).merge_dims(1, 2),
    )


def indexing(tf, x, n):
    return (
        (x[0], x[-1], x[n], x[1:], x[:n], x[::-1], x[::2], x[2:1], x[2, :1], x[0, None]),
        (x[:, :2], x[:, -1:], x[:, ::-1], x[:, n:], x[1:, : n + 1 : 2], x[:, -2::-1]),
        (x[..., :1], x[None], x[:, None], x[..., None], tf.reverse(x, [0, -1])),
    )


def joining(tf, x):
    axes = range(x.shape.rank)
    return (
        [tf.concat([x, x], axis) for axis in axes],
        [tf.stack([x, x], axis) for axis in (*axes, -1)],
        [tf.expand_dims(x, axis) for axis in (*axes, -1)],
        [tf.squeeze(tf.expand_dims(x, axis), [axis]) for axis in (*axes, -1)],
        [tf.tile(x, [1 + (n == axis) for n in axes]) for axis in axes],
    )


def gathering(tf, x, n):
    picks = tf.ragged.constant([[2, 0], [], [1]])
    return (
        (tf.gather(x, n), tf.gather(x, [n, 0]), tf.gather(x, [[0, 1], [2, n]])),
        (tf.gather(x, picks), tf.gather_nd(x, [[n], [0]]), tf.gather_nd(x, picks[..., None])),
        tf.ragged.boolean_mask(x, [True, False, n > 0]),
        tf.ragged.stack_dynamic_partitions(x, [n, 0, 2], 4),
    )


def reductions(name):
    def function(tf, x):
        x = x > 2 if name in ("any", "all") else x
        reduce = getattr(tf.math, f"reduce_{name}")
        axes = [None, [0, 1], *range(x.shape.rank)] if name == "sum" else [0, -1]
        return [reduce(x, axis) for axis in axes], reduce(x, 1, True)

    return function


def failure(name, function, *inputs):
    return case(name, function, *(inputs or [INTS]), fails=True)


CASES = [
    *[
        case(f"attributes-{name}", attributes, x)
        for name, x in {**KINDS, "no-rows": NO_ROWS}.items()
        if name != "ints"
    ],
    *[case(f"indexing-{name}", indexing, KINDS[name], COUNT) for name in ("words", "pairs")],
    *[case(f"joining-{name}", joining, KINDS[name]) for name in ("words", "pairs")],
    *[case(f"gathering-{name}", gathering, KINDS[name], COUNT) for name in ("words", "deep")],
    case("factories", factories, array(range(2, 5), 2)),
    case(
        "from-tensor",
        from_tensor,
        array(2, 3, 2, dtype="int32", low=0, high=2),
        array(2, dtype="int64"),
    ),
    case("from-sparse", lambda tf, x: tf.RaggedTensor.from_sparse(x.to_sparse()), WORDS),
    case(
        "to-tensor",
        lambda tf, x, n: (
            x.to_tensor(-1),
            x.to_tensor(shape=[None, 2]),
            x.to_tensor(9, shape=[4, n]),
            x.to_tensor(shape=tf.TensorShape([2, None])),
        ),
        INTS,
        COUNT,
    ),
    case(
        "to-tensor-pairs", lambda tf, x: (x.to_tensor([8, 9]), x.to_tensor(shape=[2, 3, 2])), PAIRS
    ),
    case(
        "with-values",
        lambda tf, x: (x.with_values(x.values[:, :1]), x.with_flat_values(x.flat_values > 2)),
        DEEP,
    ),
    case(
        "constant",
        lambda tf: (
            tf.ragged.constant([[1, 2], [], [2**40]]),
            tf.ragged.constant([[1, 2.5], []], row_splits_dtype=tf.int32),
            tf.ragged.constant([["a"], [b"b", "é"]]),
            tf.ragged.constant([[], []]),
            tf.ragged.constant([[[1, 2]], []], tf.int64, ragged_rank=1),
            tf.ragged.constant([[[1, 2]], []], inner_shape=(2,)),
            tf.ragged.constant([np.array([1, 2]), np.array([3])]),
            tf.ragged.constant([[True], []]),
            tf.ragged.constant([1, 2]),
            tf.ragged.constant(3),
        ),
    ),
    case(
        "range",
        lambda tf, x: (
            tf.ragged.range(x),
            tf.ragged.range(x, 3, 2),
            tf.ragged.range(4, x, -3, row_splits_dtype=tf.int32),
            tf.ragged.range(x, 2.0, 0.75),
            tf.ragged.range(3),
        ),
        array(range(3), dtype="int32"),
    ),
    case(
        "segment-ids",
        lambda tf, x: (
            tf.ragged.row_splits_to_segment_ids(x.row_splits),
            tf.ragged.segment_ids_to_row_splits(x.value_rowids()),
            tf.ragged.segment_ids_to_row_splits(x.value_rowids(), 5, tf.int32),
            tf.ragged.segment_ids_to_row_splits([0, 0, 2]),
        ),
        INTS,
    ),
    case(
        "elementwise",
        lambda tf, x: (
            (x + 1, 2 * x, x * x, -x, x > 1, x == 3, x / 2, x - x * 2, ~(x > 1) & (x < 5)),
            (tf.cast(x, tf.int64), tf.abs(x=x, name="a"), tf.maximum(x, 2), tf.add_n([x, x + 1])),
            (tf.clip_by_value(x, 1, 4), tf.ones_like(x, tf.uint8), tf.where(x > 2, x, 0.0)),
            (tf.where(x > 2), tf.reshape(x, [-1]), tf.ragged.map_flat_values(tf.add, x, y=x * 2)),
        ),
        FLOATS,
    ),
    case(
        "broadcasting",
        lambda tf, x, column: ((column - x, x * [[2]], x + column[:, :, None], x[:1] + column),),
        INTS,
        array(3, 1, dtype="int32"),
    ),
    case(
        "broadcasting-inner",
        lambda tf, x, y: (x - [10, 20], x + y, x * x[:, :, :1], tf.where(x > 2), tf.shape(x)[-1]),
        PAIRS,
        array(3, 1, 2, dtype="int32"),
    ),
    case("strings", lambda tf, x: (x == "a", tf.where(x != "b", x, "?"), x.to_tensor("-")), WORDS),
    *[
        case(f"reduce-{name}-{kind}", reductions(name), x, tolerance=1e-5)
        for name, kinds in {
            "sum": {"deep": DEEP, "pairs": PAIRS, "no-rows": NO_ROWS},
            "max": {"floats": FLOATS},
            "mean": {"pairs": PAIRS},
            "min": {"floats": FLOATS},
            "prod": {"ints": INTS},
            "std": {"floats": FLOATS},
            "any": {"ints": INTS},
            "all": {"ints": INTS},
        }.items()
        for kind, x in kinds.items()
    ],
    *[
        case(
            f"cumsum-{name}",
            lambda tf, x: (tf.cumsum(x, -1), tf.cumsum(x, 1, True), tf.cumsum(x, 1, reverse=True)),
            KINDS[name],
        )
        for name in ("ints", "pairs")
    ],
    case(
        "joining-unlike",
        lambda tf, x, y, dense: (
            (tf.concat([x, y], 0), tf.concat([dense, x, y], 1), tf.concat([x, dense], 0)),
            (tf.stack([x, y]), tf.stack([x, dense], 1), tf.ragged.stack([x[0], y[1]])),
            (tf.ragged.stack([dense, dense[:1]]), tf.ragged.stack([dense, dense], 1)),
            (tf.split(x, 3), tf.split(y, [1, 2])),
        ),
        INTS,
        OTHERS,
        array(3, 2, dtype="int32"),
    ),
    case(
        "gather-within-rows",
        lambda tf, x, table: (
            tf.gather(x, tf.ragged.range(x.row_lengths())[:, ::-1], batch_dims=1),
            tf.gather(table, tf.abs(x)),
            tf.gather(tf.transpose(table), tf.abs(x), axis=1),
            tf.gather(x + 0, tf.zeros([3, 0], tf.int32), batch_dims=1),
            tf.gather(tf.concat([x, tf.ones([3, 1], tf.int32)], 1), [0, 0], axis=1),
            tf.gather_nd(x, tf.where(x > 2)),
        ),
        INTS,
        array(9, 2),
    ),
    case(
        "masks",
        lambda tf, x, deep, dense: (
            tf.ragged.boolean_mask(x, x > 2),
            tf.ragged.boolean_mask(deep, deep > 2),
            tf.ragged.boolean_mask(deep, deep.row_lengths(2) > 1),
            tf.ragged.boolean_mask(dense, dense > 0),
            tf.ragged.boolean_mask(dense, dense[..., 0] > 0),
            tf.ragged.boolean_mask(dense, dense[:, 0, 0] > 0),
        ),
        INTS,
        DEEP,
        array(2, 3, 2),
    ),
    case(
        "crosses",
        lambda tf, x, words, dense: (
            tf.ragged.cross([words, x, dense]),
            tf.ragged.cross_hashed([words, x.to_sparse(), dense]),
            tf.ragged.cross_hashed([x, words], num_buckets=100, hash_key=7),
        ),
        ragged(*LISTS, dtype="int64"),
        WORDS,
        array(3, 2, dtype="string"),
    ),
    case(
        "other-namespaces",
        lambda tf, x: (
            (tf.nn.softmax(x), tf.nn.relu(x), tf.reduce_sum(x, None, True)),
            tf.bitwise.right_shift(tf.cast(x, tf.int32), 1),
        ),
        FLOATS,
    ),
    case(
        "ids",
        lambda tf, x: (
            (tf.one_hot(x, 4), tf.math.bincount(x), tf.dynamic_partition(x, [0, 1, 0], 2)),
            tf.math.bincount(x, axis=-1, minlength=5, maxlength=5, binary_output=True),
            tf.sparse.bincount(x, tf.cast(x, tf.float32), axis=-1, minlength=1),
        ),
        OTHERS,
    ),
    failure("wrong-lengths", lambda tf, x: tf.RaggedTensor.from_row_lengths(x.values, [1, 1])),
    failure("float-splits", lambda tf, x: tf.RaggedTensor.from_row_splits(x.values, [0.0, 5.0])),
    failure("unsorted-ids", lambda tf, x: tf.RaggedTensor.from_value_rowids(x, [1, 0, 2])),
    failure(
        "sparse-with-gaps",
        lambda tf, x: tf.RaggedTensor.from_sparse(tf.sparse.from_dense(x.to_tensor() == 1)),
    ),
    failure("index-in-ragged-dimension", lambda tf, x: x[:, 0]),
    failure("row-out-of-range", lambda tf, x: x[3]),
    failure("gather-out-of-range", lambda tf, x: tf.gather(x, [-1])),
    failure("unlike-rows", lambda tf, x, y: x + y, INTS, OTHERS),
    failure("unlike-mask", lambda tf, x, y: tf.ragged.boolean_mask(x, y > 0), INTS, OTHERS),
    failure("unlike-flat-values", lambda tf, x: tf.ragged.map_flat_values(tf.add, x, x[::-1])),
    failure("vector-against-rows", lambda tf, x: x - [1, 2, 3]),
    failure("mixed-types", lambda tf, x, y: tf.concat([x, y], 0), INTS, FLOATS),
    failure("unlike-row-counts", lambda tf, x: tf.concat([x, x[1:]], 1)),
    failure("squeeze-of-long-rows", lambda tf, x: tf.squeeze(x, [1])),
    failure("ragged-size", lambda tf, x: tf.shape(x)[1]),
    failure("dense-op", lambda tf, x: tf.transpose(x)),
    failure("uneven-depths", lambda tf, x: tf.ragged.constant([[1], [[2]]])),
    failure("zero-delta", lambda tf, x: tf.ragged.range(x.values, 9, 0)),
]
