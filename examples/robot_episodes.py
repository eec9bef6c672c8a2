"""Input for a robot policy in the style of Octo, which can be killed and resumed exactly.

The steps of two RLDS splits are shuffled globally, mixed by weight, augmented and batched. DATA is
a folder in the layout of the Bridge dataset; without it, episodes are made up.

    python examples/robot_episodes.py [DATA] --checkpoint run/input.ckpt

Kill it and run it again: it goes on from the last checkpoint, with the same batches.
"""

import argparse
import hashlib
import tempfile
from pathlib import Path

import numpy as np

import feedline as fl

WEIGHTS = {"train": 3, "val": 1}
CAMERA = "observation/image_0"
IMAGE_SIZE = (64, 64)


def augment(step, rng):
    """The history and the goal change alike."""
    images = np.stack([*step["observation"]["image_0"], step["goal"]["observation"]["image_0"]])
    images = fl.image.inception_crop(images, IMAGE_SIZE, rng, (0.8, 1), (0.9, 1.1))
    images = fl.image.random_brightness(images, 25, rng).clip(0, 255)
    return {**step, "observation": images[:-1], "goal": images[-1]}


def make_dataset(data, batch_size=32, seed=0):
    normalize = fl.episodes.Normalizer(fl.episodes.statistics(data, ["action"]))
    windows = {CAMERA: [-1, 0], "action": range(4)}
    options = {"keys": ["language_instruction"], "windows": windows, "goal": [CAMERA]}
    splits = [fl.episodes.steps(data, split, seed=seed, **options) for split in WEIGHTS]
    splits = [steps.global_shuffle(seed).repeat() for steps in splits]
    mixed = fl.Dataset.sample_from_datasets(splits, list(WEIGHTS.values()), seed)
    return mixed.random_map(augment, seed, fl.AUTOTUNE).distribute(batch_size).map(normalize)


def make_up_episodes(folder):
    """A bright square that the actions push around."""
    rng = np.random.default_rng(0)

    def step(position, action):
        image = np.full((*IMAGE_SIZE, 3), 40, np.uint8)
        row, column = (28 + position).clip(0, 56).astype(int)
        image[row : row + 8, column : column + 8] = (250, 180, 30)
        instruction = "push the block"
        return {
            "observation": {"image_0": image},
            "action": action,
            "language_instruction": instruction,
        }

    def episodes(count):
        for _ in range(count):
            actions = rng.normal(size=(rng.integers(20, 40), 7)).astype(np.float32)
            yield {"steps": list(map(step, 3 * actions[:, :2].cumsum(axis=0), actions))}

    camera = fl.features.Image(shape=(*IMAGE_SIZE, 3), encoding_format="jpeg")
    step_features = {
        "observation": {"image_0": camera},
        "action": fl.features.Tensor(shape=(7,), dtype=np.float32),
        "language_instruction": fl.features.Text(),
    }
    features = {"steps": fl.features.Dataset(step_features)}
    fl.build(folder, features=features, splits={"train": episodes(30), "val": episodes(10)})
    return folder


def train(dataset, steps, checkpoint, save_every):
    # Numbering the batches puts the step count into the input's state.
    batches = iter(dataset.enumerate().prefetch())
    if checkpoint and checkpoint.exists():
        batches.restore(checkpoint)
    for step, batch in batches:
        if step >= steps:
            break
        arrays = batch["observation"], batch["goal"], batch["action"]
        digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
        print(f"step {step}: images {arrays[0].shape}, digest {digest[:16]}", flush=True)
        if checkpoint and (step + 1) % save_every == 0:
            batches.save(checkpoint)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="an RLDS folder with the splits train and val")
    parser.add_argument("--checkpoint", type=Path, help="saved to, and resumed from if it exists")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save-every", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or make_up_episodes(Path(scratch, "pushing"))
        dataset = make_dataset(data, options.batch_size)
        train(dataset, options.steps, options.checkpoint, options.save_every)


if __name__ == "__main__":
    main()
