"""Writes a LeRobot folder's episodes as an RLDS folder."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline import features
from feedline.catalog.writing import build
from feedline.episodes.lerobot import TASK
from feedline.episodes.lerobot_metadata import Metadata
from feedline.episodes.opening import open_episodes
from feedline.episodes.source import EPISODE_INDEX, FRAME_INDEX, nested
from feedline.features.decoders import SkipDecoding
from feedline.values import columns

_NUMBERING = (EPISODE_INDEX, FRAME_INDEX, "index", "task_index")
_INSTRUCTION = "language_instruction"


def write_rlds(folder: str, split: str | None, output: str, overwrite: bool) -> int:
    """Image files are copied, and a video's frames become PNGs. Returns the number of episodes."""
    meta = Metadata(folder)
    kept = {key: each for key, each in meta.features.items() if key not in _NUMBERING}
    images = [key for key, each in kept.items() if isinstance(each, features.Image)]
    for key, each in kept.items():
        if key not in images:  # It chooses an encoding that is exact.
            kept[key] = features.Tensor(shape=each.shape, dtype=each.dtype)
    kept[TASK] = features.Text()
    groups = {key[:at] for key in kept for at, letter in enumerate(key) if letter == "."}
    # A name cannot be both a value and a group.
    paths = {key: tuple(key.split(".")) if groups.isdisjoint(kept) else (key,) for key in kept}
    if _INSTRUCTION not in kept:
        paths[TASK] = (_INSTRUCTION,)
    flags = {"is_first": np.bool_, "is_last": np.bool_}
    step = flags | nested((paths[key], each) for key, each in kept.items())
    decoders = {key: SkipDecoding() for key in images if key not in meta.cameras}

    def examples(split: str) -> Iterator[dict[str, Any]]:
        episodes = open_episodes(folder, split, decoders)
        for place, number in enumerate(episodes.ids):
            steps = episodes.steps_of(np.array([place]))
            rows = [columns.rows(episodes.steps[key].read(*steps), copies=False) for key in kept]
            items = [
                {"is_first": at == 0, "is_last": at == len(steps[0]) - 1}
                | nested(zip(paths.values(), row, strict=True))
                for at, row in enumerate(zip(*rows, strict=True))
            ]
            yield {"steps": items, "episode_metadata": {EPISODE_INDEX: number}}

    names = [split] if split else [name for name, each in meta.places.items() if len(each)]
    info = build(
        output,
        {"steps": features.Dataset(step), "episode_metadata": {EPISODE_INDEX: np.int64}},
        {name if name in meta.places else "train": examples(name) for name in names},
        metadata={"fps": meta.fps},
        shuffle=False,
        overwrite=overwrite,
    )
    return sum(each.num_examples for each in info.splits.values())
