"""One rank of a run with lanes, for real launchers. Arguments: framework, folder, checkpoint.

With no checkpoint it saves one after three steps, and is killed. With one, it goes on until the
held-out data ends, and then reads that once more. What a rank saw is in `seen-{world size}-{rank}`.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

import feedline as fl

EVALUATED = 150


def training():
    sources = {"a": fl.Dataset.range(500).repeat(), "b": fl.Dataset.range(500, 503).repeat()}
    mixture = fl.Dataset.sample_from_datasets(sources, {"a": 3, "b": 1}, seed=0)
    documents = mixture.filter(lambda n: n % 7).map(lambda n: np.full(n % 5 + 1, n))
    return documents.shuffle(80, seed=1).pack(8).map(lambda row: row["tokens"]).lanes(16)


def is_evaluated(number):
    """The first lanes keep nearly nothing, and the last ones everything."""
    return number % 10 < number // 15


def evaluation():
    return fl.Dataset.range(EVALUATED).filter(is_evaluated).lanes(16)


class WithTorch:
    def __init__(self, folder):
        import torch.distributed as dist
        import torch.distributed.checkpoint as dcp

        dist.init_process_group("gloo")
        self.folder, self.dcp, self.barrier = folder, dcp, dist.barrier
        self.rank, self.size, self.loader = dist.get_rank(), dist.get_world_size(), fl.torch.Loader

    def save(self, loaders):
        self.dcp.save(loaders, checkpoint_id=self.folder / f"checkpoint-{self.size}")

    def load(self, loaders, path):
        self.dcp.load(loaders, checkpoint_id=path)


class WithJax:
    def __init__(self, folder):
        import jax
        import orbax.checkpoint as ocp
        from jax.experimental.multihost_utils import sync_global_devices

        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        jax.distributed.initialize(os.environ["COORDINATOR"], self.size, self.rank)
        self.folder, self.args, self.loader = folder, ocp.args, fl.jax.Loader
        self.checkpointer = ocp.Checkpointer(ocp.CompositeCheckpointHandler())
        self.barrier = lambda: sync_global_devices("step")

    def save(self, loaders):
        items = {name: fl.jax.CheckpointSave(each) for name, each in loaders.items()}
        self.checkpointer.save(
            self.folder / f"checkpoint-{self.size}", self.args.Composite(**items)
        )

    def load(self, loaders, path):
        items = {name: fl.jax.CheckpointRestore(each) for name, each in loaders.items()}
        self.checkpointer.restore(path, self.args.Composite(**items))


def main(framework, folder, checkpoint=None):
    folder = Path(folder)
    job = {"torch": WithTorch, "jax": WithJax}[framework](folder)
    loaders = {
        "train": job.loader(training().distribute(48), workers=int(job.rank == 1)),
        "held": job.loader(evaluation().distribute(16, remainder="pad").prefetch()),
    }
    if checkpoint:
        job.load(loaders, folder / checkpoint)
    seen = {"train": [], "held": [], "again": []}
    for batch, (numbers, mask) in zip(loaders["train"], loaders["held"], strict=False):
        job.barrier()
        seen["train"].append(np.asarray(batch).tolist())
        seen["held"].append(np.asarray(numbers)[np.asarray(mask)].tolist())
        if not checkpoint and len(seen["train"]) == 3:
            job.save(loaders)
            break
    for numbers, mask in loaders["held"] if checkpoint else ():
        job.barrier()
        seen["again"].append(np.asarray(numbers)[np.asarray(mask)].tolist())
    (folder / f"seen-{job.size}-{job.rank}").write_text(json.dumps(seen))
    job.barrier()
    if not checkpoint:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
