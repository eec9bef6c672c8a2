"""A loader's state in a checkpoint folder. Each rank writes a file, so that none waits."""

import json
import os
from pathlib import Path
from typing import Any

from feedline.errors import CheckpointError
from feedline.io.files import atomic_write
from feedline.machine.ranks import torch_ranks

Folder = str | os.PathLike[str]


def _saved_files(folder: Folder, number: int) -> list[Path]:
    return sorted(Path(folder).glob(f"feedline_{number}_rank_*_of_*.json"))


def has_state(folder: Folder, number: int) -> bool:
    return bool(_saved_files(folder, number))


def save_state(loader: Any, folder: Folder, number: int) -> None:
    """`number` tells the loaders of one checkpoint apart."""
    rank, size = torch_ranks()
    for path in _saved_files(folder, number):
        if not path.name.endswith(f"_of_{size}.json"):  # An earlier run saved into this folder.
            path.unlink(missing_ok=True)
    with atomic_write(Path(folder, f"feedline_{number}_rank_{rank}_of_{size}.json")) as file:
        file.write(json.dumps(loader.state_dict()).encode())


def load_state(loader: Any, folder: Folder, number: int, remedy: str) -> None:
    states = []
    for path in _saved_files(folder, number):
        try:
            states.append(json.loads(path.read_bytes()))
        except ValueError as error:
            raise CheckpointError(f"{path} is damaged: {error}") from error
    if not states:
        raise CheckpointError(
            f"{folder} holds no state of this feedline loader. To start its data anew, {remedy}"
        )
    loader.load_state_dict(states)
