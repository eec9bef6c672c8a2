"""The native JPEG decoder against libjpeg-turbo."""

import platform
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.images import photo, saved

from feedline._native import image as native

simplejpeg = pytest.importorskip("simplejpeg")
HAS_VECTORS = native.jpeg_is_baseline(saved(photo(8, 8), "JPEG"))
pytestmark = pytest.mark.skipif(not HAS_VECTORS, reason="the native decoder needs AVX2 or NEON")

IS_X86 = platform.machine() == "x86_64"
"""Where the DCT overflows, libjpeg-turbo's pixels depend on the processor. feedline's are x86's."""

LAYOUTS = [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"mode": "L"}]
LAYOUTS += [layout | {"progressive": True} for layout in LAYOUTS]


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
    ][rng.integers(3) if IS_X86 else 0]
    return saved(
        pixels,
        "JPEG",
        quality=int(rng.choice([1 if IS_X86 else 50, 30, 75, 95, 98, 100])),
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
@pytest.mark.skipif(not IS_X86, reason="a changed byte may overflow the DCT")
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
    scans = saved(photo(), "JPEG", progressive=True)
    without_last_scan = scans[: scans.rindex(b"\xff\xda")] + scans[-2:]  # libjpeg smooths it.
    others = [without_last_scan, saved(photo(), "JPEG", "CMYK")]
    rgb = file[:2] + b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0" + file[20:]  # In place of JFIF.
    others += [rgb, saved(photo(), "PNG"), b""]
    others += [file[:-2], file[:-9] + file[-2:], file[:-2] + b"stray" + file[-2:]]
    declined = native.decode_jpeg_batch((*others, file), np.empty((9, 61, 75, 3), np.uint8))
    assert declined == list(range(8))
    assert decoded(file, (61, 75, 3), top=1) is None
    assert decoded(file, (61, 75, 4)) is None


def file_of_wide_coefficients(rng, code_length):
    """Four grey blocks whose codes all have one length, with values of up to 15 bits."""
    symbols = [0x00, 0x01, 0x09, 0x0A, 0x0E, 0x0F, 0x1F]
    bits = ""
    for _ in range(4):
        bits += "0"  # The DC coefficient does not change.
        place, last = 0, rng.choice([20, 63])
        while place < last:
            number = rng.integers(1, len(symbols) - (place == 62))
            place += 1 + symbols[number] // 16
            bits += f"{number:0{code_length}b}"
            bits += "".join(rng.choice(["0", "1"], symbols[number] % 16))
        bits += "0" * code_length * (place < 63)
    bits += "1" * (-len(bits) % 8)
    counts = bytes(len(symbols) * (length == code_length) for length in range(1, 17))
    segments = {
        0xDB: b"\0" + b"\1" * 64,
        0xC0: bytes([8, 0, 8, 0, 32, 1, 1, 0x11, 0]),
        0xC4: b"\0\1" + bytes(16) + b"\x10" + counts + bytes(symbols),
        0xDA: bytes([1, 1, 0, 0, 63, 0]),
    }
    header = b"".join(bytes([0xFF, key, 0, len(body) + 2]) + body for key, body in segments.items())
    coded = int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    return b"\xff\xd8" + header + coded + b"\xff\xd9"


def test_values_that_reach_far_beyond_a_lookup():
    checksum = 0
    for code_length in 3, 4, 8, 9, 10, 11, 16:
        rng = np.random.default_rng(code_length)
        for _ in range(20):
            file = file_of_wide_coefficients(rng, code_length)
            checksum = zlib.crc32(pixels := decoded(file, (8, 32, 1)), checksum)
            if IS_X86:
                assert_array_equal(pixels, reference(file, 1))
    assert checksum == 3153248699  # That of libjpeg-turbo's pixels on x86-64.
