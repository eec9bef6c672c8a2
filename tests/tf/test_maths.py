"""What the table of cases cannot show: messages, bad rows in blocks, and chosen differences."""

import pickle

import numpy as np
import pytest

import feedline.tf as tf
from feedline.tf.core import blocks, tracing
from feedline.values.spec_types import TensorSpec

INVALID = tf.errors.InvalidArgumentError


def program_of(function, *shapes):
    specs = [TensorSpec(shape, np.float32) for shape in shapes]
    return tracing.trace(function, specs, lambda function, values: function(*values)).program


def test_a_check_whose_result_is_unused_names_the_bad_row_of_a_block():
    def function(x):
        tf.debugging.assert_less(x, 3.0, message="too long")
        return x

    program = pickle.loads(pickle.dumps(program_of(function, [None])))
    splits = np.array([0, 2, 2, 6])
    program.run_block(3, [blocks.uneven(np.zeros(6, np.float32), splits)])
    with pytest.raises(INVALID, match=r"too long.*x < y.*\[2.0 3.0 4.0\.\.\.\].*\[3.0\]"):
        program.run_block(3, [blocks.uneven(np.arange(6, dtype=np.float32), splits)])


def test_ranks_and_sizes_that_are_not_static_are_checked_for_each_element():
    def function(x, y):
        tf.debugging.assert_shapes([(x, ("N", 2)), (y, ("N",))])
        return x

    program, x = program_of(function, None, [None]), np.zeros((3, 2), np.float32)
    program.run([x, x[:, 0]])
    with pytest.raises(INVALID, match="must have the size N"):
        program.run([x, x[0]])
    with pytest.raises(INVALID, match="must have rank 2"):
        program.run([x[None], x[:, 0]])


def test_a_float_sum_does_not_depend_on_the_layout_in_memory():
    x = np.random.default_rng(0).normal(size=(200, 30)).astype(np.float32)
    for axis in (None, 0, 1):
        program = program_of(lambda x, axis=axis: tf.reduce_sum(x, axis), x.shape)
        np.testing.assert_array_equal(program.run([x]), program.run([np.asfortranarray(x)]))


def test_floats_saturate_in_small_integers_however_few_they_are():
    assert tf.cast([-1.0, 256.3, 7.9], tf.uint8).numpy().tolist() == [0, 255, 7]


def test_dropout_keeps_the_mean():
    tf.random.set_seed(0)
    kept = tf.nn.dropout(tf.ones([4000]), 0.75).numpy()
    assert set(kept.tolist()) == {0, 4}
    assert abs(kept.mean() - 1) < 0.2


def test_channels_first_is_refused_by_name():
    with pytest.raises(tf.errors.UnimplementedError, match="data_format"):
        tf.nn.max_pool2d(tf.ones([1, 2, 2, 1]), 1, 1, "SAME", "NCHW")
