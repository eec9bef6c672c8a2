"""Each image format, resize method and small augmentation, on `fl.image` and on `tf.image`."""

import io

import numpy as np

from benchmarks import SCALE
from benchmarks.workloads import everyday, photos

TARGET_MEAN, TARGET_LEAST = 2, 1.5
CASES = {}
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


def images_of(lib):
    return lib.data.image if lib.name == "feedline" else lib.ops.image


def add(name, case, tolerance):
    CASES[name], case.tolerance = case, tolerance


def decoding(name):
    def case(lib):
        def decode(file):
            return lib.io.decode_image(file, channels=3, expand_animations=False)

        return lib.records(name).map(decode, lib.calls).batch(16)

    return case


def resizing(method, antialias=False):
    def case(lib):
        def resize(image):
            return images_of(lib).resize(image, (224, 224), method, antialias=antialias)

        pixels = lib.data.Dataset.from_tensor_slices(np.load(lib.folder / "pixels.npy"))
        return pixels.repeat(64 * SCALE).map(resize, lib.calls).batch(16)

    return case


def cifar(lib):
    """Pad, crop, flip and normalise, one image at a time."""
    image = images_of(lib)
    slices = lib.data.Dataset.from_tensor_slices(everyday.arrays(20_000 * SCALE, 32, 32, 3)[0])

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
    add(name, decoding(name), 1e-9)
for method in METHODS:
    add(method, resizing(method), 1e-6)
add("antialiased", resizing("bilinear", antialias=True), 1e-6)
add("cifar", cifar, 0.02)


def report(folder):
    return everyday.compare(folder, "pictures", "feedline")
