"""The tuner, against a made-up clock and work whose rate depends on the width."""

from collections import Counter
from types import SimpleNamespace

import pytest

from feedline.engine import tuning


def seconds_at_each_width(monkeypatch, speedups):
    clock = SimpleNamespace(now=1.0)
    timers = dict.fromkeys(
        ["monotonic", "perf_counter", "process_time", "thread_time"], lambda: clock.now
    )
    monkeypatch.setattr(tuning, "time", SimpleNamespace(**timers))
    tuner, spent = (
        tuning.Tuner(SimpleNamespace(cores=8, max_parallelism=32, has_cpu_budget=True)),
        Counter(),
    )

    def work():
        seconds = 0.002 / speedups(clock.now)[tuner.window.width]
        spent[tuner.window.width] += seconds
        clock.now += seconds

    while clock.now < 41:
        tuner.measure(tuner.window, work, 10)
    return spent


@pytest.mark.parametrize(
    "speedups",
    [{1: 1, 2: 0.6, 4: 0.4, 8: 0.3}, {1: 1, 2: 1.9, 4: 3.5, 8: 6}, {1: 1, 2: 1.7, 4: 1.2, 8: 0.8}],
)
def test_it_stays_within_a_tenth_of_the_best_width(monkeypatch, speedups):
    spent = seconds_at_each_width(monkeypatch, lambda _: speedups)
    done = sum(seconds * speedups[width] for width, seconds in spent.items())
    assert done > 0.95 * 40 * max(speedups.values())


def test_it_follows_a_machine_that_becomes_busy(monkeypatch):
    idle, busy = {1: 1, 2: 1.9, 4: 3.5, 8: 6}, {1: 1, 2: 0.8, 4: 0.7, 8: 0.6}
    spent = seconds_at_each_width(monkeypatch, lambda now: idle if now < 11 else busy)
    assert spent[8] > 9
    assert spent[1] > 22
