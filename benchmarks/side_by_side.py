"""Races the many small cases of a workload against one peer, each library in its own process.

A case takes the folder and a library's name, and returns that library's forms of the work. A form
is a function, which is not timed, that returns an iterable of the outputs, which is. The fastest
form races. The outputs of all libraries must agree within the case's `tolerance`.
"""

import itertools
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import harness


def total(value):
    """The sum of the numbers, and of the sizes of the strings."""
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


def seconds(form, longest=float("inf")):
    """By the clock and of the processors, and the number of outputs that came in them."""
    outputs, count = form(), 0
    start, used = time.perf_counter(), time.process_time()
    for _ in outputs:
        count += 1
        if time.perf_counter() - start > longest:
            break
    return time.perf_counter() - start, time.process_time() - used, count


def fastest(forms):
    trials = [seconds(form, harness.TRIAL_SECONDS) for form in forms] if forms[1:] else [(1, 1, 1)]
    return int(np.argmax([count / elapsed for elapsed, _, count in trials]))


def run(cases, folder, library, chosen, summary=lambda output: (0, total(output))):
    """For each case its fastest form, its seconds, and in the first run its outputs' summary.

    That is the rows, if they are to be counted, and a sum.
    """
    found = {}
    for name, case in cases.items():
        forms = case(folder, library)
        sums = None if chosen else np.sum([*map(summary, forms[-1]())], axis=0).tolist()
        number = chosen[name]["form"] if chosen else fastest(forms)
        best = min(seconds(forms[number])[:2] for _ in range(2))
        found[name] = {"form": number, "sums": sums, "seconds": best}
    return found


def compare(folder, workload, peer, libraries=("feedline",)):
    """The lines of figures, from the run with the lowest ratio of three.

    The workload has `CASES`, and `run(folder, library, chosen)`.
    """
    in_process = partial(harness.in_process, workload, "run", str(folder))
    first = {library: in_process(library, None) for library in (*libraries, peer)}
    cases = harness.load(workload).CASES
    for library, (name, case) in itertools.product(libraries, cases.items()):
        sums = first[library][name]["sums"], first[peer][name]["sums"]
        if not np.allclose(*sums, getattr(case, "tolerance", 1e-9)):
            sys.exit(f"{name}: the outputs differ: {library} {sums[0]}, {peer} {sums[1]}")
    runs = [first, *({name: in_process(name, first[name]) for name in first} for _ in range(2))]
    lines = []
    for library in libraries:
        ratios = []
        for name, case in cases.items():
            pairs = [(each[library][name]["seconds"], each[peer][name]["seconds"]) for each in runs]
            ours, theirs = min(pairs, key=lambda pair: pair[1][0] / pair[0][0])
            ratios += [theirs[0] / ours[0]] * getattr(case, "is_alike", True)
            rows = first[library][name]["sums"][0]
            rate = f"; {rows / ours[0]:,.0f} rows/s" if rows else ""
            lines.append(f"{name}: {figures(ours, peer, theirs, library)}{rate}")
        mean = statistics.geometric_mean(ratios)
        lines.append(f"{library}: geometric mean {mean:.2f}x, lowest {min(ratios):.2f}x")
    return lines


def figures(ours, peer, theirs, library="feedline"):
    """Each side has its seconds by the clock, and of the processors."""
    times = f"{library} {ours[0] * 1e3:,.1f} ms; {peer} {theirs[0] * 1e3:,.1f} ms"
    return f"{times}: {theirs[0] / ours[0]:.2f}x, by processor time {theirs[1] / ours[1]:.2f}x"
