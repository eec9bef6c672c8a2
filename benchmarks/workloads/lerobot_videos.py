"""Shuffled LeRobot steps with a 640x480 camera and 8 actions, against `lerobot`'s own loader.

`lerobot` and its torchcodec pin another torch than the other peers', so the peer runs in the Python
that LEROBOT_PYTHON names.
"""

import os
import subprocess
import sys

import numpy as np

from benchmarks.workloads.photos import picture

UNIT, TARGET, PEER = "steps", 2, "lerobot"
EPISODES, STEPS, FPS, SHAPE = 10, 100, 30, (480, 640, 3)
PEER_PYTHON = os.environ.get("LEROBOT_PYTHON")
CAMERA = "observation.images.top"


def prepare(folder):
    import feedline as fl

    rng = np.random.default_rng(0)

    def episode():
        scene = fl.image.resize(picture(rng), (700, 960)).astype(np.uint8)
        frames = [scene[2 * at :, 3 * at :][: SHAPE[0], : SHAPE[1]] for at in range(STEPS)]
        actions = rng.normal(size=(STEPS, 7)).astype(np.float32)
        return {"steps": {"observation": {"top": frames}, "action": actions}}

    step = {
        "observation": {"top": fl.features.Image(shape=SHAPE, encoding_format="jpeg")},
        "action": fl.features.Tensor(shape=(7,), dtype=np.float32),
    }
    episodes = {"train": (episode() for _ in range(EPISODES))}
    fl.build(folder / "rlds", {"steps": fl.features.Dataset(step)}, episodes, overwrite=True)
    options = ["--to=lerobot", f"--fps={FPS}", "--video", "--overwrite"]
    command = [sys.executable, "-m", "feedline", "convert", folder / "rlds", folder / "lerobot"]
    subprocess.run([*command, *options], check=True)


def feedline(folder):
    import feedline as fl

    steps = fl.episodes.steps(folder / "lerobot", windows={"action": range(8)})
    return steps.global_shuffle(0).batch(32).prefetch().__iter__


def lerobot(folder, workers):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from torch.utils.data import DataLoader

    times = {"action": [at / FPS for at in range(8)]}
    steps = LeRobotDataset("local/pans", folder / "lerobot", delta_timestamps=times)
    # A worker cannot use the video decoders of the process that it was forked from.
    kept = {"persistent_workers": True, "multiprocessing_context": "spawn"} if workers else {}
    return DataLoader(steps, 32, shuffle=True, num_workers=workers, **kept).__iter__


def count(batch):
    return len(batch["action"])


def checksum(batch):
    pixels = np.asarray(batch[CAMERA])
    pixels = pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).astype(np.uint8)
    actions = np.asarray(batch["action"]).view(np.int32)
    return int(pixels.sum(dtype=np.int64)) + int(actions.sum(dtype=np.int64))
