"""`tf.compat.v1`: the ops of `tf`, under the names and with the arguments of version 1."""

from feedline.tf.compat.v1.namespaces import lookup_in

__getattr__ = lookup_in("")
