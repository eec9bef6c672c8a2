"""What the `meta` folder of a LeRobot dataset says, in versions 2 and 3."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from feedline.catalog.shards import FileInstruction, SplitDict, SplitInfo, is_inside
from feedline.errors import DataLossError
from feedline.features import Image, Tensor
from feedline.features.metadata_files import read_metadata
from feedline.io import gfile
from feedline.io.files import open_file
from feedline.io.files.leftovers import LEROBOT_INFO
from feedline.io.files.seekable import SeekableFile
from feedline.io.files.urls import has_query
from feedline.io.records.parquet import require_pyarrow

_VARIABLE = re.compile(r"\{(\w+)(?::(0\dd))?\}")


def is_lerobot(folder: str) -> bool:
    if has_query(folder):
        return False
    try:
        return gfile.exists(f"{folder}/{LEROBOT_INFO}")
    except PermissionError:  # A store that may not be listed refuses a name that it lacks.
        return False


def read_parquet(path: str, wants: Any = None) -> Any:
    """The columns whose names `wants` accepts, or all."""
    require_pyarrow()
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(SeekableFile(open_file(path)), page_checksum_verification=True)
        return file.read(wants and list(filter(wants, file.schema_arrow.names)), use_threads=False)
    except pa.ArrowException as error:
        raise DataLossError(f"{path} is no readable Parquet file: {error}", path=path) from None


class Episode(NamedTuple):
    number: int
    length: int
    data: str
    videos: dict[str, tuple[str, float]]
    """For each camera, the file and the time in it at which the episode starts."""


class Metadata:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.paths: list[str] = []
        """The files that it was read from."""
        try:
            self._read(json.loads(read_metadata(self._path(LEROBOT_INFO))))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            message = f"{folder}/meta is not LeRobot metadata: {cause}"
            raise DataLossError(message, path=folder) from None

    def _path(self, name: str) -> str:
        self.paths.append(f"{self.folder}/{name}")
        return self.paths[-1]

    def _read(self, info: dict[str, Any]) -> None:
        self.version, self.fps = info["codebase_version"], float(info["fps"])
        if not self.fps > 0:
            raise ValueError(f"its fps is {self.fps}")
        features = info["features"]
        self.features = {key: _connector(each) for key, each in features.items()}
        self.cameras = [key for key, each in features.items() if each["dtype"] == "video"]
        if self.version in ("v2.0", "v2.1"):
            self._read_version_2(info)
        elif self.version == "v3.0":
            self._read_version_3(info)
        else:
            raise ValueError(f"its version is {self.version}, not v2.0, v2.1 or v3.0")
        self.episodes.sort(key=lambda episode: episode.number)
        if len(self.episodes) != info["total_episodes"] or not self.episodes:
            raise ValueError(f"it lists {len(self.episodes)} of {info['total_episodes']} episodes")
        numbers = np.array([episode.number for episode in self.episodes])
        self.places: dict[str, Any] = {}
        """The episodes of each split."""
        spans = info.get("splits") or {}
        if spans.keys() <= {"train"}:  # `lerobot` reads all episodes, however stale this span is.
            spans = {"train": f"0:{numbers[-1] + 1}"}
        for name, span in spans.items():
            start, stop = map(int, span.split(":"))
            self.places[name] = np.flatnonzero((start <= numbers) & (numbers < stop))
        self.splits = SplitDict(
            SplitInfo(name, [FileInstruction(name, 0, len(each), len(each))])
            for name, each in self.places.items()
        )

    def _lines(self, name: str) -> list[Any]:
        lines = read_metadata(self._path(name)).splitlines()
        return [json.loads(line) for line in lines if line.strip()]

    def _read_version_2(self, info: dict[str, Any]) -> None:
        self.tasks = {row["task_index"]: row["task"] for row in self._lines("meta/tasks.jsonl")}
        self.episodes: list[Episode] = []
        for row in self._lines("meta/episodes.jsonl"):
            number = row["episode_index"]
            at = {"episode_index": number, "episode_chunk": number // max(info["chunks_size"], 1)}
            videos = {
                key: (self._named(info["video_path"], video_key=key, **at), 0.0)
                for key in self.cameras
            }
            data = self._named(info["data_path"], **at)
            self.episodes.append(Episode(number, row["length"], data, videos))

    def _read_version_3(self, info: dict[str, Any]) -> None:
        tasks = read_parquet(self._path("meta/tasks.parquet")).to_pydict()
        texts = tasks["task" if "task" in tasks else "__index_level_0__"]
        self.tasks = dict(zip(tasks["task_index"], texts, strict=True))

        def named(template: str, row: dict[str, Any], prefix: str, key: str = "") -> str:
            at = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
            return self._named(template, video_key=key, **at)

        self.episodes = []
        top = f"{self.folder}/meta/episodes"
        chunks = [f"{top}/{name.rstrip('/')}" for name in sorted(gfile.listdir(top))]
        paths = [f"{c}/{n}" for c in chunks if "/chunk-" in c for n in sorted(gfile.listdir(c))]
        for path in [path for path in paths if path.endswith(".parquet")]:
            self.paths.append(path)
            for row in read_parquet(path, lambda name: not name.startswith("stats/")).to_pylist():
                videos = {
                    key: (
                        named(info["video_path"], row, f"videos/{key}", key),
                        float(row[f"videos/{key}/from_timestamp"]),
                    )
                    for key in self.cameras
                }
                data = named(info["data_path"], row, "data")
                self.episodes.append(Episode(row["episode_index"], row["length"], data, videos))

    def _named(self, template: str, **values: Any) -> str:
        """`str.format` would let a template reach into objects, and pad to any size."""
        name = _VARIABLE.sub(lambda found: format(values[found[1]], found[2] or ""), template)
        if not is_inside(name):
            raise ValueError(f"the file {name!r} would lie outside the folder")
        return f"{self.folder}/{name}"


def _connector(feature: dict[str, Any]) -> Any:
    dtype, shape = feature["dtype"], tuple(feature["shape"])
    if dtype in ("image", "video"):
        names = feature.get("names")
        is_named_first = isinstance(names, list) and names[:1] in (["channel"], ["channels"])
        is_first = is_named_first or (shape[0] in (1, 3) and shape[2] > 4)
        height, width, channels = (*shape[1:], shape[0]) if is_first else shape
        return Image(shape=(height, width, 3 if dtype == "video" else channels))
    if dtype == "string":
        return Tensor(shape=(), dtype=bytes)
    return Tensor(shape=() if shape == (1,) else shape, dtype=np.dtype(dtype), encoding="none")
