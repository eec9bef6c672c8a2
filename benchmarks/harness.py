"""Runs a workload with each library, each in a process of its own.

A module under `workloads` defines `prepare(folder)`, which writes its data once (into a folder
that it shares with the workload named by `DATA`, if it sets that), and then one of:

- `report(folder)`, which returns lines of figures, or
- a race: `UNIT`; `TARGET`, the ratio to reach; `feedline(folder)` and `tensorflow(folder)`, which
  each return a function that starts a pass and returns its iterable; `count(output)`; and
  `checksum(output)`, a number whose sum over a pass must agree within `TOLERANCE` (relative, 0
  unless set). `PEER` names another function to race against, and `MEMORY_MB` caps feedline's peak.
  A workload that has `PEER_PYTHON` runs its peer in that program, and alone if it is None.

Further parameters of a peer's function name `SETTINGS`. Every combination of them is tried, and the
fastest races.

A library is imported only inside its own function. A first, untimed pass takes the checksum; the
rate is that of the best of the timed passes, which include starting the iterator.
"""

import functools
import importlib
import inspect
import itertools
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import others

ROOT = Path(__file__).resolve().parent.parent
OTHERS = ("grain", "tfrecord")
AUTOTUNE = -1
SETTINGS = {"reads": [None, 2, AUTOTUNE], "calls": [None, AUTOTUNE], "ahead": [0, AUTOTUNE]}
SETTINGS |= {"workers": [0, os.cpu_count()], "layout": ["HWC", "CHW"]}
"""tf.data's `num_parallel_reads`, `num_parallel_calls` and `prefetch`; torch's `num_workers`;
DALI's `output_layout`."""
TRIAL_SECONDS = 1.5


def load(name):
    return importlib.import_module(f"benchmarks.workloads.{name}")


def in_process(name, function, *arguments):
    """Calls a function of a workload, or of this module, in a new process. JSON goes in and out."""
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "NO_GCE_CHECK": "true"}
    is_peer = getattr(load(name), "PEER", "") in arguments[1:2]
    python = (is_peer and getattr(load(name), "PEER_PYTHON", None)) or sys.executable
    command = [python, "-m", "benchmarks.harness", name, function, json.dumps(arguments)]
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


def other_library(library):
    return importlib.import_module(f"benchmarks.others.{library}")


def peers_of(name, with_others):
    if getattr(load(name), "PEER_PYTHON", "") is None:
        return []
    able = [library for library in OTHERS if hasattr(other_library(library), name)]
    return [getattr(load(name), "PEER", "tensorflow"), *(able if with_others else [])]


@functools.cache
def best_form(name, folder, library):
    """Found in a process of its own, so that slower forms do not add to the peak memory."""
    if library in OTHERS or not _settings_of(getattr(load(name), library)):
        return {}
    return in_process(name, "try_forms", str(folder), library)


def _settings_of(function):
    return [name for name in inspect.signature(function).parameters if name in SETTINGS]


def try_forms(name, folder, library):
    workload = load(name)
    function = getattr(workload, library)

    def rate(form):
        start_pass, rates = function(folder, **form), []
        for _ in range(2):
            count, start = 0, time.perf_counter()
            for output in start_pass():
                count += workload.count(output)
                if (seconds := time.perf_counter() - start) > TRIAL_SECONDS:
                    break
            rates.append(count / seconds)
        return max(rates)

    names = _settings_of(function)
    choices = itertools.product(*(SETTINGS[name] for name in names))
    return max((dict(zip(names, values, strict=True)) for values in choices), key=rate)


def measure(name, folder, library, repeats, form):
    workload = load(name)
    if library in OTHERS:
        return time_passes(workload, getattr(other_library(library), name)(folder), repeats)
    return time_passes(workload, getattr(workload, library)(folder, **form), repeats)


def time_passes(workload, start_pass, repeats):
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


def race(name, folder, repeats, peers):
    """What `measure` finds for feedline and for each peer, whose outputs must agree."""
    results = {}
    for library in ["feedline", *peers]:
        form = best_form(name, folder, library)
        theirs = in_process(name, "measure", str(folder), library, repeats, form)
        results[library] = {**theirs, "form": form}
        ours, tolerance = results["feedline"], getattr(load(name), "TOLERANCE", 0)
        if tolerance and library in OTHERS:
            tolerance = others.PIXEL_TOLERANCE
        error = abs(ours["checksum"] - theirs["checksum"])
        if ours["count"] != theirs["count"] or error > tolerance * abs(theirs["checksum"]):
            raise RuntimeError(f"{name}: the outputs differ: feedline {ours}, {library} {theirs}")
    return results


def ratio(results):
    """To the first peer, or feedline's own rate if it ran alone."""
    ours, *theirs = (each["rate"] for each in results.values())
    return ours / theirs[0] if theirs else ours


def verdict(name, results):
    """The line of figures, and whether the targets were met."""
    workload, ours = load(name), results["feedline"]
    line = f"feedline {ours['rate']:,.0f} {workload.UNIT}/s in {ours['mb']:.0f} MB"
    is_met = ours["mb"] <= getattr(workload, "MEMORY_MB", float("inf"))
    for library, theirs in list(results.items())[1:]:
        ratio = ours["rate"] / theirs["rate"]
        line += f"; {library} {theirs['rate']:,.0f}"
        if library in OTHERS:  # Their memory is spread over worker processes.
            line += f": {ratio:.2f}x"
        else:
            line += f" in {theirs['mb']:.0f} MB: {ratio:.2f}x (target {workload.TARGET}x)"
            line += f", with {theirs['form']}" * bool(theirs["form"])
            is_met &= ratio >= workload.TARGET
    return line, is_met


if __name__ == "__main__":
    name, function, (path, *rest) = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    if function in ("measure", "try_forms"):
        print(json.dumps(globals()[function](name, Path(path), *rest)))
    else:
        print(json.dumps(getattr(load(name), function)(Path(path), *rest)))
