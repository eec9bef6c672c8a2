"""Trains a byte-level language model with Lightning, and resumes on any number of devices.

    python examples/train_lightning.py [text.txt] --devices 2 --checkpoints run

Each line of the file is an example; given none, the program makes some up. Stop it and run it
again: each step sees the same global batch as in a run that was never stopped.
"""

import argparse
from pathlib import Path

import lightning
import numpy as np
import torch

import feedline as fl

LENGTH = 32


def tokenize(line):
    return np.frombuffer(line[:LENGTH].ljust(LENGTH), np.uint8).astype(np.int64)


def pipeline(path):
    made_up = [f"{n} and {n} are {2 * n}" for n in range(96)]
    lines = fl.TextLineDataset(path) if path else fl.Dataset.from_tensor_slices(made_up)
    return lines.global_shuffle(seed=0).map(tokenize).distribute(12, remainder="drop").prefetch()


class Bigrams(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.scores = torch.nn.Embedding.from_pretrained(torch.zeros(256, 256), freeze=False)

    def training_step(self, tokens, _):
        return torch.nn.functional.cross_entropy(self.scores(tokens[:, :-1]).mT, tokens[:, 1:])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=10)

    def on_train_end(self):
        self.print(f"step {self.global_step} weights {self.scores.weight.norm():.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", type=Path)
    parser.add_argument("--checkpoints", type=Path, default=Path("run"))
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()

    folder = arguments.checkpoints
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "latest", every_n_train_steps=3, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        devices=arguments.devices,
        max_steps=arguments.steps,
        accumulate_grad_batches=2,
        callbacks=[saver],
        logger=False,
    )
    latest = folder / "latest.ckpt"
    loader = fl.torch.Loader(pipeline(arguments.text))
    trainer.fit(Bigrams(), loader, ckpt_path=latest if latest.exists() else None)


if __name__ == "__main__":
    main()
