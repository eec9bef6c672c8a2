"""The error for a name of TFDS's that is not here."""

from collections.abc import Callable
from typing import NoReturn


def refusing(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""
    prefix = module.removeprefix("feedline.").removesuffix(".public_api")

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"feedline.tfds does not have {prefix}.{name}", name=name)

    return refuse
