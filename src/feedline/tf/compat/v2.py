"""`tf.compat.v2`, which is `tf` itself."""

import sys

import feedline.tf

sys.modules[__name__] = feedline.tf
