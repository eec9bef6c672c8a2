"""Trains a DLRM-style click model on Criteo-style logs, with its tables sharded over the ranks.

    torchrun --nproc-per-node 2 examples/dlrm.py [day_0.tsv] --checkpoint run

A line of the logs has a label, 13 counts and 26 categories, between tabs; given none, the program
makes some up. Kill it at any moment and run it again, on any number of ranks: input, tables and
model go on from the same step.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

import feedline as fl

COUNTS, DIM, BATCH = 13, 16, 384
CATEGORIES = [f"c{number}" for number in range(26)]


def make_up_logs(path, lines=12 * BATCH):
    rng = np.random.default_rng(0)
    codes = rng.zipf(1.5, (lines, len(CATEGORIES))) % 1000
    labels = rng.normal(size=1000)[codes[:, :3]].sum(1) > 0
    with open(path, "w") as file:
        for label, counts, row in zip(labels, rng.poisson(3, (lines, COUNTS)), codes, strict=True):
            words = [f"{code:08x}" if code % 7 else "" for code in row]
            print(int(label), *counts, *words, sep="\t", file=file)


def to_features(label, *fields):
    counts = np.log1p(np.maximum(np.stack(fields[:COUNTS], 1), 0))
    return {"label": label, "counts": counts, **dict(zip(CATEGORIES, fields[COUNTS:], strict=True))}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        options = {
            "key_dtype": bytes,
            "padding_idx": b"",
            "optimizer": fl.tables.RowWiseAdagrad(0.05),
        }
        self.bags = fl.torch.EmbeddingBagCollection(
            {
                name: fl.torch.ShardedTable(DIM, seed=n, **options)
                for n, name in enumerate(CATEGORIES)
            }
        )
        self.bottom = torch.nn.Sequential(torch.nn.Linear(COUNTS, DIM), torch.nn.Tanh())
        self.pairs = torch.triu_indices(len(CATEGORIES) + 1, len(CATEGORIES) + 1, 1)
        self.top = torch.nn.Sequential(
            torch.nn.Linear(DIM + self.pairs.shape[1], 64), torch.nn.SiLU(), torch.nn.Linear(64, 1)
        )

    def forward(self, batch):
        dense = self.bottom(batch["counts"])
        vectors = torch.cat([dense, self.bags(batch, concat=True)], 1).unflatten(1, (-1, DIM))
        products = (vectors @ vectors.mT)[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([dense, products], 1))[:, 0]


def train(data, folder, steps, save_every):
    defaults = [0.0] * (1 + COUNTS) + [b""] * len(CATEGORIES)
    logs = fl.CsvDataset(data, defaults, field_delim="\t", use_quote_delim=False)
    loader = fl.torch.Loader(logs.repeat().shuffle(2000, seed=0).distribute(BATCH).map(to_features))
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.05, eps=1e-4)

    def everything():
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "input": loader}

    # A save is whole once it has its metadata, which is written last.
    done = max((int(path.parent.name) for path in folder.glob("*/.metadata")), default=0)
    if done:
        dcp.load(state := everything(), checkpoint_id=folder / str(done))
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        say(f"resumed at step {done}")

    for step, batch in zip(range(done + 1, steps + 1), loader, strict=False):
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(batch), batch["label"])
        loss.backward()
        optimizer.step()
        if step % save_every == 0 or step == steps:
            dcp.save(everything(), checkpoint_id=folder / str(step))
            if done and dist.get_rank() == 0:
                shutil.rmtree(folder / str(done))
            done = step
            dist.all_reduce(total := loss.detach())
            keys = sum(table.total_size() for table in model.module.bags.tables.values())
            say(f"step {step}: loss {total / dist.get_world_size():.6f}, {keys} keys, saved")


def say(line):
    if dist.get_rank() == 0:
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="logs in Criteo's format: a file or a pattern")
    parser.add_argument("--checkpoint", type=Path, help="where to save, and to resume from")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    args = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    with tempfile.TemporaryDirectory() as scratch:
        dist.broadcast_object_list(shared := [args.checkpoint or Path(scratch)])
        (folder,) = shared
        data = args.data or folder / "logs.tsv"
        if args.data is None and dist.get_rank() == 0 and not data.exists():
            folder.mkdir(parents=True, exist_ok=True)
            make_up_logs(folder / "logs.part")
            (folder / "logs.part").rename(data)
        dist.barrier()
        train(data, folder, args.steps, args.save_every)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
