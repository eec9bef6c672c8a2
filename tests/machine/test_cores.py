"""The default number of threads and workers is this rank's share of its container."""

import os
import sys
import types

import pytest

import feedline as fl
from feedline.machine import cores as module
from feedline.machine.cores import cores


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """64 cores. Returns a function that sets the control groups' files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(module, "_OWN_CGROUPS", f"{tmp_path}/own")
    monkeypatch.setattr(module, "_CGROUPS", str(tmp_path))
    for name in list(os.environ):
        if name.startswith("SLURM_") or name in (*module._LOCAL_SIZES, "PYTHON_CPU_COUNT"):
            monkeypatch.delenv(name)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    module._quotas.cache_clear()
    yield write
    module._quotas.cache_clear()


def version_1(folder, quota):
    own = "5:cpuset:/other\n4:cpu,cpuacct:/docker/a\n0::/"
    limits = {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}
    return {"own": own, **limits}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"own": "0::/", "cpu.max": "max 100000"}, 64),
        ({"own": "0::/", "cpu.max": "400000 100000"}, 4),
        ({"own": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"own": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"own": "0::/", "cpu.max": "9900000 100000"}, 64),
        ({"own": "0::/pod/a", "pod/cpu.max": "6000 1000", "pod/a/cpu.max": "max 1000"}, 6),
        (version_1("cpu/docker/a", "800000"), 8),
        (version_1("cpu", "800000"), 8),
        (version_1("cpu", "-1"), 64),
    ],
)
def test_a_quota(machine, files, expected):
    machine(files)
    assert cores() == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("LOCAL_WORLD_SIZE=8", 4),
        ("LOCAL_WORLD_SIZE=99", 1),
        ("LOCAL_WORLD_SIZE=", 32),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=4", 8),
        ("PYTHON_CPU_COUNT=3", 3),
        ("SLURM_STEP_ID=0 SLURM_TASKS_PER_NODE=4 SLURM_CPUS_PER_TASK=6", 6),
        ("SLURM_STEP_ID=0 SLURM_TASKS_PER_NODE=4 SLURM_CPUS_PER_TASK=6 LOCAL_WORLD_SIZE=4", 6),
        ("SLURM_STEP_ID=0 SLURM_TASKS_PER_NODE=1(x2) SLURM_CPUS_PER_TASK=24 LOCAL_WORLD_SIZE=8", 3),
        ("SLURM_STEP_ID=0 SLURM_TASKS_PER_NODE=8(x2),4 SLURM_NODEID=2 SLURM_CPUS_ON_NODE=20", 5),
        ("SLURM_TASKS_PER_NODE=4 SLURM_CPUS_PER_TASK=6", 24),  # A batch script is one process.
    ],
)
def test_ranks_share_the_quota(machine, monkeypatch, variables, expected):
    machine({"own": "0::/", "cpu.max": "3200000 100000"})
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert cores() == expected


def test_a_rank_that_is_bound_to_its_share_keeps_it(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64 if process else 8)))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    assert cores() == 8


def test_a_loader_s_workers_share_their_rank_s(monkeypatch):
    worker = types.SimpleNamespace(num_workers=16)
    data = types.SimpleNamespace(get_worker_info=lambda: worker)
    monkeypatch.setitem(sys.modules, "torch.utils.data", data)
    assert cores() == 4


def test_that_many_workers_start(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "32")
    workers = fl.Dataset.range(300).map(lambda _: os.getpid(), executor="process")
    assert len(set(workers)) <= 2
