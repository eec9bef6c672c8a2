"""`prefetch(workers=)`."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support.lanes import flat, numbers_in_files
from support.pipelines import events, eventually, failing_at, is_running, python_command

import feedline as fl
from feedline import Dataset

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")


def packed(numbers):
    mixture = Dataset.sample_from_datasets({"a": numbers, "b": Dataset.range(9)}, seed=0)
    documents = mixture.filter(lambda n: n % 7).map(lambda n: np.full(n % 11 + 1, n))
    return documents.shuffle(30, seed=1).pack(16)


def noisy(numbers):
    return numbers.shuffle(20, seed=0).random_map(lambda n, rng: n + rng.random(), seed=1)


def bad(numbers):
    return numbers.map(failing_at(13, 14, 150))


PIPELINES = {
    "rows": noisy,
    "batches": lambda ds: noisy(ds).batch(8),
    "ranks": lambda ds: noisy(ds).distribute(8, 1, 3, "pad").map(lambda rows, mask: rows * mask),
    "pack": lambda ds: packed(ds).batch(3),
    "nested": lambda ds: ds.take(30).flat_map(lambda n: Dataset.range(n % 5)).shuffle(9, seed=0),
    "generator": lambda _: Dataset.from_generator(lambda: range(50)).shuffle(5, seed=0).batch(4),
    "scan": lambda ds: ds.scan(np.int64(0), lambda total, n: (total + n, total)).batch(7),
    "lanes": lambda ds: packed(ds).lanes(5),
    "lanes and ranks": lambda ds: packed(ds).repeat().lanes(6).distribute(12, 1, 2).take(20),
    "one lane": lambda ds: noisy(ds).lanes(4).distribute(8, 2, 4),
    "bad rows": bad,
    "bad rows in batches": lambda ds: bad(ds.map(failing_at()).shuffle(9, seed=0)).batch(8),
    "bad rows in lanes": lambda ds: bad(ds).lanes(4).distribute(8, 0, 1),
    "skipped rows": lambda ds: bad(ds).ignore_errors().batch(8),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_the_elements_and_the_state_are_those_without_workers(name, tmp_path):
    def start(workers, state=None):
        dataset = PIPELINES[name](numbers_in_files(tmp_path, 200))
        iterator = iter(dataset.prefetch(workers=workers))
        if state is not None:
            iterator.load_state_dict(state)
        return iterator

    expected, found, state = events(start(0)), [], None
    for workers in (2, 0, 3):
        with start(workers, state) as iterator:
            found += events(iterator, len(expected) // 4)
            state = iterator.state_dict()
    assert found + events(start(0, state)) == expected


def test_later_stages_can_buffer_and_repeat_what_workers_made(tmp_path):
    def build(workers):
        dataset = noisy(numbers_in_files(tmp_path, 60)).prefetch(workers=workers)
        return iter(dataset.repeat(3).shuffle(16, seed=2).batch(5))

    iterator, resumed = build(2), build(0)
    found = events(iterator, 15)
    resumed.load_state_dict(iterator.state_dict())
    assert found + events(resumed) == found + events(iterator) == events(build(0))


def with_pids(lanes=0, count=400):
    dataset = Dataset.range(count).map(lambda n: (n, os.getpid()))
    dataset = dataset.lanes(lanes).distribute(8, 0, 1) if lanes else dataset.batch(8)
    return dataset.prefetch(workers=2)


@pytest.mark.parametrize("lanes", [0, 4])
def test_a_killed_worker_loses_nothing(lanes):
    numbers, pids = [], set()
    for step, (batch, makers) in enumerate(with_pids(lanes, 40_000)):
        numbers += batch.tolist()
        if step in (1, 2500):
            os.kill(makers[0], signal.SIGKILL)
        pids.update(makers.tolist())
    assert sorted(numbers) == list(range(40_000))
    assert len(pids) > 2
    assert os.getpid() not in pids
    assert not any(map(is_running, pids))


def test_an_element_that_kills_every_worker_is_an_error():
    dataset = Dataset.range(8).map(lambda n: os._exit(3) if n == 0 else n)
    with pytest.raises(fl.WorkerError, match="exited with status 3"):
        list(dataset.prefetch(workers=1).ignore_errors())


def test_workers_asked_for_inside_lanes_run_the_lanes():
    dataset = Dataset.range(64).map(lambda _: os.getpid()).prefetch(workers=2).lanes(8)
    pids = set(flat(dataset.distribute(16, 0, 1)))
    assert len(pids - {os.getpid()}) == 2


def test_a_function_after_lanes_runs_in_a_process_too_which_is_replaced(tmp_path):
    def dying_once(batch):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return batch, os.getpid()

    dataset = Dataset.range(32).lanes(4).distribute(8, 0, 1).map(dying_once)
    batches, pids = zip(*dataset.prefetch(workers=2), strict=True)
    assert sorted(flat(batches)) == list(range(32))
    assert os.getpid() not in pids


def test_workers_that_would_disagree_are_an_error_and_held_generators_draw_apart():
    with pytest.raises(RuntimeError, match="differ between them"):
        list(Dataset.range(500).filter(lambda _: np.random.rand() < 0.5).prefetch(workers=2))
    rng = np.random.default_rng(0)
    draws = Dataset.range(50).map(lambda _: rng.integers(2**60) + np.random.randint(2**60))
    assert len(set(flat(draws.prefetch(workers=2)))) == 50


def test_a_function_that_cannot_be_sent_and_ray_without_workers_are_errors():
    lock = threading.Lock()
    with pytest.raises(fl.WorkerError, match="cannot be sent"):
        list(Dataset.range(3).map(lambda n: lock and n).prefetch(workers=1))
    with pytest.raises(ValueError, match="needs the number of workers"):
        Dataset.range(3).prefetch(executor="ray")


def test_statistics_come_back_from_the_workers():
    dataset = bad(Dataset.range(200)).ignore_errors().map(abs).batch(10)
    iterator = iter(dataset.prefetch(workers=2))
    list(iterator)
    assert iterator.skipped_errors == 3
    assert {each.name: each.elements for each in iterator.stats()}["map(abs)"] == 197


@needs_linux
def test_a_batch_is_one_block_of_shared_memory_that_holds_no_descriptor():
    def blocks():
        return Path("/proc/self/maps").read_text().count("memfd:feedline")

    rows = Dataset.range(40).map(lambda n: {"a": np.full(1 << 18, n), "b": np.full(1 << 16, n)})
    descriptors = len(os.listdir("/proc/self/fd"))
    batches = list(rows.batch(2).prefetch(workers=2))
    assert (blocks(), len(os.listdir("/proc/self/fd"))) == (20, descriptors)
    assert [batch["b"][1, -1] for batch in batches] == list(range(1, 40, 2))
    batches[0]["a"] += 1
    del batches
    assert blocks() == 0


PROGRAM = """
import os, signal, time
import feedline as fl
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
def slow(n):
    time.sleep(0.01)
    return n, os.getpid()
iterator = iter(fl.Dataset.range(300).map(slow).batch(2).prefetch(workers=2))
numbers = []
try:
    for rows, pids in iterator:
        numbers += rows.tolist()
        print(pids[0], flush=True)
except KeyboardInterrupt:
    delivered = 2 * iterator.state_dict()["delivered"]
    assert [n for rows, _ in iterator for n in rows] == list(range(delivered, 300))
    print("whole")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_loses_nothing_and_a_killed_parent_leaves_no_worker(number):
    with subprocess.Popen(python_command(PROGRAM), stdout=subprocess.PIPE, text=True) as parent:
        pids = {int(parent.stdout.readline()) for _ in range(4)}
        parent.send_signal(number)
        assert parent.stdout.read().endswith("whole\n") == (number == signal.SIGINT)
    assert len(pids) == 2
    assert eventually(lambda: not any(map(is_running, pids)))


def test_workers_do_not_go_on_after_an_error_that_they_met_late():
    def build(workers):
        return iter(
            Dataset.range(60).map(failing_at(13)).shuffle(5, seed=0).prefetch(workers=workers)
        )

    with build(2) as iterator:
        found, resumed = events(iterator, 5), build(0)
        resumed.load_state_dict(iterator.state_dict())
        assert KeyError in events(iterator, 40)
        with pytest.raises(RuntimeError, match=r"cannot go on after the error of map\(check\)"):
            next(iterator)
    assert found + events(resumed) == events(build(0))


def test_skipped_errors_give_the_elements_without_workers():
    def build(workers):
        source = bad(Dataset.range(200)).skip(14).shuffle(9, seed=0).take(170)
        mixture = Dataset.sample_from_datasets([source, bad(Dataset.range(20))], seed=0)
        pairs = Dataset.zip(mixture.map(failing_at(50)), Dataset.range(999))
        return pairs.prefetch(workers=workers).ignore_errors()

    assert events(build(2)) == events(build(0))
    assert "each worker runs map(check)" in " ".join(str(build(2).explain()).split())


@pytest.mark.parametrize("is_held", [True, False])
def test_workers_of_lanes_must_fill_their_caches_alike(is_held):
    def build(workers):
        rng = np.random.default_rng(0)
        kept = Dataset.range(300).filter(lambda _: (rng if is_held else np.random).random() < 0.5)
        return kept.cache().lanes(4).prefetch(workers=workers)

    if is_held:
        assert events(build(2)) == events(build(0))
    else:
        with pytest.raises(RuntimeError, match="differ between them"):
            list(build(2))


def test_a_block_is_used_again_only_when_nobody_holds_it():
    batches = iter(
        Dataset.range(300).map(lambda n: np.full(1 << 17, n)).batch(1).prefetch(workers=1)
    )
    kept, inherited = [], next(batches)
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.read(reading, 1)
        os._exit(int(inherited.any()))
    del inherited
    for number, batch in enumerate(batches, 1):
        assert (batch == number).all()
        kept += [(number, batch)] * (number % 4 == 0)
    os.write(writing, b".")
    assert os.waitpid(child, 0)[1] == 0
    assert all((batch == number).all() for number, batch in kept)
    os.close(reading)
    os.close(writing)
