"""Clicks and photos feeding a step that is pure Python, and so holds the GIL."""

import time
from itertools import islice

from benchmarks import harness

CASES = {"clicks": (200, [0.002, 0.02]), "photos": (40, [0.05])}
"""The steps to take, and the seconds of processor time in each."""


def prepare(folder):
    """It reads the data of the other workloads."""


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def step_seconds(folder, name, library, form):
    start_pass = getattr(harness.load(name), library)(folder, **form)
    steps, durations = CASES[name]

    def timed(duration):
        start = time.perf_counter()
        for _ in islice(start_pass(), steps):
            spin(duration)
        return (time.perf_counter() - start) / steps

    return [min(timed(duration) for _ in range(3)) for duration in durations]


def report(folder):
    lines = []
    for name, (_, durations) in CASES.items():
        data = str(harness.prepared(name, folder.parent))
        best = harness.best_form(name, data, "tensorflow")
        ours, theirs = (
            harness.in_process("busy_consumer", "step_seconds", data, name, library, form)
            for library, form in [("feedline", {}), ("tensorflow", best)]
        )
        lines += [
            f"{name}, a step of {own * 1e3:.0f} ms takes {first * 1e3:.1f} ms with feedline and "
            f"{second * 1e3:.1f} ms with tensorflow"
            for own, first, second in zip(durations, ours, theirs, strict=True)
        ]
    return lines
