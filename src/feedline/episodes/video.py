"""Single frames of MP4 files, decoded from just the packets that they need."""

import io
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.episodes.data_files import DataFiles, spans_of
from feedline.episodes.table import Table
from feedline.errors import DataLossError
from feedline.io.codecs.checks import check_pixels
from feedline.io.files import ByteFile
from feedline.io.files.seekable import SeekableFile
from feedline.values.arrays import Array, concatenated_ranges
from feedline.values.columns import Indices

PACKETS = "packets"
"""The array that has a row for each packet: its span, its file, and the number of its codec."""
CODECS = "codecs"
_MOST_DECODERS = 8


def require_av() -> Any:
    try:
        import av
    except ImportError:
        raise ImportError("video files need PyAV: pip install 'feedline[video]'") from None
    return av


class Packets(NamedTuple):
    """Those of one file, in the order of decoding."""

    path: str
    codec: tuple[str, bytes]
    spans: Array
    times: Array
    is_key: Array

    @classmethod
    def of(cls, file: ByteFile) -> "Packets":
        av = require_av()
        spans, times, is_key = [], [], []
        source = io.BufferedReader(SeekableFile(file), 1 << 22)
        try:
            with av.open(source, "r", "mp4", {"protocol_whitelist": "none"}) as container:
                if not container.streams.video:
                    raise DataLossError(f"{file.path} holds no video", path=file.path)
                stream = container.streams.video[0]
                context = stream.codec_context
                check_pixels(context.height, context.width)
                codec = context.name, context.extradata or b""
                for packet in container.demux(stream):
                    if packet.size and packet.pts is not None:
                        spans.append(spans_of([packet.pos], [bytes(packet)]))
                        times.append(float(packet.pts * stream.time_base))
                        is_key.append(packet.is_keyframe)
        except av.FFmpegError as error:
            message = f"{file.path} is no readable MP4 file: {error.strerror}"
            raise DataLossError(message, path=file.path) from None
        if not any(is_key):
            raise DataLossError(f"{file.path} holds no key frame", path=file.path)
        return cls(file.path, codec, np.concatenate(spans), np.array(times), np.array(is_key))

    def needed_for(self, times: Array, tolerance: float) -> Array:
        """For each time, the packet at which decoding starts, and the one that has its frame."""
        order = np.argsort(self.times, kind="stable")
        shown = self.times[order]
        nearest = order[np.searchsorted((shown[1:] + shown[:-1]) / 2, times)]
        keys = np.flatnonzero(self.is_key)
        starts = keys[np.searchsorted(self.times[keys], self.times[nearest], "right") - 1]
        is_found = (np.abs(self.times[nearest] - times) <= tolerance) & (starts <= nearest)
        if not is_found.all():
            message = f"{self.path} has no frame at {times[~is_found][0]:.4f} s"
            raise DataLossError(message, path=self.path)
        return np.stack([starts, nearest], axis=1)


class _ThisThread(threading.local):
    """Setting up a decoder and a converter costs more than a small frame does."""

    def __init__(self) -> None:
        self.tools: dict[tuple[Any, ...], tuple[Any, Any]] = {}


_this_thread = _ThisThread()


def read_frames(table: Table, files: DataFiles, needed: Array, shape: tuple[int, ...]) -> Array:
    """The frames for rows of `needed_for`. Those that share a key frame are decoded together."""
    wanted: dict[int, dict[int, list[int]]] = {}
    for place, (start, packet) in enumerate(needed.tolist()):
        wanted.setdefault(start, {}).setdefault(packet - start, []).append(place)
    counts: Indices = np.array([max(each) + 1 for each in wanted.values()])
    rows = table.take(PACKETS, concatenated_ranges(np.array(list(wanted)), counts))
    packets = files.read(rows[:, 2], rows[:, :2])
    images = np.empty((len(needed), *shape), np.uint8)
    av, at = require_av(), 0
    for places, count in zip(wanted.values(), counts.tolist(), strict=True):
        offset, _, file, codec = rows[at].tolist()
        cause = "a frame is missing"
        try:
            run = packets[at : at + count]
            for number, image in _decoded(table.facts[CODECS][codec], shape, run, places):
                if image.shape != shape:
                    cause = f"a frame has the shape {image.shape}, not {shape}"
                    break
                for place in places.pop(number):
                    images[place] = image
        except av.FFmpegError as error:
            cause = error.strerror
        if places:
            path = files.files[file].path
            raise DataLossError(f"{path}: at offset {offset}: {cause}", path=path, offset=offset)
        at += count
    return images


def _decoded(
    codec: tuple[str, bytes], shape: tuple[int, ...], packets: list[bytes], wanted: Any
) -> Iterator[tuple[int, Array]]:
    av, tools, key = require_av(), _this_thread.tools, (*codec, shape)
    # A decoder is put back only after a run that went well.
    if (found := tools.pop(key, None)) is None:
        decoder = av.CodecContext.create(codec[0], "r")
        decoder.extradata, decoder.thread_count = codec[1] or None, 1
        found = decoder, av.video.reformatter.VideoReformatter()
    decoder, converter = found
    for number, content in enumerate([*packets, None]):
        packet = None
        if content is not None:
            packet = av.Packet(len(content))  # FFmpeg needs the padding that it allocates.
            packet.update(content)
            packet.pts = number
        for frame in decoder.decode(packet):
            if frame.pts in wanted:
                yield frame.pts, converter.reformat(frame, format="rgb24").to_ndarray()
    decoder.flush_buffers()
    tools[key] = found
    if len(tools) > _MOST_DECODERS:
        del tools[next(iter(tools))]
