"""What the counters behind `Iterator.stats` cost a run that never asks for them.

Each pipeline runs with and without its meters, in turns. The figure is the median ratio of the CPU
times of neighbouring passes, with the quartiles of that ratio to show the noise.
"""

import statistics
import time
from unittest import mock

from benchmarks.workloads import clicks, tokens

FEWEST_PAIRS, FEWEST_SECONDS = 25, 10


def prepare(folder):
    clicks.prepare(folder)
    tokens.prepare(folder)


def pipelines(folder):
    """For each name, a function that starts a pass."""
    import feedline as fl

    numbers = fl.Dataset.range(3000).map(lambda x: x + 1).filter(lambda x: x > 9)
    return {
        "clicks": clicks.feedline(folder),
        "tokens": tokens.feedline(folder),
        "one element at a time": lambda: numbers,
    }


def cpu_seconds(start_pass, is_metered):
    from feedline.dataset import iterator
    from feedline.engine.context import Context

    def context(run, seeds, meters, shares):
        return Context(run, seeds, meters if is_metered else None, shares=shares)

    with mock.patch.object(iterator, "Context", context):
        start = time.process_time()
        running = iter(start_pass())
        for _ in running:
            pass
        seconds = time.process_time() - start
    if bool(running.stats().stages) != is_metered:
        raise RuntimeError("the meters were not switched")
    return seconds


def report(folder):
    lines = []
    for name, start_pass in pipelines(folder).items():
        cpu_seconds(start_pass, True)
        costs, end = [], time.process_time() + FEWEST_SECONDS
        while len(costs) < FEWEST_PAIRS or time.process_time() < end:
            order = (True, False) if len(costs) % 2 else (False, True)
            seconds = {is_metered: cpu_seconds(start_pass, is_metered) for is_metered in order}
            costs.append(seconds[True] / seconds[False] - 1)
        low, median, high = statistics.quantiles(costs)
        lines.append(f"{name}: {median:+.1%} CPU time (quartiles {low:+.1%} and {high:+.1%})")
    return lines
