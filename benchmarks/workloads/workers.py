"""A pipeline that is bound by Python, in worker processes: its rate, and its cost to a step."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from benchmarks import harness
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
        list(islice(batches, 100))
        start = time.perf_counter()
        for _ in islice(batches, STEPS):
            spin(work)
        return (time.perf_counter() - start) / STEPS


def alone(folder, name):
    return seconds_a_batch(pipelines()[name])


def two_copies(folder, name):
    """The limit: a shared machine's two cores give less than twice what one does."""
    with ThreadPoolExecutor(2) as threads:
        both = threads.map(
            lambda _: harness.in_process("workers", "alone", str(folder), name), "12"
        )
        return 1 / sum(1 / seconds for seconds in both)


def report(folder):
    lines = []
    for name, dataset in pipelines().items():
        runs = [
            (
                seconds_a_batch(dataset),
                seconds_a_batch(dataset.prefetch(workers=2)),
                two_copies(folder, name),
            )
            for _ in range(5)
        ]
        gains = sorted(one / two for one, two, _ in runs)
        limit = np.median([one / copies for one, _, copies in runs])
        forms = dataset.take(1).cache().repeat(), dataset.prefetch(), dataset.prefetch(workers=1)
        idle, on_thread, in_worker = (seconds_a_batch(each, STEP_SECONDS) for each in forms)
        lines.append(
            f"{name}: 2 workers give {gains[2]:.2f}x (lowest {gains[0]:.2f}x, target 1.6x), and "
            f"two separate copies {limit:.2f}x; a step of {idle * 1e3:.0f} ms that holds the GIL "
            f"is slowed by {in_worker / idle - 1:.1%} with a worker (target 5%) and by "
            f"{on_thread / idle - 1:.0%} with a thread"
        )
    return lines
