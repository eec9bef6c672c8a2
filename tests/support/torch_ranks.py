"""Each group of ranks is a set of processes that talk over gloo on loopback."""

import datetime
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
import torch.distributed as dist


def as_rank(rank, count, meeting, work, *arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", f"file://{meeting}", timeout, count, rank)
    try:
        return work(rank, count, *arguments)
    finally:
        dist.destroy_process_group()


@pytest.fixture
def on_ranks(tmp_path_factory, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # The ranks import this module.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])

    def run(count, work, *arguments):
        meeting = tmp_path_factory.mktemp("ranks") / "meeting"
        with ProcessPoolExecutor(count, context) as pool:
            ranks = [
                pool.submit(as_rank, rank, count, meeting, work, *arguments)
                for rank in range(count)
            ]
            return [rank.result() for rank in ranks]

    return run
