"""`tf.experimental`."""

from feedline.tf.missing import refusing

__getattr__ = refusing("tf.experimental", __name__, ["numpy"])
