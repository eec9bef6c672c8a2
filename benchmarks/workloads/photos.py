"""500x375 JPEGs of about 100 kB: one function parses, decodes and resizes to 224x224; batch 64."""

import numpy as np

from benchmarks import SCALE

UNIT, TARGET, TOLERANCE = "images", 2.5, 1e-6
IMAGES, DISTINCT, FILES = 5_120 * SCALE, 64, 4


def picture(rng):
    """Noise whose power falls with frequency, as a photograph's does."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(500), np.fft.fftfreq(375))) + 0.004
    planes = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(4, 375, 500))) / frequency, (375, 500))
    pixels = (planes[0] + 0.4 * planes[1:]).transpose(1, 2, 0)
    return (128 + 45 * (pixels - pixels.mean()) / pixels.std()).clip(0, 255).astype(np.uint8)


def prepare(folder):
    import feedline as fl

    rng = np.random.default_rng(0)
    jpegs = [fl.io.encode_jpeg(picture(rng), quality=87) for _ in range(DISTINCT)]
    for file in range(FILES):
        with fl.io.TFRecordWriter(folder / f"photos-{file}") as writer:
            for number in range(file, IMAGES, FILES):
                example = {"image": jpegs[number // FILES % DISTINCT], "label": number % 1000}
                writer.write(fl.io.serialize_example(example))


def files(folder):
    return sorted(map(str, folder.glob("photos-*")))


def pipeline(records, io, image, string, int64, calls, ahead):
    spec = {"image": io.FixedLenFeature([], string), "label": io.FixedLenFeature([], int64)}

    def load(record):
        example = io.parse_single_example(record, spec)
        pixels = io.decode_jpeg(example["image"], channels=3)
        return image.resize(pixels, (224, 224)), example["label"]

    return records.map(load, calls).batch(64).prefetch(ahead).__iter__


def feedline(folder):
    import feedline as fl

    records = fl.TFRecordDataset(files(folder))
    return pipeline(records, fl.io, fl.image, bytes, np.int64, fl.AUTOTUNE, fl.AUTOTUNE)


def tensorflow(folder, reads, calls, ahead):
    import tensorflow as tf

    records = tf.data.TFRecordDataset(files(folder), num_parallel_reads=reads)
    return pipeline(records, tf.io, tf.image, tf.string, tf.int64, calls, ahead)


def count(batch):
    return len(batch[1])


def checksum(batch):
    return float(np.sum(np.asarray(batch[0]), dtype=np.float64)) + int(np.asarray(batch[1]).sum())
