"""What a table of cases cannot hold: a generator's state, bfloat16, and many seeds."""

import numpy as np
import tensorflow
from support.tf_ops import assert_same

import feedline.tf as ours


def assert_alike(use, tolerance=0.0):
    assert_same(use(ours), use(tensorflow), tolerance)


def test_generators():
    def use(tf):
        make = tf.random.Generator
        results = []
        for generator in make.from_seed(7), make.from_key_counter(-5, [2**63 - 300, 1], "philox"):
            results += [
                generator.uniform([3]),
                generator.normal([2, 2], 1, 2),
                generator.truncated_normal([5]),
                generator.uniform([], 0, 9, tf.int32),
                generator.uniform_full_int([2]),
                generator.make_seeds(2),
                generator.split(2)[1].uniform([2]),
                make(copy_from=generator).normal([]),
                generator.skip(3),
                generator.key,
            ]
        return results

    assert_alike(use, 1e-6)


def test_bfloat16():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)

    def use(tf):
        image = tf.image.convert_image_dtype(pixels, tf.bfloat16)
        return [
            tf.random.stateless_uniform([9], [1, 2], 1, 3, tf.bfloat16),
            tf.random.stateless_normal([9], [1, 2], dtype=tf.bfloat16),
            tf.image.flip_left_right(image),
            tf.image.resize(image, [3, 4]),
            tf.image.resize_with_crop_or_pad(image, 3, 9),
            tf.image.adjust_brightness(image, 0.1),
            tf.image.convert_image_dtype(image, tf.float32),
        ]

    assert_alike(use)


def test_windows_for_many_seeds():
    sizes = np.random.default_rng(0).integers(1, 600, (300, 3), np.int32)

    def use(tf):
        return [
            tf.image.stateless_sample_distorted_bounding_box(
                size, [[[0.0, 0.0, 1.0, 1.0]]], [seed, 0], 0.1, (3 / 4, 4 / 3), (0.08, 1), 10
            ).bboxes
            for seed, size in enumerate(sizes)
        ]

    assert_alike(use)
