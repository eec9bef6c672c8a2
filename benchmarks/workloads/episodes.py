"""200 RLDS episodes of 100 steps with 128x128 JPEGs: load, interleave, shuffle 2,000, batch 128."""

import numpy as np

from benchmarks import SCALE
from benchmarks.workloads.photos import picture

UNIT, TARGET, MEMORY_MB = "steps", 3.5, 300
EPISODES, STEPS, SIDE = 200 * SCALE, 100, 128
FOLDER = "episodes/1.0.0"


def prepare(folder):
    import feedline as fl

    rng = np.random.default_rng(0)

    def episode():
        scene = picture(rng)  # The camera pans across it.
        steps = [
            {
                "observation": {
                    "image_0": scene[2 * at : 2 * at + SIDE, 3 * at : 3 * at + SIDE],
                    "state": rng.normal(size=7).astype(np.float32),
                },
                "action": rng.normal(size=7).astype(np.float32),
                "reward": float(at == STEPS - 1),
                "is_last": at == STEPS - 1,
                "language_instruction": "put the spoon into the pot",
            }
            for at in range(STEPS)
        ]
        return {"steps": steps}

    vector = fl.features.Tensor(shape=(7,), dtype=np.float32)
    camera = fl.features.Image(shape=(SIDE, SIDE, 3), encoding_format="jpeg")
    step = {
        "observation": {"image_0": camera, "state": vector},
        "action": vector,
        "reward": np.float32,
        "is_last": np.bool_,
        "language_instruction": fl.features.Text(),
    }
    sizes = {"train": EPISODES, "val": EPISODES // 4}
    fl.build(
        folder / FOLDER,
        features={"steps": fl.features.Dataset(step)},
        splits={name: (episode() for _ in range(size)) for name, size in sizes.items()},
        max_shard_bytes=64 << 20,
        overwrite=True,
    )


def pipeline(episodes, calls, ahead):
    steps = episodes.interleave(lambda episode: episode["steps"], num_parallel_calls=calls)
    return steps.shuffle(2_000, seed=0).batch(128).prefetch(ahead).__iter__


def feedline(folder):
    import feedline as fl

    return pipeline(fl.load(folder / FOLDER, split="train"), fl.AUTOTUNE, fl.AUTOTUNE)


def tensorflow(folder, calls, ahead):
    import tensorflow_datasets as tfds

    # TFDS would keep a folder this small in memory, which it cannot do with real ones.
    config = tfds.ReadConfig(try_autocache=False)
    builder = tfds.builder_from_directory(folder / FOLDER)
    return pipeline(builder.as_dataset("train", read_config=config), calls, ahead)


def count(batch):
    return len(batch["action"])


def checksum(batch):
    pixels = np.asarray(batch["observation"]["image_0"]).sum(dtype=np.int64)
    return int(pixels) + int(np.asarray(batch["action"]).view(np.int32).sum(dtype=np.int64))
