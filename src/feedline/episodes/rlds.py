"""An RLDS folder as episodes, through an index of its steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.catalog.metadata import DatasetInfo
from feedline.catalog.shards import Shard
from feedline.catalog.splits import SplitArg
from feedline.episodes.data_files import DataFiles
from feedline.episodes.source import (
    EPISODE_INDEX,
    FRAME_INDEX,
    IS_PAD,
    Episodes,
    by_feature,
    decoded_fields,
    numbering,
)
from feedline.episodes.stored import Cell, Form, Place, Stored, write_episode
from feedline.episodes.table import TableWriter, cached_table
from feedline.errors import DataLossError, ParseError
from feedline.features import Dataset, FeaturesDict, Sequence
from feedline.features.decoding import Group, compile_decoding
from feedline.features.layout import Layout
from feedline.features.places import Path
from feedline.features.stages import Lazy
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.records.indexed_files import wrong_length
from feedline.io.records.tfrecord import HEADER_BYTES, TFRecordFormat
from feedline.values import nest

STEPS = "steps"
_SHARDS_AT_ONCE = 8

_Episode = tuple[int, dict[str, Cell]]


def has_steps(features: Any) -> bool:
    steps = features[STEPS] if isinstance(features, FeaturesDict) and STEPS in features else None
    return isinstance(steps, Sequence) and isinstance(steps.feature, FeaturesDict)


def open_rlds(info: DatasetInfo, split: SplitArg, decoders: Any) -> Episodes:
    if not has_steps(info.features):
        raise ValueError(f"{info.data_dir} holds no episodes: it lacks a sequence named {STEPS!r}")
    if info.is_blocked:
        raise ValueError(f"{info.full_name} is blocked by its makers: {info.is_blocked}")
    parts = info.splits.select(split).file_instructions
    if not parts:
        raise ValueError(f"{split} selects no episodes of {info.full_name}")
    # An index covers whole splits, so that all their slices share it.
    paths = {part.filename for part in parts}
    names = {shard.split for shard in info.shards if shard.path in paths}
    shards = [shard for shard in info.shards if shard.split in names and shard.length]
    indexer = _Indexer(info, shards)
    files, layout = indexer.files, repr([indexer.forms, [shard.length for shard in shards]])
    table = cached_table(files.key(layout), indexer.fill, files.path_beside(layout))

    def stored(path: Path) -> Stored:
        return Stored(table, "/".join(path), indexer.forms["/".join(path)], files)

    item, others = _decodings(info.features, decoders)
    steps = decoded_fields(item, lambda path: stored((STEPS, *path)))
    for key in steps.keys() & {EPISODE_INDEX, FRAME_INDEX, IS_PAD}:
        steps[f"own_{key}"] = replace(steps.pop(key), path=(f"own_{key}",))
    lengths = table.whole("lengths")
    ids = np.arange(len(lengths))
    own, beside = decoded_fields(others, stored), files.path_beside(layout)
    steps = dict(sorted(steps.items())) | numbering(ids)
    whole = Episodes(info.data_dir, ids, lengths, steps, own, table.digest, table, beside)
    firsts = np.cumsum([0, *(shard.length for shard in shards)])
    first_of = {shard.path: first for shard, first in zip(shards, firsts, strict=False)}
    places = [first_of[part.filename] + part.skip + np.arange(part.take) for part in parts]
    return whole.chosen(np.concatenate(places))


def _decodings(features: Any, decoders: Any) -> tuple[Group, Group]:
    """That of one step, and that of the episode's other features."""
    features = FeaturesDict({**features, STEPS: Dataset(features[STEPS].feature)})
    whole = compile_decoding(features, by_feature(features, decoders))
    children = dict(whole.children) if isinstance(whole, Group) else {}
    steps = children.pop(STEPS, None)
    if not (isinstance(steps, Lazy) and isinstance(steps.item, Group)):
        raise ValueError("decoders must keep the steps, and be given for their single features")
    return steps.item, Group(children, ())


class _Indexer:
    def __init__(self, info: DatasetInfo, shards: list[Shard]) -> None:
        self.format, self.shards = info.record_format, shards
        self.files = DataFiles(info.data_dir, [shard.path for shard in shards])
        self.layout = Layout(info.features.get_serialized_info(), info.has_given_features)
        infos = {**info.features, STEPS: info.features[STEPS].feature}
        self.forms = {
            "/".join(path): Form.of(each, in_records=True)
            for path, each in sorted(
                nest.flatten_with_paths(FeaturesDict(infos).get_serialized_info()),
                key=lambda pair: pair[0],
            )
        }

    def fill(self, writer: TableWriter) -> None:
        with progress("Indexing steps", self.files.size) as advance:
            for first in range(0, len(self.shards), _SHARDS_AT_ONCE):
                numbers = range(len(self.shards))[first : first + _SHARDS_AT_ONCE]
                for episodes in concurrently(lambda each: self._scan(each, advance), numbers):
                    for length, cells in episodes:
                        write_episode(writer, length, cells)

    def _scan(self, number: int, advance: Callable[[int], None]) -> list[_Episode]:
        file, shard = self.files.files[number], self.shards[number]
        # Only a plain TFRecord file has a record's bytes as they are.
        is_plain = isinstance(self.format, TFRecordFormat)
        is_plain = is_plain and not TFRecordFormat().detect(file.read(0, 32))
        reader = self.format.open(shard.path)
        episodes: list[_Episode] = []
        while block := reader.read_block():
            for record, offset in zip(block.records, block.offsets.tolist(), strict=False):
                place = Place(record, number, offset + HEADER_BYTES) if is_plain else None
                try:
                    episodes.append(self._episode(record, place))
                except ParseError as error:
                    message = f"{shard.path}: record {len(episodes)}: {error}"
                    raise DataLossError(message, path=shard.path, record=len(episodes)) from None
                advance(len(record))
        if len(episodes) != shard.length:
            raise wrong_length(shard.path, len(episodes), shard.length)
        return episodes

    def _episode(self, record: bytes, place: Place | None) -> _Episode:
        leaves = list(nest.flatten_with_paths(self.layout.parse(record)))
        lengths = {len(values) for path, values in leaves if path[0] == STEPS}
        if len(lengths) != 1:
            raise ParseError(f"the features of its steps have the lengths {sorted(lengths)}")
        values = {"/".join(path): each if path[0] == STEPS else [each] for path, each in leaves}
        cells = {key: form.cell(values[key], place, key) for key, form in self.forms.items()}
        return lengths.pop(), cells
