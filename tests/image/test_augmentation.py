import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.images import photo

from feedline import image

PHOTO = photo()
CHANGES = {
    "crop": lambda x, rng: image.random_crop(x, (32, 32, 3), rng),
    "mirror": image.random_flip_left_right,
    "flip": image.random_flip_up_down,
    "brightness": lambda x, rng: image.random_brightness(x, 0.2, rng),
    "contrast": lambda x, rng: image.random_contrast(x, 0.5, 1.5, rng),
    "saturation": lambda x, rng: image.random_saturation(x, 0.5, 1.5, rng),
    "hue": lambda x, rng: image.random_hue(x, 0.2, rng),
    "quality": lambda x, rng: image.random_jpeg_quality(x, 20, 90, rng),
    "jitter": lambda x, rng: image.color_jitter(x, rng, 0.2, 0.2, 0.2, 0.1),
    "inception": lambda x, rng: image.inception_crop(x, (32, 32), rng, method="nearest"),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_change_depends_on_the_generator_alone(name, dtype):
    pixels = image.convert_image_dtype(PHOTO, dtype).copy()
    pixels.flags.writeable = False
    first, again = (
        [CHANGES[name](pixels, np.random.default_rng(seed)) for seed in range(8)] for _ in range(2)
    )
    assert_array_equal(first, again)
    assert len({result.tobytes() for result in first}) > 1
    assert first[0].dtype == dtype


@pytest.mark.parametrize("name", CHANGES)
def test_a_seed_is_not_taken_for_a_generator(name):
    with pytest.raises(TypeError, match="random_map"):
        CHANGES[name](PHOTO, 42)


def test_crops_reach_every_place_equally():
    rng, grid = np.random.default_rng(0), np.arange(16).reshape(4, 4)
    corners = [image.random_crop(grid, (2, 3), rng)[0, 0] for _ in range(1200)]
    places, counts = np.unique(corners, return_counts=True)
    assert places.tolist() == [0, 1, 4, 5, 8, 9]
    assert abs(counts - 200).max() < 50
    with pytest.raises(ValueError, match="Cannot crop"):
        image.random_crop(grid, (2, 5), rng)


def test_each_image_of_a_batch_is_flipped_by_itself():
    flipped = image.random_flip_left_right([PHOTO] * 40, np.random.default_rng(0))
    kept = (flipped == PHOTO).all((1, 2, 3))
    assert 10 < kept.sum() < 30
    assert (flipped[~kept] == PHOTO[:, ::-1]).all()


def test_distorted_boxes_meet_their_constraints():
    rng = np.random.default_rng(0)
    for _ in range(300):
        (top, left, _), (height, width, _), box = image.sample_distorted_bounding_box(
            (200, 300, 3), [[[0.5, 0.5, 0.6, 0.6]]], rng, 1, (0.5, 2), (0.3, 0.6)
        )
        assert 0.3 <= height * width / 60000 <= 0.6
        assert 0.49 < width / height < 2.01
        assert 0 <= top <= 100 < 120 <= top + height <= 200
        assert 0 <= left <= 150 < 180 <= left + width <= 300
        assert_allclose(box[0, 0, :2] * [200, 300], [top, left], rtol=1e-6)


def test_an_impossible_box_gives_the_whole_image():
    strip = PHOTO[:1]
    crop = image.inception_crop(strip, (1, 75), np.random.default_rng(0), area_range=(0.5, 1))
    assert_array_equal(crop, strip)


def test_hue_and_saturation_agree_with_colorsys():
    pixels = (PHOTO[0] / 255).astype(np.float32)
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels.tolist()]
    turned = [colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in hsv]
    assert_allclose(image.adjust_hue(pixels, -0.3), turned, atol=1e-6)
    deepened = [colorsys.hsv_to_rgb(h, min(s * 1.4, 1), v) for h, s, v in hsv]
    assert_allclose(image.adjust_saturation(pixels, 1.4), deepened, atol=1e-6)


def test_contrast_is_about_each_images_own_mean():
    batch = np.stack([PHOTO, photo(seed=1)]) / 255
    mean = batch.mean((1, 2), keepdims=True)
    assert_allclose(image.adjust_contrast(batch, 1.5), (batch - mean) * 1.5 + mean, atol=1e-6)


def test_changes_of_nothing_keep_uint8_pixels():
    for adjust, nothing in [("brightness", 0), ("gamma", 1), ("saturation", 1), ("hue", 0)]:
        assert_array_equal(getattr(image, f"adjust_{adjust}")(PHOTO, nothing), PHOTO, adjust)


def test_jitter_refuses_floats_on_the_scale_of_bytes():
    with pytest.raises(ValueError, match=r"spans \[0, 1\]"):
        image.color_jitter(image.resize(PHOTO, (9, 9)), np.random.default_rng(0), 0.1)


def test_out_of_range_floats_are_clipped():
    floats = np.float32([-0.5, 0, 0.5, 1, 1.5, np.inf])
    assert image.convert_image_dtype(floats, np.uint8).tolist() == [0, 0, 127, 255, 255, 255]
    assert image.convert_image_dtype(floats, np.int32)[3:].min() > 2**31 - 200
    assert image.convert_image_dtype(np.uint16([65535]), np.float16).tolist() == [1]
