"""The short forms. They time nothing, so a busy machine only slows them."""

import re
from pathlib import Path

import pytest

import feedline as fl
from drills import children, crashes, interrupts, oversized, soak
from drills.jobs import JOBS


@pytest.mark.parametrize("job", JOBS)
def test_kills_lose_nothing(tmp_path, job):
    crashes.kill_drill(tmp_path, job, kills=10, seed=0)


@pytest.mark.parametrize("job", JOBS)
def test_a_full_disk_loses_nothing(tmp_path, job):
    crashes.full_disk_drill(tmp_path, job, trials=4, seed=0)


def test_the_full_disk_drill_runs_where_no_disk_can_be_mounted(tmp_path):
    children.run(crashes.run_out, tmp_path, "training", 2, 0, None)


@pytest.mark.parametrize("call", interrupts.CALLS)
def test_ctrl_c_returns_and_the_process_ends(tmp_path, call):
    interrupts.interrupt(tmp_path, call, scale=1, delay=0.1)


def test_a_short_soak_leaves_nothing(tmp_path):
    children.run(soak.soak, tmp_path, 0, 0)


LIMITS = [name for name in vars(fl.limits) if name.startswith("max_")]


def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    children.run(oversized.try_limits, tmp_path, LIMITS)


def test_the_manual_states_each_limit():
    text = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    units = {"": 1, " MiB": 2**20, " GiB": 2**30}
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+)(.*?) \|", text, re.MULTILINE)
    stated = {name: int(number.replace(",", "")) * units[unit] for name, number, unit in rows}
    assert stated == {name: getattr(fl.limits, name) for name in LIMITS}
