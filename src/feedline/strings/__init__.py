"""tf.strings on `bytes`, object arrays of them, and ragged values."""

from feedline.strings.crosses import cross, cross_hashed
from feedline.strings.elementwise import length, lower, strip, to_number, upper
from feedline.strings.formatting import as_string
from feedline.strings.hashing import to_hash_bucket, to_hash_bucket_fast, to_hash_bucket_strong
from feedline.strings.joining import join, reduce_join, unsorted_segment_join
from feedline.strings.regex import regex_full_match, regex_replace
from feedline.strings.splitting import bytes_split, split
from feedline.strings.unicode import (
    unicode_decode,
    unicode_encode,
    unicode_offsets,
    unicode_split,
    unicode_transcode,
)
from feedline.strings.vocabulary import Vocabulary
from feedline.strings.windows import ngrams, substr

__all__ = [
    "Vocabulary",
    "as_string",
    "bytes_split",
    "cross",
    "cross_hashed",
    "join",
    "length",
    "lower",
    "ngrams",
    "reduce_join",
    "regex_full_match",
    "regex_replace",
    "split",
    "strip",
    "substr",
    "to_hash_bucket",
    "to_hash_bucket_fast",
    "to_hash_bucket_strong",
    "to_number",
    "unicode_decode",
    "unicode_encode",
    "unicode_offsets",
    "unicode_split",
    "unicode_transcode",
    "unsorted_segment_join",
    "upper",
]
