"""What one rank of 8 reads and computes under `distribute`, as a share of what a lone rank does.

Bytes read are the process's own count, which Linux keeps.
"""

import os
import time
from pathlib import Path

import numpy as np

RECORDS, SIDE, RANKS = 16_000, 64, 8


def prepare(folder):
    import feedline as fl

    rng = np.random.default_rng(0)
    with fl.io.TFRecordWriter(folder / "images") as writer:
        for label in range(RECORDS):
            example = {"pixels": rng.bytes(SIDE * SIDE * 3), "label": label % 10}
            writer.write(fl.io.serialize_example(example))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def report(folder):
    import feedline as fl

    os.environ["FEEDLINE_CACHE_DIR"] = str(folder / "indexes")
    spec = {
        "pixels": fl.io.FixedLenFeature([], bytes),
        "label": fl.io.FixedLenFeature([], np.int64),
    }
    calls = 0

    def augment(example, rng):
        nonlocal calls
        calls += 1
        image = np.frombuffer(example["pixels"], np.uint8).reshape(SIDE, SIDE, 3)
        return np.roll(image, rng.integers(SIDE), axis=1) / np.float32(255), example["label"]

    def cost(dataset, world_size):
        before = np.array([bytes_read(), calls, time.process_time()])
        for _ in dataset.distribute(256, rank=0, world_size=world_size):
            pass
        return np.array([bytes_read(), calls, time.process_time()]) - before

    records = fl.TFRecordDataset(folder / "images").parse_example(spec)
    images = records.random_map(augment, seed=0)
    pipelines = {
        "indexed": images.global_shuffle(seed=0),
        "streamed": images.shuffle(1000, seed=0),
        "streamed, filtered last": images.filter(lambda _, label: label > 0).shuffle(1000, seed=0),
    }
    lines = []
    for name, dataset in pipelines.items():
        cost(dataset, RANKS)  # Builds the index.
        part, whole = (np.min([cost(dataset, n) for _ in range(3)], axis=0) for n in (RANKS, 1))
        read, called, cpu = part / whole
        lines.append(
            f"{name}: one rank of {RANKS} reads {read:.1%} of the bytes, makes {called:.1%} of the "
            f"calls and takes {cpu:.0%} of the {whole[2]:.2f} CPU seconds"
        )
    return lines
