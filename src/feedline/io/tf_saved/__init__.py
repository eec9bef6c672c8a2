"""Folders that `tf.data.Dataset.save` wrote."""
