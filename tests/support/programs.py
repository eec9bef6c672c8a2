"""The programs under examples/, as modules and as commands."""

import runpy
import subprocess
import sys
from itertools import islice
from types import SimpleNamespace

from support.docs import ROOT

import feedline as fl


def import_example(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))


def run_example(name, *arguments):
    """The lines that it prints."""
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def assert_resumes_at(step, make_dataset, steps_after=5):
    unbroken = iter(make_dataset())
    assert len(list(islice(unbroken, step))) == step
    resumed = iter(make_dataset())
    resumed.load_state_dict(unbroken.state_dict())
    for _ in range(steps_after):
        fl.testing.assert_equal(next(resumed), next(unbroken))
