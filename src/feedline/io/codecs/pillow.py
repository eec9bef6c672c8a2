"""WebP and the rarer kinds of GIF and BMP, which Pillow decodes, and a palette's indices."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import ParseError
from feedline.io.codecs.checks import check_pixels, undecodable

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile


@contextmanager
def opened(file: bytes, format: str) -> Iterator["ImageFile"]:
    """The file with its header read. Whatever Pillow raises about it becomes a `ParseError`."""
    from PIL import (
        BmpImagePlugin,
        GifImagePlugin,
        Image,
        JpegImagePlugin,
        PngImagePlugin,
        WebPImagePlugin,
    )

    if format == "webp" and file[12:16] == b"VP8X":
        # Pillow allocates this canvas as it opens the file.
        height, width = (int.from_bytes(file[at : at + 3], "little") + 1 for at in (27, 24))
        check_pixels(height, width)
    # Image.open would apply Pillow's pixel limit in place of feedline's.
    reader: Any = {
        "bmp": BmpImagePlugin.BmpImageFile,
        "gif": GifImagePlugin.GifImageFile,
        "jpeg": JpegImagePlugin.JpegImageFile,
        "png": PngImagePlugin.PngImageFile,
        "webp": WebPImagePlugin.WebPImageFile,
    }[format]
    malformed = (EOFError, IndexError, OSError, SyntaxError, ValueError, struct.error)
    try:
        with reader(io.BytesIO(file)) as image:
            yield image
    except ParseError:
        raise
    except (*malformed, Image.DecompressionBombError) as error:
        raise undecodable(format, error) from None


def shape_of(file: bytes, format: str) -> tuple[int, int, int]:
    with opened(file, format) as image:
        return image.height, image.width, _channels_of(image, file)


def decode_frames(file: bytes, format: str, channels: int, first_only: bool) -> NDArray[Any]:
    """`[frames, height, width, channels]`."""
    with opened(file, format) as image:
        count = 1 if first_only else getattr(image, "n_frames", 1)
        mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels or _channels_of(image, file)]
        frames = []
        for index in range(count):
            image.seek(index)
            check_pixels(image.height, image.width, count)
            frame: Any = _over_black(image) if format == "gif" else image
            frames.append(np.atleast_3d(frame if frame.mode == mode else frame.convert(mode)))
        return np.stack(frames)


def colour_indices(file: bytes, format: str) -> NDArray[Any] | None:
    """`[height, width, 1]`, if the file is one frame with a palette that holds more than greys."""
    with opened(file, format) as image:
        check_pixels(image.height, image.width)
        if image.mode != "P" or getattr(image, "is_animated", False):
            return None
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return np.asarray(image)[..., None] if (palette != palette[:, :1]).any() else None


def _channels_of(image: "ImageFile", file: bytes) -> int:
    if image.format == "GIF":
        return 3
    if image.format == "BMP" and file[28:30] == b"\x20\0":
        return 4
    if image.mode == "RGBA" or getattr(image, "is_animated", False):
        return 4
    return 1 if image.mode in ("1", "L") else 3


def _over_black(frame: "ImageFile") -> Any:
    from PIL import Image

    if frame.mode != "RGBA" and "transparency" not in frame.info:
        return frame
    return Image.alpha_composite(Image.new("RGBA", frame.size, "black"), frame.convert("RGBA"))
