"""Input for a robot policy in the style of Octo, which can be killed and resumed exactly.

Two splits of RLDS episodes are mixed by weight, flattened to steps, shuffled, decoded, augmented
and batched. DATA is a folder in the layout of the Bridge dataset; without it, episodes are made up.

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
LANES = 4  # The most ranks that the run will have. Each reads only its own lanes' episodes.
HISTORY = 2
IMAGE_SIZE = (64, 64)


def to_frames(episode, rng):
    """Gives each step its recent images, and a later image of the episode as its goal."""
    steps = episode["steps"]
    images = steps["observation"]["image_0"]
    now = np.arange(len(images))
    past = now[:, None] + np.arange(1 - HISTORY, 1)
    return {
        "history": images[past.clip(0)],
        "history_mask": past >= 0,
        "goal": images[rng.integers(now, len(images))],
        "instruction": steps["language_instruction"],
        "action": steps["action"],
    }


def decode_and_augment(frame, rng):
    seed = rng.integers(2**63)

    def prepare(encoded):
        same_draws = np.random.default_rng(seed)  # All images of a frame change alike.
        image = fl.io.decode_image(encoded, channels=3)
        image = fl.image.color_jitter(image, same_draws, brightness=0.1, contrast=0.1, hue=0.05)
        return fl.image.inception_crop(image, IMAGE_SIZE, same_draws, (0.8, 1), (0.9, 1.1))

    frame["history"] = np.stack([prepare(image) for image in frame["history"]])
    frame["goal"] = prepare(frame["goal"])
    return frame


def make_dataset(data, buffer_size=5_000, batch_size=32, seed=0):
    def frames(split, seed):
        episodes = fl.load(
            data,
            split=split,
            shuffle_files=True,
            read_config=fl.ReadConfig(shuffle_seed=seed),
            decoders={"steps": fl.decode.SkipDecoding()},  # The buffer holds JPEGs, not pixels.
        )
        return episodes.repeat().random_map(to_frames, seed).unbatch()

    splits = [frames(split, seed + number) for number, split in enumerate(WEIGHTS)]
    return (
        fl.Dataset.sample_from_datasets(splits, list(WEIGHTS.values()), seed)
        .shuffle(buffer_size, seed)
        .random_map(decode_and_augment, seed, fl.AUTOTUNE)
        .lanes(LANES)
        .distribute(batch_size)
    )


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
        arrays = batch["history"], batch["goal"], batch["action"]
        digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
        print(f"step {step}: images {batch['history'].shape}, digest {digest[:16]}", flush=True)
        if checkpoint and (step + 1) % save_every == 0:
            batches.save(checkpoint)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="an RLDS folder with the splits train and val")
    parser.add_argument("--checkpoint", type=Path, help="saved to, and resumed from if it exists")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save-every", type=int, default=10)
    parser.add_argument("--buffer-size", type=int, default=5_000)
    parser.add_argument("--batch-size", type=int, default=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or make_up_episodes(Path(scratch, "pushing"))
        dataset = make_dataset(data, options.buffer_size, options.batch_size)
        train(dataset, options.steps, options.checkpoint, options.save_every)


if __name__ == "__main__":
    main()
