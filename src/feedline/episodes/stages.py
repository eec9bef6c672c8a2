"""The two stages of a dataset of steps: their numbers, and the reading of those that are used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline.engine.block import Address
from feedline.engine.context import Context
from feedline.engine.failures import fatal
from feedline.engine.one_to_one import LIBRARY_WORK, USER_WORK, OneToOne
from feedline.engine.randomness import Seed, fold
from feedline.engine.traits import Traits
from feedline.engine.work import Outcomes, by_halves
from feedline.episodes.opening import open_episodes
from feedline.episodes.source import (
    EPISODE_INDEX,
    FRAME_INDEX,
    IS_PAD,
    Field,
    as_columns,
    matching,
    nested,
)
from feedline.errors import CheckpointError
from feedline.features.places import Path
from feedline.io.files import is_url
from feedline.ops.fetched_ahead import FetchedAhead
from feedline.ops.indexed import Indexed
from feedline.values import columns
from feedline.values.arrays import splits_from_lengths
from feedline.values.batching import batch_spec, stack
from feedline.values.columns import Column, Indices, as_indices
from feedline.values.digest import digest_of
from feedline.values.elements import copied, nbytes
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec

GOAL, EPISODE = "goal", "episode"
_MOST_AHEAD = 128
_NAMING = ("data_dir", "config", "version")


@dataclass(frozen=True)
class Request:
    """The arguments of `steps`, from which another process opens the same data."""

    opening: dict[str, Any]
    keys: list[str] | None = None
    windows: dict[str, list[int]] = field(default_factory=dict)
    episode_keys: list[str] = field(default_factory=list)
    goal: list[str] = field(default_factory=list)
    goal_within: int | None = None


class Steps:
    def __init__(self, request: Request, expected: str | None = None) -> None:
        self.request = request
        self.episodes = episodes = open_episodes(**request.opening)
        if expected not in (None, episodes.fingerprint):
            raise CheckpointError(f"{episodes.folder} has changed since its steps were opened")
        self.bounds = splits_from_lengths(episodes.lengths)
        fields, windows = episodes.steps, request.windows
        self.window_of: dict[str, str] = {}
        for name in windows:
            for key in matching(fields, [name], "windows"):
                if self.window_of.setdefault(key, name) != name:
                    raise ValueError(f"windows has both {self.window_of[key]!r} and {name!r}")
        self.fields = fields
        if request.keys is not None:
            names = [*request.keys, *windows, EPISODE_INDEX, FRAME_INDEX]
            self.fields = matching(fields, names, "keys")
        self.goal = matching(fields, [*request.goal, FRAME_INDEX], "goal") if request.goal else {}
        self.own = matching(episodes.own, request.episode_keys, "episode_keys")
        for name, added in (GOAL, self.goal), (EPISODE, self.own):
            if added and any(each.path[0] == name for each in self.fields.values()):
                raise ValueError(f"the steps have a {name!r} already: leave it out with keys=")
        self.calls_user = any(each.calls_user for _, each in self.used())

    def __reduce__(self) -> tuple[Any, ...]:
        # A name may mean another folder there, or once a later version has been built.
        opening = {k: v for k, v in self.request.opening.items() if k not in _NAMING}
        request = replace(self.request, opening={**opening, "path": self.episodes.folder})
        return Steps, (request, self.episodes.fingerprint)

    def used(self) -> Iterator[tuple[Path, Field]]:
        for prefix, fields in ((), self.fields), ((GOAL,), self.goal), ((EPISODE,), self.own):
            yield from (((*prefix, *each.path), each) for each in fields.values())

    def describe(self) -> str:
        request = self.request
        features = digest_of(sorted((path, each.description) for path, each in self.used()))
        goal = f", goal_within={request.goal_within}" if self.goal else ""
        return f"features={features}, windows={dict(sorted(request.windows.items()))}{goal}"

    def place(self, positions: Indices) -> tuple[Indices, Indices]:
        episodes = self.bounds.searchsorted(positions, "right") - 1
        return episodes, positions - self.bounds[episodes]

    def spec(self) -> Nest:
        windows = self.request.windows
        specs = {path: each.spec() for path, each in self.used()}
        for key, name in self.window_of.items():
            path = self.fields[key].path
            specs[path] = batch_spec(specs[path], len(windows[name]))
        masks = {name: TensorSpec((len(each),), np.bool_) for name, each in windows.items()}
        return {**nested(specs.items()), IS_PAD: masks}

    def read(self, positions: Indices, draws: Indices) -> Column:
        episodes, frames = self.place(positions)
        last = self.episodes.lengths[episodes] - 1
        masks, windows = {}, {}
        for name, offsets in self.request.windows.items():
            wanted = frames[:, None] + np.array(offsets)
            kept = np.minimum(np.maximum(wanted, 0), last[:, None])
            masks[name] = kept != wanted
            windows[name] = np.repeat(episodes, len(offsets)), kept.ravel()
        values = []
        for key, each in self.fields.items():
            if key in self.window_of:
                found = _grouped(each.read(*windows[self.window_of[key]]), len(frames), key)
            else:
                found = each.read(episodes, frames)
            values.append((each.path, found))
        if self.goal:
            room = np.minimum(last - frames, self.request.goal_within or last)
            goals = np.minimum(frames + 1 + draws % np.maximum(room, 1), last)
            values += [((GOAL, *f.path), f.read(episodes, goals)) for f in self.goal.values()]
        values += [((EPISODE, *f.path), f.read(episodes, 0 * frames)) for f in self.own.values()]
        return as_columns({**nested(values), IS_PAD: masks}, len(frames))

    def ahead(self, context: Context) -> Any:
        if context.is_nested:  # The run would keep one for each of thousands of datasets.
            return FetchedAhead()
        return context.run.resource((FetchedAhead, self), FetchedAhead)

    def made(self, tickets: list[int]) -> list["_Made"]:
        rows = np.array([divmod(ticket, 1 << 64) for ticket in tickets], np.int64)
        return list(map(_Made, columns.rows(self.read(rows[:, 1], rows[:, 0]))))


@dataclass
class _Made:
    """A step that was read ahead. Its length is its size, as a record's is."""

    step: Any

    def __len__(self) -> int:
        return nbytes(self.step)


def _tickets(rows: Column) -> list[int]:
    """They include the draw, so that a step made for one pass never serves another's goal."""
    return [draw << 64 | position for position, draw in np.asarray(rows).tolist()]


def _grouped(column: Column, count: int, key: str) -> Column:
    size = len(column) // count
    if type(column) is np.ndarray:
        return column.reshape(count, size, *column.shape[1:])
    rows = columns.rows(column, copies=False)
    try:
        return [stack(rows[start : start + size]) for start in range(0, len(rows), size)]
    except ValueError:
        message = f"{key!r} cannot be in windows, since its shape varies from step to step"
        raise fatal(ValueError(message)) from None


class StepNumbers(Indexed):
    """Each row is a step's position, and the random number that picks its goal."""

    name = "episodes"
    shown = ("length", "data")
    reads_files = True

    def __init__(self, steps: Steps, seed: int | None) -> None:
        super().__init__(seed=Seed(self.name, seed, reshuffles=True) if steps.goal else None)
        self.steps, self.length = steps, int(steps.bounds[-1])
        self.data = steps.episodes.fingerprint

    def values_at(self, context: Context, positions: Sequence[int]) -> Column:
        rows = np.zeros((len(positions), 2), np.int64)
        rows[:, 0] = as_indices(positions)
        if self.seed is not None:
            key = context.key(self.seed)
            rows[:, 1] = [fold(key, position) >> 1 for position in positions]
        return rows

    @property
    def fetches_ahead(self) -> bool:
        """Whole steps are made ahead, so not if a user's decoder would run on them."""
        return is_url(self.steps.episodes.folder) and not self.steps.calls_user

    def room_ahead(self, context: Context) -> int:
        size = self.steps.ahead(context).record_bytes
        return size and min(context.run.buffer_bytes // size, _MOST_AHEAD)

    def fetch_ahead(self, context: Context, positions: list[int]) -> None:
        if room := self.room_ahead(context):
            tickets = _tickets(self.values_at(context, positions[:room]))
            self.steps.ahead(context).start(self.steps.made, tickets, 3 * room)

    def compute_spec(self) -> Nest:
        return TensorSpec((2,), np.int64)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        episodes = self.steps.episodes
        (place,), (frame,) = self.steps.place(as_indices([address]))
        return f"step {frame} of episode {episodes.ids[place]} of {episodes.folder}"


class ReadSteps(OneToOne):
    name = "steps"

    def __init__(self, numbers: StepNumbers) -> None:
        super().__init__(numbers)
        self.steps, self.is_read_ahead = numbers.steps, numbers.fetches_ahead
        self.infers_spec = any(each.infers_spec for _, each in self.steps.used())
        if self.steps.calls_user:
            self.parallel_calls = None

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return USER_WORK if self.steps.calls_user else LIBRARY_WORK

    def describe(self) -> str:
        return f"{self.name}({self.steps.describe()})"

    def compute_spec(self) -> Nest:
        return self.steps.spec()

    def outcomes(self, context: Context, values: Column, as_objects: bool = True) -> Outcomes:
        if not self.is_read_ahead:
            return super().outcomes(context, values, as_objects)
        ahead = self.steps.ahead(context)

        def take(rows: Column) -> Column:
            # A step that is asked for twice needs arrays of its own each time.
            return [copied(each.step) for each in ahead.take(self.steps.made, _tickets(rows))]

        return by_halves(take, values, self.label)

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        rows = np.asarray(values)
        found = self.steps.read(rows[:, 0], rows[:, 1])
        return columns.rows(found) if as_objects else found
