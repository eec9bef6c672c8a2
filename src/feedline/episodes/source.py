"""Episodes as fields that are read by episode and step, whatever the format of their folder."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline.episodes.stored import Stored
from feedline.episodes.table import Table
from feedline.features import Encoding, FeaturesDict, Tensor
from feedline.features.decoders import SkipDecoding
from feedline.features.decoding import Decoding, Group, Leaf
from feedline.features.places import Path
from feedline.values import columns, nest
from feedline.values.arrays import concatenated_ranges, storage_dtype
from feedline.values.batching import stack
from feedline.values.columns import Column, Columns, Indices
from feedline.values.digest import digest_of
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec

EPISODE_INDEX, FRAME_INDEX, IS_PAD = "episode_index", "frame_index", "is_pad"
_MOST_SMALL_VALUES = 1024
_STEPS_AT_ONCE = 4096

Read = Callable[[Indices, Indices], Column]


@dataclass(frozen=True)
class Field:
    path: Path
    read: Read
    spec: Callable[[], Nest]
    description: str
    is_small: bool = False
    """Whether it is text or a few numbers, so that reading whole episodes of it is cheap."""
    is_image: bool = False
    calls_user: bool = False
    infers_spec: bool = False

    @classmethod
    def plain(cls, path: Path, read: Read, shape: Any, dtype: Any) -> "Field":
        spec = TensorSpec(shape, dtype)
        return cls(path, read, lambda: spec, f"{dtype}{list(shape)}", is_small=True)

    @property
    def key(self) -> str:
        return "/".join(self.path)

    def array(self, episodes: Indices, frames: Indices) -> Any:
        """The values, stacked."""
        if not len(episodes):
            spec = self.spec()
            return np.empty((0, *spec.shape), storage_dtype(spec.dtype))
        found = self.read(episodes, frames)
        return found if type(found) is np.ndarray else stack(columns.rows(found))

    def of_episodes(self, places: Indices) -> "Field":
        return replace(self, read=lambda episodes, frames: self.read(places[episodes], frames))


Fields = dict[str, Field]


@dataclass(frozen=True)
class Episodes:
    folder: str
    ids: Indices
    lengths: Indices
    steps: Fields
    own: Fields
    """The fields of which an episode has one value."""
    fingerprint: str
    """Of the content, wherever it lies."""
    index: Table
    index_beside: str
    """Where a copy of the index is looked for."""

    def chosen(self, places: Indices) -> "Episodes":
        return replace(
            self,
            ids=self.ids[places],
            lengths=self.lengths[places],
            steps={key: field.of_episodes(places) for key, field in self.steps.items()},
            own={key: field.of_episodes(places) for key, field in self.own.items()},
            fingerprint=digest_of((self.fingerprint, places)),
        )

    def steps_of(self, places: Indices) -> tuple[Indices, Indices]:
        """The episode and the frame of every step of these episodes."""
        lengths = self.lengths[places]
        return np.repeat(places, lengths), concatenated_ranges(np.zeros_like(lengths), lengths)

    def groups(self) -> Iterator[Indices]:
        """All episodes, as many at a time as are worth one read."""
        numbers = np.cumsum(self.lengths) // _STEPS_AT_ONCE
        return iter(np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1))


def numbering(ids: Indices) -> Fields:
    reads: dict[str, Read] = {
        EPISODE_INDEX: lambda episodes, _: ids[episodes],
        FRAME_INDEX: lambda _, frames: frames.copy(),
    }
    return {key: Field.plain((key,), read, (), np.int64) for key, read in reads.items()}


def matching(fields: Fields, names: Iterable[str], argument: str) -> Fields:
    """The fields that have one of the names, or lie in a group that has."""
    found: Fields = {}
    for name in [names] if isinstance(names, str) else names:
        part = {key: each for key, each in fields.items() if f"{key}/".startswith(f"{name}/")}
        if not part:
            raise ValueError(f"{argument} names {name!r}, which is none of {sorted(fields)}")
        found |= part
    return found


def nested(values: Iterable[tuple[Path, Any]]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for path, value in values:
        group = root
        for name in path[:-1]:
            group = group.setdefault(name, {})
            if type(group) is not dict:
                break
        if type(group) is not dict or path[-1] in group:
            raise ValueError(f"two features would both be at {'/'.join(path)!r}")
        group[path[-1]] = value
    return root


def as_columns(tree: Any, count: int) -> Column:
    if type(tree) is not dict:
        return tree
    return Columns(dict.fromkeys(tree), [as_columns(each, count) for each in tree.values()], count)


def by_feature(feature: Any, decoders: Any) -> Any:
    """The same decoders, with a `SkipDecoding` of a group given for each of its features."""
    group = getattr(feature, "feature", feature)
    if not isinstance(group, FeaturesDict):
        return decoders
    if type(decoders) is SkipDecoding:
        decoders = dict.fromkeys(group, decoders)
    if not isinstance(decoders, dict):
        return decoders
    return {k: by_feature(group[k], each) if k in group else each for k, each in decoders.items()}


def decoded_fields(decoding: Decoding, stored: Callable[[Path], Stored], path: Path = ()) -> Fields:
    """A field for each feature. `stored` finds the values that lie at a path."""
    if isinstance(decoding, Group):
        parts = [decoded_fields(v, stored, (*path, k)) for k, v in decoding.children.items()]
        return {key: field for part in parts for key, field in part.items()}
    sources = [stored((*path, *inner)) for inner, _ in nest.flatten_with_paths(decoding.stored)]
    feature: Any = getattr(decoding, "feature", None)
    is_plain = isinstance(decoding, Leaf) and not (decoding.calls_user or decoding.lengths)
    is_tensor = is_plain and isinstance(feature, Tensor) and not feature.optional
    is_fixed = is_tensor and None not in feature.shape
    is_ready = is_fixed and feature.encoding is Encoding.NONE

    def read(episodes: Indices, frames: Indices) -> Column:
        parts = iter([source.take(episodes, frames) for source in sources])
        if is_ready:
            return next(parts)
        found = nest.map_structure(lambda _: next(parts), decoding.stored)
        return decoding.column(found, len(episodes))

    field = Field(
        path,
        read,
        decoding.spec,
        decoding.describe(),
        is_small=is_fixed and math.prod(feature.shape) <= _MOST_SMALL_VALUES,
        is_image=is_plain and hasattr(feature, "encoding_format") and len(feature.shape) == 3,
        calls_user=decoding.calls_user,
        infers_spec=decoding.infers_spec,
    )
    return {field.key: field}
