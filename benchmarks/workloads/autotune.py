"""`AUTOTUNE` against the best fixed `num_parallel_calls`, on an idle machine and on a busy one."""

import os
import statistics
import subprocess
import sys
import time

import numpy as np

FIXED, TRIALS, ROUNDS, SECONDS, TARGET = [None, 2, 4, 16], 2, 6, 1.5, 0.9


def prepare(folder):
    """There are no files."""


def functions():
    import feedline as fl

    picture = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    jpeg = fl.io.encode_jpeg(picture)

    def small_arrays(number):
        crop = np.pad(picture[:32, :32], [(4, 4), (4, 4), (0, 0)])[2:34, 5:37, :]
        return ((crop[:, ::-1].astype(np.float32) / 255 - 0.5) / 0.25).mean()

    return {
        "cheap": lambda number: number + 1,
        "small arrays": small_arrays,
        "pure Python": lambda number: sum(n * n for n in range(4000)),
        "JPEG": lambda number: fl.io.decode_jpeg(jpeg)[0, 0],
        "waiting": lambda number: time.sleep(0.004) or number,
    }


def rate(function, calls):
    import feedline as fl

    with iter(fl.Dataset.counter().map(function, calls).batch(16).prefetch()) as batches:
        start, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < SECONDS:
            next(batches)
            count += 1
    return count / seconds


def share_of_best(function):
    """The best is timed anew: the highest of four noisy rates is higher than any of them is."""
    best = max(FIXED, key=lambda calls: sum(rate(function, calls) for _ in range(TRIALS)))
    rounds = [(rate(function, -1), rate(function, best)) for _ in range(ROUNDS)]
    automatic, fixed = map(statistics.mean, zip(*rounds, strict=True))
    return automatic / fixed


def report(folder):
    lines = []
    for name, count in ("idle", 0), ("busy", os.cpu_count()):
        others = [
            subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)
        ]
        try:
            shares = [f"{kind} {share_of_best(each):.2f}" for kind, each in functions().items()]
        finally:
            for other in others:
                other.kill()
        lines.append(f"{name}, of the best fixed rate (target {TARGET}): {', '.join(shares)}")
    return lines
