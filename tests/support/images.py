"""Pictures, and encoders that share no code with feedline's."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

SAMPLES_OF_COLOR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
PNG_KINDS = [(0, depth) for depth in (1, 2, 4, 8, 16)] + [(3, depth) for depth in (1, 2, 4, 8)]
PNG_KINDS += [(color_type, depth) for color_type in (2, 4, 6) for depth in (8, 16)]
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
ADAM7 += [(1, 0, 2, 1)]


def photo(height=61, width=75, channels=3, seed=0):
    """Smooth colours with a little grain."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (channels, height // 8 + 2, width // 8 + 2), np.uint8)
    smooth = np.dstack([Image.fromarray(plane).resize((width, height)) for plane in coarse])
    return (smooth + rng.normal(0, 4, smooth.shape)).clip(0, 255).astype(np.uint8)


def saved(pixels, format, mode=None, **options):
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    file = io.BytesIO()
    image.convert(mode or image.mode).save(file, format, **options)
    return file.getvalue()


def animation(format, count=3, **options):
    first, *rest = (photo(20, 30, seed=seed) for seed in range(count))
    return saved(first, format, save_all=True, append_images=map(Image.fromarray, rest), **options)


def harmlessly_flawed(jpeg):
    """Variants of a baseline colour JPEG that hold the same pixels."""
    scan = jpeg.index(b"\xff\xda")
    return {
        "stray bytes in the header": jpeg[:scan] + b"abc" + jpeg[scan:],
        "stray bytes before the end": jpeg[:-2] + b"a" * 30 + jpeg[-2:],
        "bytes after the end": jpeg + b"trailer",
        "unknown JFIF version": jpeg[:11] + b"\2" + jpeg[12:],
        "zeroed scan parameters": jpeg[: scan + 12] + b"\0" + jpeg[scan + 13 :],
    }


def with_stated_size(jpeg, height, width):
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_file(height, width, color_type, depth, stream, interlaced=False, chunks=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    data = chunk(b"IDAT", stream[:7]) + chunk(b"IDAT", stream[7:])
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunks + data + chunk(b"IEND")


def png_of(samples, color_type, depth, interlaced=False, chunks=b""):
    """A PNG whose rows take the five filters in turn."""
    passes = ADAM7 if interlaced else [(0, 0, 1, 1)]
    parts = (samples[top::down, left::across] for top, left, down, across in passes)
    scanlines = b"".join(_filtered(part, depth) for part in parts if part.size)
    stream = zlib.compress(scanlines)
    return png_file(*samples.shape[:2], color_type, depth, stream, interlaced, chunks)


def random_samples(rng, height, width, color_type, depth):
    return rng.integers(0, 2**depth, (height, width, SAMPLES_OF_COLOR_TYPE[color_type]))


def _filtered(samples, depth):
    bits = samples[..., None].astype(int) >> np.arange(depth)[::-1] & 1
    rows = np.packbits(bits.reshape(len(samples), -1), axis=1).astype(int)
    step = max(samples.shape[2] * depth // 8, 1)
    padded = np.pad(rows, [(1, 0), (step, 0)])
    left, above, corner = padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]
    neighbours = np.stack([left, above, corner])
    paeth = np.choose(abs(left + above - corner - neighbours).argmin(0), neighbours)
    guesses = [0 * rows, left, above, (left + above) // 2, paeth]
    return b"".join(
        bytes([(y + 4) % 5, *(row - guesses[(y + 4) % 5][y]) % 256]) for y, row in enumerate(rows)
    )
