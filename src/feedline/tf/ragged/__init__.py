"""`tf.ragged`."""

from feedline.tf.ragged import overrides
from feedline.tf.ragged.crosses import cross, cross_hashed
from feedline.tf.ragged.elementwise import map_flat_values
from feedline.tf.ragged.indexing import boolean_mask
from feedline.tf.ragged.joining import stack, stack_dynamic_partitions
from feedline.tf.ragged.making import (
    constant,
    range,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
from feedline.tf.ragged.tensor import RaggedTensor

__all__ = [
    "RaggedTensor",
    "boolean_mask",
    "constant",
    "cross",
    "cross_hashed",
    "map_flat_values",
    "range",
    "row_splits_to_segment_ids",
    "segment_ids_to_row_splits",
    "stack",
    "stack_dynamic_partitions",
]

overrides.register()
