"""tf.strings on `bytes`, object arrays of them, and ragged values."""

from feedline.strings.elementwise import length, lower, strip, to_number, upper
from feedline.strings.hashing import to_hash_bucket_fast, to_hash_bucket_strong
from feedline.strings.joining import join, reduce_join, unicode_encode
from feedline.strings.splitting import bytes_split, split, unicode_decode

__all__ = [
    "bytes_split",
    "join",
    "length",
    "lower",
    "reduce_join",
    "split",
    "strip",
    "to_hash_bucket_fast",
    "to_hash_bucket_strong",
    "to_number",
    "unicode_decode",
    "unicode_encode",
    "upper",
]
