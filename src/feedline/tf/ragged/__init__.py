"""`tf.ragged`."""

from feedline.tf.ragged.tensor import RaggedTensor

__all__ = ["RaggedTensor"]
