"""A function of pure Python on one thread and on all. It scales only where there is no GIL."""

import sys
import time

CALLS = 4_000


def prepare(folder):
    """There are no files."""


def collatz_steps(number):
    number, steps = int(number) + 10**40, 0
    while number > 1:
        number, steps = 3 * number + 1 if number % 2 else number // 2, steps + 1
    return steps


def report(folder):
    import feedline as fl

    def rate(calls):
        start = time.perf_counter()
        list(fl.Dataset.range(CALLS).map(collatz_steps, calls).batch(100))
        return CALLS / (time.perf_counter() - start)

    one, many = (max(rate(calls) for _ in range(3)) for calls in (None, fl.AUTOTUNE))
    gil = "with" if getattr(sys, "_is_gil_enabled", lambda: True)() else "without"
    return [f"{gil} the GIL: {one:,.0f} calls/s alone, {many / one:.2f}x with AUTOTUNE"]
