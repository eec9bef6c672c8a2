"""`tf.version`: the release of TensorFlow that these namespaces are compared with."""

VERSION = "2.22.1"
