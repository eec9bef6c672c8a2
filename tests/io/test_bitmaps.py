"""The native GIF and BMP decoders give Pillow's pixels, or leave the file to it."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.io.codecs import bitmaps, pillow

SIZES = [(1, 1), (1, 9), (7, 2), (17, 33), (150, 201)]


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def gif(size, colours, run, **options):
    rng = np.random.default_rng(colours)
    indices = np.resize(rng.integers(0, colours, size[0] * size[1], np.uint8).repeat(run), size)
    image = Image.fromarray(indices)
    image.putpalette(rng.integers(0, 256, 3 * colours, np.uint8).tobytes())
    return saved(image, "GIF", **options)


def bmp(size):
    return saved(
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), "u1")), "BMP"
    )


def by_pillow(file, format):
    return pillow.decode_frames(file, format, 3, True)[0]


@pytest.mark.parametrize("options", [{"interlace": 0}, {"interlace": 1}, {"transparency": 1}])
@pytest.mark.parametrize("run", [1, 5, 3000])
@pytest.mark.parametrize("colours", [2, 5, 256])
@pytest.mark.parametrize("size", SIZES)
def test_gif(size, colours, run, options):
    file = gif(size, colours, run, comment=b"x" * 300, **options)
    np.testing.assert_array_equal(bitmaps.decode_gif(file, False), by_pillow(file, "gif"))


def test_an_animation_keeps_all_its_frames():
    frames = [Image.new("RGB", (5, 4), colour) for colour in ("red", "blue")]
    file = saved(frames[0], "GIF", save_all=True, append_images=frames[1:])
    np.testing.assert_array_equal(fl.io.decode_image(file), np.stack(frames))
    np.testing.assert_array_equal(bitmaps.decode_gif(file, True), frames[0])


@pytest.mark.parametrize("size", SIZES)
def test_bmp_from_the_bottom_and_from_the_top(size):
    file = bmp(size)
    np.testing.assert_array_equal(bitmaps.decode_bmp(file), by_pillow(file, "bmp"))
    from_top = file[:22] + struct.pack("<i", -size[0]) + file[26:]
    np.testing.assert_array_equal(bitmaps.decode_bmp(from_top), by_pillow(file, "bmp")[::-1])


@pytest.mark.parametrize("format", ["gif", "bmp"])
def test_a_changed_file_reads_as_in_pillow_or_is_left_to_it(format):
    sound, rng = gif((9, 12), 16, 3) if format == "gif" else bmp((3, 5)), np.random.default_rng(0)
    files = [sound[:size] for size in range(len(sound))]
    for at in list(range(4, len(sound))) * 8:
        files.append(sound[:at] + bytes([sound[at] ^ 1 << rng.integers(8)]) + sound[at + 1 :])
    decoded = 0
    for file in files:
        pixels = bitmaps.decode_gif(file, True) if format == "gif" else bitmaps.decode_bmp(file)
        if pixels is not None:
            decoded += 1
            np.testing.assert_array_equal(pixels, by_pillow(file, format))
    assert 0 < decoded < len(files)
