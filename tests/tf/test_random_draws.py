"""The random ops that have no seed of two integers, and so no numbers to share with TensorFlow."""

import numpy as np
import pytest
from support.tf_ops import assert_same

import feedline.tf as tf
from feedline._native.random import philox
from feedline.tf.core import blocks, tracing
from feedline.values.spec_types import TensorSpec

IMAGE = np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)


@pytest.fixture(autouse=True)
def seeded():
    tf.random.set_seed(1)
    yield
    tf.random.set_seed(None)


def draws(length):
    return [
        tf.random.uniform([length], -1, 1),
        tf.random.uniform([], maxval=length + 1, dtype=tf.int32),
        tf.random.normal([2]),
        tf.random.truncated_normal([length, 2]),
        tf.random.shuffle(tf.range(length)),
        tf.random.experimental.stateless_shuffle(tf.range(length), [length, 1]),
        tf.random.categorical([[0.0, 1.0, 2.0]], 4),
        tf.random.gamma([2], [0.5, 3.0]),
        tf.random.poisson([], 20.0),
        tf.random.Generator.from_seed(3).make_seeds(2),
        tf.image.random_crop(tf.range(length + 4), [3]),
        tf.image.random_flip_up_down(tf.image.random_flip_left_right(IMAGE)),
        tf.image.random_hue(tf.image.random_contrast(IMAGE, 0.5, 2), 0.2),
        tf.image.random_brightness(tf.image.random_saturation(IMAGE, 0.5, 2), 0.2),
        tf.image.sample_distorted_bounding_box([50, 60, 3], [[[0, 0, 1, 1]]]).bboxes,
    ]


def test_a_row_draws_the_same_alone_and_in_a_block():
    program = tracing.trace(draws, [TensorSpec((), np.int32)], lambda f, values: f(*values)).program
    lengths, keys = np.arange(40, dtype=np.int32) % 7, np.arange(40, dtype=np.uint64)
    columns = [blocks.rows_of(each, 40) for each in program.run_block(40, [lengths, keys])]
    for row in range(0, 40, 3):
        alone = program.run([lengths[row, ...], keys[row, ...]])
        assert_same(alone, [column[row] for column in columns])
    assert all(len({row.tobytes() for row in column}) > 3 for column in columns)


def test_the_global_seed_repeats_all_draws():
    first, second = draws(9), draws(9)
    tf.random.set_seed(1)
    assert_same(draws(9), first)
    assert first[0].numpy().tolist() != second[0].numpy().tolist()


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (lambda n: tf.random.uniform(n, 1, 4), 2.5, 0.75),
        (lambda n: tf.random.uniform(n, -1, 3, tf.int32), 0.5, 1.25),
        (lambda n: tf.random.normal(n, 3, 2), 3, 4),
        (lambda n: tf.random.truncated_normal(n, 1), 1, 0.774),
        (lambda n: tf.random.gamma(n, 0.8, 2), 0.4, 0.2),
        (lambda n: tf.random.poisson(n, 30), 30, 30),
        (lambda n: tf.random.categorical(np.log([[1, 3]]), n[0]), 0.75, 0.1875),
    ],
)
def test_distributions(draw, mean, variance):
    values = draw([20_000]).numpy()
    np.testing.assert_allclose([values.mean(), values.var()], [mean, variance], 0.05)


def test_all_orders_are_equally_likely():
    orders = tf.data.Dataset.range(1200).map(lambda _: tf.random.shuffle([1, 2, 3])).batch(1200)
    _, counts = np.unique(next(iter(orders)).numpy(), axis=0, return_counts=True)
    np.testing.assert_allclose(counts, [200] * 6, 0.25)


def test_threefry_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="alg"):
        tf.random.stateless_uniform([], [1, 2], alg="threefry")


def test_philox_gives_its_published_words():
    philox(np.zeros(3, np.uint64), 3, None, False, words := np.empty(4, np.uint32))
    assert words.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize(
    "wrong",
    [
        {"streams": np.zeros(2, np.int32)},
        {"streams": np.zeros(0, np.int64)},
        {"width": 0},
        {"width": 3},
        {"skips": np.zeros(1, np.int64)},
        {"out": np.empty(3)},
        {"out": np.empty(8)[::2]},
        {"out": np.empty(4, object)},
        {"out": np.frombuffer(bytes(32))},
    ],
)
def test_philox_refuses_arrays_that_do_not_fit(wrong):
    fitting = {"streams": np.zeros(2, np.int64), "width": 1, "skips": None, "is_normal": False}
    with pytest.raises(ValueError, match=r"array|stream|integers"):
        philox(*{**fitting, "out": np.empty(4), **wrong}.values())
