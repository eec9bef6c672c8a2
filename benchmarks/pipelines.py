"""Cases for `side_by_side` that build one pipeline from whichever library they are given.

TensorFlow gets the fastest of its forms. feedline has `AUTOTUNE` and a `prefetch`.
"""

import importlib
import itertools
from typing import Any, NamedTuple

import numpy as np

from benchmarks import harness
from benchmarks.workloads import clicks


class Library(NamedTuple):
    name: str
    folder: Any
    data: Any
    io: Any
    ops: Any
    """`tensorflow`, `feedline.tf` or `numpy`."""
    calls: int | None

    @property
    def string(self):
        return getattr(self.ops, "string", bytes)

    @property
    def image(self):
        return (self.data if self.ops is np else self.ops).image

    def records(self, pattern):
        return self.data.TFRecordDataset(sorted(map(str, self.folder.glob(pattern))))

    def cast(self, value, dtype):
        return self.ops.cast(value, dtype) if self.ops is not np else value.astype(dtype)

    def parsed(self, pattern, features):
        parse = self.io.parse_single_example
        return self.records(pattern).map(lambda record: parse(record, features), self.calls)

    @property
    def click_features(self):
        return clicks.features(self.io, self.ops.int64, self.ops.float32)

    def clicks(self, pattern="clicks-*"):
        return self.parsed(pattern, self.click_features)

    def tokens(self):
        feature = self.io.FixedLenSequenceFeature([], self.ops.int64, allow_missing=True)
        return self.parsed("tokens", {"tokens": feature})


def library(name, folder, calls):
    if name == "feedline":
        import feedline as fl

        return Library(name, folder, fl, fl.io, np, calls)
    tf = importlib.import_module(name)
    return Library(name, folder, tf.data, tf.io, tf, calls)


class Case:
    """`build` takes a `Library`. Unless the sides are alike, it is left out of the mean."""

    def __init__(self, build, tolerance=1e-9, is_alike=True):
        self.build, self.tolerance, self.is_alike = build, tolerance, is_alike

    def __call__(self, folder, name):
        def form(calls, ahead):
            return lambda: self.build(library(name, folder, calls)).prefetch(ahead)

        if name != "tensorflow":
            return [form(harness.AUTOTUNE, harness.AUTOTUNE)]
        settings = itertools.product(harness.SETTINGS["calls"], harness.SETTINGS["ahead"])
        return list(itertools.starmap(form, settings))


class Cases(dict):
    def add(self, **options):
        """A decorator for a function that builds a pipeline."""

        def enter(build):
            self[build.__name__] = Case(build, **options)
            return build

        return enter


def arrays(*shape):
    """Images, and a label for each."""
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, shape, np.uint8), rng.integers(0, 10, shape[0])


def first_leaf_summary(batch):
    """Its rows and its sum."""
    while isinstance(batch, dict | tuple):
        batch = batch[min(batch)] if isinstance(batch, dict) else batch[0]
    return len(leaf := np.asarray(batch)), leaf.sum(dtype=float)
