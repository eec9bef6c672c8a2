"""JPEG. A native decoder takes the usual files, and libjpeg-turbo the rest, with equal pixels.

simplejpeg has TensorFlow's settings for libjpeg-turbo's decoder, and Pillow those for its encoder.
simplejpeg's encoder takes the fast DCT below quality 96, whatever it is told. It has no build for
free-threaded Python, where Pillow decodes in its place.
"""

import functools
import importlib.util
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._native import image as native
from feedline.io.codecs import pillow
from feedline.io.codecs.checks import check_pixels, undecodable
from feedline.machine import memory_files
from feedline.values.arrays import copy_of_pixels
from feedline.values.memory import recycled_empty

_UINT8 = np.dtype(np.uint8)
_MAX_SIDE = 65500
_END = b"\xff\xd9"
# libjpeg's warnings about files that still hold every pixel.
_HARMLESS = re.compile("extraneous bytes|unknown JFIF revision|Invalid SOS parameters")
# Valid files that TurboJPEG's interface turns down, though libjpeg reads them.
_UNUSUAL = re.compile("Could not determine subsampling|Unknown Adobe color transform")
_BLOCK_SIZE_LOCK = threading.Lock()


class Settings(NamedTuple):
    ratio: int = 1
    fancy_upscaling: bool = True
    fast_dct: bool = True
    recover: bool = False


DEFAULTS = Settings()


def decode(file: bytes, channels: int, settings: Settings = DEFAULTS) -> NDArray[Any]:
    try:
        height, width, stored, _, adobe = native.jpeg_header(file)
    except ValueError as error:
        raise undecodable("jpeg", error) from None
    check_pixels(height, width)
    channels = channels or min(stored, 3)
    size = (-(-height // settings.ratio), -(-width // settings.ratio))
    if stored == 4:
        inks = _decompress(file, "CMYK", np.empty((*size, 4), np.uint8), settings)
        return _from_inks(inks if adobe else ~inks, channels)
    if channels == 4:
        return _opaque(decode(file, 3, settings))
    out = recycled_empty((*size, channels), _UINT8)
    if settings == DEFAULTS and native.decode_jpeg_window(file, 0, 0, out):
        return out
    return _decompress(file, "GRAY" if channels == 1 else "RGB", out, settings)


def decode_window(file: bytes, channels: int, window: tuple[int, ...]) -> NDArray[Any] | None:
    """Decodes little more than `[y, x, height, width]`. None if the native decoder declines."""
    y, x, height, width = window
    try:
        whole_height, whole_width, stored, _, _ = native.jpeg_header(file)
    except ValueError:
        return None
    check_pixels(whole_height, whole_width)
    if not (0 <= y < y + height <= whole_height and 0 <= x < x + width <= whole_width):
        return None
    out = recycled_empty((height, width, channels or stored), _UINT8)
    return out if native.decode_jpeg_window(file, y, x, out) else None


def _decompress(file: bytes, space: str, out: NDArray[Any], settings: Settings) -> NDArray[Any]:
    if not _has_simplejpeg():
        _decompress_unwarned(file, space, out, settings)
        return out
    try:
        _turbo(file, space, out, settings, strict=True)
    except ValueError as error:
        _decompress_flawed(file, space, out, settings, str(error))
    return out


@functools.cache
def _has_simplejpeg() -> bool:
    return importlib.util.find_spec("simplejpeg") is not None


def _decompress_unwarned(file: bytes, space: str, out: NDArray[Any], settings: Settings) -> None:
    """Pillow drops libjpeg's warnings, so the native decoder judges the files that it can."""
    is_complete, file = native.jpeg_is_complete(file), native.tidy_jpeg(file)
    if not settings.recover and not is_complete:
        raise undecodable("jpeg", "it is cut short")
    if not settings.recover and native.jpeg_is_baseline(file):
        # Without the last line, stray bytes after the pixels do not count.
        grey = np.empty((max(native.jpeg_header(file)[0] - 1, 1), 1, 1), np.uint8)
        if not native.decode_jpeg_window(file, 0, 0, grey):
            raise undecodable("jpeg", "its coded pixels are damaged")
    # Pillow has one switch for the fast DCT and for plain upsampling, which changes pixels more.
    nearest = settings._replace(fast_dct=not settings.fancy_upscaling)
    out[...] = _decompress_with_pillow(file + _END, space, nearest)


def _decompress_flawed(
    file: bytes, space: str, out: NDArray[Any], settings: Settings, flaw: str
) -> None:
    if not settings.recover and not native.jpeg_is_complete(file):
        raise undecodable("jpeg", "it is cut short") from None
    if _UNUSUAL.search(flaw):
        out[...] = _decompress_with_pillow(file, space, settings)
        return
    if not settings.recover and not _HARMLESS.search(flaw):
        raise undecodable("jpeg", flaw) from None
    # libjpeg reports only the first flaw, and one in the header may hide a worse one.
    if (tidy := native.tidy_jpeg(file)) != file:
        _decompress(tidy, space, out, settings)
        return
    out.fill(0)
    try:
        _turbo(file, space, out, settings, strict=False)
    except ValueError as error:
        raise undecodable("jpeg", error) from None


def _turbo(file: bytes, space: str, out: NDArray[Any], settings: Settings, strict: bool) -> None:
    import simplejpeg

    decoded = simplejpeg.decode_jpeg(
        file,
        space,
        fastdct=settings.fast_dct,
        fastupsample=not settings.fancy_upscaling,
        min_height=out.shape[0],
        min_width=out.shape[1],
        min_factor=settings.ratio,
        buffer=out,
        strict=strict,
    )
    if decoded.shape != out.shape:
        raise ValueError(f"it decodes to shape {decoded.shape}, not {out.shape}")


def _decompress_with_pillow(file: bytes, space: str, settings: Settings) -> NDArray[Any]:
    mode = "L" if space == "GRAY" else space
    with pillow.opened(file, "jpeg") as image:
        scale = settings.ratio if min(image.size) >= 2 * settings.ratio else 1
        image.draft(mode, (image.width // scale, image.height // scale))
        image.decoderconfig = (scale, settings.fast_dct)
        pixels = np.atleast_3d(np.asarray(image.convert(mode).reduce(settings.ratio // scale)))
    return ~pixels if space == "CMYK" else pixels


def _from_inks(inverted: NDArray[Any], channels: int) -> NDArray[Any]:
    colour = inverted[..., :3].astype(np.uint16) * inverted[..., 3:] // 255
    if channels == 1:
        colour = (colour @ np.array([[19595], [38470], [7471]], np.uint32) + 32768) >> 16
    return np.asarray(_opaque(colour) if channels == 4 else colour, np.uint8)


def _opaque(colour: NDArray[Any]) -> NDArray[Any]:
    return np.pad(colour, [(0, 0), (0, 0), (0, 1)], constant_values=255)


def encode_jpeg(
    image: ArrayLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: bytes | str = b"",
) -> bytes:
    """Encodes uint8 `[height, width, 1 or 3]`, to the bytes that TensorFlow writes."""
    from PIL import Image

    pixels = np.asarray(image)
    if pixels.dtype != np.uint8:
        raise TypeError(f"JPEG holds uint8, not {pixels.dtype}: see image.convert_image_dtype")
    allowed = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}.get(format)
    if allowed is None:
        raise ValueError(f"format must be '', 'grayscale' or 'rgb', not {format!r}")
    if pixels.ndim != 3 or pixels.shape[2] not in allowed:
        wanted = " or ".join(map(str, allowed))
        raise ValueError(f"Expected an image of [height, width, {wanted}], not {pixels.shape}")
    if not all(0 < side <= _MAX_SIDE for side in pixels.shape[:2]):
        raise ValueError(f"A JPEG's sides are 1 to {_MAX_SIDE:,} pixels, not {pixels.shape[:2]}")
    if not 0 <= quality <= 100:
        raise ValueError(f"quality must be from 0 to 100, not {quality}")
    if density_unit not in ("in", "cm"):
        raise ValueError(f"density_unit must be 'in' or 'cm', not {density_unit!r}")
    pixels = pixels if pixels.flags.c_contiguous else copy_of_pixels(pixels)
    grey = pixels.shape[2] == 1
    room = _room_for(pixels) if progressive or optimize_size else nullcontext()
    with room, _nameless_file() as file:
        Image.fromarray(pixels[..., 0] if grey else pixels).save(
            file,
            "JPEG",
            quality=max(int(quality), 1),
            progressive=progressive,
            optimize=optimize_size,
            subsampling="4:2:0" if chroma_downsampling and not grey else "4:4:4",
            dpi=(x_density, y_density),
            xmp=xmp_metadata.encode() if isinstance(xmp_metadata, str) else xmp_metadata,
        )
        if density_unit == "cm":
            file.seek(len(b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\1"))
            file.write(b"\2")
        file.seek(0)
        return file.read()


def _nameless_file() -> IO[bytes]:
    """Pillow releases the GIL only while it encodes to a descriptor. Linux has them in memory."""
    if memory_files.IS_AVAILABLE:
        return open(memory_files.new_descriptor(), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


@contextmanager
def _room_for(pixels: NDArray[Any]) -> Iterator[None]:
    """A file made in two passes must fit Pillow's buffer, whose guess is too small for noise."""
    from PIL import ImageFile

    with _BLOCK_SIZE_LOCK:
        usual = ImageFile.MAXBLOCK
        ImageFile.MAXBLOCK = usual + 2 * pixels.size
        try:
            yield
        finally:
            ImageFile.MAXBLOCK = usual
