"""Races the many small `CASES` of a workload against one peer, each library in its own process.

A case takes the folder and a library's name, and returns that library's forms of the work: a list
of functions that each do all of it and return its outputs. The fastest form races. The numbers,
and the sizes of the strings, in the outputs of the two libraries must have the same sum.
"""

import math
import sys
import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import harness


def total(value):
    if isinstance(value, dict | tuple | list):
        return sum(map(total, value.values() if isinstance(value, dict) else value))
    if isinstance(value, Path):  # A file of records that was written.
        import feedline as fl

        return sum(map(total, map(fl.io.decode_sequence_example, fl.TFRecordDataset(value))))
    if hasattr(value, "row_splits") or hasattr(value, "dense_shape"):
        return total(value.values)
    if isinstance(value, bytes | str):
        return len(value)
    array = np.asarray(value)
    return total(array.ravel().tolist()) if array.dtype == object else float(array.sum(dtype=float))


def seconds(form):
    """By the clock, and of the processors."""
    start, used = time.perf_counter(), time.process_time()
    deque(form(), 0)
    return time.perf_counter() - start, time.process_time() - used


def run(cases, folder, library, chosen):
    """For each case its fastest form, its seconds, and in the first run the sum of its outputs."""
    found = {}
    for name, case in cases.items():
        forms = case(folder, library)
        if chosen:
            number, checksum = chosen[name]["form"], None
        else:
            checksum = sum(map(total, forms[0]()))
            times = list(map(seconds, forms)) if len(forms) > 1 else [0]
            number = times.index(min(times))
        best = min(seconds(forms[number]) for _ in range(2))
        found[name] = {"form": number, "sum": checksum, "seconds": best}
    return found


def compare(folder, workload, peer):
    """The lines of figures. The workload has `run(folder, library, chosen)`."""
    in_process = partial(harness.in_process, workload, "run", str(folder))
    first = [in_process(library, None) for library in ("feedline", peer)]
    later = [[in_process("feedline", first[0]), in_process(peer, first[1])] for _ in range(2)]
    lines = []
    for name in first[0]:
        sums = [each[name]["sum"] for each in first]
        if not math.isclose(*sums, rel_tol=1e-9):
            sys.exit(f"{name}: the outputs differ: feedline {sums[0]}, {peer} {sums[1]}")
        runs = [[each[name]["seconds"] for each in pair] for pair in [first, *later]]
        ours, theirs = min(runs, key=lambda pair: pair[1][0] / pair[0][0])
        lines.append(f"{name}: {figures(ours, peer, theirs)}")
    return lines


def figures(ours, peer, theirs):
    """Each side has its seconds by the clock, and of the processors."""
    times = f"feedline {ours[0] * 1e3:,.1f} ms; {peer} {theirs[0] * 1e3:,.1f} ms"
    return f"{times}: {theirs[0] / ours[0]:.2f}x, by processor time {theirs[1] / ours[1]:.2f}x"
