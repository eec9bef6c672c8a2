"""`tf.random.experimental`."""

from feedline.tf.random.generator import (
    Generator,
    create_rng_state,
    get_global_generator,
    set_global_generator,
)
from feedline.tf.random.permuting import index_shuffle
from feedline.tf.random.stateless import fold_in as stateless_fold_in
from feedline.tf.random.stateless import split as stateless_split
from feedline.tf.random.stateless import stateless_shuffle
from feedline.tf.random.streams import Algorithm

__all__ = [
    "Algorithm",
    "Generator",
    "create_rng_state",
    "get_global_generator",
    "index_shuffle",
    "set_global_generator",
    "stateless_fold_in",
    "stateless_shuffle",
    "stateless_split",
]
