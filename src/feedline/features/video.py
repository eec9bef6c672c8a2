"""`Video`: frames, each stored as an image file."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.image import Image
from feedline.features.json_form import Json
from feedline.features.media import file_contents
from feedline.features.sequence import Sequence
from feedline.features.tensor_info import feature_shape
from feedline.io.codecs.checks import check_pixels
from feedline.values.arrays import Array

_PIXEL_FORMATS = {
    ("uint8", 1): "gray",
    ("uint8", 3): "rgb24",
    ("uint8", 4): "rgba",
    ("uint16", 1): "gray16le",
    ("uint16", 3): "rgb48le",
    ("uint16", 4): "rgba64le",
}
# Other filters can open files, and the arguments may come from a features.json.
_FILTERS = ("crop", "format", "fps", "framestep", "hflip", "pad", "scale", "transpose", "vflip")


class Video(Sequence, tfds_module="video_feature"):
    """Takes `[frames, height, width, channels]`, a list of what `Image` takes, or a video file.

    Files need the package av. Of `ffmpeg_extra_args`, `-vf` is applied to them, with filters such
    as `scale`, `crop` and `fps`.
    """

    _content_key = "video"

    def __init__(
        self,
        shape: Any = None,
        encoding_format: str | None = "png",
        ffmpeg_extra_args: Iterable[str] = (),
        use_colormap: bool = False,
        dtype: Any = np.uint8,
        doc: Doc = None,
    ) -> None:
        sizes = (None, None, None, 3) if shape is None else feature_shape(shape)
        if len(sizes) != 4:
            raise ValueError(f"a video's shape is (frames, height, width, channels), not {shape}")
        frame = Image(
            shape=sizes[1:], dtype=dtype, encoding_format=encoding_format, use_colormap=use_colormap
        )
        super().__init__(frame, sizes[0], doc=doc)
        self.ffmpeg_extra_args = list(ffmpeg_extra_args or ())

    def encode_example(self, example_data: Any, /) -> Any:
        contents = file_contents(example_data)
        return super().encode_example(example_data if contents is None else self._frames(contents))

    def _frames(self, contents: bytes) -> Iterator[Array]:
        try:
            import av
        except ImportError:
            raise ImportError("video files need PyAV: pip install 'feedline[video]'") from None
        pixel_format = _PIXEL_FORMATS.get((self.dtype.name, self.shape[3] or 3))
        if pixel_format is None:
            raise ValueError(f"a video file cannot be decoded to {self!r}")
        filters = _filters(self.ffmpeg_extra_args)
        # A playlist may name other files and URLs, which are not to be opened.
        options = {"protocol_whitelist": "none"}
        try:
            with av.open(io.BytesIO(contents), "r", container_options=options) as container:
                if not container.streams.video:
                    raise ValueError("the file holds no video")
                stream = container.streams.video[0]
                check_pixels(stream.codec_context.height, stream.codec_context.width)
                frames = container.decode(stream)
                for frame in _filtered(frames, stream, filters) if filters else frames:
                    check_pixels(frame.height, frame.width)
                    yield np.atleast_3d(frame.to_ndarray(format=pixel_format))
        except av.FFmpegError as error:
            raise ValueError(f"cannot decode this video file: {error.strerror}") from None

    def to_json_content(self) -> Json:
        frame = self.feature.to_json_content()
        return {**frame, "shape": list(self.shape), "ffmpeg_extra_args": self.ffmpeg_extra_args}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(
            value["shape"],
            value.get("encoding_format") or None,
            value.get("ffmpeg_extra_args", ()),
            value.get("use_colormap", False),
            value.get("dtype", np.uint8),
        )

    def __repr__(self) -> str:
        return FeatureConnector.__repr__(self)


def _filters(arguments: list[str]) -> list[tuple[str, str]]:
    if not arguments:
        return []
    if len(arguments) == 2 and arguments[0] in ("-vf", "-filter:v"):
        filters = [each.strip().partition("=")[::2] for each in arguments[1].split(",")]
        if all(name in _FILTERS for name, _ in filters):
            return filters
    raise ValueError(
        f"ffmpeg_extra_args can only be '-vf' and a chain of {', '.join(_FILTERS)}, not "
        f"{arguments}: decode the file yourself and pass its frames"
    )


def _filtered(frames: Iterable[Any], stream: Any, filters: list[tuple[str, str]]) -> Iterator[Any]:
    import av
    from av.filter.graph import Graph

    graph = Graph()
    source = graph.add_buffer(template=stream)
    steps = [graph.add(name, settings or None) for name, settings in filters]
    graph.link_nodes(source, *steps, graph.add("buffersink")).configure()

    def ready() -> Iterator[Any]:
        try:
            while True:
                yield graph.vpull()
        except (av.BlockingIOError, av.EOFError):
            return

    for frame in frames:
        graph.vpush(frame)
        yield from ready()
    graph.vpush(None)
    yield from ready()
