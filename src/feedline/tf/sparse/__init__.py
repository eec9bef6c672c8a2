"""`tf.sparse`."""

from feedline.tf.sparse.dense import from_dense, to_dense
from feedline.tf.sparse.tensor import SparseTensor

__all__ = ["SparseTensor", "from_dense", "to_dense"]
