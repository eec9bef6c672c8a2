"""Trains a digit classifier on several ranks, and resumes on any other number of them.

    torchrun --nproc-per-node 2 examples/train_ddp.py [mnist.tfrecord] --checkpoint run.pt

The records are tf.Examples with 784 `image_floats` and an `image_class`; given none, the program
makes some up. Kill it at any moment and run it again, on 3 ranks if you like: each step sees the
same global batch as in a run that was never stopped, and the weights differ only by rounding.
"""

import argparse
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import feedline as fl

SPEC = {
    "image_floats": fl.io.FixedLenFeature([784], np.float32),
    "image_class": fl.io.FixedLenFeature([], np.int64),
}


def make_up_records(path):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=1000)
    images = rng.normal(0, 0.15, (10, 784))[labels] + rng.normal(0, 0.3, (1000, 784))
    columns = {"image_floats": images.astype(np.float32), "image_class": labels}
    with fl.io.TFRecordWriter(path) as writer:
        writer.write_many(fl.io.serialize_examples(columns))


def shift(example, rng):
    image = example["image_floats"].reshape(28, 28)
    return np.roll(image, rng.integers(-1, 2), axis=1).ravel(), example["image_class"]


def train(path, checkpoint, epochs):
    ds = fl.TFRecordDataset(path).parse_example(SPEC).global_shuffle(seed=0)
    loader = fl.torch.Loader(ds.random_map(shift, seed=0).distribute(64).prefetch())

    torch.manual_seed(0)
    layers = torch.nn.Linear(784, 64), torch.nn.Tanh(), torch.nn.Linear(64, 10)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
    parts, step = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    def save():
        if dist.get_rank() == 0:  # Any one rank's loader state serves them all.
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**states, "step": step}, f"{checkpoint}.partial")
            os.replace(f"{checkpoint}.partial", checkpoint)

    for epoch in range(loader.epoch, epochs):
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images), labels, reduction="sum")
            slices = [None] * dist.get_world_size()
            dist.all_gather_object(slices, ([zlib.crc32(x) for x in images.numpy()], loss.item()))
            rows = [row for part, _ in slices for row in part]

            # Slices may differ in size, and DDP averages over ranks, not over examples.
            optimizer.zero_grad()
            (loss * dist.get_world_size() / len(rows)).backward()
            optimizer.step()
            step += 1
            if step % 10 == 0:
                save()
            if dist.get_rank() == 0:
                digest, mean = zlib.crc32(np.array(rows)), sum(x for _, x in slices) / len(rows)
                print(f"epoch {epoch} step {step} batch {digest:08x} loss {mean:.3f}", flush=True)
    save()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("records", nargs="?", type=Path)
    parser.add_argument("--checkpoint", type=Path, default=Path("run.pt"))
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this program with torchrun")
    dist.init_process_group("gloo")
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.records or Path(folder, "digits.tfrecord")
        if arguments.records is None:
            make_up_records(path)
        train(path, arguments.checkpoint, arguments.epochs)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
