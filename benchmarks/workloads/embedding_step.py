"""A PyTorch training step on 16,384 ids, beside `torch.nn.Embedding(sparse=True)`.

PyTorch is handed the vocabulary and ids that are already row numbers. The first, untimed pass adds
feedline's keys, so the timed steps are those of a table that has stopped growing.
"""

import math
from types import SimpleNamespace

import numpy as np

from benchmarks import harness
from benchmarks.workloads.embeddings import DIM

DATA = "embeddings"
STEPS = 50
RATE = 0.1


def stepping(embedding, optimizer, batches):
    import torch

    direction = torch.linspace(-1, 1, DIM)

    def step(ids):
        optimizer.zero_grad()
        loss = (embedding(ids) @ direction - 1).square().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    return lambda: map(step, torch.from_numpy(batches))


def ours(folder, rule):
    import torch

    import feedline as fl

    embedding = fl.torch.Embedding(DIM, optimizer=getattr(fl.tables, rule)(RATE))
    optimizer = torch.optim.SGD(embedding.parameters())
    return stepping(embedding, optimizer, np.load(folder / "ids.npy")[:STEPS])


def theirs(folder, rule):
    import torch

    ids = np.load(folder / "ids.npy")[:STEPS]
    _, first_use, places = np.unique(ids, return_index=True, return_inverse=True)
    rows = torch.from_numpy(np.load(folder / "rows.npy")[: len(first_use)])
    embedding = torch.nn.Embedding.from_pretrained(rows, freeze=False, sparse=True)
    kind = torch.optim.SparseAdam if rule == "Adam" else getattr(torch.optim, rule)
    row_numbers = first_use.argsort().argsort()[places]
    return stepping(embedding, kind(embedding.parameters(), lr=RATE), row_numbers)


def timed(folder, side, rule):
    build = {"ours": ours, "theirs": theirs}[side]
    workload = SimpleNamespace(count=lambda loss: 1, checksum=float)
    return harness.time_passes(workload, build(folder, rule), repeats=3)


def report(folder):
    lines = []
    for rule in ("SGD", "Adagrad", "Adam"):
        feedline, pytorch = (
            harness.in_process("embedding_step", "timed", str(folder), side, rule)
            for side in ("ours", "theirs")
        )
        if not math.isclose(feedline["checksum"], pytorch["checksum"], rel_tol=1e-3):
            raise RuntimeError(f"{rule}: the losses differ: feedline {feedline}, PyTorch {pytorch}")
        lines.append(
            f"{rule}: feedline {1000 / feedline['rate']:.1f} ms a step; "
            f"PyTorch {1000 / pytorch['rate']:.1f} ms; {feedline['rate'] / pytorch['rate']:.2f}x"
        )
    return lines
