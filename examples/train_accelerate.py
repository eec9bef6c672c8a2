"""Trains a byte-level language model with Accelerate, and resumes on any number of ranks.

    accelerate launch examples/train_accelerate.py [text.txt] --checkpoints run

Each line of the file is an example; given none, the program makes some up. Stop it and run it
again: each step sees the same global batch as in a run that was never stopped.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

import feedline as fl

LENGTH = 32


def tokenize(line):
    return np.frombuffer(line[:LENGTH].ljust(LENGTH), np.uint8).astype(np.int64)


def pipeline(path):
    made_up = [f"{n} and {n} are {2 * n}" for n in range(96)]
    lines = fl.TextLineDataset(path) if path else fl.Dataset.from_tensor_slices(made_up)
    return lines.global_shuffle(seed=0).map(tokenize).distribute(12, remainder="drop").prefetch()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", type=Path)
    parser.add_argument("--checkpoints", type=Path, default=Path("run"))
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()

    accelerator = Accelerator(gradient_accumulation_steps=2)
    model = torch.nn.Embedding.from_pretrained(torch.zeros(256, 256), freeze=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=10)
    loader = fl.torch.Loader(pipeline(arguments.text))
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

    step = max((int(path.parent.name) for path in arguments.checkpoints.glob("*/whole")), default=0)
    if step:
        accelerator.load_state(arguments.checkpoints / str(step))
    while step < arguments.steps:
        for tokens in loader:
            with accelerator.accumulate(model):
                loss = torch.nn.functional.cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:])
                accelerator.backward(loss)
                optimizer.step()
                optimizer.zero_grad()
            step += accelerator.sync_gradients
            if accelerator.sync_gradients and step % 3 == 0:
                folder = accelerator.save_state(arguments.checkpoints / str(step))
                accelerator.wait_for_everyone()
                Path(folder, "whole").touch()
            if step == arguments.steps:
                break
    accelerator.print(f"step {step} weights {accelerator.unwrap_model(model).weight.norm():.4f}")
    accelerator.end_training()


if __name__ == "__main__":
    main()
