import numpy as np
import pytest

from feedline import image, strings
from feedline.io import codecs
from feedline.values.inference import infer_output_spec
from feedline.values.specs import TensorSpec


def rng():
    return np.random.default_rng(0)


def resized(file):
    return image.resize(image.decode_jpeg(file, 3), (224, 224))


def of_any_channels(file):
    return image.resize(image.decode_jpeg(file), (224, 224))


def fitted_and_recoloured(file):
    fitted = image.resize(image.decode_image(file), (64, 64), preserve_aspect_ratio=True)
    return image.adjust_hue(fitted, 0.1)


def cropped(file):
    pixels = image.random_crop(image.decode_png(file, 3), (224, 224, 3), rng())
    return image.color_jitter(image.random_flip_left_right(pixels, rng()), rng(), 0.1, hue=0.1)


def inception(file):
    begin, size, _ = image.sample_distorted_bounding_box(
        image.extract_jpeg_shape(file), [], rng(), use_image_if_no_bounding_boxes=True
    )
    return image.decode_and_crop_jpeg(file, [*begin[:2], *size[:2]], channels=3)


def reencoded(file):
    return image.decode_png(image.encode_png(image.decode_jpeg(file, 3)))


def depth_map(file):
    return codecs.decode_raw(codecs.decode_compressed(file, "ZLIB"), np.float32).reshape(48, 64)


def tensor(file):
    return codecs.parse_tensor(file, np.int32)


def word_ids(line):
    return strings.to_hash_bucket_fast(strings.split(strings.lower(line)), 1000)


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (resized, [224, 224, 3], np.float32),
        (of_any_channels, [224, 224, None], np.float32),
        (fitted_and_recoloured, [None, None, 3], np.float32),
        (cropped, [224, 224, 3], np.uint8),
        (inception, [None, None, 3], np.uint8),
        (reencoded, [None, None, 3], np.uint8),
        (depth_map, [48, 64], np.float32),
        (tensor, None, np.int32),
        (word_ids, [None], np.int64),
    ],
)
def test_a_users_function_has_a_type_without_data(function, shape, dtype):
    assert infer_output_spec(function, TensorSpec([], bytes), None) == TensorSpec(shape, dtype)
