import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.clock import CLOCK

from feedline.errors import SpecError
from feedline.tables import TensibleVariable, TensorGenerator


@pytest.fixture(autouse=True)
def patience(made_up_time, monkeypatch):
    monkeypatch.setattr("feedline.tables.generator._REFILL_TIMEOUT_SECONDS", 60)


class Counting:
    """Segment k holds 10k..10k+9. `faults` gives the outcome of some calls instead."""

    def __init__(self, faults=()):
        self.faults = dict(faults)
        self.calls = 0
        self.segments = itertools.count()

    def __call__(self):
        self.calls += 1
        if fault := self.faults.get(self.calls):
            return fault()
        return np.arange(10).reshape(5, 2) + 10 * next(self.segments)


def counting_variable(produce=None, prefetch=0):
    return TensibleVariable(TensorGenerator(produce or Counting(), prefetch), (5, 2), np.int64)


def everything(variable):
    return variable.gather(np.arange(variable.size)).ravel().tolist()


@pytest.mark.parametrize("prefetch", [0, 5])
def test_grows_by_whole_segments_in_order(prefetch):
    produce = Counting()
    generator = TensorGenerator(produce, prefetch=prefetch)
    variable = TensibleVariable(generator, (5, 2), np.int64)
    assert variable.size == 0
    variable.resize(4)
    assert variable.size == 5
    variable.resize(23)
    variable.resize(3)
    assert variable.size == 25
    assert [variable.get_slice(i).tolist() for i in range(25)] == [
        [2 * i, 2 * i + 1] for i in range(25)
    ]
    assert (variable.segment_size, variable.shape, variable.slice_size) == (5, (5, 2), 16)
    assert produce.calls == 5 + prefetch


def test_a_quick_generator_is_refilled_on_return_despite_a_hiccup():
    produce = Counting()

    def held_up_once():
        if produce.calls == 7:
            CLOCK.spend(0.05)
        return produce()

    counting_variable(held_up_once, prefetch=5).resize(23)
    assert produce.calls == 10


def test_views_stay_valid_through_growth():
    variable = counting_variable()
    variable.resize(5)
    row = variable.get_slice(3)
    variable.resize(5000)
    row[:] = -1
    assert variable.gather(3).tolist() == [-1, -1]
    variable.scatter([3], [[7, 8]])
    assert row.tolist() == [7, 8]


def test_a_row_of_a_vector_is_a_view_too():
    variable = TensibleVariable(TensorGenerator(lambda: np.zeros(3)), (3,), float)
    variable.resize(4)
    variable.get_slice(4)[...] = 2.5
    assert everything(variable) == [0, 0, 0, 0, 2.5, 0]


def test_segments_do_not_share_a_reused_array():
    same = np.zeros((5, 2), np.int64)
    variable = counting_variable(lambda: same)
    variable.resize(10)
    variable.get_slice(0)[:] = 1
    assert sum(everything(variable)) == 2
    assert not same.any()


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda: 1 / 0, ZeroDivisionError, "division"),
        (lambda: np.zeros((4, 2), np.int64), SpecError, r"shape \(4, 2\)"),
        (lambda: np.zeros((5, 2), np.int32), SpecError, "int32"),
    ],
)
def test_a_failed_resize_adds_nothing_and_loses_nothing(prefetch, fault, error, message):
    variable = counting_variable(Counting({4: fault}), prefetch)
    variable.resize(5)
    with pytest.raises(error, match=message):
        variable.resize(30)
    assert variable.size == 5
    variable.resize(30)
    assert everything(variable) == list(range(60))


def test_the_future_form_does_not_block_readers():
    allowed = threading.Semaphore(1)
    produce = Counting({3: lambda: 1 / 0})
    variable = counting_variable(lambda: allowed.acquire() and produce())
    variable.resize(5)
    growing = variable.resize_async(10)
    assert everything(variable) == list(range(10))
    assert not growing.done()
    allowed.release(2)
    growing.result()
    assert variable.size == 10
    assert isinstance(variable.resize_async(15).exception(), ZeroDivisionError)


@pytest.mark.parametrize(("seconds_a_call", "timeout"), [(0, 0.01), (0.01, None)])
def test_prefetched_segments_are_taken_without_waiting_for_new_ones(
    seconds_a_call, timeout, monkeypatch
):
    monkeypatch.setattr("feedline.tables.generator._REFILL_TIMEOUT_SECONDS", timeout)
    allowed, produce = threading.Semaphore(2), Counting()

    def gated():
        allowed.acquire()
        CLOCK.spend(seconds_a_call)
        return produce()

    variable = counting_variable(gated, prefetch=2)
    variable.resize(10)
    allowed.release(2)
    assert everything(variable) == list(range(20))


def test_resizes_beside_readers_and_each_other():
    variable = counting_variable(prefetch=3)

    def work(worker):
        for size in range(worker, 4000, 37):
            variable.resize(size)
            values = everything(variable)
            assert values == list(range(len(values)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert variable.size == 4000


def test_a_forked_child_can_grow():
    generator = TensorGenerator(Counting(), prefetch=1)
    variable = TensibleVariable(generator, (5, 2), np.int64)
    generator.wait()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(20)
            variable.resize(20)
        finally:
            os._exit(everything(variable) != list(range(40)))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("bad", [-1, 10, 2**62])
def test_bounds_are_checked_before_anything_is_written(bad):
    variable = counting_variable()
    variable.resize(10)
    for call in (
        lambda: variable.get_slice(bad),
        lambda: variable.gather([0, bad]),
        lambda: variable.scatter([0, bad], 9),
        lambda: variable.clear_ids([0, bad]),
    ):
        with pytest.raises(IndexError, match=f"row {bad} .* 10 rows"):
            call()
    variable.resize(15)
    assert everything(variable) == list(range(30))


def test_gather_and_scatter_take_any_shape():
    variable = counting_variable()
    variable.resize(10)
    variable.scatter([[9], [9]], [[[1, 1]], [[2, 3]]])
    assert variable.gather([[9, 0]]).tolist() == [[[2, 3], [0, 1]]]
    assert variable.gather([]).shape == (0, 2)
    with pytest.raises(TypeError, match="integers"):
        variable.gather([0.5])
    with pytest.raises(ValueError, match="broadcast"):
        variable.scatter([0], [[1, 2, 3]])


def test_clear_ids_and_clear():
    variable = counting_variable()
    variable.resize(10)
    variable.clear_ids([7, 1])
    assert variable.gather([0, 1, 7]).tolist() == [[0, 1], [22, 23], [20, 21]]
    row = variable.get_slice(0)
    variable.clear()
    assert variable.size == 0
    variable.resize(1)
    assert (row.tolist(), variable.get_slice(0).tolist()) == ([0, 1], [30, 31])


def test_growth_for_a_load_then_pad():
    produce = Counting()
    variable = counting_variable(produce)
    variable.resize(12, initialize=False)
    assert (variable.size, produce.calls) == (15, 0)
    variable.scatter(np.arange(8), -1)
    variable.pad(8)
    variable.pad(15)
    assert everything(variable) == [-1] * 16 + list(range(6, 20))
    with pytest.raises(ValueError, match="at most 15"):
        variable.pad(16)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((), float), ((0, 2), float), ((2.0,), float), ((2,), object), ((2,), bytes)],
)
def test_bad_segment_types_are_refused(shape, dtype):
    with pytest.raises((TypeError, ValueError), match=r"shape|dtype"):
        TensibleVariable(TensorGenerator(Counting()), shape, dtype)
