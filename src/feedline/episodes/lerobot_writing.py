"""Writes an RLDS folder's episodes as a LeRobot folder of version 3."""

import json
import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.episodes.lerobot import TASK
from feedline.episodes.normalizing import is_numbers, statistics_of
from feedline.episodes.opening import open_episodes
from feedline.episodes.source import EPISODE_INDEX, FRAME_INDEX, Episodes, Field, Fields
from feedline.episodes.video import require_av
from feedline.features.decoders import SkipDecoding
from feedline.io.files.leftovers import LEROBOT_INFO
from feedline.io.progress import progress
from feedline.io.records.parquet import require_pyarrow
from feedline.values.arrays import Array

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH, _VIDEO_PATH = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_A_CHUNK, _FILE_MEGABYTES, _SAMPLED_FRAMES = 1000, 100, 100
_NUMBERING = {"timestamp": "float32"} | dict.fromkeys(
    [FRAME_INDEX, EPISODE_INDEX, "index", "task_index"], "int64"
)


def write_lerobot(
    folder: str, split: str, output: str, fps: int, as_video: bool, note: Callable[[str], None]
) -> int:
    """`output` is a local folder. Returns the number of episodes."""
    require_pyarrow()
    episodes = open_episodes(folder, split)
    encoded = open_episodes(folder, split, {"steps": SkipDecoding()})
    writer = _Writer(episodes, encoded.steps, output, fps, as_video, note)
    with progress("Converting", len(episodes.ids), "episodes") as advance:
        while len(writer.rows) < len(episodes.ids):
            writer.write_files(advance)
    writer.write_metadata()
    return len(writer.rows)


def _name(field: Field) -> str:
    path = field.path
    if field.is_image and path[0] == "observation" and path[1:2] != ("images",):
        path = (path[0], "images", *path[1:])
    name = ".".join(path).replace("/", ".")
    return f"own_{name}" if name in (*_NUMBERING, TASK) else name


def _of_first_step(field: Field) -> Field:
    return replace(field, read=lambda episodes, frames: field.read(episodes, 0 * frames))


class _Writer:
    def __init__(
        self,
        episodes: Episodes,
        encoded: Fields,
        output: str,
        fps: int,
        as_video: bool,
        note: Callable[[str], None],
    ) -> None:
        self.episodes, self.encoded, self.output, self.fps = episodes, encoded, output, fps
        self.fields: Fields = {}
        self.features: dict[str, dict[str, Any]] = {}
        self.tasks: dict[str, int] = {}
        self.rows: list[dict[str, Any]] = []
        self.files = self.frames = 0
        steps = [f for key, f in episodes.steps.items() if key not in (EPISODE_INDEX, FRAME_INDEX)]
        own = [_of_first_step(each) for each in episodes.own.values() if each.is_small]
        for field in [*steps, *own]:
            if _name(field) in self.fields:
                raise ValueError(f"two features would both be named {_name(field)!r}")
            if feature := self._feature(field, as_video):
                self.fields[_name(field)], self.features[_name(field)] = field, feature
        kept = list(self.fields.values())
        left = [each.key for each in [*steps, *own] if each not in kept]
        if left := left + [each.key for each in episodes.own.values() if not each.is_small]:
            note(f"left out what LeRobot has no type for: {', '.join(left)}")
        self.cameras = [name for name, each in self.features.items() if each["dtype"] == "video"]
        if self.cameras:
            note("images were encoded as H.264, which loses detail")
        texts = [name for name, each in self.features.items() if each["dtype"] == "string"]
        self.instruction = next((name for name in texts if "instruction" in name), None)
        if self.instruction is None:
            note("no feature is named as an instruction, so every task is empty")

    def _feature(self, field: Field, as_video: bool) -> dict[str, Any] | None:
        spec = field.spec()
        if field.is_image and spec.dtype == np.uint8:
            shape = field.array(np.array([0]), np.array([0])).shape[1:]
            dtype = "video" if as_video and shape[2] == 3 else "image"
            return {"dtype": dtype, "shape": shape, "names": ["height", "width", "channels"]}
        if is_numbers(field) and len(spec.shape) <= 5 and all(spec.shape):
            return {"dtype": spec.dtype.name, "shape": tuple(spec.shape) or (1,), "names": None}
        if field.is_small and spec.dtype is bytes and not spec.shape:
            return {"dtype": "string", "shape": (1,), "names": None}
        return None

    def _path(self, name: str) -> str:
        path = os.path.join(self.output, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def write_files(self, advance: Callable[[int], None]) -> None:
        """Episodes go into one data file and one file for each camera, until any is full."""
        import pyarrow.parquet as pq

        at = dict(
            zip(("chunk_index", "file_index"), divmod(self.files, _FILES_A_CHUNK), strict=True)
        )
        data_path, first_frame = self._path(_DATA_PATH.format(**at)), self.frames
        paths = {key: self._path(_VIDEO_PATH.format(video_key=key, **at)) for key in self.cameras}
        self.files += 1
        with ExitStack() as stack:
            data, videos = None, {}
            for key, path in paths.items():
                videos[key] = _Video(path, self.features[key]["shape"], self.fps)
                stack.callback(videos[key].close)
            while len(self.rows) < len(self.episodes.ids):
                steps = self.episodes.steps_of(np.array([len(self.rows)]))
                table, tasks = self._table(steps)
                data = data or stack.enter_context(pq.ParquetWriter(data_path, table.schema))
                data.write_table(table)
                start, self.frames = self.frames, self.frames + len(table)
                row = {EPISODE_INDEX: len(self.rows), "tasks": tasks, "length": len(table)}
                row |= {"dataset_from_index": start, "dataset_to_index": self.frames}
                row |= {f"data/{name}": number for name, number in at.items()}
                row |= {f"meta/episodes/{name}": 0 for name in at}
                for key, each in videos.items():
                    each.add(self.fields[key].array(*steps))
                    row |= {f"videos/{key}/{name}": number for name, number in at.items()}
                    row[f"videos/{key}/from_timestamp"] = (start - first_frame) / self.fps
                    row[f"videos/{key}/to_timestamp"] = (self.frames - first_frame) / self.fps
                self.rows.append(row)
                advance(1)
                sizes = [os.path.getsize(data_path), *(each.size for each in videos.values())]
                if max(sizes) >= _FILE_MEGABYTES << 20:
                    break

    def _table(self, steps: tuple[Array, Array]) -> tuple[Any, list[str]]:
        import pyarrow as pa

        columns, frames = {}, steps[1]
        for name, field in self.fields.items():
            dtype, shape = self.features[name]["dtype"], self.features[name]["shape"]
            if dtype == "image":
                files = pa.array(self.encoded[field.key].array(*steps), pa.binary())
                parts = [files, pa.nulls(len(frames), pa.string())]
                columns[name] = pa.StructArray.from_arrays(parts, ["bytes", "path"])
            elif dtype == "string":
                try:
                    columns[name] = pa.array([each.decode() for each in field.array(*steps)])
                except UnicodeDecodeError:
                    raise ValueError(f"{field.key!r} is not UTF-8, as LeRobot's text is") from None
            elif dtype != "video":
                column = pa.array(field.array(*steps).ravel())
                for size in () if shape == (1,) else shape[::-1]:
                    splits = np.arange(0, len(column) + 1, size, dtype=np.int32)
                    column = pa.ListArray.from_arrays(splits, column)
                columns[name] = column
        texts = columns[self.instruction].to_pylist() if self.instruction else [""] * len(frames)
        columns |= {
            "timestamp": (frames / self.fps).astype(np.float32),
            FRAME_INDEX: frames,
            EPISODE_INDEX: steps[0],
            "index": self.frames + frames,
            "task_index": [self.tasks.setdefault(text, len(self.tasks)) for text in texts],
        }
        return pa.table(columns), list(dict.fromkeys(texts))

    def _statistics(self, name: str) -> dict[str, Any]:
        field = self.fields[name]
        if not field.is_image:
            figures = statistics_of(self.episodes, field)
            return {key: np.atleast_1d(each).tolist() for key, each in figures.items()}
        lengths = self.episodes.lengths
        rng = np.random.default_rng(0)
        places = rng.choice(len(lengths), _SAMPLED_FRAMES, p=lengths / lengths.sum())
        images = field.array(places, rng.integers(lengths[places]))
        step = math.ceil(max(images.shape[1:3]) / 128)
        pixels = images[:, ::step, ::step].reshape(-1, images.shape[3], 1, 1) / 255
        found = {key: getattr(pixels, key)(0).tolist() for key in ("mean", "std", "min", "max")}
        return {**found, "count": [_SAMPLED_FRAMES]}

    def write_metadata(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        first = _FILE.format(chunk_index=0, file_index=0)
        pq.write_table(
            pa.Table.from_pylist(self.rows), self._path(f"meta/episodes/{first}.parquet")
        )
        # LeRobot reads the tasks with pandas, and takes their text from the index.
        index = {"name": TASK, "field_name": TASK, "pandas_type": "unicode", "numpy_type": "object"}
        layout = {"index_columns": [TASK], "columns": [{**index, "metadata": None}]}
        tasks = {"task_index": list(self.tasks.values()), TASK: list(self.tasks)}
        table = pa.table(tasks, metadata={"pandas": json.dumps(layout)})
        pq.write_table(table, self._path("meta/tasks.parquet"))
        numbering = {k: {"dtype": v, "shape": (1,), "names": None} for k, v in _NUMBERING.items()}
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": len(self.rows),
            "total_frames": self.frames,
            "total_tasks": len(self.tasks),
            "chunks_size": _FILES_A_CHUNK,
            "data_files_size_in_mb": _FILE_MEGABYTES,
            "video_files_size_in_mb": _FILE_MEGABYTES,
            "fps": self.fps,
            "splits": {"train": f"0:{len(self.rows)}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH if self.cameras else None,
            "features": self.features | numbering,
        }
        measured = [name for name, each in self.features.items() if each["dtype"] != "string"]
        statistics = {name: self._statistics(name) for name in measured}
        for name, content in ("meta/stats.json", statistics), (LEROBOT_INFO, info):
            with open(self._path(name), "w") as file:
                json.dump(content, file, indent=4)


class _Video:
    """Every second frame is a key frame, as LeRobot has it, so that any frame is quick to reach."""

    def __init__(self, path: str, shape: tuple[int, ...], fps: int) -> None:
        self.av, self.path, self.shape = require_av(), path, shape
        self.container = self.av.open(path, "w", "mp4")
        self.stream = self.container.add_stream("libx264", fps, {"g": "2", "crf": "18"})
        codec = self.stream.codec_context
        codec.height, codec.width = shape[:2]
        codec.pix_fmt = "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"
        self.frames = self.size = 0

    def add(self, images: Array) -> None:
        if images.shape[1:] != self.shape:
            raise ValueError(f"a video cannot have frames of {self.shape} and {images.shape[1:]}")
        for image in images:
            frame = self.av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, self.frames = self.frames, self.frames + 1
            self._encode(frame)

    def _encode(self, frame: Any) -> None:
        for packet in self.stream.encode(frame):
            self.size += packet.size
            self.container.mux(packet)

    def close(self) -> None:
        with self.container:
            self._encode(None)
