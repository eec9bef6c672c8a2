"""Small nested datasets are made at once, with the elements that reading them stepwise gives."""

import numpy as np
import pytest

import feedline as fl
import feedline.tf as tf
from feedline.engine.node import Node
from feedline.testing.equality import assert_equal

Dataset = fl.Dataset


def failing(n):
    if n % 4 == 2:
        raise fl.ParseError("bad")
    return Dataset.range(n)


NESTED = {
    "range": lambda n: Dataset.range(n, 2 * n),
    "repeat": lambda n: Dataset.from_tensors({"a": np.full(2, n)}).repeat(n % 4),
    "slices": lambda n: Dataset.from_tensor_slices((np.arange(n), [b"x" * k for k in range(n)])),
    "take": lambda n: Dataset.range(9).skip(n).take(3),
    "zip": lambda n: Dataset.zip({"a": Dataset.range(n + 1), "b": Dataset.range(3, 8)}),
    "batches": lambda n: Dataset.zip(Dataset.range(3).batch(3), Dataset.range(n, n + 2).batch(2)),
    "some long": lambda n: Dataset.range(260 if n == 3 else n),
    "some mapped": lambda n: Dataset.range(n).map(np.negative) if n % 3 else Dataset.range(n),
    "failing": failing,
}
JOINS = {
    "flat_map": lambda ds, make: ds.flat_map(make),
    "interleave": lambda ds, make: ds.interleave(make, 3),
    "blocks": lambda ds, make: ds.interleave(make, 4, 3),
    "parallel": lambda ds, make: ds.interleave(make, 3, 2, num_parallel_calls=2),
}


def go_stepwise(monkeypatch, kind=Node):
    for subclass in kind.__subclasses__():
        go_stepwise(monkeypatch, subclass)
    if "whole_block" in vars(kind):
        monkeypatch.setattr(kind, "whole_block", lambda self, will_copy=False: None)


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("nested", NESTED)
def test_whole_and_stepwise_agree(nested, join, monkeypatch):
    rows = JOINS[join](Dataset.range(9), NESTED[nested]).ignore_errors()
    forms = rows, rows.batch(5), rows.shuffle(7, seed=0, reshuffle_each_iteration=False).batch(4)
    whole = [tuple(form) for form in forms]
    fl.testing.assert_resumable(lambda: rows.take(30))
    fl.testing.assert_resumable(lambda: rows.shuffle(7, seed=0).batch(4).take(12))
    go_stepwise(monkeypatch)
    assert_equal(tuple(whole), tuple(tuple(form) for form in forms))


@pytest.mark.parametrize("join", JOINS)
def test_a_function_may_edit_the_rows(join):
    def edit(row):
        row += 1
        return row

    ones = Dataset.from_tensor_slices(np.ones((2, 3)))
    assert [row.sum() for row in JOINS[join](Dataset.range(4), lambda _: ones).map(edit)] == [6] * 8


@pytest.mark.parametrize("join", JOINS)
def test_a_traced_map_fails_only_its_bad_row(join, monkeypatch):
    def quotients(n):
        return tf.data.Dataset.range(-n, 3).take(3).map(lambda k: 12 // k)

    rows = JOINS[join](tf.data.Dataset.range(6), quotients).ignore_errors()
    whole = list(rows.as_numpy_iterator())
    assert len(whole) == 15
    go_stepwise(monkeypatch)
    assert whole == list(rows.as_numpy_iterator())


@pytest.mark.parametrize("join", JOINS)
def test_repeated_batches_are_the_functions_to_edit(join):
    def edit(batch):
        batch += 1
        return batch

    batches = JOINS[join](Dataset.range(1), lambda _: Dataset.range(3).batch(3).repeat(2))
    assert [batch.tolist() for batch in batches.map(edit)] == [[1, 2, 3]] * 2


def test_a_batch_fails_only_when_it_is_read():
    bad = Dataset.from_tensor_slices(np.array([np.zeros(1), np.zeros(2)], object)).batch(2)
    assert not list(Dataset.range(1).flat_map(lambda _: bad.take(0)))
    twice = iter(Dataset.range(1).flat_map(lambda _: bad.repeat(2)))
    for _ in range(2):
        with pytest.raises(ValueError, match="cannot batch"):
            next(twice)


def test_a_large_repeat_is_not_made_at_once():
    assert Dataset.from_tensor_slices(np.zeros((1, 999))).repeat(4)._stage.whole_block()
    assert Dataset.from_tensor_slices(np.zeros((1, 99_999))).repeat(4)._stage.whole_block() is None


def test_rows_do_not_wait_for_empty_datasets():
    made = []
    rows = Dataset.range(5000).interleave(
        lambda n: made.append(n) or Dataset.range(1).take(int(n < 3)), 2
    )
    assert next(iter(rows.map(lambda x: x, batched=True))) == 0
    assert len(made) < 10


def test_a_change_of_recipe_loses_no_row():
    def plan(size):
        return Dataset.range(9).interleave(NESTED["range"], 3).batch(size)

    for stop in range(1, 6):
        first, second = iter(plan(5)), iter(plan(7))
        before = [next(first) for _ in range(stop)]
        second.load_state_dict(first.state_dict(), strict=False)
        assert_equal(np.concatenate([*before, *second]), np.concatenate(list(plan(5))))
