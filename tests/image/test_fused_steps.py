"""The functions that do several steps at once give the values of those steps in turn."""

import ml_dtypes
import numpy as np
import pytest
from support.images import photo, saved
from support.portable import portable_kernels

import feedline as fl
from feedline import image
from feedline.values.inference import infer_output_spec

MEAN, STD = np.float32([124, 116, 104]), np.float32([58, 57, 57])
DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.uint8]
PIXELS = photo(61, 83)
FILES = {
    "baseline": saved(PIXELS, "JPEG"),
    "progressive": saved(PIXELS, "JPEG", progressive=True),
    "grey": fl.io.encode_jpeg(PIXELS[..., :1]),
    "png": saved(PIXELS, "PNG"),
}


def rounded(floats, dtype):
    return (np.floor(floats + 0.5).clip(0, 255) if dtype is np.uint8 else floats).astype(dtype)


def assert_same(ours, wanted):
    assert (ours.dtype, ours.shape) == (wanted.dtype, wanted.shape)
    assert ours.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("given", [np.uint8, np.float32, np.int16])
def test_normalize_is_the_formula(given, dtype):
    batch = np.stack([PIXELS, PIXELS[::-1]]).astype(given)
    for each in (batch, batch[0], batch[:, 3:9, 5:40], batch[:, :, ::-2], batch[:0]):
        wanted = rounded((each.astype(np.float32) - MEAN) / (STD / 100), dtype)
        assert_same(image.normalize(each, MEAN, STD / 100, dtype), wanted)
    assert_same(image.normalize(batch[..., :1], 1, 2), (batch[..., :1] - np.float32(1)) / 2)
    assert image.normalize(batch, MEAN[None, None], [2], "bfloat16").dtype == ml_dtypes.bfloat16


def test_normalize_refuses_what_it_would_misread():
    with pytest.raises(ValueError, match="one for each of the 3 channels"):
        image.normalize(PIXELS, MEAN[:, None, None], STD)
    with pytest.raises(ValueError, match="std must not be zero"):
        image.normalize(PIXELS, MEAN, [1, 0, 1])
    with pytest.raises(TypeError, match="dtype must be one of"):
        image.normalize(PIXELS, MEAN, STD, np.int32)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_resize_rounds_to_a_dtype(method, dtype):
    floats = image.resize(PIXELS, (20, 99), method).astype(np.float32)
    assert_same(image.resize(PIXELS, (20, 99), method, dtype=dtype), rounded(floats, dtype))


@pytest.mark.parametrize("name", FILES)
def test_decode_and_resize_is_its_steps(name):
    rng, whole = np.random.default_rng(0), fl.io.decode_jpeg(FILES[name], 3)
    for trial in range(60):
        (top, bottom), (left, right) = (np.sort(rng.choice(n + 1, 2, False)) for n in (61, 83))
        window, size = [top, left, bottom - top, right - left], rng.integers(1, 70, 2)
        flip, dtype = bool(trial % 2), DTYPES[trial // 2 % 4]
        resized = image.resize(whole[top:bottom, left:right], size)
        wanted = rounded(((resized[:, ::-1] if flip else resized) - MEAN) / STD, dtype)
        arguments = FILES[name], size, window, flip, MEAN, STD, dtype
        assert_same(image.decode_and_resize(*arguments), wanted)
        with portable_kernels():
            assert_same(image.decode_and_resize(*arguments), wanted)
    assert_same(image.decode_and_resize(FILES[name], (9, 9)), image.resize(whole, (9, 9)))


def test_decode_and_resize_takes_a_batch():
    files, windows = list(FILES.values()), [[n, 2 * n, 30, 40] for n in range(4)]
    flips = [True, False, False, True]
    each = map(image.decode_and_resize, files, [(8, 9)] * 4, windows, flips)
    assert_same(image.decode_and_resize(files, (8, 9), windows, flips), np.stack(list(each)))
    assert image.decode_and_resize([], (8, 9)).shape == (0, 8, 9, 3)
    assert image.decode_and_resize(bytearray(files[0]), (8, 9), windows[1]).shape == (8, 9, 3)
    with pytest.raises(ValueError, match="flip must be one value, or one for each"):
        image.decode_and_resize(files, (8, 9), flip=[True, False])
    with pytest.raises(fl.ParseError, match="cut short") as caught:
        image.decode_and_resize([files[0], files[0][:-200]], (8, 9))
    assert caught.value.index == 1


@pytest.mark.parametrize("window", [[-1, 0, 5, 5], [0, 0, 0, 5], [60, 0, 2, 5], [0, 2**40, 5, 5]])
def test_a_window_outside_the_image_is_an_error(window):
    with pytest.raises(fl.ParseError, match="reaches outside"):
        image.decode_and_resize(FILES["baseline"], (8, 8), window)


def test_decode_and_resize_has_a_type_without_data():
    def decode(files):
        return image.decode_and_resize(files, (8, 9), [0, 0, 5, 5], dtype=np.float16)

    for shape in ([], [4]):
        found = infer_output_spec(decode, fl.TensorSpec(shape, bytes), None)
        assert found == fl.TensorSpec([*shape, 8, 9, 3], np.float16)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.uint16])
def test_color_jitter_is_its_steps(dtype):
    clip = image.convert_image_dtype(np.stack([PIXELS, PIXELS[::-1] // 2]), dtype)
    for seed in range(8):
        rng, floats = np.random.default_rng(seed), image.convert_image_dtype(clip, np.float32)
        floats = image.random_brightness(floats, 0.4, rng).clip(0, 1)
        floats = image.random_contrast(floats, 0.5, 1.5, rng).clip(0, 1)
        floats = image.random_saturation(floats, 0.25, 1.75, rng).clip(0, 1)
        floats = image.random_hue(floats, 0.3, rng).clip(0, 1)
        ours = image.color_jitter(clip, np.random.default_rng(seed), 0.4, 0.5, 0.75, 0.3)
        assert_same(ours, image.convert_image_dtype(floats, dtype))


def test_each_image_of_a_batch_is_cropped_at_its_own_place():
    batch = np.arange(50 * 6 * 7 * 2, dtype=np.int32).reshape(50, 6, 7, 2)
    crops, places = image.random_crop(batch, [4, 3, 2], np.random.default_rng(0)), set()
    for whole, crop in zip(batch, crops, strict=True):
        (top,), (left,), _ = np.nonzero(whole == crop[0, 0, 0])
        assert_same(crop, whole[top : top + 4, left : left + 3])
        places.add((top, left))
    assert {top for top, _ in places} == {0, 1, 2}
    assert {left for _, left in places} == {0, 1, 2, 3, 4}
