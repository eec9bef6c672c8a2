import contextlib
import functools
import io
import os
import tempfile
import tracemalloc
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support.images import (
    PNG_KINDS,
    animation,
    chunk,
    harmlessly_flawed,
    photo,
    png_file,
    png_of,
    random_samples,
    saved,
    with_stated_size,
)
from support.platforms import HAS_SIMPLEJPEG, needs_simplejpeg

from feedline import limits
from feedline.errors import ParseError
from feedline.io import codecs
from feedline.machine import memory_files
from feedline.values.placeholders import placeholder
from feedline.values.specs import TensorSpec, merge_specs, spec_of

JPEG = saved(photo(), "JPEG", quality=95)
PNG = saved(photo(), "PNG")
FORMATS = ["jpeg", "png", "gif", "bmp", "webp"]


def test_accurate_jpeg_equals_pillows():
    decoded = codecs.decode_jpeg(JPEG, dct_method="INTEGER_ACCURATE")
    assert_array_equal(decoded, Image.open(io.BytesIO(JPEG)))
    assert decoded.flags.writeable


@pytest.mark.parametrize("flaw", harmlessly_flawed(JPEG))
@needs_simplejpeg
def test_harmless_flaws_change_no_pixel_and_hide_no_cut(flaw):
    file = harmlessly_flawed(JPEG)[flaw]
    assert_array_equal(codecs.decode_jpeg(file), codecs.decode_jpeg(JPEG))
    with pytest.raises(ParseError, match="cut short"):
        codecs.decode_jpeg(file[:-300])


@pytest.mark.parametrize("ratio", [1, 2, 8])
def test_without_simplejpeg_pillow_decodes_what_the_native_decoder_declines(monkeypatch, ratio):
    # An Adobe marker in place of the JFIF one says that the channels are not YCbCr.
    declined = JPEG[:2] + b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0" + JPEG[20:]
    expected = codecs.decode_jpeg(declined, ratio=ratio, dct_method="INTEGER_ACCURATE")
    monkeypatch.setattr("feedline.io.codecs.jpeg._has_simplejpeg", lambda: False)
    assert_array_equal(codecs.decode_jpeg(declined, ratio=ratio), expected)
    for file in harmlessly_flawed(JPEG).values():
        assert abs(codecs.decode_jpeg(file) - codecs.decode_jpeg(JPEG).astype(int)).mean() < 2
    for file in declined[:-300], JPEG[:-300] + JPEG[-2:]:
        with pytest.raises(ParseError):
            codecs.decode_jpeg(file, ratio=ratio)


def test_jpeg_that_lost_pixels_is_refused_unless_recovery_is_asked_for():
    stray = harmlessly_flawed(JPEG)["stray bytes in the header"]
    for file in (JPEG[:-300] + JPEG[-2:], stray[:-300] + JPEG[-2:]):
        with pytest.raises(ParseError, match=r"premature end|pixels are damaged"):
            codecs.decode_jpeg(file)
    recovered = codecs.decode_jpeg(JPEG[:-300], try_recover_truncated=True)
    whole = codecs.decode_jpeg(JPEG, dct_method="" if HAS_SIMPLEJPEG else "INTEGER_ACCURATE")
    assert_array_equal(recovered[:32], whole[:32])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_every_jpeg_converts_to_every_channel_count(mode):
    file = saved(photo() // 2 + 64, "JPEG", mode, quality=100, subsampling=0)
    rgb, rgba, grey = (codecs.decode_jpeg(file, channels) for channels in (3, 4, 1))
    assert_array_equal(rgba, np.dstack([rgb, np.full(rgb.shape[:2], 255)]))
    assert abs(grey[..., 0] - rgb @ [0.299, 0.587, 0.114]).max() < 3


def test_crop():
    window = np.array([5, 7, 30, 33], np.int32)
    assert_array_equal(
        codecs.decode_and_crop_jpeg(JPEG, window), codecs.decode_jpeg(JPEG)[5:35, 7:40]
    )
    for window in ([-1, 0, 5, 5], [0, 0, 0, 5], [0, 71, 5, 5]):
        with pytest.raises(ParseError, match="crop window"):
            codecs.decode_and_crop_jpeg(JPEG, window)


@pytest.mark.parametrize(("color_type", "depth"), PNG_KINDS)
@pytest.mark.parametrize("interlaced", [False, True])
def test_png_gives_back_its_samples(color_type, depth, interlaced):
    rng = np.random.default_rng(0)
    samples = random_samples(rng, 13, 21, color_type, depth)
    palette = rng.integers(0, 256, (2**depth, 3), np.uint8)
    chunks = chunk(b"PLTE", palette.tobytes()) if color_type == 3 else b""
    file = png_of(samples, color_type, depth, interlaced, chunks)
    if color_type == 3:
        assert_array_equal(codecs.decode_png(file), palette[samples[..., 0]])
    else:
        scale = 65535 // (2**depth - 1)
        assert_array_equal(codecs.decode_png(file, dtype=np.uint16), samples * scale)
    if color_type < 4:
        assert (codecs.decode_png(file, 4)[..., 3] == 255).all()


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_round_trip(dtype, channels):
    image = (photo(channels=channels) * np.uint16(251)).astype(dtype)[::-1, ::2]
    assert_array_equal(codecs.decode_png(codecs.encode_png(image), 0, dtype[-2:]), image)


def test_a_batch_encodes_to_an_array_of_pngs():
    batch = np.stack([photo(seed=seed) for seed in range(6)]).reshape(2, 3, 61, 75, 3)
    files = codecs.encode_png(batch)
    assert_array_equal(Image.open(io.BytesIO(files[1, 2])), batch[1, 2])
    assert_array_equal(codecs.decode_images(files), batch)


def test_noise_encodes_with_every_jpeg_option():
    noise = np.random.default_rng(0).integers(0, 2, (400, 400, 3), np.uint8) * 255
    for quality in (94, 100):
        for option in ("progressive", "optimize_size"):
            options = {"quality": quality, "chroma_downsampling": False, option: True}
            assert codecs.decode_jpeg(codecs.encode_jpeg(noise, **options)).shape == noise.shape


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "start with b'<html>"),
        (JPEG[:100], "cut short in its header"),
        (JPEG[: JPEG.index(b"\xff\xda")] + b"stray\xff\xd9", "ends before its pixels"),
        (with_stated_size(JPEG, 0, 5), "zero"),
        (PNG[:-20], "cut short"),
        (PNG[:17] + b"\1" + PNG[18:], "IHDR chunk is damaged"),
        (PNG[:500] + b"damage" + PNG[506:], "compressed pixels"),
        (png_file(2, 2, 0, 8, zlib.compress(bytes(5))), "fewer pixels"),
        (png_file(2, 2, 0, 8, zlib.compress(bytes(10**6))), "do not end"),
        (png_file(1, 1, 0, 8, zlib.compress(b"\7\0")), "unknown filter 7"),
        (png_file(1, 1, 3, 8, zlib.compress(bytes(2))), "no palette"),
        (png_file(1, 1, 2, 4, zlib.compress(bytes(3))), "colour type 2 of bit depth 4"),
        (saved(photo(), "GIF")[:1500], "GIF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_undecodable_input_names_the_cause(file, cause):
    with pytest.raises(ParseError, match=cause):
        codecs.decode_image(file)


@pytest.mark.parametrize("format", FORMATS)
def test_any_damage_gives_pixels_or_a_parse_error(format, monkeypatch):
    monkeypatch.setattr(limits, "max_image_pixels", 2**16)
    rng = np.random.default_rng(0)
    file = saved(photo(12, 17), format)
    for _ in range(400):
        damaged = bytearray(file[: rng.integers(len(file) // 2, 2 * len(file))])
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        with contextlib.suppress(ParseError):
            assert codecs.decode_image(damaged, 3, expand_animations=False).shape[2] == 3


def test_huge_images_are_refused_before_they_are_allocated():
    files = [with_stated_size(JPEG, 60000, 60000), png_file(2**30, 2**30, 6, 16, b"")]
    files.append(animation("WEBP")[:24] + b"\0\xf0\0" * 2 + animation("WEBP")[30:])
    tracemalloc.start()
    try:
        for file in files:
            for decode in (codecs.decode_image, lambda file: codecs.decode_images([file])):
                with pytest.raises(ParseError, match="max_image_pixels"):
                    decode(file)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("format", FORMATS)
def test_info_and_the_pixel_limit(format, monkeypatch):
    file = saved(photo(), format)
    monkeypatch.setattr(limits, "max_image_pixels", 61 * 75 - 1)
    assert codecs.image_info(file) == (format, 61, 75, 3, 8)
    assert codecs.extract_jpeg_shape(file).tolist() == [61, 75, 3]
    with pytest.raises(ParseError, match="max_image_pixels"):
        codecs.decode_image(file)
    monkeypatch.setattr(limits, "max_image_pixels", 61 * 75)
    assert codecs.decode_jpeg(file).shape == (61, 75, 3)


def test_animations(monkeypatch):
    file = animation("GIF")
    frames = codecs.decode_image(file)
    assert frames.shape == (3, 20, 30, 3)
    assert_array_equal(codecs.decode_image(file, expand_animations=False), frames[0])
    with pytest.raises(ParseError, match="3 frames: use decode_image"):
        codecs.decode_png(file)
    monkeypatch.setattr(limits, "max_image_pixels", 2 * 20 * 30)
    with pytest.raises(ParseError, match="in 3 frames"):
        codecs.decode_image(file)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_a_batch_equals_its_images_decoded_singly(channels, dtype):
    files = [saved(photo(), format) for format in FORMATS]
    files += [saved(photo(), "JPEG", "CMYK"), *harmlessly_flawed(JPEG).values()]
    singly = [codecs.decode_image(f, channels, dtype, expand_animations=False) for f in files]
    batch = codecs.decode_images(files, (61, 75, channels), dtype)
    assert_array_equal(batch, np.stack(singly), strict=True)


@pytest.mark.parametrize(
    "bad",
    [JPEG[:-300], b"", saved(photo(75, 61), "JPEG"), saved(photo(9, 9), "PNG")],
    ids=["cut", "empty", "turned", "small"],
)
def test_a_batch_names_the_image_at_fault(bad):
    with pytest.raises(ParseError) as caught:
        codecs.decode_images([JPEG, PNG, bad, JPEG], (61, 75, 3))
    assert caught.value.index == 2


def test_unknown_dimensions_of_a_batch():
    assert codecs.decode_images([], (None, 5, 3)).shape == (0, 0, 5, 3)
    with pytest.raises(ParseError, match=r"has \(61, 75, 1\)"):
        codecs.decode_images([JPEG, saved(photo(), "JPEG", "L")])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: codecs.decode_jpeg(JPEG, channels=5), ValueError),
        (lambda: codecs.decode_jpeg(JPEG, ratio=3), ValueError),
        (lambda: codecs.decode_jpeg(JPEG, dct_method="FLOAT"), ValueError),
        (lambda: codecs.decode_jpeg(np.array([JPEG], object)), TypeError),
        (lambda: codecs.decode_png(PNG, dtype=np.float32), TypeError),
        (lambda: codecs.encode_jpeg(photo() / 255), TypeError),
        (lambda: codecs.encode_jpeg(photo(channels=4)), ValueError),
        (lambda: codecs.encode_jpeg(photo(), quality=101), ValueError),
        (lambda: codecs.encode_png(photo().astype(int)), TypeError),
        (lambda: codecs.encode_png(photo()[:0]), ValueError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error, match=r"must be|Expected|holds"):
        call()


@pytest.mark.parametrize(
    ("decode", "expected"),
    [
        (codecs.decode_jpeg, TensorSpec([None, None, None], np.uint8)),
        (lambda x: codecs.decode_png(x, 3, np.uint16), TensorSpec([None, None, 3], np.uint16)),
        (lambda x: codecs.decode_image(x, 1, np.float32), TensorSpec([None, None, 1], np.float32)),
        (lambda x: codecs.decode_and_crop_jpeg(x, [9, 9, 7, 8], 3), TensorSpec([7, 8, 3], "u1")),
        (lambda x: codecs.decode_images([x, x], (7, None, 3)), TensorSpec([2, 7, None, 3], "u1")),
        (codecs.extract_jpeg_shape, TensorSpec([3], np.int32)),
        (lambda x: codecs.decode_raw([x, x], np.float32), TensorSpec([2, None], np.float32)),
        (
            lambda x: codecs.decode_raw(codecs.decode_compressed(x, "ZLIB"), "i8"),
            TensorSpec([None], np.int64),
        ),
    ],
)
def test_placeholders_decode_to_the_output_type(decode, expected):
    strings = [placeholder(TensorSpec([], bytes), variant) for variant in range(4)]
    assert functools.reduce(merge_specs, [spec_of(decode(x)) for x in strings]) == expected


@pytest.mark.skipif(not memory_files.IS_AVAILABLE, reason="this system has no files in memory")
def test_encoding_needs_no_disk(monkeypatch, tmp_path):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # As in conda's Pythons.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert codecs.image_info(codecs.encode_jpeg(photo(8, 9))) == ("jpeg", 8, 9, 3, 8)
