"""`tf.train`: the Example messages."""

from typing import Any

from feedline import train
from feedline.tf.missing import refusing

__all__ = train.__all__


def __getattr__(name: str) -> Any:
    return getattr(train, name) if name in __all__ else refusing("tf.train")(name)
