"""What `inspect`, `view` and `index` do for a folder of robot episodes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.catalog.locating import folder_path
from feedline.cli.output import print_facts, print_table, say
from feedline.cli.profile import Profile
from feedline.cli.report.charts import evenly
from feedline.cli.report.scenes import MOST_EPISODES, Scene, episode_scene
from feedline.cli.sources import Source
from feedline.cli.statistics import Numbers
from feedline.cli.values import show_number, show_range
from feedline.episodes.lerobot_metadata import Metadata, is_lerobot
from feedline.episodes.normalizing import is_numbers
from feedline.episodes.opening import open_episodes
from feedline.episodes.rlds import STEPS, has_steps
from feedline.episodes.source import Episodes, Field
from feedline.episodes.table import copy_file
from feedline.errors import FeedlineError
from feedline.io.codecs import encode_png
from feedline.values import nest
from feedline.values.arrays import dtype_name
from feedline.wording import counted

Facts = dict[str, Any]


def lerobot_folder(paths: Sequence[str]) -> str | None:
    try:
        folder = folder_path(paths[0])
        return folder if len(paths) == 1 and is_lerobot(folder) else None
    except (OSError, ValueError):  # It is no folder, and the usual route says what is wrong.
        return None


def open_lerobot_folder(folder: str, split: str | None) -> Episodes:
    return open_episodes(folder, split or "all")


def is_rlds(source: Source) -> bool:
    try:
        return source.info is not None and has_steps(source.info.features)
    except (FeedlineError, OSError):  # The records can be shown without their features.
        return False


def _feature_facts(spec: Any, bounds: Any) -> Facts:
    return {"shape": list(spec.shape), "dtype": dtype_name(spec.dtype), "range": bounds}


def rlds_facts(source: Source, profile: Profile) -> Facts | None:
    """From the records that were sampled, so that no index is needed."""
    if source.info is None or not is_rlds(source):
        return None
    item, seen = source.info.features[STEPS].feature, {each.key: each for each in profile.features}
    stored = dict(nest.flatten_with_paths(item.get_tensor_info()))
    step, lengths = {}, None
    for path, spec in sorted(stored.items(), key=lambda pair: pair[0]):
        feature = seen.get("/".join((STEPS, *path)))
        numbers = feature.column.statistics if feature and feature.column else None
        bounds = numbers.bounds if isinstance(numbers, Numbers) else None
        step["/".join(path)] = _feature_facts(spec, bounds)
        if feature and feature.summary.lengths and None not in spec.shape and not lengths:
            is_listed = isinstance(numbers, Numbers) or spec.dtype is bytes
            size = math.prod(spec.shape) if is_listed else 1
            if size and not spec.sequence_rank:
                lengths = [count // size for count in feature.summary.lengths]
    return {"lengths": lengths, "step": step}


def lerobot_facts(episodes: Episodes) -> Facts:
    def bounds(field: Field) -> Any:
        if not (field.is_small and is_numbers(field)):
            return None
        parts = (field.array(*episodes.steps_of(places)) for places in episodes.groups())
        ends = np.array([(part.min(), part.max()) for part in parts if part.size])
        return [ends.min(), ends.max()] if len(ends) else None

    meta = Metadata(episodes.folder)
    return {
        "format": f"LeRobot {meta.version}",
        "fps": meta.fps,
        "splits": {name: len(places) for name, places in meta.places.items()},
        "episodes": len(episodes.lengths),
        "steps": int(episodes.lengths.sum()),
        "lengths": [int(episodes.lengths.min()), int(episodes.lengths.max())],
        "step": {key: _feature_facts(f.spec(), bounds(f)) for key, f in episodes.steps.items()},
    }


def headline(facts: Facts) -> dict[str, str | None]:
    lengths = facts["lengths"] and f"{show_range(facts['lengths'])} steps"
    if "format" not in facts:
        return {"Episode length": lengths}
    return {
        "Format": f"{facts['format']}, {facts['fps']:g} steps a second",
        "Splits": ", ".join(f"{name} {count:,}" for name, count in facts["splits"].items()),
        "Episodes": f"{facts['episodes']:,}, with {counted(facts['steps'], 'step')}",
        "Episode length": lengths,
    }


def step_rows(facts: Facts) -> list[list[str]]:
    """The titles, and a row for each feature."""
    rows = [
        [key, f["dtype"], str(f["shape"]), " to ".join(map(show_number, f["range"] or ()))]
        for key, f in facts["step"].items()
    ]
    return [["In each step", "Type", "Shape", "Range"], *rows]


def print_episodes(facts: Facts) -> None:
    if any(headline(facts).values()):
        print_facts(headline(facts))
        say()
    titles, *rows = step_rows(facts)
    print_table(titles, rows)


def scenes_of(episodes: Episodes) -> list[Scene]:
    def scene(place: int) -> Scene:
        steps = episodes.steps_of(np.array([place]))

        def frames(field: Field) -> Any:
            return lambda frame: encode_png(field.array(steps[0][:1], np.array([frame]))[0])

        cameras = {key: frames(each) for key, each in episodes.steps.items() if each.is_image}
        arrays = {key: f.array(*steps).ravel() for key, f in episodes.steps.items() if f.is_small}
        return episode_scene(f"episode {episodes.ids[place]:,}", len(steps[0]), cameras, arrays)

    return list(map(scene, evenly(len(episodes.ids), MOST_EPISODES)))


def index_steps(folder: str, splits: Sequence[str], beside: bool) -> int:
    """Returns the number of steps."""
    count = 0
    for split in splits:
        episodes = open_episodes(folder, split)
        count += int(episodes.lengths.sum())
        if beside:
            copy_file(episodes.index.path, episodes.index_beside)
    return count
