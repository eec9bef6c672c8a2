"""`tf.distribute`, as far as input code uses it."""

from feedline.catalog import InputContext
from feedline.tf.missing import refusing

__all__ = ["InputContext"]
__getattr__ = refusing("tf.distribute")
