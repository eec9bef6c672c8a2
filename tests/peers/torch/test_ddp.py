"""Real ranks, which talk over gloo on loopback."""

import contextlib
import datetime
import multiprocessing
import os
import socket
import subprocess
import sys

import psutil
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.utils.data import DataLoader

import feedline as fl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")


def numbers():
    return fl.Dataset.range(64).shuffle(64, seed=0)


def loaders(rank, size):
    return {
        "distributed": fl.torch.Loader(numbers().distribute(12).prefetch(), prefetch=2),
        "sharded": fl.torch.Loader(numbers().shard(size, rank).batch(4)),
        # Nothing in its plan tells one rank from another.
        "unseeded": fl.torch.Loader(fl.Dataset.range(64).shuffle(64).batch(4)),
    }


def lists(loader):
    return [batch.tolist() for batch in loader]


def save_in_second_epoch(rank, size, folder):
    found, running = loaders(rank, size), {}
    for name, loader in found.items():
        lists(loader)
        running[name] = iter(loader)
        for _ in range(3):
            next(running[name])
    dcp.save(found, checkpoint_id=folder)
    unbroken = {name: [lists(running[name]), lists(found[name])] for name in found}
    again = loaders(rank, size)
    dcp.load(again, checkpoint_id=folder)
    return unbroken, {name: [lists(loader), lists(loader)] for name, loader in again.items()}


def resume(rank, size, folder):
    results = {}
    for name, loader in loaders(rank, size).items():
        try:
            dcp.load({name: loader}, checkpoint_id=folder)
            results[name] = [lists(loader), lists(loader)]
        except fl.CheckpointError as error:
            results[name] = str(error)
    return results


def through_workers(rank, size, inherited):
    own = fl.torch.IterableDataset(numbers().distribute(12))
    start = "spawn" if rank else "fork"
    batches = lists(DataLoader(own, None, num_workers=1, multiprocessing_context=start))
    forked = DataLoader(inherited, None, num_workers=2, multiprocessing_context="fork")
    return batches, lists(forked)


def as_rank(rank, size, folder, work, *arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(
        "gloo", f"file://{folder}/meeting", datetime.timedelta(0, 90), size, rank
    )
    torch.save(work(rank, size, *arguments), folder / str(rank))
    dist.destroy_process_group()


@pytest.fixture
def on_ranks(tmp_path_factory, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # The ranks import this module.
    multiprocessing.set_forkserver_preload(["torch", "torch.distributed.checkpoint"])

    def run(size, work, *arguments):
        folder = tmp_path_factory.mktemp("ranks")
        torch.multiprocessing.start_processes(
            as_rank, (size, folder, work, *arguments), size, start_method="forkserver"
        )
        return [torch.load(folder / str(rank)) for rank in range(size)]

    return run


def joined(ranks):
    return [[row for part in step for row in part] for step in zip(*ranks, strict=True)]


def test_a_distributed_checkpoint_keeps_each_rank_s_state(on_ranks, tmp_path):
    saved = on_ranks(4, save_in_second_epoch, tmp_path)
    for unbroken, restored in saved:
        assert restored == unbroken
    assert saved[0][0]["unseeded"] != saved[1][0]["unseeded"]

    resumed = on_ranks(2, resume, tmp_path)
    for epoch, skipped in [(1, 3), (2, 0)]:
        expected = lists(numbers().batch(12).iterator(epoch))[skipped:]
        assert joined(rank["distributed"][epoch - 1] for rank in resumed) == expected
    assert "num_shards=4" in resumed[1]["sharded"]
    assert "num_shards=2" in resumed[1]["sharded"]
    assert "rank 1 of 4, and this is rank 1 of 2" in resumed[1]["unseeded"]


def test_workers_keep_their_rank_and_ranks_count_their_own_epochs(on_ranks):
    ranks = on_ranks(2, through_workers, fl.torch.IterableDataset(numbers().batch(12)))
    expected = lists(numbers().batch(12))
    assert joined(own for own, _ in ranks) == expected
    assert [inherited for _, inherited in ranks] == [expected, expected]


@pytest.fixture
def torchrun(pytestconfig, corpus):
    def start(ranks, checkpoint, epochs):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [
            *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
            *("--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"),
            pytestconfig.rootpath / "examples" / "train_ddp.py",
            corpus / "tfx-mnist" / "mnist.tfrecord",
            *(f"--checkpoint={checkpoint}", f"--epochs={epochs}"),
        ]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def steps_in(lines):
    """The digest of each step's global batch, and its loss."""
    return {int(words[3]): (words[5], float(words[7])) for words in map(str.split, lines)}


def test_training_killed_on_two_ranks_resumes_on_three(torchrun, tmp_path):
    with torchrun(2, tmp_path / "broken.pt", 1000) as killed:
        lines = [killed.stdout.readline() for _ in range(25)]
        for process in [*psutil.Process(killed.pid).children(), killed]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    saved_at = torch.load(tmp_path / "broken.pt")["step"]
    epochs = saved_at // 16 + 3

    runs = []
    for ranks, name in [(3, "broken.pt"), (1, "unbroken.pt")]:
        with torchrun(ranks, tmp_path / name, epochs) as run:
            runs.append(steps_in(run.stdout))
        assert run.returncode == 0
    resumed, unbroken = runs

    assert list(resumed) == list(range(saved_at + 1, 16 * epochs + 1))
    for step, (digest, _) in [*steps_in(lines).items(), *resumed.items()]:
        assert digest == unbroken[step][0]
    assert unbroken[16 * epochs - 1][1] < unbroken[1][1] / 2
    weights = [torch.load(tmp_path / name)["model"] for name in ("broken.pt", "unbroken.pt")]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-5)
