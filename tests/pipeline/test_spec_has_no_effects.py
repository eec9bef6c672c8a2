"""Asking for `element_spec` changes nothing that a run can see."""

import argparse
import collections
import functools
import itertools
import queue
import random
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from support.pipelines import plain

import feedline as fl
from feedline import Dataset

CALLS = 0


def through_a_global():
    def count(_):
        global CALLS
        CALLS += 1
        return CALLS

    globals()["CALLS"] = 0
    return count


def through_a_closure():
    calls = 0

    def count(_):
        nonlocal calls
        calls += 1
        return calls

    return count


def through_a_class():
    class Counter:
        calls = 0

        def __call__(self, _):
            return self.bump()

        def bump(self):
            Counter.calls += 1
            return self.calls

    return Counter()


class Vocabulary:
    __slots__ = ("words",)

    def __init__(self):
        self.words = {"known": []}

    def add(self, word):
        self.words["known"].append(word)
        return len(self.words["known"])


def through_a_memo():
    numbers = itertools.count()
    return functools.cache(lambda word: next(numbers))


def through_a_queue():
    seen = queue.Queue()
    return lambda word: seen.put(word) or seen.qsize()


def holding(value, use):
    return lambda: functools.partial(use, value())


STATEFUL = {
    "global": through_a_global,
    "closure": through_a_closure,
    "class": through_a_class,
    "method": lambda: Vocabulary().add,
    "memo": through_a_memo,
    "queue": through_a_queue,
    "defaultdict": lambda: collections.defaultdict(itertools.count().__next__).__getitem__,
    "array": holding(lambda: np.zeros(1), lambda total, _: np.add(total, 1, out=total)),
    "generator": holding(lambda: (n for n in range(9999)), lambda numbers, _: next(numbers)),
    "numpy": holding(lambda: np.random.default_rng(0), lambda rng, _: rng.random()),
    "python": holding(lambda: random.Random(0), lambda rng, _: rng.random()),
}
STAGES = {
    "map": lambda ds, f: ds.map(f),
    "flat_map": lambda ds, f: ds.flat_map(lambda w: Dataset.from_tensors(w).map(f)),
    "collate": lambda ds, f: ds.batch(1, collate=lambda words: f(words[0])),
}


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
@pytest.mark.parametrize("make", STATEFUL.values(), ids=STATEFUL)
def test_a_functions_state_is_left_alone(make, stage):
    words = Dataset.from_tensor_slices(["0", "b", "0"])
    expected = plain(stage(words, make()))
    asked = stage(words, make())
    with suppress(fl.SpecError):
        assert asked.element_spec.dtype == np.asarray(expected).dtype
    assert plain(asked) == expected


def test_no_file_is_written(tmp_path):
    def logged(n):
        with open(tmp_path / "log", "a") as log:
            return log.write(f"{n}")

    with pytest.raises(fl.SpecError, match="log would be changed"):
        _ = Dataset.range(2).map(logged).element_spec
    assert not list(tmp_path.iterdir())


def test_files_that_a_function_reads_have_their_contents(tmp_path):
    (tmp_path / "words").write_text("a\nb\nc\n")
    one_hot = Dataset.range(2).map(lambda n: np.zeros(len(fl.TextLineDataset(tmp_path / "w*"))))
    assert one_hot.element_spec == fl.TensorSpec((3,), np.float64)


@pytest.mark.parametrize(
    "repeat", [lambda s: np.repeat(s, 4), lambda s: np.array([s] * 4), lambda s: np.full(4, s)]
)
def test_numpy_takes_a_made_up_string_for_a_string(repeat):
    assert Dataset.from_tensors("a").map(repeat).element_spec == fl.TensorSpec((4,), bytes)


class AttributeDict(dict):
    __getattr__ = dict.__getitem__


class OwnNamespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@pytest.mark.parametrize("kind", [AttributeDict, OwnNamespace, argparse.Namespace, SimpleNamespace])
def test_settings_are_read_and_left_alone(kind):
    settings = kind(width=7, seen=[])
    ds = Dataset.range(2).map(lambda n: settings.seen.append(n) or np.zeros(settings.width))
    assert ds.element_spec == fl.TensorSpec((7,), np.float64)
    assert settings.seen == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: collections.deque([1, 2], 2),
        lambda: collections.OrderedDict(a=[1], b=[2]),
        lambda: collections.defaultdict(list, a=[1], b=[2]),
        lambda: collections.Counter("aab"),
        lambda: bytearray(b"ab"),
        lambda: {1, 2},
    ],
)
def test_a_container_is_copied_with_its_kind_and_contents(make):
    held, expected = make(), repr(make())

    def clear(_):
        size = 3 if repr(held) == expected else 4
        held.clear()
        return np.zeros(size)

    assert Dataset.range(2).map(clear).element_spec.shape == (None,)
    assert repr(held) == expected


def test_an_object_is_still_the_key_of_its_entry():
    key = Vocabulary()
    widths = {key: 5}
    ds = Dataset.range(2).map(lambda _: np.zeros(widths.get(key, 1)))
    assert ds.element_spec.shape == (5,)


def test_an_iterator_is_refused_and_not_advanced():
    numbers = itertools.count()
    with pytest.raises(fl.SpecError, match="output_signature="):
        _ = Dataset.range(2).map(lambda _: next(numbers)).element_spec
    assert next(numbers) == 0


def test_a_branch_with_an_effect_is_not_left_out_of_the_type(tmp_path):
    skipped = queue.Queue()

    def by_queue(n):
        return skipped.put(n) or np.zeros(1) if n > 5 else np.zeros(2)

    def by_file(n):
        return (tmp_path / "log").write_text("") or np.zeros(1) if n > 5 else np.zeros(2)

    for function in by_queue, by_file:
        with pytest.raises(fl.SpecError, match=r"would be.*output_signature="):
            _ = Dataset.range(9).map(function).element_spec
    assert skipped.empty()
    assert not list(tmp_path.iterdir())


def test_objects_that_are_each_others_keys_are_copied():
    class Node:
        def __init__(self, name):
            self.name, self.neighbours = name, set()

        def __hash__(self):
            return hash(self.name)

    first, second = Node("a"), Node("b")
    first.neighbours, second.neighbours = {first, second}, {first}
    ds = Dataset.range(2).map(lambda _: np.zeros(len(first.neighbours)))
    assert ds.element_spec.shape == (2,)
