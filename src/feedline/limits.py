"""Sizes past which input is refused. Where it states its size, that is before it is allocated.

Each is read when it is used, so assigning to it takes effect at once:
`feedline.limits.max_image_pixels = 2**30`.
"""

max_record_bytes = 2**31
"""One record or line of a file. Protocol buffers end at this size too."""

max_inflated_bytes = 2**31
"""One compressed value, saved state, ArrayRecord chunk or Parquet row, once inflated."""

max_database_bytes = 2**37
"""One federated SQLite file, once inflated or downloaded into the cache folder."""

max_padded_bytes = 2**33
"""One dense array made by padding, or from a size that the data states."""

max_image_pixels = 2**28
"""Height times width of one image, times its frames."""

max_metadata_bytes = 2**28
"""One JSON or label file of a TFDS folder, and the names of one split's shards."""

max_nesting = 64
"""Levels of a feature tree, a stored value, nested lists, a JSON row, a pattern or a data spec."""
