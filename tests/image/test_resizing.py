import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.images import photo
from support.portable import portable_kernels

from feedline import image, limits

PHOTO = photo()
METHODS = [method.value for method in image.ResizeMethod]


def plain_bilinear(pixels, size):
    pixels = pixels.astype(np.float32)
    for axis in (1, 0):
        old, new = pixels.shape[axis], size[axis]
        at = (np.arange(new, dtype=np.float32) + 0.5) * (np.float32(old) / np.float32(new)) - 0.5
        low, high = (pixels.take(f(at).astype(int), axis, mode="clip") for f in (np.floor, np.ceil))
        pixels = low + (high - low) * (at - np.floor(at)).reshape(-1, *[1] * (2 - axis))
    return pixels


def random_cases(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        height, width, *size = rng.integers(1, 40, 4).tolist()
        noise = rng.integers(0, 256, (height, width, rng.choice([1, 2, 3, 3, 3, 4, 5])), np.uint8)
        yield noise, size
        yield noise / np.float32(7), size


def test_bilinear_equals_its_definition():
    for pixels, size in random_cases(150):
        assert_array_equal(image.resize(pixels, size), plain_bilinear(pixels, size), strict=True)


@pytest.mark.parametrize("method", [method for method in METHODS if method != "nearest"])
@pytest.mark.parametrize("antialias", [False, True])
def test_the_portable_path_gives_the_same_bits(method, antialias):
    for pixels, size in random_cases(40):
        fast = image.resize(pixels, size, method, antialias=antialias)
        with portable_kernels():
            portable = image.resize(pixels, size, method, antialias=antialias)
        assert fast.tobytes() == portable.tobytes()


@pytest.mark.parametrize(
    ("method", "pillows"),
    [("bilinear", Image.BILINEAR), ("bicubic", Image.BICUBIC), ("lanczos3", Image.LANCZOS)],
)
def test_antialiasing_agrees_with_pillow(method, pillows):
    plane = PHOTO[..., 0].astype(np.float32)
    found = image.resize(plane[..., None], (20, 90), method, antialias=True)
    assert_allclose(found[..., 0], Image.fromarray(plane).resize((90, 20), pillows), atol=2e-3)


def test_area_averages_blocks():
    blocks = PHOTO[:60].reshape(20, 3, 15, 5, 3).mean((1, 3))
    assert_allclose(image.resize(PHOTO[:60], (20, 15), "area"), blocks, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_layout_does_not_matter(method):
    views = [PHOTO[5:40, 7:50], PHOTO[::-1], PHOTO[:, ::-1], PHOTO[::2, ::3, ::-1], PHOTO[..., :1]]
    views += [PHOTO.swapaxes(0, 1), np.broadcast_to(PHOTO[:1], (9, 75, 3)), PHOTO.astype(">f4")]
    for view in views:
        expected = image.resize(np.array(view, np.uint8, order="C"), (17, 23), method)
        assert_array_equal(image.resize(view, (17, 23), method), expected)
    clips = np.stack([PHOTO, PHOTO[::-1]] * 3).reshape(2, 3, *PHOTO.shape)
    resized = image.resize(clips, (17, 23), method)
    assert_array_equal(resized[1, 0], image.resize(PHOTO[::-1], (17, 23), method))
    assert image.resize(clips[:0], (17, 23), method).shape == (0, 3, 17, 23, 3)


def test_a_missing_depth_stays_in_its_own_area():
    depth = np.ones((7, 7, 1), np.float32)
    depth[4, 4] = np.nan
    assert np.argwhere(np.isnan(image.resize(depth, (5, 5), "area")[..., 0])).tolist() == [
        [2, 2],
        [2, 3],
        [3, 2],
        [3, 3],
    ]


def test_memory_is_reused_only_once_no_view_of_it_is_left():
    first = image.resize(PHOTO, (224, 224))
    address, corner, expected = first.ctypes.data, first[:2, :2], first[:2, :2].copy()
    del first
    second = image.resize(255 - PHOTO, (224, 224))
    assert_array_equal(corner, expected)
    assert second.flags.writeable
    del corner
    assert image.resize(PHOTO, (224, 224)).ctypes.data == address


def test_a_thin_image_keeps_one_pixel():
    thin = np.ones((1, 1000, 3), np.uint8)
    assert image.resize(thin, (10, 10), preserve_aspect_ratio=True).shape == (1, 10, 3)
    assert image.resize_with_pad(thin, 10, 10).sum() == 30


def test_crop_and_resize():
    boxes = [[0, 0, 1, 1], [0, 1, 1, 0], [2, 2, 3, 3]]
    crops = image.crop_and_resize(PHOTO[None], boxes, [0, 0, 0], (61, 75), extrapolation_value=9)
    assert_array_equal(crops, [PHOTO, PHOTO[:, ::-1], np.full_like(PHOTO, 9)])
    assert image.crop_and_resize(PHOTO[None], [], [], (5, 5)).shape == (0, 5, 5, 3)


def test_nearest_crops_keep_infinities():
    far = np.full((1, 4, 4, 1), np.inf)
    assert np.isposinf(image.crop_and_resize(far, [[0, 0, 1, 1]], [0], (3, 3), "nearest")).all()


def test_warps():
    square = PHOTO[:, :61]
    assert_array_equal(image.rotate(square, np.pi / 2), image.rot90(square))
    moved = image.translate([PHOTO, PHOTO], [[2, 3], [0, 0]], "bilinear", fill_value=[1, 2, 3])
    assert_array_equal(moved[0, 3:, 2:], PHOTO[:-3, :-2], strict=True)
    assert (moved[0, :3] == [1, 2, 3]).all()
    assert_array_equal(moved[1], PHOTO)
    for wild in (np.nan, np.inf, 1e30):
        assert not image.transform(PHOTO, [0, 0, wild, 0, 0, 0, 0, 0], "bilinear").any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: image.resize(PHOTO[..., 0], (5, 5)), r"image\[\.\.\., None\]"),
        (lambda: image.resize(PHOTO[:0], (5, 5)), "none of them zero"),
        (lambda: image.resize(PHOTO, (0, 5)), "positive"),
        (lambda: image.resize(PHOTO, (5, 5, 3)), "A size is"),
        (lambda: image.resize(PHOTO, (5, 5), "cubic"), "one of bilinear"),
        (lambda: image.resize(PHOTO, (2, limits.max_image_pixels)), "max_image_pixels"),
        (lambda: image.crop_and_resize([PHOTO], [[0, 0, 1, 1]], [1], (5, 5)), "from 0 to 0"),
        (lambda: image.crop_and_resize([PHOTO], [[0, 0, 1, np.nan]], [0], (5, 5)), "finite"),
        (lambda: image.crop_and_resize([PHOTO], [0, 0, 1, 1], [0], (5, 5)), "boxes of"),
        (lambda: image.crop_to_bounding_box(PHOTO, 1, 0, 61, 75), "do not fit"),
        (lambda: image.pad_to_bounding_box(PHOTO, -1, 0, 99, 99), "do not fit"),
        (lambda: image.rotate(np.full((2, 2, 1), 2**24 + 1), 0), "cannot hold"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
