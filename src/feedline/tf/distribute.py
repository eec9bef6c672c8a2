"""`tf.distribute`, as far as input code uses it."""

from feedline.catalog import InputContext
from feedline.tf.missing import refusing

__all__ = ["InputContext", "Strategy"]
__getattr__ = refusing("tf.distribute")


class Strategy:
    """Only for annotations and `isinstance`. `Dataset.distribute` divides batches among ranks."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("tf.distribute.Strategy is out of feedline's scope")
