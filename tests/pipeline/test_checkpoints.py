import dataclasses
import json
import os
import pickle
import shutil
import signal
import subprocess
import threading
import time
from collections import OrderedDict, namedtuple
from pathlib import Path

import numpy as np
import pytest
from support.pipelines import SPEC, plain, python_command, run_python, slow, write_shards

import feedline as fl
from feedline import CheckpointError, Dataset
from feedline.testing import assert_equal

NUMBERS = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 0, 0, 2, 2, 0, 0]
BATCHES = [[n] * 4 for n in [0, 1, 2, 0] * 3]


def windows(numbers=NUMBERS):
    source = Dataset.from_tensor_slices(numbers).repeat(-1)
    return source.group_by_window(lambda x: x % 3, lambda _, xs: xs.batch(4), 4)


def take(iterator, count):
    return [plain(next(iterator)) for _ in range(count)]


def advanced(dataset, count):
    iterator = iter(dataset)
    take(iterator, count)
    return iterator


def restored(dataset, state):
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    return iterator


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run" / "input.ckpt"


class TestWindows:
    def test_unbroken(self):
        assert take(iter(windows()), 12) == BATCHES

    def test_through_apply(self):
        grouping = fl.experimental.group_by_window(lambda x: x % 3, lambda _, xs: xs.batch(4), 4)
        ds = Dataset.from_tensor_slices(NUMBERS).repeat(-1).apply(grouping)
        assert take(iter(ds), 12) == BATCHES

    def test_saved_unused_and_restored_into_an_advanced_iterator(self, path):
        iter(windows()).save(path)
        iterator = advanced(windows(), 5)
        iterator.restore(path)
        assert take(iterator, 12) == BATCHES

    @pytest.mark.parametrize("step", [1, 2, 5])
    def test_broken_at_many_points(self, path, step):
        iter(windows()).save(path)
        batches = []
        while len(batches) < 12:
            iterator = iter(windows())
            iterator.restore(path)
            batches += take(iterator, step)
            iterator.save(path)
        assert batches[:12] == BATCHES

    def test_reset_after_a_restore(self, path):
        advanced(windows(), 6).save(path)
        iterator = iter(windows())
        iterator.restore(path)
        take(iterator, 1)
        iterator.reset()
        assert take(iterator, 12) == BATCHES

    def test_continues_where_no_pipeline_is_built(self, path):
        advanced(windows(), 5).save(path, include_pipeline=True)
        code = (
            "it = fl.restore(sys.argv[1], trust=True); print([next(it).tolist() for _ in range(7)])"
        )
        assert json.loads(run_python(code, path)) == BATCHES[5:]

    def test_continues_in_an_iterator_of_another_pipeline(self, path):
        advanced(windows(), 5).save(path, include_pipeline=True)
        other = windows([0, 0, 0, 1, 1, 1])
        iterator = advanced(other, 1)
        with pytest.raises(CheckpointError, match="trust=True"):
            iterator.restore(path)
        iterator.restore(path, trust=True)
        assert take(iterator, 7) == BATCHES[5:]
        assert take(iter(other), 3) == [[0] * 4, [1] * 4, [0] * 4]

    def test_without_its_pipeline_another_refuses_it(self, path):
        advanced(windows(), 5).save(path)
        iterator = advanced(windows([0, 0, 0, 1, 1, 1]), 1)
        with pytest.raises(CheckpointError, match=r"input.ckpt: .*rows=16.*rows=6"):
            iterator.restore(path, trust=True)
        assert take(iterator, 1) == [[1] * 4]
        with pytest.raises(CheckpointError, match="holds no pipeline"):
            fl.restore(path, trust=True)


class Payload:
    """Leaves a mark if it is ever unpickled."""

    def __init__(self, mark):
        self.mark = mark

    def __call__(self, x):
        return x

    def __reduce__(self):
        return os.mkdir, (self.mark,)


def test_no_code_runs_without_trust(path, tmp_path):
    ds = Dataset.range(5).map(Payload(str(tmp_path / "ran")))
    advanced(ds, 2).save(path, include_pipeline=True)
    with pytest.raises(CheckpointError, match="trust=True"):
        fl.restore(path)
    iterator = iter(ds)
    iterator.restore(path)
    assert plain(iterator) == [2, 3, 4]
    assert not (tmp_path / "ran").exists()


def test_a_cut_or_altered_file_is_refused(path):
    advanced(Dataset.range(9).shuffle(4), 2).save(path)
    whole = path.read_bytes()
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0"]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    iterator = iter(Dataset.range(9).shuffle(4))
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(CheckpointError, match=r"input\.ckpt"):
            iterator.restore(path)


def test_an_altered_state_is_refused():
    ds = Dataset.range(9).shuffle(4)
    state = advanced(ds, 2).state_dict()
    changes = [{key: None} for key in state] + [{"delivered": 3}, {"position": b""}]
    for broken in [None, [], {}, *(state | change for change in changes)]:
        with pytest.raises(CheckpointError):
            restored(ds, broken)
    with pytest.raises(CheckpointError, match="version 3"):
        restored(ds, state | {"version": 3})


def test_a_killed_save_leaves_a_whole_checkpoint(path):
    code = """
        iterator = iter(fl.Dataset.counter().shuffle(20_000, seed=0))
        for n in range(10**9):
            next(iterator)
            iterator.save(sys.argv[1])
            if not n:
                print(flush=True)
    """
    ds = Dataset.counter().shuffle(20_000, seed=0)
    for delay in 0, 0.003, 0.011, 0.02:
        with subprocess.Popen(python_command(code, path), stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(delay)
            child.kill()
        iterator = ds.iterator(epoch=0)
        iterator.restore(path)
        delivered = iterator.state_dict()["delivered"]
        assert next(iterator) == take(ds.iterator(epoch=0), delivered + 1)[-1]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (lambda: Dataset.range(9).shuffle(4, 1).batch(2), r"length=8.*length=9"),
        (lambda: Dataset.range(8).shuffle(5, 1).batch(2), r"buffer_size=4.*buffer_size=5"),
        (lambda: Dataset.range(8).shuffle(4, 2).batch(2), r"seed=1.*seed=2"),
        (lambda: Dataset.range(8).shuffle(4, 1).batch(3), r"batch_size=2.*batch_size=3"),
        (lambda: Dataset.range(8).shuffle(4, 1), r"was batch.*now absent"),
        (lambda: Dataset.range(8).map(abs).shuffle(4, 1).batch(2), r"was shuffle.*now map"),
    ],
)
def test_a_changed_plan_is_named(changed, message):
    state = advanced(Dataset.range(8).shuffle(4, 1).batch(2), 1).state_dict()
    with pytest.raises(CheckpointError, match=message):
        restored(changed(), state)


@dataclasses.dataclass
class Clip:
    name: str


@pytest.mark.parametrize("kind", [Path, Clip])
def test_objects_in_another_order_are_other_data(kind):
    def over(names):
        return iter(Dataset.from_tensor_slices([kind(name) for name in names]))

    state = over("ab").state_dict()
    over("ab").load_state_dict(state)
    with pytest.raises(fl.CheckpointError, match="from_tensor_slices"):
        over("ba").load_state_dict(state)


def test_a_state_of_four_shards_refuses_two():
    state = advanced(Dataset.range(40).filter(bool).shard(4, 0), 2).state_dict()
    with pytest.raises(CheckpointError, match=r"num_shards=4.*num_shards=2"):
        restored(Dataset.range(40).filter(bool).shard(2, 0), state)


SOURCES = {
    "paths": fl.TFRecordDataset,
    "listed": lambda paths: Dataset.list_files(paths, seed=0).interleave(fl.TFRecordDataset),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_moved_files_are_accepted_and_changed_ones_named(tmp_path, source):
    paths = write_shards(tmp_path / "old", [5, 5, 5])
    iterator = advanced(source(paths).shuffle(4), 3)
    state = iterator.state_dict()
    rest = list(iterator)
    moved = [shutil.move(old, tmp_path / f"moved-{n}") for n, old in enumerate(paths)]
    assert list(restored(source(moved).shuffle(4), state)) == rest

    ds = source(moved).shuffle(4)
    shutil.copy(moved[0], moved[1])  # Of nearly the same size, and valid.
    with pytest.raises(CheckpointError, match="moved-1"):
        restored(ds, state)
    moved[2].unlink()
    with pytest.raises(CheckpointError, match="moved-2"):
        restored(ds, state)


def test_a_changed_file_that_a_function_opened_is_named(tmp_path):
    paths = write_shards(tmp_path, [5, 5])
    ds = Dataset.range(2).flat_map(lambda n: fl.TFRecordDataset(paths[n])).shuffle(8)
    state = advanced(ds, 1).state_dict()
    shutil.copy(paths[1], paths[0])
    with pytest.raises(CheckpointError, match="data-00000"):
        restored(ds, state)


@pytest.mark.parametrize("calls", [None, 1, 5, fl.AUTOTUNE])
@pytest.mark.parametrize("prefetch", [0, 1, 7, fl.AUTOTUNE])
def test_threads_prefetch_and_function_bodies_may_change(calls, prefetch):
    def make(function, calls, prefetch):
        ds = Dataset.range(6).interleave(lambda n: Dataset.range(n, 9), 3, num_parallel_calls=calls)
        return ds.map(function, calls).shuffle(5, seed=0).batch(2).prefetch(prefetch)

    iterator = advanced(make(slow, 3, 2), 4)
    state = iterator.state_dict()
    assert plain(restored(make(lambda x: x + 0, calls, prefetch), state)) == plain(iterator)


@pytest.mark.parametrize(("before", "after"), [(0, 2), (2, 0)])
def test_a_prefetch_behind_a_parser_may_become_empty(tmp_path, before, after):
    parsed = fl.TFRecordDataset(write_shards(tmp_path, [9])).parse_example(SPEC)
    saved, resumed = (iter(parsed.prefetch(size).shuffle(4).batch(2)) for size in (before, after))
    next(saved)
    resumed.load_state_dict(saved.state_dict())
    assert plain(resumed) == plain(saved)


def test_every_position_in_a_new_process_with_other_threads(tmp_path):
    paths = write_shards(tmp_path, [30, 0, 25])
    ds = fl.TFRecordDataset(paths).parse_example(SPEC).shuffle(20).map(lambda e: e["id"], 4)
    iterator = iter(ds.repeat(2).prefetch(3))
    states, ids = [iterator.state_dict()], []
    for value in iterator:
        ids.append(int(value))
        states.append(iterator.state_dict())
    assert sorted(ids) == sorted([*range(55)] * 2)
    (tmp_path / "states").write_bytes(pickle.dumps(states))
    code = """
        import json, pickle
        spec = {"id": fl.io.FixedLenFeature([], np.int64), "words": fl.io.VarLenFeature(bytes)}
        ds = fl.TFRecordDataset(sys.argv[2:]).parse_example(spec, 1).shuffle(20)
        iterator = iter(ds.map(lambda e: e["id"]).repeat(2))
        for state in pickle.load(open(sys.argv[1], "rb")):
            iterator.load_state_dict(state)
            print([int(value) for value in iterator])
    """
    lines = run_python(code, tmp_path / "states", *paths).splitlines()
    assert [json.loads(line) for line in lines] == [ids[n:] for n in range(111)]


def test_the_state_holds_addresses_and_no_payload(tmp_path):
    def state_size(record_bytes):
        make = lambda n: b"PAYLOAD" + np.random.default_rng(n).bytes(record_bytes)  # noqa: E731
        paths = write_shards(tmp_path / str(record_bytes), [600, 600], make=make)
        ds = fl.TFRecordDataset(paths).map(bytes.upper).shuffle(1000).batch(8).prefetch()
        return len(pickle.dumps(advanced(ds, 3).state_dict()))

    small, large = state_size(1_000), state_size(100_000)
    assert large < 1.5 * small < 15_000


def test_a_restore_fetches_each_outer_element_once():
    calls = []

    def steps(n):
        calls.append(int(n))
        return Dataset.range(100 * n, 100 * n + 10)

    ds = Dataset.range(20).flat_map(steps).shuffle(61)
    state = advanced(ds, 25).state_dict()
    calls.clear()
    restored(ds, state)
    # The one that is still open is made for its cursor as well, and four are made twice to compare.
    assert len(calls) - 4 <= len(set(calls)) + 1 <= 10


def test_later_epochs_follow_a_restore():
    make = lambda: Dataset.range(30).shuffle(5)  # noqa: E731
    ds = make()
    plain(ds)
    iterator = advanced(ds, 12)
    state = iterator.state_dict()
    expected = [plain(iterator), plain(ds), plain(ds)]
    other = make()
    assert [plain(restored(other, state)), plain(other), plain(other)] == expected
    assert expected[1] != expected[2]


def test_later_epochs_follow_a_trusted_restore(path):
    ds, other = (Dataset.range(30).shuffle(5) for _ in range(2))
    advanced(ds, 12).save(path, include_pipeline=True)
    iter(other).restore(path, trust=True)
    assert plain(other) == plain(ds)


def test_a_restore_keeps_a_fixed_split_apart():
    def splits():
        shuffled = Dataset.range(50).shuffle(50, reshuffle_each_iteration=False)
        return shuffled.take(40), shuffled.skip(40)

    train, test = splits()
    state = advanced(train, 3).state_dict()
    new_train, new_test = splits()
    restored(new_train, state)
    assert plain(new_test) == plain(test)


Point = namedtuple("Point", "x y")


def test_generated_values_are_saved_whole():
    awkward = [b"\0" * 4096, b"ends in nul\0", b"\xff\xfe", b""]

    def generate():
        for n, text in enumerate(awkward * 2):
            ragged = fl.RaggedTensor.from_row_lengths(np.arange(n), [0, n])
            yield OrderedDict(z=Point(text, np.float16(n)), a=(ragged, None, [text, "é"]))

    ds = Dataset.from_generator(generate).shuffle(6)
    iterator = iter(ds)
    next(iterator)
    state = iterator.state_dict()
    rest, expected = list(restored(ds, state)), list(iterator)
    assert_equal(rest, expected)
    assert type(rest[0]["z"]) is Point


def test_a_value_that_cannot_be_saved_is_named():
    ds = Dataset.from_generator(lambda: (threading.Lock() for _ in range(9)))
    assert advanced(ds.prefetch(2), 2).state_dict()
    with pytest.raises(CheckpointError, match="lock"):
        advanced(ds.shuffle(4), 1).state_dict()


def test_a_nested_plan_that_cannot_be_saved_names_the_remedy():
    iterator = iter(
        Dataset.from_generator(lambda: [Dataset.range(3).map(abs)]).flat_map(lambda d: d)
    )
    next(iterator)
    with pytest.raises(CheckpointError, match=r"ends in map\(abs\).*flatten it before"):
        iterator.state_dict()
    assert plain(iterator) == [1, 2]


def test_a_generator_that_does_not_start_again_is_refused():
    numbers = iter(range(6))
    ds = Dataset.from_generator(lambda: numbers)
    state = advanced(ds, 4).state_dict()
    with pytest.raises(CheckpointError, match="same elements each time"):
        restored(ds, state)


def test_an_iterator_with_a_state_of_its_own_is_not_run_again():
    made = []

    class Squares:
        n = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.n += 1
            made.append(self.n)
            return self.n**2

        def state_dict(self):
            return {"n": self.n}

        def load_state_dict(self, state):
            self.n = state["n"]

    state = advanced(Dataset.from_generator(Squares), 1000).state_dict()
    made.clear()
    assert next(restored(Dataset.from_generator(Squares), state)) == 1001**2
    assert made == [1001]


def test_a_signal_handler_can_save_in_the_middle_of_a_read():
    states = []

    def interrupting(x):
        if x == 13 and not states:
            signal.raise_signal(signal.SIGUSR1)
        return x

    ds = Dataset.range(30).map(interrupting).shuffle(4, seed=0).batch(4)
    iterator, batches = iter(ds), []
    save = lambda *_: states.append((len(batches), iterator.state_dict()))  # noqa: E731
    previous = signal.signal(signal.SIGUSR1, save)
    try:
        for batch in iterator:
            batches.append(batch.tolist())
    finally:
        signal.signal(signal.SIGUSR1, previous)
    ((done, state),) = states
    assert plain(restored(ds, state)) == batches[done:]


def test_checkpoints_at_a_url():
    ds = Dataset.range(9)
    advanced(ds, 6).save("memory://runs/input.ckpt")
    iterator = iter(ds)
    iterator.restore("memory://runs/input.ckpt")
    assert plain(iterator) == [6, 7, 8]
