"""Generators and functions that hold state of their own: threads, draws and restores."""

import gc
import pickle
import pickletools
import random
import sqlite3
import threading
import weakref

import numpy as np
import pytest
from support.pipelines import plain

import feedline as fl
from feedline import Dataset


def state_after(dataset, count):
    iterator = iter(dataset)
    for _ in range(count):
        next(iterator)
    return iterator.state_dict()


def test_a_generator_stays_on_one_thread():
    def rows():
        database = sqlite3.connect(":memory:")
        try:
            for n in range(50):
                yield database.execute("select ?", (n,)).fetchone()[0], threading.get_ident()
        finally:
            database.close()

    def make():
        return Dataset.range(2).interleave(lambda _: Dataset.from_generator(rows), 2, 1, 2)

    assert len({thread for _, thread in plain(Dataset.from_generator(rows).prefetch(1))}) == 1
    iterator = iter(make().map(lambda n, _: n))
    assert plain(iterator) == [n // 2 for n in range(100)]


@pytest.mark.parametrize("wrap", [int, str, lambda n: {"x": np.full(999, n / 2)}])
@pytest.mark.parametrize("finish", [lambda ds: ds, lambda ds: ds.batch(2).prefetch(2)])
def test_a_generator_that_gives_other_elements_is_not_resumed(wrap, finish):
    draws = random.Random(0)
    dataset = finish(Dataset.from_generator(lambda: map(wrap, draws.sample(range(999), 999))))
    with pytest.raises(fl.CheckpointError, match="gives other elements"):
        iter(dataset).load_state_dict(state_after(dataset, 100))


@pytest.mark.parametrize(
    "inner", [lambda rng: np.arange(rng.integers(5, 99)), lambda r: r.random(9)]
)
def test_an_impure_function_is_named_when_a_restore_fails(inner):
    rng = np.random.default_rng(0)

    def patches(_):
        return Dataset.from_tensor_slices(inner(rng))

    dataset = Dataset.range(99).flat_map(patches).shuffle(50, seed=0)
    with pytest.raises(fl.CheckpointError, match=r"flat_map\(patches\).*np.random"):
        iter(dataset).load_state_dict(state_after(dataset, 30))


def test_worker_processes_do_not_repeat_the_draws_of_a_captured_generator():
    generators = {"numpy": np.random.default_rng(0), "old": np.random.RandomState(0)}
    python = random.Random(0)
    draws = Dataset.range(40).map(
        lambda _: [python.random(), *(each.random() for each in generators.values())],
        2,
        executor="process",
    )
    assert len(np.unique(plain(draws) + plain(draws))) == 240


def test_a_state_holds_nothing_that_a_default_torch_load_refuses():

    stored = pickle.dumps(state_after(Dataset.range(4), 1), 2)
    named = {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    assert named <= {"_codecs encode"}


def test_an_iterator_that_is_left_early_frees_its_buffer_at_once():
    alive, reading, go_on = weakref.WeakValueDictionary(), threading.Event(), threading.Event()

    def load(n):
        if n == 30:
            reading.set()
            go_on.wait()
        return alive.setdefault(int(n), np.zeros(9))

    gc.disable()
    try:
        iterator = iter(Dataset.range(99).map(load).shuffle(20).prefetch(50))
        next(iterator)
        reading.wait()
        run = iterator._driver.run
        del iterator
        go_on.set()
        run.pool.join(run)
        assert not alive
    finally:
        gc.enable()
