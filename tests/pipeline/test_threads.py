"""Parallel stages really overlap, stay bounded, and leave nothing behind."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
from support.clock import CLOCK
from support.pipelines import (
    eventually,
    failing_at,
    plain,
    python_command,
    run_python,
    slow,
    write_shards,
)

import feedline as fl
from feedline import Dataset
from feedline.engine import pool
from feedline.engine.pool import MAX_THREADS
from feedline.engine.read_ahead import ReadAhead


def pool_threads():
    return sum(thread.name == "feedline" for thread in threading.enumerate())


@pytest.fixture(autouse=True)
def idle_pool():
    gc.collect()
    assert eventually(lambda: not pool_threads())


def test_building_reads_nothing_and_starts_nothing(tmp_path):
    ds = fl.TFRecordDataset(tmp_path / "absent").map(slow, 4).shuffle(5).prefetch()
    iter(ds)
    assert not pool_threads()


def test_calls_overlap_up_to_the_number_given():
    together, running, most = threading.Barrier(4, timeout=20), [], []

    def meet(x):
        running.append(x)
        most.append(len(running))
        together.wait()
        time.sleep(0.001)
        running.pop()
        return x

    assert plain(Dataset.range(4).map(meet, 4)) == [0, 1, 2, 3]
    assert max(most) == 4


def test_autotune_runs_a_cheap_function_inline_and_a_slow_one_on_threads(made_up_time):
    def threads_of(function, count):
        ds = Dataset.range(count).map(
            lambda x: function(x) * 0 + threading.get_ident(), fl.AUTOTUNE
        )
        return plain(ds)

    assert threads_of(abs, 5000).count(threading.get_ident()) > 4000
    together = threading.Barrier(3, timeout=20)

    def waiting(x):
        CLOCK.spend(0.002)
        if 20 <= x < 23:
            together.wait()
        return x

    assert len(set(threads_of(waiting, 40))) > 2


def test_autotune_does_not_take_a_busy_machine_for_a_function_that_waits():
    code = """
        import time
        time.thread_time = lambda: 0.0  # As if other processes had the cores.
        options = fl.Options()
        options.autotune.cpu_budget = 2
        ds = fl.Dataset.range(20).map(lambda x: sum(range(100_000)), fl.AUTOTUNE)
        iterator = iter(ds.with_options(options))
        list(iterator)
        print(max(stage.parallelism for stage in iterator.stats().stages))
    """
    assert int(run_python(code)) == 2


def test_a_sequential_pipeline_computes_only_what_is_asked_for():
    seen = []
    iterator = iter(Dataset.counter().map(lambda x: seen.append(x) or x).filter(bool).batch(3))
    next(iterator)
    assert seen == [0, 1, 2, 3]


def test_prefetch_runs_ahead_by_its_size():
    seen = []
    iterator = iter(Dataset.counter().map(lambda x: seen.append(x) or x).prefetch(5))
    next(iterator)
    assert eventually(lambda: len(seen) == 6 and not pool_threads())


@pytest.mark.parametrize(("budget", "most"), [(None, 36), (4 << 20, 6)])
def test_a_buffer_that_sizes_itself_is_bounded_in_bytes(budget, most):
    seen, options = [], fl.Options()
    options.autotune.ram_budget = budget
    ds = Dataset.counter().map(lambda x: seen.append(x) or np.zeros(1 << 20, np.uint8))
    iterator = iter(ds.prefetch().with_options(options))
    next(iterator)
    assert eventually(lambda: not pool_threads())
    assert most // 2 <= len(seen) <= most


def test_nested_parallel_stages_share_one_bounded_pool():
    most = []

    def inner(x):
        most.append(pool_threads())
        ds = Dataset.range(4).interleave(
            lambda n: Dataset.range(n).map(slow, 8).prefetch(), 4, 1, 4
        )
        return ds.prefetch(2).reduce(x, lambda total, n: total + n)

    ds = Dataset.range(100).map(inner, 200).prefetch()
    assert plain(ds) == list(range(4, 104))
    assert max(most) <= MAX_THREADS


def test_a_mixture_of_many_sources_holds_no_files_open(tmp_path):
    paths = write_shards(tmp_path, [20] * 16)
    sources = [fl.TFRecordDataset(paths, num_parallel_reads=16).repeat() for _ in range(50)]
    before = len(os.listdir("/dev/fd"))
    iterator = iter(Dataset.sample_from_datasets(sources).batch(500))
    next(iterator)
    assert pool_threads() <= MAX_THREADS
    assert eventually(lambda: len(os.listdir("/dev/fd")) <= before)


def test_dropped_iterators_leak_nothing_even_without_the_garbage_collector(tmp_path):
    class Element:
        pass

    alive, open_generators = weakref.WeakSet(), []

    def generate():
        open_generators.append(1)
        try:
            while True:
                alive.add(element := Element())
                yield element
        finally:
            open_generators.pop()

    ds = Dataset.range(2).interleave(lambda _: Dataset.from_generator(generate).take(50), 2, 1, 2)
    ds = ds.map(lambda x: x, 2).shuffle(4).prefetch(2)
    gc.disable()
    try:
        for _ in range(300):
            next(iter(ds))
        assert eventually(lambda: not (pool_threads() or alive or open_generators), 5)
    finally:
        gc.enable()


@pytest.mark.parametrize("link", ["an error's traceback", "a bound method"])
def test_an_iterator_that_its_own_pipeline_refers_to_is_collected(link, tmp_path, recwarn):
    class Trainer:
        def prepare(self, x):
            return x

    def train():
        trainer = Trainer()
        function = trainer.prepare if link == "a bound method" else failing_at(*range(40, 99))
        # So long that reading ahead cannot finish the cache, which would rightly stay.
        cached = Dataset.range(10**9).cache(tmp_path / "cache")
        trainer.input = iter(cached.map(function, 2).batch(50))
        with contextlib.suppress(KeyError):
            next(trainer.input)
        return weakref.ref(trainer.input)

    dropped = train()
    assert eventually(lambda: gc.collect() >= 0 and dropped() is None, 5)
    assert eventually(lambda: not list(tmp_path.iterdir()))
    assert not recwarn


def test_a_thread_that_is_starting_may_use_the_pool():
    """The garbage collector can run there, and close a generator that holds an iterator."""
    code = """
        import threading
        from feedline.engine import pool
        announce = threading.Thread._bootstrap_inner
        def close_something(thread):
            pool.current.join(pool.Owner())
            announce(thread)
        threading.Thread._bootstrap_inner = close_something
        print(next(iter(fl.Dataset.range(9).prefetch(1))))
    """
    assert run_python(code) == "0\n"


def test_the_garbage_collector_waits_for_no_lock():
    """It runs at any point, so the lock's holder may be waiting for the collecting thread."""
    gc.disable()
    try:
        cycle = [iter(Dataset.range(99).prefetch(2))]
        next(cycle[0])
        step = cycle[0]._driver.step
        cycle.append(cycle)
        del cycle
        collector = threading.Thread(target=gc.collect)
        with step.changed:
            collector.start()
            collector.join(20)
            assert not collector.is_alive()
    finally:
        gc.enable()
    assert eventually(lambda: step.is_closed)


def test_close_joins_the_threads_and_keeps_the_state():
    ds = Dataset.range(100).map(slow, 4).prefetch()
    with iter(ds) as iterator:
        next(iterator)
    assert not pool_threads()
    assert list(iterator) == []
    resumed = iter(ds)
    resumed.load_state_dict(iterator.state_dict())
    assert plain(resumed) == list(range(1, 100))


def test_close_ends_a_read_on_another_thread():
    iterator = iter(Dataset.counter().filter(lambda _: False).prefetch())
    reader = threading.Thread(target=list, args=[iterator])
    reader.start()
    assert eventually(pool_threads)
    iterator.close()
    reader.join(20)
    assert not reader.is_alive()


def test_threads_can_share_an_iterator():
    iterator, found = iter(Dataset.range(2000).shuffle(50).prefetch()), []
    readers = [threading.Thread(target=lambda: found.extend(plain(iterator))) for _ in range(4)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert sorted(found) == list(range(2000))


@pytest.mark.parametrize("calls", [None, 3])
@pytest.mark.parametrize("prefetch", [0, 2])
def test_nothing_is_lost_to_an_interrupt(calls, prefetch):
    pending = [KeyboardInterrupt]

    def interrupted(x):
        if x == 21 and pending:
            raise pending.pop()
        return x

    ds = Dataset.range(40).map(interrupted, calls).shuffle(6, seed=0).batch(4).prefetch(prefetch)
    iterator, batches = iter(ds), []
    with pytest.raises(KeyboardInterrupt):
        batches.extend(batch.tolist() for batch in iterator)
    assert batches + plain(iterator) == plain(ds.iterator(epoch=0))


@pytest.mark.parametrize("stage", ["map(block)", "map(block, 2)", "map(block).prefetch()"])
def test_ctrl_c_ends_a_process_whose_function_blocks(stage):
    code = f"""
        import time
        def block(x):
            print(flush=True)
            while True:  # Python misses a signal that comes just before one long sleep.
                time.sleep(0.1)
        next(iter(fl.Dataset.range(9).{stage}))
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore_ctrl_c = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(python_command(code), preexec_fn=restore_ctrl_c, **pipes) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]


@contextmanager
def ctrl_c_inside_conditions(moment):
    """Interrupts at the start of a function or after a call, where Python handles signals."""
    moments = iter(range(moment))
    methods = [*vars(threading.Condition).values(), *vars(pool.Condition).values()]
    names = {each.__code__: each.__name__ for each in methods if hasattr(each, "__code__")}

    def interrupt(frame, event, argument):
        name = names.get(frame.f_code, "")
        # There `Thread.start` would keep a lock of its own, which no caller can mend.
        is_beyond_help = (
            name.endswith("__") and frame.f_back.f_code is threading.Event.wait.__code__
        )
        is_watched = name and not is_beyond_help
        if is_watched and event in ("call", "c_return") and next(moments, None) is None:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        sys.setprofile(None)


def held_up(x):
    time.sleep(0.01)
    return x


@pytest.mark.parametrize("moment", range(36))
def test_ctrl_c_at_any_point_of_starting_or_waiting_for_a_prefetch(moment, monkeypatch):
    monkeypatch.setattr(pool, "current", pool.Pool())
    iterator = iter(Dataset.range(100).map(held_up).prefetch(1))
    with ctrl_c_inside_conditions(moment):
        list(iterator)
    assert eventually(lambda: not pool.current._running)
    assert next(iterator) + 1 == next(iterator)


@pytest.mark.parametrize("moment", range(9))
def test_ctrl_c_at_any_point_of_waiting_for_running_tasks(moment, monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", 0.01)
    threads, owner, may_end = pool.Pool(), pool.Owner(), threading.Event()
    task = threads.submit(owner, may_end.wait)
    assert eventually(lambda: threads._running)
    with ctrl_c_inside_conditions(moment):
        for _ in range(3):
            threads.join(owner)
    may_end.set()
    assert task.result()


def test_exit_while_threads_are_in_native_code(tmp_path):
    code = """
        spec = {"id": fl.io.FixedLenFeature([], np.int64)}
        ds = fl.TFRecordDataset(sys.argv[1:], num_parallel_reads=2).repeat().parse_example(spec)
        iterator = iter(ds.batch(4096).prefetch(10**6))
        print(len(next(iterator)["id"]))
    """
    assert run_python(code, *write_shards(tmp_path, [3000, 3000])) == "4096\n"


def test_exit_while_a_thread_outside_the_pool_is_in_native_code():
    """As the threads that build an index are, after Ctrl-C."""
    code = """
        import threading, time
        def work(data=bytes(1 << 20)):
            while True:
                fl._native.records.crc32c(data)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
        print("exiting")
    """
    assert run_python(code) == "exiting\n"


def test_a_forked_child_continues_and_leaves_the_parent_alone():
    code = """
        import os, time, warnings
        warnings.simplefilter("ignore")
        ds = fl.Dataset.range(200).map(lambda x: time.sleep(1e-4) or x, 4).shuffle(9).prefetch()
        iterator = iter(ds)
        next(iterator)
        child = os.fork()
        if child:
            os.waitpid(child, 0)
        print([int(x) for x in iterator])
    """
    child, parent = run_python(code).splitlines()
    assert child == parent
    assert child.count(",") == 198


def test_a_prefetch_keeps_its_thread_while_the_reader_keeps_coming(monkeypatch):
    monkeypatch.setattr(ReadAhead, "linger_seconds", 30)
    marks, threads = threading.local(), []

    def note_thread(number):
        if not hasattr(marks, "is_seen"):
            marks.is_seen = threads.append(number)
        return number

    for _ in fl.Dataset.range(5).map(note_thread).prefetch(1):
        time.sleep(0.15)  # An idle thread would have left.
    assert threads == [0]


def test_many_full_prefetches_leave_threads_for_other_work(monkeypatch):
    monkeypatch.setattr(ReadAhead, "linger_seconds", 30)
    waiting = [iter(fl.Dataset.range(99).prefetch(1)) for _ in range(2 * pool.MAX_THREADS)]
    for each in waiting:
        next(each)
    together = threading.Barrier(4, timeout=10)
    assert sorted(fl.Dataset.range(4).map(lambda _: together.wait(), 4)) == [0, 1, 2, 3]
    for each in waiting:
        each.close()
