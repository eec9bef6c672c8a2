"""A reader that asks for several batches gets those that it would get one at a time."""

import collections
import threading

import numpy as np
import pytest
from support.pipelines import SPEC, events, failing_at, record, slow, write_shards

import feedline as fl
from feedline.dataset.draws import draws_at
from feedline.dataset.iterator import context_for
from feedline.engine.running import open_node
from feedline.testing import assert_equal

Dataset = fl.Dataset
Pair = collections.namedtuple("Pair", "left right")
ROWS = np.arange(103 * 4, dtype=np.float32).reshape(103, 2, 2)
WORDS = [b"w%d" % number for number in range(103)]


def records(folder):
    make = lambda number: b"\xff" if number == 41 else record(number)  # noqa: E731
    return fl.TFRecordDataset(write_shards(folder, [50, 53], make=make))


def uneven(number):
    return np.arange(2 if number == 30 else 1)


BATCHED = {
    "arrays": lambda _: Dataset.from_tensor_slices({"a": Pair(ROWS, ROWS[:, 0, 1]), "b": WORDS}),
    "no values": lambda _: Dataset.from_tensor_slices((ROWS[:, :0], ())).enumerate(),
    "a filter": lambda _: Dataset.range(300).filter(lambda x: x % 3 == 0),
    "errors": lambda _: Dataset.range(103).map(failing_at(0, 17, 18, 102)),
    "unlike rows": lambda _: Dataset.range(103).map(uneven),
    "no addresses": lambda _: Dataset.range(50).concatenate(
        Dataset.range(53).scan(0, lambda total, x: (total + x, x))
    ),
    "records": records,
    "parsed": lambda folder: records(folder).parse_example(SPEC),
}


def reader(dataset):
    return open_node(dataset._stage, context_for(dataset._stage, draws_at(dataset._stage, 0)))


def read_by(dataset, limit):
    """The elements and errors, and the most that came in one read."""
    driver, found, most = reader(dataset), [], 0
    while True:
        try:
            block = driver.read(limit)
        except Exception as error:
            found.append(f"{error!r} {getattr(error, '__notes__', '')}")
            continue
        if not block:
            return found, most
        found, most = found + block.values, max(most, len(block))


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("name", BATCHED)
def test_the_batches_and_errors_are_the_same(name, drop_remainder, tmp_path):
    dataset = BATCHED[name](tmp_path).batch(5, drop_remainder)
    together, most = read_by(dataset, 7)
    assert_equal(together, read_by(dataset, 1)[0])
    assert 1 < most <= 7


def test_each_batch_has_writable_memory_of_its_own():
    batches, _ = read_by(Dataset.from_tensor_slices(ROWS).cache().repeat(2).batch(5), 7)
    assert all(batch.base is None and batch.flags.writeable for batch in batches[1:-1])


def test_packed_records_reach_their_parser(tmp_path):
    dataset = records(tmp_path).batch(4).map(lambda batch: fl.io.parse_example(batch, SPEC))
    assert events(dataset.prefetch()) == events(dataset)
    assert events(dataset).count(fl.ParseError) == 1


def test_no_more_rows_are_made_than_the_batches_asked_for_hold():
    seen = []
    dataset = Dataset.range(1000).map(lambda x: seen.append(x) or x).batch(5).take(9)
    assert len(read_by(dataset, 100)[0]) == 9
    assert len(seen) == 45


def test_large_batches_are_made_one_at_a_time():
    dataset = Dataset.from_tensor_slices(np.zeros((40, 300_000), np.uint8)).batch(2)
    assert read_by(dataset, 7)[1] == 1


def test_rows_that_wait_for_their_batch_are_restored():
    dataset = Dataset.range(2000).filter(lambda x: x % 7 > 0).batch(50)
    first, second = reader(dataset), reader(dataset)
    first.read(9), first.read(9)
    assert first.step.input.has_surplus
    second.restore(first.snapshot())
    assert_equal(second.read(1).values, first.read(1).values)


def rows_for(number):
    return {9: np.int64(0), 11: np.zeros(0, np.int64), 20: np.arange(500)}.get(
        number, np.full(2 + number // 30, number)
    )


def test_unbatch_takes_several_batches_apart_as_it_does_one():
    dataset = Dataset.range(60).map(failing_at(5)).map(rows_for).unbatch()
    together, most = read_by(dataset, 24)
    assert_equal(together, read_by(dataset, 1)[0])
    assert most == 24
    shuffled = dataset.ignore_errors(errors=(KeyError, ValueError)).shuffle(40, seed=0)
    expected = events(shuffled.repeat(1))
    for count in range(0, len(expected), 23):
        first, second = (fl.Iterator(shuffled._stage, 0) for _ in range(2))
        events(first, count)
        second.load_state_dict(first.state_dict())
        assert events(second) == expected[count:]


AFTER_A_GENERATOR = {
    "unbatch": lambda ds: ds.unbatch().map(abs).batch(4),
    "flat_map": lambda ds: ds.flat_map(Dataset.from_tensor_slices).batch(4),
    "nested": lambda ds: Dataset.range(1).flat_map(lambda _: ds).unbatch().map(abs).batch(4),
    "nested map": lambda ds: Dataset.range(1).flat_map(lambda _: ds).map(abs, 1),
    "nested calls": lambda ds: Dataset.range(1).flat_map(lambda _: ds).map(slow, 2),
    "nested tuning": lambda ds: Dataset.range(1).flat_map(lambda _: ds).map(slow, fl.AUTOTUNE),
}


@pytest.mark.parametrize("name", AFTER_A_GENERATOR)
def test_a_generator_may_wait_for_the_consumer(name):
    turn = threading.Semaphore()

    def generate():
        for number in range(60):
            assert turn.acquire(timeout=20)
            yield np.full(4, number)

    dataset = AFTER_A_GENERATOR[name](Dataset.from_generator(generate, np.int64, [4]))
    firsts = [turn.release() or batch[0] for batch in dataset.prefetch()]
    assert firsts == list(range(60))


def test_batches_come_though_later_rows_never_would():
    stop = threading.Event()
    numbers = Dataset.range(10).repeat().take_while(lambda _: not stop.is_set())
    timer = threading.Timer(20, stop.set)
    timer.start()
    with iter(numbers.unique().map(abs).batch(2).prefetch()) as batches:
        assert len(events(batches, 5)) == 5
        assert not stop.is_set()
        stop.set(), timer.cancel()
