"""Runs a workload with each library, each in a process of its own.

A module under `workloads` defines `prepare(folder)`, which writes its data once (into a folder
that it shares with the workload named by `DATA`, if it sets that), and then one of:

- `report(folder)`, which returns lines of figures, or
- a race: `UNIT`; `TARGET`, the ratio to reach; `feedline(folder)` and `tensorflow(folder)`, which
  each return a function that starts a pass and returns its iterable; `count(output)`; and
  `checksum(output)`, a number whose sum over a pass must agree within `TOLERANCE` (relative, 0
  unless set). `PEER` names another function to race against, and `MEMORY_MB` caps feedline's peak.

A library is imported only inside its own function. A first, untimed pass takes the checksum; the
rate is that of the best of the timed passes, which include starting the iterator.
"""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def load(name):
    return importlib.import_module(f"benchmarks.workloads.{name}")


def in_process(name, function, *arguments):
    """Calls a function of a workload, or `measure`, in a new process. JSON goes in and out."""
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "NO_GCE_CHECK": "true"}
    command = [sys.executable, "-m", "benchmarks.harness", name, function, json.dumps(arguments)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | quiet, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name}.{function} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def prepared(name, root):
    owner = getattr(load(name), "DATA", name)
    folder, marker = root / owner, root / f"{owner}.complete"
    if not marker.exists():
        folder.mkdir(parents=True, exist_ok=True)
        in_process(owner, "prepare", str(folder))
        marker.touch()
    return folder


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(workload, folder, library, repeats):
    start_pass = getattr(workload, library)(folder)
    count = checksum = 0
    for output in start_pass():
        count += workload.count(output)
        checksum += workload.checksum(output)
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        timed_count = sum(map(workload.count, start_pass()))
        best = min(best, time.perf_counter() - start)
        if timed_count != count:
            raise RuntimeError(f"one pass gave {count} and another {timed_count}")
    return {"count": count, "checksum": checksum, "rate": count / best, "mb": peak_megabytes()}


def race(name, folder, repeats, alone=False):
    """The line of figures, and whether the targets were met."""
    workload = load(name)
    peer = getattr(workload, "PEER", "tensorflow")
    ours = in_process(name, "measure", str(folder), "feedline", repeats)
    line = f"feedline {ours['rate']:,.0f} {workload.UNIT}/s in {ours['mb']:.0f} MB"
    if alone:
        return line, True
    theirs = in_process(name, "measure", str(folder), peer, repeats)
    allowed = getattr(workload, "TOLERANCE", 0) * abs(theirs["checksum"])
    if ours["count"] != theirs["count"] or abs(ours["checksum"] - theirs["checksum"]) > allowed:
        raise RuntimeError(f"{name}: the outputs differ: feedline {ours}, {peer} {theirs}")
    ratio = ours["rate"] / theirs["rate"]
    line += f"; {peer} {theirs['rate']:,.0f} in {theirs['mb']:.0f} MB"
    line += f"; {ratio:.2f}x (target {workload.TARGET}x)"
    return line, ratio >= workload.TARGET and ours["mb"] <= getattr(workload, "MEMORY_MB", 1e9)


if __name__ == "__main__":
    module, function, (path, *rest) = load(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    if function == "measure":
        print(json.dumps(measure(module, Path(path), *rest)))
    else:
        print(json.dumps(getattr(module, function)(Path(path), *rest)))
