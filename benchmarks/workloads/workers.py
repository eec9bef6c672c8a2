"""A pipeline that is bound by Python, in worker processes: its rate, and its cost to a step."""

import time
from itertools import islice

import numpy as np

from benchmarks.workloads.busy_consumer import spin
from benchmarks.workloads.python_map import collatz_steps

BATCH, STEPS = 64, 150
STEP_SECONDS = 0.03


def prepare(folder):
    """There are no files."""


def pipelines():
    import feedline as fl

    def example(number):
        return {"label": collatz_steps(number), "values": np.full(4096, number, np.float32)}

    examples = fl.Dataset.range(10**6).map(example)
    kept = examples.filter(lambda each: each["label"] % 10).repeat()
    return {
        "map, batch": examples.batch(BATCH),
        "map, filter, lanes": kept.lanes(8).distribute(BATCH, 0, 1),
    }


def seconds_a_batch(dataset, work=0.0):
    """After the workers have started, and what they had made ahead is used up."""
    with iter(dataset) as batches:
        list(islice(batches, 30))
        start = time.perf_counter()
        for _ in islice(batches, STEPS):
            spin(work)
        return (time.perf_counter() - start) / STEPS


def report(folder):
    lines = []
    for name, dataset in pipelines().items():
        gains = [
            seconds_a_batch(dataset) / seconds_a_batch(dataset.prefetch(workers=2)) for _ in "123"
        ]
        alone, on_thread, in_worker = (
            seconds_a_batch(each, STEP_SECONDS)
            for each in (
                dataset.take(1).cache().repeat(),
                dataset.prefetch(),
                dataset.prefetch(workers=1),
            )
        )
        lines.append(
            f"{name}: 2 workers give {min(gains):.2f}x to {max(gains):.2f}x (target 1.6x); a step "
            f"of {alone * 1e3:.0f} ms that holds the GIL is slowed by {in_worker / alone - 1:.1%} "
            f"with a worker (target 5%) and by {on_thread / alone - 1:.0%} with a thread"
        )
    return lines
