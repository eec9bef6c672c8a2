import numpy as np
import pytest

import feedline as fl

IMAGES = np.random.default_rng(0).random((3, 12, 13, 3), np.float32)


@pytest.mark.parametrize("space", ["hsv", "yuv", "yiq"])
def test_colour_spaces_lead_back_to_rgb(space):
    there, back = getattr(fl.image, f"rgb_to_{space}"), getattr(fl.image, f"{space}_to_rgb")
    np.testing.assert_allclose(back(there(IMAGES)), IMAGES, atol=1e-4)
    with pytest.raises(TypeError, match="floats"):
        there(IMAGES.astype(np.uint8))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_flips_take_only_the_chosen_images(dtype, channels):
    images = (IMAGES * 9).astype(int).astype(dtype)[:, ::-1, 1:, :channels]
    for flip, axis in (fl.image.flip_left_right, 1), (fl.image.flip_up_down, 0):
        expected = [np.flip(images[0], axis), images[1], np.flip(images[2], axis)]
        np.testing.assert_array_equal(flip(images, [True, False, True]), expected)


def test_each_image_may_have_its_own_amount():
    amounts = [0.1, 0.5, 0.9]
    for adjust in fl.image.adjust_contrast, fl.image.adjust_saturation, fl.image.adjust_hue:
        np.testing.assert_array_equal(adjust(IMAGES, amounts), [*map(adjust, IMAGES, amounts)])
        with pytest.raises(ValueError, match="amounts"):
            adjust(IMAGES, amounts[:2])


def test_fill_modes():
    row, two_right = np.arange(1, 5, dtype=np.uint8).reshape(1, 4, 1), [1, 0, -2, 0, 1, 0, 0, 0]
    for mode, start in {
        "constant": [0, 0],
        "nearest": [1, 1],
        "reflect": [2, 1],
        "wrap": [3, 4],
    }.items():
        assert fl.image.transform(row, two_right, fill_mode=mode).ravel().tolist() == [*start, 1, 2]
        assert not fl.image.transform(row, [np.nan] * 8, fill_mode=mode).any()


def test_patches():
    patches = fl.image.extract_patches(IMAGES, (4, 3), (4, 5))
    assert patches.shape == (3, 3, 3, 36)
    np.testing.assert_array_equal(patches[1, 2, 1], IMAGES[1, 8:12, 5:8].ravel())


def test_boxes():
    boxes = [[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3]]
    assert fl.image.non_max_suppression(boxes, [0.5, 0.9, 0.1], 5).tolist() == [1, 2]
    drawn = fl.image.draw_bounding_boxes(np.zeros((3, 3, 1)), boxes[:1])
    assert drawn[..., 0].tolist() == [[1, 1, 1], [1, 0, 1], [1, 1, 1]]


def test_measures():
    np.testing.assert_allclose(fl.image.psnr(IMAGES, IMAGES + 0.1, 1), [20] * 3, 1e-5)
    np.testing.assert_allclose(fl.image.ssim(IMAGES, IMAGES, 1), [1] * 3, 1e-5)
    ramp = np.tile(np.arange(4.0), (3, 1))[..., None]
    assert fl.image.total_variation(ramp) == 9
    assert fl.image.sobel_edges(ramp)[1, 1, 0].tolist() == [0, 8]
