import gzip
import itertools
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.images import (
    PNG_KINDS,
    animation,
    chunk,
    harmlessly_flawed,
    photo,
    png_of,
    random_samples,
    saved,
)

from feedline.io import codecs

tf = pytest.importorskip("tensorflow")

JPEG_KINDS = {
    "444": {"subsampling": 0},
    "422": {"subsampling": 1},
    "420": {"subsampling": 2},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_rows": 1},
    "rgb": {"keep_rgb": True},
    "grey": {"mode": "L"},
    "cmyk": {"mode": "CMYK"},
}


def check(name, *args, **options):
    expected = getattr(tf.io, name)(*args, **options).numpy()
    assert_array_equal(getattr(codecs, name)(*args, **options), expected, str(options), strict=True)


@pytest.mark.parametrize("kind", JPEG_KINDS)
@pytest.mark.parametrize("size", [(1, 1), (17, 9), (61, 75)])
def test_jpeg(kind, size):
    file = saved(photo(*size), "JPEG", quality=90, **JPEG_KINDS[kind])
    check("extract_jpeg_shape", file)
    for channels, ratio, fancy, dct in itertools.product(
        (0, 3) if kind == "cmyk" else (0, 1, 3),
        (1,) if size == (1, 1) else (1, 2, 4, 8),
        (True, False),
        ("", "INTEGER_ACCURATE"),
    ):
        options = {"channels": channels, "ratio": ratio, "fancy_upscaling": fancy}
        check("decode_jpeg", file, dct_method=dct, **options)
    for dtype in (np.uint8, np.uint16, np.float32, np.float64, np.int32):
        check("decode_image", file, dtype=dtype)


def test_cmyk_without_adobes_marker():
    check("decode_jpeg", saved(photo(), "JPEG", "CMYK").replace(b"Adobe", b"Other"))


def test_jpeg_with_harmless_flaws():
    for file in harmlessly_flawed(saved(photo(), "JPEG")).values():
        check("decode_jpeg", file)


@pytest.mark.parametrize("sampling", [b"\x41", b"\x14", b"\x42", b"\x31"])
def test_jpeg_with_rare_subsampling(sampling):
    file = saved(photo(), "JPEG")
    at = file.index(b"\xff\xc0") + 11
    file = file[:at] + sampling + file[at + 1 :]
    for channels in (1, 3):
        check("decode_jpeg", file, channels=channels, try_recover_truncated=True)


def test_cropped_jpeg_differs_only_in_its_outer_columns():
    window = [16, 16, 30, 32]
    check("decode_and_crop_jpeg", saved(photo(), "JPEG", subsampling=0), window)
    file = saved(photo(), "JPEG")
    expected = tf.io.decode_and_crop_jpeg(file, window).numpy()
    assert_array_equal(codecs.decode_and_crop_jpeg(file, window)[:, 1:-1], expected[:, 1:-1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"quality": 0},
        {"quality": 100, "chroma_downsampling": False},
        {"progressive": True},
        {"optimize_size": True},
        {"density_unit": "cm", "x_density": 7, "y_density": 9},
        {"xmp_metadata": "<x:xmpmeta/>"},
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_encoded_jpeg_has_the_same_bytes(options, channels):
    image = photo(channels=channels)
    assert codecs.encode_jpeg(image, **options) == tf.io.encode_jpeg(image, **options).numpy()


@pytest.mark.parametrize(("color_type", "depth"), PNG_KINDS)
@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("transparent", [False, True])
def test_png(color_type, depth, interlaced, transparent):
    rng = np.random.default_rng(0)
    for size in [(1, 1), (3, 5), (19, 23)]:
        samples = random_samples(rng, *size, color_type, depth)
        chunks = chunk(b"PLTE", rng.bytes(3 * 2**depth)) if color_type == 3 else b""
        if transparent and color_type < 4:
            key = samples[0, 0].astype(">u2").tobytes()
            chunks += chunk(b"tRNS", rng.bytes(2**depth - 1) if color_type == 3 else key)
        file = png_of(samples, color_type, depth, interlaced, chunks)
        # TensorFlow gives such an image an alpha of 1, 3 or 15 for opaque.
        faulty_alpha = depth < 8 and not transparent
        for channels in (0, 1, 3) if faulty_alpha else (0, 1, 3, 4):
            for dtype in (np.uint8, np.uint16):
                check("decode_png", file, channels=channels, dtype=dtype)
            check("decode_image", file, channels=channels, dtype=np.float32)


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("gamma", [45455, 55555, 100000, 220000, "sRGB"])
def test_png_to_grey_heeds_gamma(depth, dtype, gamma):
    samples = random_samples(np.random.default_rng(0), 64, 64, 2, depth)
    samples[:8] = samples[:8, :, :1]
    stated = chunk(b"sRGB", b"\0") if gamma == "sRGB" else chunk(b"gAMA", gamma.to_bytes(4))
    file = png_of(samples, 2, depth, chunks=stated)
    check("decode_png", file, channels=3, dtype=dtype)
    check("decode_png", file, channels=1, dtype=dtype)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tensorflow_reads_encoded_png(channels, dtype):
    image = photo(channels=channels).astype(dtype) * dtype(1 if dtype == np.uint8 else 251)
    file = codecs.encode_png(image)
    assert_array_equal(tf.io.decode_png(file, dtype=dtype), image)
    assert len(file) <= 1.02 * len(tf.io.encode_png(image).numpy())


@pytest.mark.parametrize("expand", [True, False])
def test_other_formats(expand):
    stills = [saved(photo(channels=c), "BMP") for c in (1, 3)]
    stills += [saved(photo(channels=c), "WEBP") for c in (3, 4)]
    stills += [saved(photo(), "GIF"), saved(photo(), "GIF", transparency=5)]
    for file in [*stills, animation("GIF"), animation("WEBP", lossless=True)]:
        check("decode_image", file, expand_animations=expand)
    check("decode_image", saved(photo(channels=4), "BMP"), channels=3)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float16", "float64", "complex64"])
@pytest.mark.parametrize("little_endian", [True, False])
def test_decode_raw(dtype, little_endian):
    rows = [bytes(range(start, start + 16)) for start in (0, 20)]
    for strings in (rows[0], rows, [rows, rows], [b"", b""]):
        check("decode_raw", strings, dtype, little_endian)
    if dtype not in ("float16", "complex64"):
        check("decode_raw", [b"abcdefgh", bytes(range(24))], dtype, little_endian, fixed_length=16)


def test_decode_compressed():
    for kind, compress in [("ZLIB", zlib.compress), ("GZIP", gzip.compress), ("", bytes)]:
        check("decode_compressed", [compress(b"ab\0" * 99), compress(b"")], kind)
    check("decode_compressed", [gzip.compress(b"one") + gzip.compress(b"two")], "GZIP")


@pytest.mark.parametrize(
    "dtype", [*map(np.dtype, "?bhilBHILefdFDO"), tf.bfloat16.as_numpy_dtype], ids=str
)
def test_tensors(dtype):
    texts = np.array([b"a\0", b"", b"\xff", b"\xff", b"\xff", b"\xff"], object)
    values = texts if dtype == texts.dtype else np.array([0, 1, 2, 3, 3, 3]).astype(dtype)
    for array in (values.reshape(2, 3), values[1:2].reshape(()), values[:0].reshape(0, 2)):
        serialized = tf.io.serialize_tensor(array).numpy()
        assert codecs.serialize_tensor(array) == serialized
        parsed = np.asarray(codecs.parse_tensor(serialized, array.dtype), array.dtype)
        assert_array_equal(parsed, array, strict=True)
    for listed in (values[:4], values[2:3]):
        proto = tf.make_tensor_proto(listed, shape=[2, 3]).SerializeToString()
        expected = tf.io.parse_tensor(proto, tf.as_dtype(dtype)).numpy()
        assert_array_equal(codecs.parse_tensor(proto, values.dtype), expected, strict=True)


INTEGERS = ["uint8", "int8", "uint16", "int16", "int32", "int64"]


@pytest.mark.parametrize("source", [*INTEGERS, "float16", "float32", "float64"])
@pytest.mark.parametrize("target", [*INTEGERS, "float32", "float64"])
def test_convert_image_dtype(source, target):
    rng = np.random.default_rng(0)
    if source in INTEGERS:
        image = rng.integers(np.iinfo(source).min, np.iinfo(source).max, 500, source, True)
    else:
        image = rng.uniform(-0.2, 1.2 if target in ("uint8", "int8") else 0.99, 500).astype(source)
    if source == "float16" and target in INTEGERS[2:]:
        expected = tf.image.convert_image_dtype(image.astype(np.float32), target, True)
    else:
        expected = tf.image.convert_image_dtype(image, target, True)
    assert_array_equal(codecs.convert_image_dtype(image, target, True), expected, strict=True)
