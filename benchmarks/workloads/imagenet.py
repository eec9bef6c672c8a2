"""ImageNet training against DALI on the same cores: random crop, resize, flip and normalise.

Both draw windows of 8% to all of the area. They draw other numbers, so the sums agree only roughly.
"""

import math
import os

import numpy as np

from benchmarks.workloads import photos

UNIT, TARGET, TOLERANCE, PEER, DATA = "images", 2, 0.01, "dali", "photos"
MEAN, DEVIATION, SIZE = [124.0, 116.0, 104.0], [58.0, 57.0, 57.0], (224, 224)


def random_window(height, width, rng):
    for _ in range(10):
        area, aspect = height * width * (0.08 + 0.92 * rng.random()), 0.75 ** (2 * rng.random() - 1)
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if rows <= height and columns <= width:
            top, left = (height - rows + 1) * rng.random(), (width - columns + 1) * rng.random()
            return int(top), int(left), rows, columns
    return 0, 0, height, width


def feedline(folder, jitters=False):
    import feedline as fl

    spec = {"image": fl.io.FixedLenFeature([], bytes), "label": fl.io.FixedLenFeature([], np.int64)}

    def augment(example, rng):
        file = example["image"]
        window, flip = random_window(*fl.io.image_info(file)[1:3], rng), rng.random() < 0.5
        if jitters:
            image = fl.image.decode_and_resize(file, SIZE, window, flip, dtype=np.uint8)
            image = fl.image.color_jitter(image, rng, 0.1, 0.2, 0.2, 0.05)
            image = fl.image.normalize(image, MEAN, DEVIATION)
        else:
            image = fl.image.decode_and_resize(file, SIZE, window, flip, MEAN, DEVIATION)
        return image, example["label"]

    examples = fl.TFRecordDataset(photos.files(folder)).parse_example(spec)
    return examples.random_map(augment, 0, fl.AUTOTUNE).batch(64).prefetch().__iter__


def write_index(file, path):
    """DALI reads a record file through a list of its records' offsets and sizes."""
    lines, at = [], 0
    with open(file, "rb") as records:
        while header := records.read(8):
            size = int.from_bytes(header, "little") + 16
            lines.append(f"{at} {size}\n")
            at = records.seek(at + size)
    path.write_text("".join(lines))
    return str(path)


def dali(folder, layout, jitters=False):
    from nvidia.dali import fn, pipeline_def, tfrecord, types

    files = photos.files(folder)
    indexes = [write_index(file, folder / f"dali-{n}") for n, file in enumerate(files)]
    features = {
        "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "label": tfrecord.FixedLenFeature([], tfrecord.int64, -1),
    }

    @pipeline_def(batch_size=64, num_threads=os.cpu_count(), device_id=None, seed=0)
    def training():
        example = fn.readers.tfrecord(path=files, index_path=indexes, features=features)
        image = fn.decoders.image_random_crop(example["image"], random_area=[0.08, 1])
        image = fn.resize(image, size=SIZE, antialias=False)
        if jitters:
            image = fn.color_twist(
                image,
                brightness=fn.random.uniform(range=[0.9, 1.1]),
                contrast=fn.random.uniform(range=[0.8, 1.2]),
                saturation=fn.random.uniform(range=[0.8, 1.2]),
                hue=fn.random.uniform(range=[-18, 18]),
            )
        image = fn.crop_mirror_normalize(
            image,
            mirror=fn.random.coin_flip(),
            mean=MEAN,
            std=DEVIATION,
            dtype=types.FLOAT,
            output_layout=layout,
        )
        return image, example["label"]

    pipeline = training()
    pipeline.build()
    return lambda: (pipeline.run() for _ in range(photos.IMAGES // 64))


def count(batch):
    return len(batch[1])


def checksum(batch):
    """The mean of each image, from 0 to 255."""
    images = batch[0] if isinstance(batch[0], np.ndarray) else map(np.asarray, batch[0])
    return sum(float(image.mean()) * np.mean(DEVIATION) + np.mean(MEAN) for image in images)
