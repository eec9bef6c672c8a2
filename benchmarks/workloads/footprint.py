"""A plain install in a new environment: its size, and the time from process start to a batch."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT

DATA = "clicks"

FIRST_BATCH = """
import sys
import numpy as np
import feedline as fl
spec = {f"sparse_{n}": fl.io.FixedLenFeature([], np.int64) for n in range(26)}
spec |= {f"dense_{n}": fl.io.FixedLenFeature([], np.float32) for n in range(13)}
spec["label"] = fl.io.FixedLenFeature([], np.int64)
ds = fl.TFRecordDataset(sys.argv[1]).parse_example(spec).shuffle(10_000, seed=0).batch(1024)
next(iter(ds.prefetch()))
"""


def best_seconds(*commands, runs=15):
    """The commands take turns, so that a drift in the machine's speed touches all alike."""
    best = [float("inf")] * len(commands)
    for _ in range(runs):
        for number, command in enumerate(commands):
            start = time.perf_counter()
            subprocess.run(command, check=True)
            best[number] = min(best[number], time.perf_counter() - start)
    return best


def report(folder):
    with tempfile.TemporaryDirectory() as venv:
        python = Path(venv, "bin", "python")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python]
        subprocess.run([*pip, "install", "--quiet", "--compile", ROOT], check=True)
        size = sum(file.stat().st_size for file in Path(venv, "lib").rglob("*") if file.is_file())
        numpy, first_batch = best_seconds(
            [python, "-I", "-c", "import numpy"],
            [python, "-I", "-c", FIRST_BATCH, folder / "clicks-*"],
        )
    return [
        f"{size / 1e6:.0f} MB installed, with dependencies (target 160 MB)",
        f"a process that takes one batch ends in {first_batch * 1e3:.0f} ms, one that imports "
        f"NumPy in {numpy * 1e3:.0f} ms: {first_batch / numpy:.2f}x (target 2x)",
    ]
