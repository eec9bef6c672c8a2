"""JAX adapters. Only the two checkpoint arguments need Orbax."""

from typing import TYPE_CHECKING

from feedline import lazy
from feedline.jax.loader import Loader

__all__ = ["CheckpointRestore", "CheckpointSave", "Loader"]

if TYPE_CHECKING:
    from feedline.jax.checkpoint import CheckpointRestore, CheckpointSave
else:
    __getattr__, __dir__ = lazy.attributes(
        __name__, dict.fromkeys(["CheckpointRestore", "CheckpointSave"], f"{__name__}.checkpoint")
    )
