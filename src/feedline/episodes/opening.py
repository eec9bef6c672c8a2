"""The episodes of a folder that a predicate chooses, as a function has changed them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from feedline.backports import add_note
from feedline.catalog.locating import folder_path
from feedline.catalog.reading import info
from feedline.catalog.splits import SplitArg
from feedline.episodes.lerobot import open_lerobot
from feedline.episodes.lerobot_metadata import is_lerobot
from feedline.episodes.rlds import open_rlds
from feedline.episodes.source import (
    EPISODE_INDEX,
    FRAME_INDEX,
    IS_PAD,
    Episodes,
    Field,
    Fields,
    as_columns,
    nested,
)
from feedline.episodes.stored import Form, Stored, write_episode
from feedline.episodes.table import Table, TableWriter, cached_table
from feedline.features.tensor_info import TensorInfo, checked_array
from feedline.fingerprints import sources
from feedline.fingerprints.reads import Reads
from feedline.fingerprints.values import UnknownValueError
from feedline.io.files import PathArg, as_path
from feedline.io.progress import progress
from feedline.ops.cache_key import PlanDigests
from feedline.values import columns, nest
from feedline.values.arrays import Array
from feedline.values.digest import digest_of

Function = Callable[[dict[str, Any]], Any]


def open_episodes(
    path: PathArg,
    split: SplitArg,
    decoders: Any = None,
    where: Function | None = None,
    transform: Function | None = None,
    transform_key: str | None = None,
    **options: Any,
) -> Episodes:
    if not options and is_lerobot(folder_path(path)):
        episodes = open_lerobot(folder_path(path), split, decoders)
    else:
        episodes = open_rlds(info(path, **options), split, decoders)
    episodes = episodes.chosen(np.flatnonzero(episodes.lengths))
    if where is not None:
        episodes = episodes.chosen(np.flatnonzero(_verdicts(episodes, where)))
    if not len(episodes.ids):
        raise ValueError(f"no episode with steps is left of {split} in {episodes.folder}")
    return episodes if transform is None else _transformed(episodes, transform, transform_key)


def _verdicts(episodes: Episodes, where: Function) -> list[bool]:
    verdicts: list[bool] = []
    for first in range(0, len(episodes.ids), 1024):
        places = np.arange(first, min(first + 1024, len(episodes.ids)))
        small = [field for field in episodes.own.values() if field.is_small]
        own = nested((field.path, field.read(places, 0 * places)) for field in small)
        added = {EPISODE_INDEX: episodes.ids[places], "length": episodes.lengths[places]}
        own = {f"own_{name}" if name in added else name: each for name, each in own.items()}
        verdicts += [bool(where(row)) for row in columns.rows(as_columns(added | own, len(places)))]
    return verdicts


def _identity(function: Function, given: str | None) -> list[str]:
    """Its code, the values that it uses, and the versions of the files that it names."""
    digests = PlanDigests(is_lenient=given is not None)
    try:
        code = digests.of(function).hex()
    except (UnknownValueError, RecursionError) as error:
        raise TypeError(
            f"transform cannot be cached, since feedline cannot fingerprint {error}: pass "
            "transform_key= with a text that you change whenever that would give other steps"
        ) from None
    paths = sorted({*digests.named, *map(as_path, digests.mentioned)})
    return [code, repr(given), *sources.versions_of(paths)]


def _transformed(episodes: Episodes, function: Function, given: str | None) -> Episodes:
    small = {key: field for key, field in episodes.steps.items() if field.is_small}
    described = [f"{key} {field.description}" for key, field in small.items()]
    key = ["transform", episodes.fingerprint, *described, *_identity(function, given)]

    def fill(writer: TableWriter) -> None:
        reads = Reads(watches_files=True)
        _fill(writer, episodes, small, partial(reads.run, function))
        writer.facts["sources"] = None if reads.has_gap else sources.record(reads, [], 0)

    def is_current(table: Table) -> bool:
        """Whether the files that the function opened still hold the same."""
        opened = table.facts["sources"]
        return bool(opened and sources.check(opened, [], trusts_unnamed=given is not None))

    table = cached_table(key, fill, is_current=is_current)
    steps: Fields = {}
    for path, shape, dtype in table.facts["columns"]:
        name, form = "/".join(path), Form.of(TensorInfo(shape, dtype))
        steps[name] = Field.plain(path, Stored(table, name, form).take, shape, dtype)
    origin = steps[FRAME_INDEX].read

    def of_kept_steps(field: Field) -> Field:
        return replace(field, read=lambda places, at: field.read(places, origin(places, at)))

    steps |= {key: of_kept_steps(each) for key, each in episodes.steps.items() if key not in small}
    steps.setdefault(EPISODE_INDEX, small[EPISODE_INDEX])
    fingerprint = digest_of((episodes.fingerprint, table.digest, sorted(steps)))
    changed = replace(
        episodes, lengths=table.whole("lengths"), steps=steps, fingerprint=fingerprint
    )
    return changed.chosen(np.flatnonzero(changed.lengths))


def _fill(writer: TableWriter, episodes: Episodes, small: Fields, function: Function) -> None:
    types: dict[tuple[str, ...], TensorInfo] = {}
    taken = {IS_PAD, *(episodes.steps.keys() - small.keys())}
    with progress("Transforming episodes", len(episodes.ids), "episodes") as advance:
        results: list[dict[tuple[str, ...], Array]] = []
        for places in episodes.groups():
            steps = episodes.steps_of(places)
            arrays = [(field.path, field.array(*steps)) for field in small.values()]
            ends = np.cumsum(episodes.lengths[places]).tolist()
            for place, start, end in zip(places, [0, *ends], ends, strict=False):
                try:
                    result = function(nested((path, each[start:end]) for path, each in arrays))
                    results.append(_checked(result, end - start, types, taken))
                except Exception as error:
                    add_note(error, f"in episode {episodes.ids[place]} of {episodes.folder}")
                    raise
                # Episodes that lose all their steps wait until another has shown the types.
                while types and results:
                    _write(writer, results.pop(0), types)
                advance(1)
    if not types:
        raise ValueError(f"transform leaves no step of {episodes.folder}")
    writer.facts["columns"] = [(path, each.shape, each.dtype) for path, each in types.items()]


def _write(writer: TableWriter, result: Any, types: dict[tuple[str, ...], TensorInfo]) -> None:
    cells = {"/".join(at): Form.of(each).cell(result.get(at, [])) for at, each in types.items()}
    write_episode(writer, len(result.get((FRAME_INDEX,), ())), cells)


def _checked(
    result: Any, length: int, types: dict[tuple[str, ...], TensorInfo], taken: set[str]
) -> dict[tuple[str, ...], Array]:
    """The result's columns, or none if it has no steps. The first to have any sets `types`."""
    if not isinstance(result, Mapping) or FRAME_INDEX not in result:
        raise ValueError(f"transform must return a dict that has {FRAME_INDEX!r}, as it was given")
    frames = np.asarray(result[FRAME_INDEX])
    if not frames.size:
        return {}
    is_valid = frames.ndim == 1 and frames.dtype.kind in "iu"
    if not is_valid or frames.min() < 0 or frames.max() >= length:
        raise ValueError(f"transform must return a {FRAME_INDEX} of steps from 0 to {length - 1}")
    arrays, found = {}, {}
    for path, value in nest.flatten_with_paths({**result, FRAME_INDEX: frames.astype(np.int64)}):
        array = np.asarray(value)
        if not all(isinstance(name, str) for name in path) or "/".join(path) in taken:
            raise ValueError(f"transform cannot return a feature at {path}")
        if array.shape[:1] != frames.shape:
            raise ValueError(
                f"transform returned {'/'.join(path)!r} with shape {array.shape}, but "
                f"{len(frames)} values of {FRAME_INDEX}: keep the same steps of every column"
            )
        if array.dtype.kind in "OSU":
            array = checked_array(array, array.shape, bytes)
        arrays[path], found[path] = array, TensorInfo(array.shape[1:], array.dtype)
    if not types:
        types.update(found)
    if unlike := [path for path in {*found, *types} if found.get(path) != types.get(path)]:
        path = min(unlike)
        raise ValueError(
            f"transform returned {'/'.join(path)!r} as {found.get(path)}, but for an earlier "
            f"episode as {types.get(path)}"
        )
    return arrays
