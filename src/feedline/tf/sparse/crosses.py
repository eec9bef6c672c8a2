"""Feature crosses. They are those of `tf.ragged`, which is built on this package."""

from typing import Any

from feedline.tf.core.api import api


def cross(inputs: Any, name: Any = None, separator: Any = None) -> Any:
    from feedline.tf.ragged import crosses

    return crosses.crossed_with(inputs, "_X_" if separator is None else separator).to_sparse()


@api
def cross_hashed(inputs: Any, num_buckets: Any = 0, hash_key: Any = None) -> Any:
    from feedline.tf.ragged import crosses

    return crosses.cross_hashed(inputs, num_buckets, hash_key or None).to_sparse()
