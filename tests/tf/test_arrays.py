"""What the comparisons with TensorFlow cannot see: how the array ops treat a block."""

import tracemalloc

import numpy as np
import pytest

import feedline.tf as tf
from feedline.tf.core import blocks, tracing
from feedline.values.columns import RaggedColumn
from feedline.values.spec_types import TensorSpec

TOKENS = RaggedColumn(np.arange(20, dtype=np.int32), np.array([9, 0, 5]), np.array([13, 2, 8]))
"""Out of order and with gaps, as after a shuffle, so that a neighbour's values are in reach."""


def traced(function, *shapes):
    specs = [TensorSpec(shape, np.int32) for shape in shapes]
    return tracing.trace(function, specs, lambda function, values: function(*values))


IDIOMS = {
    "truncate": lambda x: x[:3],
    "shift": lambda x: x[1:],
    "last": lambda x: x[-1],
    "half": lambda x: x[tf.size(x) // 2 :],
    "reverse": lambda x: x[::-1],
    "wrap": lambda x: tf.concat([[1], x, [2]], 0),
    "pad": lambda x: tf.pad(x, [[0, 6 - tf.shape(x)[0]]]),
    "ones": tf.ones_like,
    "fill": lambda x: tf.fill(tf.shape(x), x[0]),
    "positions": lambda x: tf.range(tf.shape(x)[0]),
    "mask": lambda x: tf.boolean_mask(x, x % 2 == 0),
    "where": lambda x: tf.where(x > 5, x, 0),
    "look up": lambda x: tf.gather(tf.range(20) * 2, x),
    "one hot": lambda x: tf.one_hot(x, 20),
    "pairs": lambda x: tf.stack([x, x], -1),
    "column": lambda x: tf.reshape(x, [-1, 1]),
    "tile": lambda x: tf.tile(x[:1], tf.shape(x)),
    "repeat": lambda x: tf.repeat(x[0], tf.size(x)),
    "slice": lambda x: tf.slice(x, [1], [-1]),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_rows_of_unequal_length_stay_one_block(name):
    program = traced(IDIOMS[name], [None]).program
    (column,) = program.run_block(3, [TOKENS])
    assert type(column) is not list
    expected = [program.run([row])[0].tolist() for row in blocks.rows_of(TOKENS, 3)]
    assert [row.tolist() for row in blocks.rows_of(column, 3)] == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[2],
        lambda x: x[-3],
        lambda x: tf.gather(x, [2]),
        lambda x: tf.gather(x, x[:1] // 3 - 1),
        lambda x: tf.gather_nd(x, [[2]]),
        lambda x: tf.slice(x, [0], [3]),
        lambda x: tf.pad(x, [[0, 3 - tf.size(x)]]),
        lambda x: tf.boolean_mask(x, [True, False, True]),
        lambda x: tf.tensor_scatter_nd_update(x, [[2]], [0]),
        lambda x: tf.reshape(x, [-1, 2]),
        lambda x: tf.ensure_shape(x, [4]),
    ],
)
def test_one_bad_row_fails_its_block(function):
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(function, [None]).program.run_block(3, [TOKENS])


def test_slices_with_bounds_for_each_row_are_pythons():
    rng = np.random.default_rng(0)
    images = np.arange(40 * 5 * 2, dtype=np.int32).reshape(40, 5, 2)
    starts, stops = rng.integers(-7, 8, (2, 40), np.int32)
    for step in (1, 2, -1, -3):
        program = traced(lambda x, a, b, step=step: x[a:b:step], [5, 2], [], []).program
        (column,) = program.run_block(40, [images, starts, stops])
        expected = [x[a:b:step].tolist() for x, a, b in zip(images, starts, stops, strict=True)]
        assert [row.tolist() for row in blocks.rows_of(column, 40)] == expected


@pytest.mark.parametrize(
    "function",
    [
        tf.gather,
        lambda table, x: tf.gather(tf.transpose(table), x),
        lambda table, x: tf.gather_nd(table, x[:, None]),
        lambda table, x: table[x[0] : x[0] + tf.size(x)],
    ],
)
def test_a_constant_table_is_not_copied(function):
    table = tf.zeros([500, 500])
    program = traced(lambda x: function(table, x), [None]).program
    tracemalloc.start()
    try:
        program.run_block(3, [TOKENS])
        program.run([np.array([1, 2], np.int32)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.data.nbytes / 5


def test_the_known_sizes_of_a_traced_shape_are_constants():
    def function(x):
        shape = tf.shape(x)
        assert tf.get_static_value(shape) is None
        assert tf.get_static_value(shape, partial=True).tolist() == [None, 3, 4]
        assert tf.get_static_value(shape[1:]).tolist() == [3, 4]
        assert tf.get_static_value(tf.unstack(shape)[-1]) == 4
        assert tf.get_static_value(tf.rank(x)) == 3
        return tf.zeros(tf.concat([shape[::-1], [2]], 0))

    assert traced(function, [None, 3, 4]).result.shape == [4, 3, None, 2]


def test_ops_take_a_tensor_of_unknown_rank():
    def function(x):
        padded = tf.pad(tf.tile(x[..., :2], [1, 2]), [[0, 1], [0, 0]])
        assert padded.shape == [None, None]
        return [padded, tf.rank(x), tf.transpose(x), tf.split(x, 2)[1], tf.slice(x, [0, 1], [1, 2])]

    results = traced(function, None).program.run([np.arange(6, dtype=np.int32).reshape(2, 3)])
    assert [each.shape for each in results] == [(3, 4), (), (3, 2), (1, 3), (1, 2)]


@pytest.mark.parametrize("value", [3, [[1.5, 2.5]], "a\0", [b"a", b""], [True]])
def test_a_tensor_proto_holds_its_value(value):
    found, expected = tf.make_ndarray(tf.make_tensor_proto(value)), np.asarray(tf.constant(value))
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_arguments_that_would_change_a_value_are_refused():
    with pytest.raises(NotImplementedError, match="bad_indices_policy"):
        tf.gather_nd([1], [[1]], bad_indices_policy="IGNORE")
    with pytest.raises(NotImplementedError, match="k"):
        tf.linalg.diag([[1], [2]], k=(0, 1))


def test_a_vector_of_one_serves_as_a_scalar_as_in_eager_tensorflow():
    assert tf.range(tf.constant([2])).numpy().tolist() == [0, 1]
    assert tf.fill([2], [7]).numpy().tolist() == [7, 7]
