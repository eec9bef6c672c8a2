"""ImageNet-style input: random crops and mixup for training, and evaluation with a mask.

    python examples/imagenet.py [DATA]
    RANK=1 WORLD_SIZE=4 python examples/imagenet.py [DATA]

DATA is a TFDS folder like imagenet2012: JPEG `image`s and `label`s, in the splits train and
validation. Without it, pictures are made up.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import feedline as fl

MEAN = np.float32([124, 116, 104])
DEVIATION = np.float32([58, 57, 57])


def load(data, split):
    """The images stay encoded, so that only the part that is cropped gets decoded."""
    decoders = {"image": fl.decode.SkipDecoding()}
    return fl.load(data, split=split, decoders=decoders, as_supervised=True)


def training_batches(data, batch_size, size=224, seed=0, rank=None, world_size=None):
    classes = np.arange(fl.info(data).features["label"].num_classes)

    def augment(example, rng):
        jpeg, label = example
        begin, extent, _ = fl.image.sample_distorted_bounding_box(
            fl.io.extract_jpeg_shape(jpeg), [], rng, use_image_if_no_bounding_boxes=True
        )
        window, flip = [*begin[:2], *extent[:2]], rng.random() < 0.5
        image = fl.image.decode_and_resize(jpeg, (size, size), window, flip, MEAN, DEVIATION)
        return {"image": image, "label": (classes == label).astype(np.float32)}

    return (
        load(data, "train")
        .global_shuffle(seed)
        .repeat()
        .random_map(augment, seed, fl.AUTOTUNE)
        .distribute(batch_size, rank, world_size)  # A rank reads and decodes only its own rows.
        .random_map(mixup, seed)
        .prefetch()
    )


def mixup(batch, rng):
    """Blends each example with the one before it, labels too."""
    share = np.float32(rng.beta(0.2, 0.2))
    return {key: share * x + (1 - share) * np.roll(x, 1, axis=0) for key, x in batch.items()}


def evaluation_batches(data, batch_size, size=224, rank=None, world_size=None):
    """Yields (batch, mask), in as many steps and of the same shape on every rank."""

    def crop_centre(jpeg, label):
        height, width, _ = fl.io.extract_jpeg_shape(jpeg)
        side = round(min(height, width) * 0.875)
        window = [(height - side) // 2, (width - side) // 2, side, side]
        image = fl.image.decode_and_resize(jpeg, (size, size), window, mean=MEAN, std=DEVIATION)
        return {"image": image, "label": label}

    examples = load(data, "validation").map(crop_centre, fl.AUTOTUNE)
    return examples.distribute(batch_size, rank, world_size, remainder="pad").prefetch()


def make_up_pictures(folder):
    """Noise of many sizes, in which the label's channel is the brightest."""
    rng = np.random.default_rng(0)

    def examples(count):
        for label in rng.integers(3, size=count):
            image = rng.integers(128, size=(*rng.integers(48, 96, 2), 3), dtype=np.uint8)
            image[..., label] += 100
            yield {"image": image, "label": label}

    features = {
        "image": fl.features.Image(encoding_format="jpeg"),
        "label": fl.features.ClassLabel(names=["red", "green", "blue"]),
    }
    splits = {"train": examples(200), "validation": examples(67)}
    fl.build(folder, features=features, splits=splits, supervised_keys=("image", "label"))
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32, help="over all ranks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or make_up_pictures(Path(scratch, "colours"))

        training = training_batches(data, options.batch_size)
        for step, batch in enumerate(training.take(options.steps)):
            print(f"step {step}: images {batch['image'].shape}, labels {batch['label'].shape}")

        correct = count = 0
        for batch, mask in evaluation_batches(data, options.batch_size):
            predicted = batch["image"].mean(axis=(1, 2)).argmax(axis=1)  # Your model goes here.
            correct += ((predicted == batch["label"]) & mask).sum()
            count += mask.sum()
        print(f"evaluation: {correct} right of {count}")  # Sum both over the ranks.


if __name__ == "__main__":
    main()
