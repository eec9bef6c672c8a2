"""The files of a saved dataset: TFRecord frames, one for each tensor of each element."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import msgpack
import numpy as np

from feedline import limits
from feedline._native import records as native
from feedline.errors import DataLossError, ParseError
from feedline.io import gfile
from feedline.io.files import expand_paths, open_file
from feedline.io.records.base import Flaw, Span
from feedline.io.records.element_format import ElementFormat
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split
from feedline.io.records.tfrecord import FRAME_BYTES, TFRecordFormat, frame_end
from feedline.io.tf_saved import structure
from feedline.values.nest import Nest

T = TypeVar("T")

METADATA_FILE = "snapshot.metadata"

_FRAMES = TFRecordFormat()


@dataclass(frozen=True)
class SavedFormat(ElementFormat):
    """A record is the msgpack list of an element's tensors."""

    stored_spec: bytes
    width: int
    """The tensors of each element."""
    compression_type = None
    checks_spans = True

    def describe(self) -> str:
        return f"tf.data elements of {self.width} tensors"

    @property
    def spec(self) -> Nest:
        return structure.public_spec(structure.spec_in(self.stored_spec))

    def detect(self, head: bytes) -> str:
        return _FRAMES.detect(head)

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        frames: list[bytes] = []
        ends, width = [offset], self.width
        while len(frames) < width:
            try:
                more = _FRAMES.split(stream, ends[-1], size, min(max_records, 1 << 20) * width)
            except Flaw as flaw:
                raise self._lost(flaw, stream, width - len(frames) - 1) from None
            if more is None:
                if frames:
                    raise Flaw(f"the file is cut short, {len(frames)} tensors into an element")
                return None
            frames += more.records
            ends += more.offsets[1:].tolist()
        count = min(len(frames) // width, max_records)
        records = [msgpack.packb(frames[n * width : (n + 1) * width]) for n in range(count)]
        return Split(records, np.array(ends[: count * width + 1 : width], np.int64))

    def _lost(self, flaw: Flaw, stream: Stream, left: int) -> Flaw:
        """The damage of one tensor, as that of its element, which has `left` more."""
        end = flaw.next_offset
        for _ in range(left):
            end = end and frame_end(stream, end)
        return Flaw(flaw.cause, end)

    def unwrap(self, span: bytes, offset: int) -> bytes:
        frames, _ = native.split_frames(span, offset, len(span), self.width)
        if len(frames) != self.width or sum(map(len, frames)) + FRAME_BYTES * self.width != len(
            span
        ):
            raise Flaw("a checksum is wrong", offset + len(span))
        record: bytes = msgpack.packb(frames)
        return record

    def element(self, record: bytes) -> Nest:
        spec = structure.spec_in(self.stored_spec)
        return structure.element_of(spec, iter(msgpack.unpackb(record)))


class SavedFolder(NamedTuple):
    format: SavedFormat
    shards: list[list[Span]]
    """The files of each."""
    length: int


def is_saved_folder(folder: str) -> bool:
    return gfile.exists(gfile.join(folder, METADATA_FILE))


def read_folder(folder: str) -> SavedFolder:
    metadata = _read(folder, METADATA_FILE, lambda data: structure.parsed("Metadata", data))
    if metadata.version != 2 or not re.fullmatch(r"\w+", metadata.run_id):
        raise _damaged(folder, f"{METADATA_FILE} is not of version 2 of tf.data.Dataset.save")
    if not metadata.is_finished:
        raise _damaged(folder, "the job that saves it has not finished")
    stored, spec = _read(folder, "dataset_spec.pb", lambda data: (data, structure.spec_in(data)))
    width = structure.tensor_count(spec)
    if not width or width != len(metadata.dtypes):
        raise _damaged(folder, f"its spec has {width} tensors, and its data {len(metadata.dtypes)}")
    pattern = gfile.join(glob.escape(folder), metadata.run_id, "*.shard", "*.snapshot")
    paths = expand_paths(pattern) if metadata.length else []
    length = metadata.length if len(paths) == 1 else None
    shards: dict[str, list[Span]] = {}
    for path in paths:
        shards.setdefault(path.rpartition("/")[0], []).append(Span(path, 0, length, length))
    return SavedFolder(SavedFormat(stored, width), list(shards.values()), metadata.length)


def _read(folder: str, name: str, parse: Callable[[bytes], T]) -> T:
    file = open_file(gfile.join(folder, name))
    if file.size > limits.max_metadata_bytes:
        raise _damaged(folder, f"{name} is larger than feedline.limits.max_metadata_bytes")
    try:
        return parse(file.read(0, file.size))
    except ParseError as error:
        raise _damaged(folder, f"{name}: {error}") from None


def _damaged(folder: str, cause: str) -> DataLossError:
    return DataLossError(f"{folder} cannot be loaded: {cause}", path=folder)
