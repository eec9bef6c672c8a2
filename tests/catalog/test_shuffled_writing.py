"""The order in which `build` stores examples. tests/peers compares it with TFDS's."""

import hashlib
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.folders import NUMBERED, ids, names_in, numbered
from support.pipelines import run_measured
from support.platforms import needs_system_malloc

import feedline as fl
from feedline.catalog import sorting
from feedline.io import gfile

LABELLED = NUMBERED | {"about": {"label": fl.features.ClassLabel(names=list("abcd"))}}


@pytest.fixture(params=["in memory", "spilled", "spilled, url"])
def place(request, tmp_path, monkeypatch):
    if request.param != "in memory":
        monkeypatch.setattr(sorting, "_HELD_BYTES", 1500)
    return f"memory://{tmp_path}/data" if "url" in request.param else str(tmp_path / "data")


def stored(place, examples, features=NUMBERED, **options):
    fl.build(place, features, {"train": examples}, overwrite=True, **options)
    return ids(fl.data_source(place, "train"))


def by_hash(numbers, form="{}"):
    return sorted(numbers, key=lambda n: hashlib.md5(f"train{form.format(n)}".encode()).digest())


def test_keys_decide_the_order_however_the_examples_come(place):
    pairs = [(f"task{n}", {"id": n}) for n in range(200)]
    assert stored(place, pairs) == by_hash(range(200), "task{}")
    assert stored(place, pairs[::-1], max_shard_bytes=300) == by_hash(range(200), "task{}")
    assert len(gfile.listdir(place)) == len(fl.info(place).shards) + 2 > 10


@pytest.mark.parametrize("kind", [int, str, np.int64, np.array, Path, b"%d".__mod__])
def test_kinds_of_keys(tmp_path, kind):
    pairs = ((kind(str(n) if kind is Path else n), {"id": n}) for n in range(30))
    assert stored(tmp_path, pairs) == by_hash(range(30))


@pytest.mark.parametrize("options", [{}, {"disable_shuffling": True}])
def test_a_repeated_key_is_refused(place, options):
    pairs = [(n, {"id": n}) for n in [*range(100), 7]]
    with pytest.raises(ValueError, match=r"examples 7 and 100 of the split 'train' .* key, '7'"):
        stored(place, pairs, **options)
    assert not gfile.exists(place) or gfile.listdir(place) == []


def test_disable_shuffling_sorts_by_key(place):
    numbers = [n * 37 % 101 - 20 for n in range(101)]
    pairs = [(n, {"id": n}) for n in numbers]
    assert stored(place, pairs, disable_shuffling=True) == sorted(numbers)
    assert stored(place, pairs, disable_shuffling=True, shuffle=False) == numbers
    assert stored(place, pairs * 2, shuffle=False) == numbers * 2


def labelled(labels):
    return ({"id": n, "about": {"label": label}} for n, label in enumerate(labels))


@pytest.mark.parametrize("labels", [sorted("abcd" * 25), np.arange(100)[::-1] // 50])
def test_examples_that_come_class_after_class_are_shuffled(place, labels):
    assert stored(place, labelled(labels), LABELLED, max_shard_bytes=500) == by_hash(range(100))
    assert len(gfile.listdir(place)) == len(fl.info(place).shards) + 3
    for options in {"shuffle": False}, {"disable_shuffling": True}:
        assert stored(place, labelled(labels), LABELLED, **options) == list(range(100))


@pytest.mark.parametrize("labels", ["aabb", "a" * 50, "a" * 30 + "b" * 30 + "a", "abcd" * 9])
def test_any_other_order_is_kept_unless_a_shuffle_is_asked_for(tmp_path, labels):
    numbers = list(range(len(labels)))
    assert stored(tmp_path, labelled(labels), LABELLED) == numbers
    assert stored(tmp_path, numbered(numbers), shuffle=True) == by_hash(numbers)


def test_a_kill_leaves_no_spilled_records(tmp_path):
    program = """if True:
        import os, sys, feedline as fl
        def examples():
            yield from ((n, {"blob": bytes(1 << 20)}) for n in range(80))
            os.kill(os.getpid(), 9)
        fl.build(sys.argv[1], {"blob": fl.features.Text()}, {"train": examples()})
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 10_000
    assert stored(tmp_path, numbered([1])) == [1]
    assert len(names_in(tmp_path)) == 3


@needs_system_malloc
def test_shuffling_takes_little_memory(tmp_path):
    program = """
        fl.engine.context.cores = lambda: 2
        features = {"blob": fl.features.Tensor(shape=(), dtype=bytes)}
        fl.build(sys.argv[1] + "/warm", features, {"train": [(0, {"blob": b""})]})
        before = peak()
        pairs = ((n, {"blob": bytes([n]) * 2_000_000}) for n in range(200))
        info = fl.build(sys.argv[1] + "/data", features, {"train": pairs})
        print(peak() - before, *info.splits["train"].shard_lengths)
    """
    megabytes, *lengths = map(float, run_measured(program, tmp_path).split())
    gfile.rmtree(tmp_path / "data")
    assert lengths == [50] * 4
    assert megabytes < 150  # Of 400: the sort holds 32, and each core may encode 32 ahead.
