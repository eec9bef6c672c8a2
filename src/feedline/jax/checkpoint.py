"""A loader as an item of an Orbax checkpoint."""

import dataclasses
from typing import Any

import jax
import orbax.checkpoint as ocp  # type: ignore[import-untyped]

from feedline.dataset.loader import SHARED_KEY
from feedline.errors import CheckpointError
from feedline.jax.loader import Loader


class LoaderHandler(ocp.CheckpointHandler):  # type: ignore[misc]
    """One file for all processes if any one's state suits all, and else one each."""

    def save(self, directory: Any, args: "CheckpointSave") -> None:
        ((key, text),) = args.item.state_dict().items()
        if key != SHARED_KEY or jax.process_index() == 0:
            (directory / f"{key}.state").write_text(text)

    def restore(self, directory: Any, args: "CheckpointRestore") -> Loader:
        (key,) = args.item.state_dict()
        path = directory / f"{key}.state"
        if not path.exists():
            saved = ", ".join(sorted(other.stem for other in directory.glob("*.state")))
            raise CheckpointError(
                f"{directory} holds the states {saved}, but process {jax.process_index()} of "
                f"{jax.process_count()} needs {key}"
            )
        args.item.load_state_dict({key: path.read_text()})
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
