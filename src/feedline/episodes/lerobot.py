"""A LeRobot folder as episodes, through an index of its steps and of its videos' packets."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from feedline.catalog.splits import SplitArg
from feedline.episodes import video
from feedline.episodes.data_files import DataFiles
from feedline.episodes.lerobot_metadata import Episode, Metadata, read_parquet
from feedline.episodes.source import (
    EPISODE_INDEX,
    FRAME_INDEX,
    Episodes,
    Field,
    by_feature,
    decoded_fields,
    numbering,
)
from feedline.episodes.stored import Form, Stored, write_episode
from feedline.episodes.table import TableWriter, cached_table
from feedline.errors import DataLossError
from feedline.features import FeaturesDict, Text
from feedline.features.decoding import Group, compile_decoding
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.values.arrays import Array
from feedline.values.columns import Indices

TASK = "task"
_PACKET_PAIR = Form("dense", np.dtype(np.int64), (2,))
_EPISODES_AT_ONCE = 8
_TOLERANCE = 0.25
"""How far a frame may be from its step's timestamp, as a share of the time between frames."""


def open_lerobot(folder: str, split: SplitArg, decoders: Any) -> Episodes:
    meta = Metadata(folder)
    parts = meta.splits.select(split).file_instructions
    if not parts:
        raise ValueError(f"{split} selects no episodes of {folder}")
    indexer = _Indexer(meta)
    files, layout = indexer.files, repr(indexer.forms)
    table = cached_table(files.key(layout), indexer.fill, files.path_beside(layout))

    def stored(path: tuple[str, ...]) -> Stored:
        return Stored(table, path[0], indexer.forms[path[0]])

    def camera(key: str) -> Field:
        packets, shape = stored((key,)), meta.features[key].shape

        def read(episodes: Indices, frames: Indices) -> Array:
            return video.read_frames(table, files, packets.take(episodes, frames), shape)

        return replace(Field.plain((key,), read, shape, np.uint8), is_small=False, is_image=True)

    if isinstance(decoders, dict) and (videos := sorted(decoders.keys() & meta.cameras)):
        raise ValueError(f"{videos} are videos, whose frames have no stored form for a decoder")
    features = FeaturesDict(indexer.features)
    decoding = compile_decoding(features, by_feature(features, decoders))
    if not isinstance(decoding, Group):
        raise ValueError("decoders must be given for single features")
    ids = np.array([episode.number for episode in meta.episodes], np.int64)
    steps = decoded_fields(decoding, stored) | {key: camera(key) for key in meta.cameras}
    lengths, beside = table.whole("lengths"), files.path_beside(layout)
    tasks = decoded_fields(compile_decoding(features, None), stored)[TASK]
    steps = dict(sorted(steps.items())) | numbering(ids)
    whole = Episodes(folder, ids, lengths, steps, {TASK: tasks}, table.digest, table, beside)
    places = [meta.places[part.filename][part.skip :][: part.take] for part in parts]
    return whole.chosen(np.concatenate(places))


class _Indexer:
    def __init__(self, meta: Metadata) -> None:
        self.meta = meta
        skipped = {*meta.cameras, EPISODE_INDEX, FRAME_INDEX}
        self.features = {key: each for key, each in meta.features.items() if key not in skipped}
        self.features[TASK] = Text()
        self.forms = {k: Form.of(each.get_serialized_info()) for k, each in self.features.items()}
        self.forms |= dict.fromkeys(meta.cameras, _PACKET_PAIR)
        videos = [path for each in meta.episodes for path, _ in each.videos.values()]
        paths = list(dict.fromkeys([*videos, *(each.data for each in meta.episodes), *meta.paths]))
        self.numbers = {path: number for number, path in enumerate(paths)}
        self.files = DataFiles(meta.folder, paths)
        self.open_videos: dict[str, tuple[video.Packets, int]] = {}
        """The packets of the files in use, and the row of the first."""

    def fill(self, writer: TableWriter) -> None:
        writer.facts[video.CODECS] = []
        with progress("Indexing steps", len(self.meta.episodes), "episodes") as advance:
            runs = [list(run) for _, run in groupby(self.meta.episodes, lambda each: each.data)]
            # Version 2 has files for each episode, and version 3 large ones.
            step = _EPISODES_AT_ONCE if len(runs) == len(self.meta.episodes) else 1
            for first in range(0, len(runs), step):
                group = runs[first : first + step]
                tables = concurrently(self._columns, [run[0].data for run in group])
                self._open_videos(writer, [episode for run in group for episode in run])
                for run, columns in zip(group, tables, strict=True):
                    self._write(writer, run, columns, advance)

    def _open_videos(self, writer: TableWriter, episodes: list[Episode]) -> None:
        paths = dict.fromkeys(path for each in episodes for path, _ in each.videos.values())
        self.open_videos = {path: each for path, each in self.open_videos.items() if path in paths}
        new = [self.files.files[self.numbers[p]] for p in paths if p not in self.open_videos]
        codecs = writer.facts[video.CODECS]
        for packets in concurrently(video.Packets.of, new, _EPISODES_AT_ONCE):
            if packets.codec not in codecs:
                codecs.append(packets.codec)
            shared = [self.numbers[packets.path], codecs.index(packets.codec)]
            rows = np.hstack([packets.spans, np.tile(shared, (len(packets.spans), 1))])
            self.open_videos[packets.path] = packets, writer.append(video.PACKETS, rows)

    def _columns(self, path: str) -> dict[str, Array]:
        table, columns = read_parquet(path), {}
        whole = Form("dense", np.dtype(np.int64), ())
        forms = {key: self.forms[key] for key in self.features if key != TASK}
        for key, form in (forms | {EPISODE_INDEX: whole, FRAME_INDEX: whole}).items():
            try:
                columns[key] = _values(table[key].combine_chunks(), form)
            except (KeyError, ValueError, TypeError) as error:
                message = f"{path}: the column {key!r} is not as meta/info.json says: {error}"
                raise DataLossError(message, path=path) from None
        return columns

    def _write(
        self,
        writer: TableWriter,
        episodes: list[Episode],
        columns: dict[str, Array],
        advance: Callable[[int], None],
    ) -> None:
        order = np.lexsort((columns[FRAME_INDEX], columns[EPISODE_INDEX]))
        numbers = columns[EPISODE_INDEX][order]
        for episode in episodes:
            rows = order[slice(*np.searchsorted(numbers, [episode.number, episode.number + 1]))]
            values: dict[str, Any] = {key: column[rows] for key, column in columns.items()}
            place = f"{episode.data}: episode {episode.number}"
            if len(rows) != episode.length or (values[FRAME_INDEX] != range(len(rows))).any():
                message = f"{place} does not have the frames 0 to {episode.length - 1}"
                raise DataLossError(message, path=episode.data)
            try:
                values[TASK] = [self.meta.tasks[n].encode() for n in values["task_index"].tolist()]
                times = values["timestamp"].astype(np.float64)
            except KeyError as error:
                message = f"{place} needs the task or column {error}, which is not listed"
                raise DataLossError(message, path=episode.data) from None
            for key, (path, start) in episode.videos.items():
                packets, first = self.open_videos[path]
                values[key] = first + packets.needed_for(start + times, _TOLERANCE / self.meta.fps)
            cells = {key: form.cell(values[key]) for key, form in self.forms.items()}
            write_episode(writer, episode.length, cells)
            advance(1)


def _values(column: Any, form: Form) -> Array:
    import pyarrow as pa

    count = len(column)
    if pa.types.is_struct(column.type):
        column = column.field("bytes")
    for size in (*form.shape, 1, 1):
        column = getattr(column, "storage", column)
        if column.null_count:
            raise ValueError("it has missing values")
        if hasattr(column, "value_lengths"):
            if (column.value_lengths().to_numpy() != size).any():
                raise ValueError(f"not every value has the shape {form.shape}")
            column = column.flatten()
    if form.kind == "bytes":
        values = column.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    else:
        values = column.to_numpy(zero_copy_only=False).astype(form.dtype, casting="same_kind")
    return np.reshape(values, (count, *form.shape))
