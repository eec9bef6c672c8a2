"""The array ops, which TensorFlow has directly under `tf`."""

from feedline.tf.arrays.shaping import reshape, shape

__all__ = ["reshape", "shape"]
