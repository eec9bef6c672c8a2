import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.images import photo

from feedline import image

tf = pytest.importorskip("tensorflow")

PHOTO = photo()
UNIT = (PHOTO / 255).astype(np.float32)
BATCH = np.stack([PHOTO, photo(seed=1)])


def check(name, *args, tolerance=0, **options):
    expected = getattr(tf.image, name)(*args, **options).numpy()
    found = getattr(image, name)(*args, **options)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert_allclose(found.astype(float), expected.astype(float), rtol=0, atol=tolerance)


@pytest.mark.parametrize("method", list(image.ResizeMethod))
@pytest.mark.parametrize("antialias", [False, True])
def test_resize(method, antialias):
    rng = np.random.default_rng(0)
    exact = method == "nearest" or (method == "bilinear" and not antialias)
    options = {"method": method.value, "antialias": antialias}
    sizes = [(1, 1, 3, 4), (7, 9, 1, 1), (8, 8, 8, 8), (375, 500, 224, 224), (480, 640, 128, 128)]
    for case, (height, width, *size) in enumerate(sizes + rng.integers(1, 90, (30, 4)).tolist()):
        noise = rng.integers(0, 256, (height, width, (3, 1, 4, 3, 3, 2, 7)[case % 7]), np.uint8)
        check("resize", noise, size, tolerance=0 if exact else 1e-3, **options)
        unit = (noise / 255).astype(np.float32)
        check("resize", unit, size, tolerance=0 if exact else 1e-3 / 255, **options)


def test_fitted_sizes():
    rng = np.random.default_rng(0)
    for height, width in rng.integers(5, 130, (60, 2)).tolist():
        check("resize", BATCH, (height, width), preserve_aspect_ratio=True)
        check("resize_with_pad", PHOTO, height, width)
        check("resize_with_crop_or_pad", BATCH, height, width)
    check("resize", PHOTO.astype(np.uint16) * 200, (30, 30))


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (40, 33), (100, 120)])
def test_crop_and_resize(method, size):
    rng = np.random.default_rng(0)
    boxes = np.float32([[0, 0, 1, 1], [1, 1, 0, 0], [2, 2, 3, 3], *rng.uniform(-0.3, 1.3, (20, 4))])
    indices = rng.integers(0, 2, len(boxes), np.int32)
    for batch in (BATCH, BATCH.astype(np.float32), BATCH[..., :1]):
        check("crop_and_resize", batch, boxes, indices, size, method, -7.0)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_transform(interpolation):
    rng = np.random.default_rng(0)
    spread = [0.3, 0.3, 9, 0.3, 0.3, 9, 0.003, 0.003]
    for batch in (BATCH, BATCH.astype(np.float32)):
        transforms = np.float32(rng.normal([1, 0, 0, 0, 1, 0, 0, 0], spread, (2, 8)))
        expected = tf.raw_ops.ImageProjectiveTransformV3(
            images=batch,
            transforms=transforms,
            output_shape=[70, 50],
            fill_value=128,
            interpolation=interpolation.upper(),
        )
        options = {"output_shape": (70, 50), "fill_value": 128}
        assert_array_equal(image.transform(batch, transforms, interpolation, **options), expected)


@pytest.mark.parametrize("images", [PHOTO, BATCH], ids=["one", "batch"])
def test_geometry(images):
    for name in ("flip_left_right", "flip_up_down", "transpose"):
        check(name, images)
    for k in range(-1, 5):
        check("rot90", images, k)
    for fraction in (0.01, 0.5, 0.875, 1.0):
        check("central_crop", images, fraction)
    check("crop_to_bounding_box", images, 3, 4, 50, 71)
    check("pad_to_bounding_box", images, 3, 4, 64, 90)


@pytest.mark.parametrize(
    ("name", "amounts"),
    [
        ("adjust_brightness", [-0.3, 0.0, 0.4]),
        ("adjust_contrast", [0.0, 0.6, 1.7]),
        ("adjust_saturation", [0.0, 0.6, 1.0, 3.0]),
        ("adjust_hue", [-1.0, -0.4, 0.0, 0.05, 0.7]),
        ("adjust_gamma", [0.5, 2.0]),
    ],
)
def test_colour(name, amounts):
    greys_and_primaries = np.float32(np.indices((3, 3, 3)).reshape(3, -1).T[None] / 2)
    for amount in amounts:
        for floats in (UNIT, greys_and_primaries):
            check(name, floats, amount, tolerance=2e-6)
        check(name, BATCH, amount, tolerance=1)


def test_colour_beyond_the_unit_range():
    for name in ("adjust_hue", "adjust_saturation", "adjust_contrast"):
        check(name, UNIT * 1.5 - 0.4, 0.3, tolerance=2e-6)


def test_other_colour_functions():
    check("rgb_to_grayscale", UNIT, tolerance=2e-7)
    check("rgb_to_grayscale", BATCH, tolerance=1)
    check("grayscale_to_rgb", tf.constant(BATCH[..., :1]))
    check("per_image_standardization", BATCH, tolerance=1e-5)
    check("per_image_standardization", np.full((4, 4, 3), 7))
    check("adjust_jpeg_quality", PHOTO, 40)
    check("adjust_jpeg_quality", UNIT, 90)


@pytest.mark.parametrize("boxes", [np.zeros((1, 0, 4)), [[[0.1, 0.5, 0.4, 0.9]]]])
def test_distorted_boxes_have_tensorflows_distribution(boxes):
    size, boxes, count = [375, 500, 3], np.float32(boxes), 3000
    options = {"min_object_covered": 0.1 + 0.6 * bool(boxes.size)}
    options["use_image_if_no_bounding_boxes"] = True
    rng = np.random.default_rng(0)
    sample = tf.image.stateless_sample_distorted_bounding_box
    ours = [image.sample_distorted_bounding_box(size, boxes, rng, **options) for _ in range(count)]
    theirs = [sample(size, boxes, [0, seed], **options) for seed in range(count)]
    for mine, other in zip(ours[0], theirs[0], strict=True):
        assert (mine.dtype, mine.shape) == (other.numpy().dtype, other.shape)
    found, expected = (
        np.array([np.concatenate([begin, extent]) for begin, extent, _ in draws])
        for draws in (ours, theirs)
    )
    # Kolmogorov-Smirnov: samples of one distribution are this far apart once in a thousand times.
    grid = np.arange(501)[:, None, None]
    assert abs((found <= grid).mean(1) - (expected <= grid).mean(1)).max() < 0.05
