"""`tf.types`: names for annotations."""

from feedline.tf.missing import refusing

__getattr__ = refusing("tf.types", __name__, ["experimental"])
