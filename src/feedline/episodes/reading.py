"""`steps`: a folder of episodes as an indexed dataset of single steps."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from feedline.catalog.splits import SplitArg
from feedline.dataset.dataset import Dataset
from feedline.engine import arguments
from feedline.engine.handle import dataset_of
from feedline.episodes.opening import Function
from feedline.episodes.stages import ReadSteps, Request, StepNumbers, Steps
from feedline.io.files import PathArg


def steps(
    path: PathArg,
    split: SplitArg = "train",
    *,
    keys: Iterable[str] | None = None,
    windows: Mapping[str, Iterable[int]] | None = None,
    decoders: Any = None,
    where: Function | None = None,
    transform: Function | None = None,
    transform_key: str | None = None,
    episode_keys: Iterable[str] = (),
    goal: Iterable[str] = (),
    goal_within: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> Dataset:
    """The steps of an RLDS or LeRobot folder, end to end, each read by itself.

    An element is the step's features, `episode_index`, `frame_index` and `is_pad`. A key is a path
    such as "observation/image", or that of a group. A key in `windows` gets a leading axis of those
    offsets; one past an end repeats the edge step, and is True in `is_pad[key]`. `where` chooses
    episodes by their own fields, and `episode_keys` joins some of those under "episode".
    `transform` changes each episode's small columns, once. The keys in `goal` are joined under
    "goal" from a random later step, at most `goal_within` ahead. The options are those of `info`.
    """
    offsets = {key: _offsets(key, each) for key, each in (windows or {}).items()}
    if goal_within is not None:
        goal_within = arguments.integer("goal_within", goal_within, at_least=1)
    opening = {"path": path, "split": split, "decoders": decoders, "where": where}
    opening |= {"transform": transform, "transform_key": transform_key, **options}
    chosen = None if keys is None else _names(keys)
    request = Request(opening, chosen, offsets, _names(episode_keys), _names(goal), goal_within)
    dataset: Dataset = dataset_of(ReadSteps(StepNumbers(Steps(request), seed)))
    return dataset


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _offsets(key: str, offsets: Iterable[int]) -> list[int]:
    try:
        numbers = list(map(operator.index, offsets))
    except TypeError:
        raise TypeError(f"windows[{key!r}] must list whole steps, not {offsets!r}") from None
    if not numbers:
        raise ValueError(f"windows[{key!r}] has no offsets")
    return numbers
