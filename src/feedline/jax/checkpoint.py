"""A loader as an item of an Orbax checkpoint."""

import dataclasses
from typing import Any

import jax
import orbax.checkpoint as ocp  # type: ignore[import-untyped]

from feedline.dataset.loader import SHARED_KEY
from feedline.errors import CheckpointError
from feedline.jax.loader import Loader


class LoaderHandler(ocp.CheckpointHandler):  # type: ignore[misc]
    """One file for each key of the processes' states. Any one's value serves a shared key."""

    def save(self, directory: Any, args: "CheckpointSave") -> None:
        for key, text in args.item.state_dict().items():
            if key != SHARED_KEY or jax.process_index() == 0:
                own = directory / f"{key}.process_{jax.process_index()}"
                own.write_text(text)
                own.replace(directory / f"{key}.state")  # Others may have this key too.

    def restore(self, directory: Any, args: "CheckpointRestore") -> Loader:
        paths = {key: directory / f"{key}.state" for key in args.item.state_dict()}
        if missing := [key for key, path in paths.items() if not path.exists()]:
            saved = ", ".join(sorted(other.stem for other in directory.glob("*.state")))
            raise CheckpointError(
                f"{directory} holds the states {saved}, but process {jax.process_index()} of "
                f"{jax.process_count()} needs {', '.join(missing)}"
            )
        args.item.load_state_dict({key: path.read_text() for key, path in paths.items()})
        return args.item


@ocp.args.register_with_handler(LoaderHandler, for_save=True)
@dataclasses.dataclass
class CheckpointSave(ocp.args.CheckpointArgs):  # type: ignore[misc]
    """Saves a loader's position, as an item of `ocp.args.Composite`."""

    item: Loader


@ocp.args.register_with_handler(LoaderHandler, for_restore=True)
@dataclasses.dataclass
class CheckpointRestore(ocp.args.CheckpointArgs):  # type: ignore[misc]
    """Restores a loader in place, as an item of `ocp.args.Composite`."""

    item: Loader
