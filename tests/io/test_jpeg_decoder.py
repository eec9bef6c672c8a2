"""The native JPEG decoder against libjpeg-turbo."""

import numpy as np
import pytest
import simplejpeg
from numpy.testing import assert_array_equal
from support.images import photo, saved

from feedline._native import image as native

AVX2 = np._core._multiarray_umath.__cpu_features__.get("AVX2")
pytestmark = pytest.mark.skipif(not AVX2, reason="the native decoder needs AVX2")

LAYOUTS = [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"mode": "L"}]


def reference(file, channels=3, strict=True):
    space = "RGB" if channels == 3 else "GRAY"
    return simplejpeg.decode_jpeg(file, space, fastdct=True, strict=strict)


def decoded(file, shape, top=0, left=0):
    out = np.empty(shape, np.uint8)
    return out if native.decode_jpeg_window(file, top, left, out) else None


def random_file(rng, layout):
    size = int(rng.integers(1, 80)), int(rng.integers(5, 140))
    pixels = [
        photo(*size, seed=rng.integers(99)),
        rng.integers(0, 256, (*size, 3), np.uint8),
        rng.integers(0, 2, (*size, 3), np.uint8) * 255,
    ][rng.integers(3)]
    return saved(
        pixels,
        "JPEG",
        quality=int(rng.choice([1, 30, 75, 95, 98, 100])),
        optimize=rng.random() < 0.5,
        restart_marker_blocks=int(rng.choice([0, 0, 1, 3, 8])),
        **layout,
    )


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_whole_images_and_windows(layout):
    rng = np.random.default_rng(0)
    for _ in range(150):
        file = random_file(rng, layout)
        for channels in (1, 3):
            expected = reference(file, channels)
            assert_array_equal(decoded(file, expected.shape), expected)
            for _ in range(4):
                (top, bottom), (left, right) = (
                    sorted(rng.choice(side + 1, 2, replace=False)) for side in expected.shape[:2]
                )
                window = expected[top:bottom, left:right]
                assert_array_equal(decoded(file, window.shape, top, left), window)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_changed_byte_is_declined_or_read_as_libjpeg_reads_it(layout):
    rng = np.random.default_rng(1)
    accepted = 0
    for _ in range(30):
        file = random_file(rng, layout)
        shape = reference(file).shape
        for _ in range(60):
            changed = bytearray(file)
            changed[rng.integers(20, len(file))] = rng.integers(256)
            if not native.decode_jpeg_batch((bytes(changed),), out := np.empty((1, *shape), "u1")):
                accepted += 1
                tidy = native.tidy_jpeg(bytes(changed))
                assert_array_equal(out[0], reference(tidy, strict=False))
    assert 100 < accepted < 1700


def test_what_it_declines():
    file = saved(photo(), "JPEG")
    others = [saved(photo(), "JPEG", progressive=True), saved(photo(), "JPEG", "CMYK")]
    others += [saved(photo(), "JPEG", keep_rgb=True), saved(photo(), "PNG"), b""]
    others += [file[:-2], file[:-9] + file[-2:], file[:-2] + b"stray" + file[-2:]]
    declined = native.decode_jpeg_batch((*others, file), np.empty((9, 61, 75, 3), np.uint8))
    assert declined == list(range(8))
    assert decoded(file, (61, 75, 3), top=1) is None
    assert decoded(file, (61, 75, 4)) is None
