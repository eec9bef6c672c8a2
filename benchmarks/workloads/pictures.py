"""Each image format, resize method and small augmentation, on `fl.image` and on `tf.image`."""

import io
from functools import partial

import numpy as np

from benchmarks import SCALE, pipelines, side_by_side
from benchmarks.workloads import photos

CASES = pipelines.Cases()
run = partial(side_by_side.run, CASES, summary=pipelines.first_leaf_summary)
FORMATS = {
    "jpeg_444": ("JPEG", {"quality": 92, "subsampling": 0}),
    "jpeg_progressive": ("JPEG", {"quality": 87, "progressive": True}),
    "png": ("PNG", {}),
    "gif": ("GIF", {}),
    "bmp": ("BMP", {}),
    "webp": ("WEBP", {}),
}
METHODS = ("nearest", "bilinear", "area", "bicubic", "lanczos3", "gaussian")
MEAN, DEVIATION = np.float32([24, 16, 4]), np.float32([58, 57, 57])


def prepare(folder):
    from PIL import Image

    import feedline as fl

    rng = np.random.default_rng(0)
    pictures = [photos.picture(rng) for _ in range(8)]
    np.save(folder / "pixels.npy", pictures)
    for name, (format, options) in FORMATS.items():
        files = [io.BytesIO() for _ in pictures]
        for picture, file in zip(pictures, files, strict=True):
            Image.fromarray(picture).save(file, format, **options)
        with fl.io.TFRecordWriter(folder / name) as writer:
            writer.write_many(files[n % 8].getvalue() for n in range(256 * SCALE))


def decoding(name):
    def case(lib):
        def decode(file):
            return lib.io.decode_image(file, channels=3, expand_animations=False)

        return lib.records(name).map(decode, lib.calls).batch(16)

    return case


def resizing(method, antialias=False):
    def case(lib):
        def resize(image):
            return lib.image.resize(image, (224, 224), method, antialias=antialias)

        pixels = lib.data.Dataset.from_tensor_slices(np.load(lib.folder / "pixels.npy"))
        return pixels.repeat(64 * SCALE).map(resize, lib.calls).batch(16)

    return case


def cifar(lib):
    """Pad, crop, flip and normalise, one image at a time."""
    image = lib.image
    slices = lib.data.Dataset.from_tensor_slices(pipelines.arrays(20_000 * SCALE, 32, 32, 3)[0])

    def ours(pixels, rng):
        pixels = image.random_crop(image.resize_with_crop_or_pad(pixels, 40, 40), [32, 32, 3], rng)
        return image.normalize(image.random_flip_left_right(pixels, rng), MEAN, DEVIATION)

    def theirs(pixels):
        pixels = image.random_crop(image.resize_with_crop_or_pad(pixels, 40, 40), [32, 32, 3])
        return (lib.cast(image.random_flip_left_right(pixels), lib.ops.float32) - MEAN) / DEVIATION

    slices = slices.shuffle(10_000, seed=0)
    if lib.name == "feedline":
        return slices.random_map(ours, 0, lib.calls).batch(128)
    return slices.map(theirs, lib.calls).batch(128)


for name in FORMATS:
    CASES[name] = pipelines.Case(decoding(name))
for method in METHODS:
    CASES[method] = pipelines.Case(resizing(method), 1e-6)
CASES["antialiased"] = pipelines.Case(resizing("bilinear", antialias=True), 1e-6)
CASES["cifar"] = pipelines.Case(cifar, 0.02)


def report(folder):
    return side_by_side.compare(folder, "pictures", "tensorflow")
