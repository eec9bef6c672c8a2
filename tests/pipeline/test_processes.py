"""`executor="process"`."""

import collections
import os
import signal
import subprocess
import threading
import time
import traceback

import numpy as np
import pytest
from support.pipelines import (
    SPEC,
    events,
    eventually,
    failing_at,
    is_running,
    plain,
    python_command,
    run_python,
    write_shards,
)

import feedline as fl

Pair = collections.namedtuple("Pair", "number pid")


def in_workers(dataset, function, calls=2):
    return dataset.map(function, calls, executor="process")


def with_pid(number):
    return Pair(number, os.getpid())


def test_closures_run_elsewhere_in_order_in_workers_that_last_for_the_run():
    offset = 1000

    def uneven(number):
        time.sleep(0.002 * (number % 3))
        return with_pid(number + offset)

    pairs = list(in_workers(fl.Dataset.range(40), uneven).repeat(3))
    assert [pair.number for pair in pairs] == list(range(1000, 1040)) * 3
    assert type(pairs[0]) is Pair
    pids = {pair.pid for pair in pairs}
    assert len(pids) == 2
    assert os.getpid() not in pids
    assert not any(map(is_running, pids))


def test_values_of_every_kind_make_the_round_trip():
    element = {
        "strings": np.array([b"\0" * 4096, b"ends\0", b"\xff\xfe"], object),
        "large": np.arange(3 << 20, dtype=np.float32).reshape(3, -1),
        "columns": np.asfortranarray(np.arange(60_000).reshape(200, 300)),
        "strided": np.arange(100_000)[::2],
        "ragged": fl.RaggedTensor.from_row_lengths([1, 2, 3], [2, 0, 1]),
        "sparse": fl.SparseTensor([[0, 1]], [5], [2, 2]),
        "empty": np.zeros((0, 3)),
    }
    dataset = fl.Dataset.from_tensors(element).repeat(3)
    for result in in_workers(dataset, lambda x: {**x, "new": x["large"] + 1}, 1):
        assert result["large"].flags.writeable
        assert result["new"].flags.writeable
        np.testing.assert_array_equal(result.pop("new"), element["large"] + 1)
        np.testing.assert_array_equal(result.pop("large"), element["large"])
        assert plain(result) == plain({key: element[key] for key in result})


def test_states_pass_between_threads_and_processes():
    def build(executor):
        dataset = fl.Dataset.range(60).random_map(
            lambda x, rng: x + rng.random(), seed=1, num_parallel_calls=2, executor=executor
        )
        return dataset.shuffle(10, seed=2).batch(4)

    expected = plain(build("thread"))
    for saver, loader in [("process", "thread"), ("thread", "process")]:
        with iter(build(saver)) as first, iter(build(loader)) as second:
            head = [next(first).tolist() for _ in range(6)]
            second.load_state_dict(first.state_dict())
            assert head + plain(second) == expected


def test_a_map_that_moves_into_distribute_still_runs_in_workers():
    dataset = in_workers(fl.Dataset.range(20), with_pid).enumerate().shuffle(8, seed=0)
    batches = [pair for _, pair in dataset.distribute(8, rank=1, world_size=2)]
    order = plain(fl.Dataset.range(20).shuffle(8, seed=0).distribute(8, rank=1, world_size=2))
    assert [batch.number.tolist() for batch in batches] == order
    pids = set(np.concatenate([batch.pid for batch in batches]))
    assert len(pids) <= 2
    assert os.getpid() not in pids


def test_nested_datasets_share_workers():
    def inner(outer):
        return in_workers(fl.Dataset.range(2), lambda x: with_pid(2 * outer + x), 1)

    pairs = list(fl.Dataset.range(80).flat_map(inner))
    assert [pair.number for pair in pairs] == list(range(160))
    assert len({pair.pid for pair in pairs}) == 1


def test_random_access_and_types():
    dataset = in_workers(fl.Dataset.range(9), lambda x: np.full(2, x, np.int32))
    assert dataset[4].tolist() == [4, 4]
    assert dataset.element_spec == fl.TensorSpec((2,), np.int32)
    with pytest.raises(ValueError, match="executor must be one of 'thread', 'process'"):
        dataset.map(abs, executor="fork")


def test_errors_keep_their_place_type_and_traceback(tmp_path):
    found = events(in_workers(fl.Dataset.range(5), failing_at(1, 3)))
    assert found == [0, KeyError, 2, KeyError, 4]

    class Unwieldy(ValueError):
        def __init__(self, number, *, lock):
            super().__init__(f"number {number} is bad")
            self.number, self.lock = number, lock

        def method(self):
            pass

    def deep_inside(example):
        raise Unwieldy(int(example["id"]), lock=threading.Lock())

    method = Unwieldy.method
    paths = write_shards(tmp_path, [1])
    with pytest.raises(Unwieldy, match="number 0 is bad") as caught:
        list(in_workers(fl.TFRecordDataset(paths).parse_example(SPEC), deep_inside))
    report = "".join(traceback.format_exception(caught.value))
    assert "in deep_inside\n    raise Unwieldy(" in report
    assert f"in stage map(deep_inside), at record 0 of {paths[0]}" in report
    assert caught.value.number == 0
    assert Unwieldy.method is method


def _die_leaving_a_child():
    if os.fork() == 0:
        time.sleep(60)
    os._exit(4)


@pytest.mark.parametrize(
    ("die", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "was ended by signal 9"),
        (_die_leaving_a_child, "exited with status 4"),
    ],
)
def test_a_dead_worker_is_an_error_that_is_not_skipped_and_loses_nothing(tmp_path, die, message):
    once = tmp_path / "died"

    def fragile(number):
        if number == 5 and not once.exists():
            once.touch()
            die()
        return number

    iterator, seen = iter(in_workers(fl.Dataset.range(10), fragile, 1).ignore_errors()), []
    with pytest.raises(ChildProcessError, match=rf"of map\(fragile\) {message}"):
        seen.extend(iterator)
    assert plain(seen) + plain(iterator) == list(range(10))


def test_what_cannot_be_sent_is_an_error_that_is_not_skipped():
    lock = threading.Lock()
    numbers = fl.Dataset.range(3)
    for dataset, message in [
        (in_workers(numbers, lambda x: lock.locked()), "the function of .* cannot be sent"),
        (in_workers(numbers.map(lambda x: lock), id), "an input of .* cannot be sent"),
        (in_workers(numbers, lambda x: threading.Lock(), 1), "send its result"),
    ]:
        with pytest.raises(fl.FeedlineError, match=message):
            list(dataset.ignore_errors())


def test_workers_keep_the_limits(monkeypatch):
    monkeypatch.setattr(fl.limits, "max_inflated_bytes", 12345)
    assert plain(in_workers(fl.Dataset.range(1), lambda _: fl.limits.max_inflated_bytes)) == [12345]


def test_closing_ends_busy_workers_and_a_waiting_reader(tmp_path):
    def stuck(number):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(600)

    iterator = iter(in_workers(fl.Dataset.range(9), stuck))
    reader = threading.Thread(target=list, args=[iterator])
    reader.start()
    assert eventually(lambda: len(os.listdir(tmp_path)) == 2)
    iterator.close()
    reader.join()
    assert not any(map(is_running, os.listdir(tmp_path)))


def test_a_script_needs_no_main_guard_and_may_fork():
    output = run_python("""
        import os, warnings
        warnings.filterwarnings("ignore", ".*use of fork")  # Python's own, from 3.12 on.
        print("started", flush=True)
        class Odd(Exception): pass
        def check(x):
            if x == 1: raise Odd
            return x
        numbers = iter(fl.Dataset.range(4).map(check, 1, executor="process"))
        next(numbers)
        try: next(numbers)
        except Odd: print("caught", flush=True)
        if os.fork() == 0:
            print(*numbers, flush=True)
            os._exit(0)
        os.wait()
        print(next(numbers))
    """)
    assert output.split("\n") == ["started", "caught", "2 3", "2", ""]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_parent_that_is_interrupted_or_killed(tmp_path, how):
    code = """
        import os, pathlib, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def spin(x, folder=sys.argv[1]):
            pathlib.Path(folder, str(os.getpid())).touch()
            sum(range(10**15)) if sys.platform == "linux" else signal.pause()  # Keeps the GIL.
        list(fl.Dataset.range(9).map(spin, 2, executor="process"))
    """
    pids, temporary = tmp_path / "pids", tmp_path / "tmp"
    pids.mkdir()
    temporary.mkdir()
    with subprocess.Popen(
        python_command(code, pids),
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        started = eventually(lambda: len(os.listdir(pids)) == 2)
        os.killpg(parent.pid, how)
        ended = eventually(lambda: not any(map(is_running, os.listdir(pids))))
        for orphan in filter(is_running, os.listdir(pids)):
            os.kill(int(orphan), signal.SIGKILL)
        report = parent.stderr.read()
    assert started
    assert ended
    assert report.count("KeyboardInterrupt") == (how == signal.SIGINT)
    assert not os.listdir(temporary)


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_cheap_function_keeps_every_worker_busy(is_moved):
    pids = in_workers(fl.Dataset.range(20_000), lambda _: os.getpid(), calls=3).enumerate()
    iterator = iter(pids.global_shuffle(seed=0) if is_moved else pids)
    assert len({pid for _, pid in iterator}) == 3
    assert max(stage.parallelism for stage in iterator.stats()) == 3


def test_the_error_of_a_dead_worker_has_a_public_name():
    with pytest.raises(fl.WorkerError, match="exited with status 3"):
        list(in_workers(fl.Dataset.range(1), lambda _: os._exit(3)))
