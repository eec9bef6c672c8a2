"""What a spawned process finds, which has its parent's `sys.path` but not its import hooks."""

from feedline.tf.aliases import install_from_stand_in

install_from_stand_in(__name__)
