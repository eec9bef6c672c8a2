"""The array ops, which TensorFlow has directly under `tf`."""

from feedline.tf.arrays.creating import constant, fill, ones, ones_like, zeros, zeros_like
from feedline.tf.arrays.creating import range_ as range
from feedline.tf.arrays.gathering import boolean_mask, gather, gather_nd, where
from feedline.tf.arrays.joining import concat, parallel_stack, split, stack, unstack
from feedline.tf.arrays.padding import pad
from feedline.tf.arrays.patterns import eye, linspace, one_hot, sequence_mask, unravel_index
from feedline.tf.arrays.reordering import depth_to_space as depth_to_space
from feedline.tf.arrays.reordering import reverse, reverse_sequence, roll, transpose
from feedline.tf.arrays.reordering import space_to_depth as space_to_depth
from feedline.tf.arrays.repeating import broadcast_to, meshgrid, repeat, tile
from feedline.tf.arrays.scattering import (
    dynamic_partition,
    dynamic_stitch,
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
)
from feedline.tf.arrays.shaping import (
    broadcast_dynamic_shape,
    broadcast_static_shape,
    ensure_shape,
    expand_dims,
    rank,
    reshape,
    shape,
    shape_n,
    size,
    squeeze,
)
from feedline.tf.arrays.slicing import newaxis, strided_slice
from feedline.tf.arrays.slicing import slice_ as slice
from feedline.tf.arrays.sorting import argsort, searchsorted, sort, unique, unique_with_counts
from feedline.tf.arrays.values import (
    bitcast,
    fingerprint,
    get_static_value,
    guarantee_const,
    identity,
    identity_n,
    is_symbolic_tensor,
    is_tensor,
    make_ndarray,
    make_tensor_proto,
    stop_gradient,
)

__all__ = [
    "argsort",
    "bitcast",
    "boolean_mask",
    "broadcast_dynamic_shape",
    "broadcast_static_shape",
    "broadcast_to",
    "concat",
    "constant",
    "dynamic_partition",
    "dynamic_stitch",
    "ensure_shape",
    "expand_dims",
    "eye",
    "fill",
    "fingerprint",
    "gather",
    "gather_nd",
    "get_static_value",
    "guarantee_const",
    "identity",
    "identity_n",
    "is_symbolic_tensor",
    "is_tensor",
    "linspace",
    "make_ndarray",
    "make_tensor_proto",
    "meshgrid",
    "newaxis",
    "one_hot",
    "ones",
    "ones_like",
    "pad",
    "parallel_stack",
    "range",
    "rank",
    "repeat",
    "reshape",
    "reverse",
    "reverse_sequence",
    "roll",
    "scatter_nd",
    "searchsorted",
    "sequence_mask",
    "shape",
    "shape_n",
    "size",
    "slice",
    "sort",
    "split",
    "squeeze",
    "stack",
    "stop_gradient",
    "strided_slice",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_max",
    "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
    "tile",
    "transpose",
    "unique",
    "unique_with_counts",
    "unravel_index",
    "unstack",
    "where",
    "zeros",
    "zeros_like",
]
