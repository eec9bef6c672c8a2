"""`map` and `filter` with `batched=True`."""

import numpy as np
import pytest
from support.pipelines import events, plain, write_shards

import feedline as fl
from feedline import Dataset
from feedline.testing import assert_equal, assert_resumable


def rows(count=1000):
    numbers = np.arange(count)
    return Dataset.from_tensor_slices({"x": numbers, "pair": np.stack([numbers, -numbers], 1)})


def test_a_map_gets_many_rows_and_the_elements_stay_single():
    sizes = []

    def double(batch):
        sizes.append(len(batch["x"]))
        return {"y": 2 * batch["x"], "sum": batch["pair"].sum(1)}

    assert plain(rows().map(double, batched=True)) == [{"y": 2 * n, "sum": 0} for n in range(1000)]
    sizes.clear()
    list(rows().map(double, batched=True).batch(500))
    assert sum(sizes) == 1000
    assert max(sizes) > 10


def test_tuples_are_unpacked_and_the_type_is_that_of_one_element():
    ds = Dataset.range(5).enumerate().map(lambda n, x: np.stack([n, x + 1], 1), batched=True)
    assert ds.element_spec == fl.TensorSpec((2,), np.int64)
    assert plain(ds) == [[n, n + 1] for n in range(5)]


def test_a_filter_keeps_the_rows_that_are_true():
    ds = rows().filter(lambda batch: batch["x"] % 3 == 0, batched=True)
    assert_equal(list(ds.batch(50)), list(rows().filter(lambda x: x["x"] % 3 == 0).batch(50)))
    assert_resumable(lambda: ds.shuffle(20, 0).batch(7), max_elements=6)


@pytest.mark.parametrize("method", ["map", "filter"])
@pytest.mark.parametrize("calls_with", [lambda ds: ds, lambda ds: ds.batch(64).unbatch()])
def test_an_error_costs_only_its_row(method, calls_with):
    def check(x):
        if np.isin(x, [5, 70]).any():
            raise KeyError("bad")
        return x if method == "map" else x >= 0

    ds = getattr(Dataset.range(100), method)(check, batched=True)
    assert plain(calls_with(ds.ignore_errors())) == [n for n in range(100) if n not in (5, 70)]
    assert events(ds)[4:7] == [4, KeyError, 6]
    with pytest.raises(KeyError) as raised:
        list(ds.batch(64))
    assert "element 5 of range" in raised.value.__notes__[0]


def test_edits_do_not_reach_the_rows_that_are_tried_again_or_a_cache():
    def shift(batch):
        batch["x"] += 100
        if 107 in batch["x"]:
            raise KeyError("bad")
        return batch["x"]

    ds = rows(40).cache().map(shift, batched=True).ignore_errors().batch(64)
    assert plain(ds) == plain(ds) == [[n + 100 for n in range(40) if n != 7]]


def test_a_buffer_that_the_function_reuses_is_copied():
    buffer = np.empty(4096, np.int64)

    def add_one(x):
        return np.add(x, 1, out=buffer[: len(x)])

    assert plain(Dataset.range(3000).map(add_one, batched=True).batch(3000)) == [[*range(1, 3001)]]


@pytest.mark.parametrize(
    "feature",
    [
        fl.io.FixedLenSequenceFeature([], bytes, allow_missing=True),
        fl.io.RaggedFeature(bytes),
        fl.io.VarLenFeature(bytes),
    ],
)
def test_rows_of_unlike_lengths_come_in_separate_calls_and_are_not_padded(tmp_path, feature):
    ds = fl.TFRecordDataset(write_shards(tmp_path, [50])).parse_example({"words": feature})
    assert_equal(list(ds.map(lambda batch: batch, batched=True)), list(ds))
    widths = ds.map(lambda x: np.full(*x["words"].shape), batched=True).batch(50)
    assert plain(widths) == [[1 + n % 3 for n in range(50)]]


@pytest.mark.parametrize(
    ("method", "function", "message"),
    [
        ("map", lambda x: x[1:], "it was given . rows, and returned"),
        ("map", lambda x: x.sum(), "row"),
        ("filter", lambda x: x.any(), r"must return bool\[\d+\]"),
        ("filter", lambda x: x % 2, r"must return bool\[\d+\], not int64"),
    ],
)
def test_a_wrong_result_is_refused_and_cannot_be_ignored(method, function, message):
    with pytest.raises(ValueError, match=message):
        list(getattr(Dataset.range(9), method)(function, batched=True).ignore_errors().batch(9))


def test_it_runs_in_processes_and_only_on_a_ranks_own_rows():
    ds = Dataset.range(64).map(np.negative, 2, executor="process", batched=True)
    assert plain(ds) == [-n for n in range(64)]
    seen = []
    ds = Dataset.range(16).map(lambda x: seen.extend(x.tolist()) or x, batched=True)
    assert plain(ds.distribute(8, 1, 2)) == [[4, 5, 6, 7], [12, 13, 14, 15]]
    assert seen == [4, 5, 6, 7, 12, 13, 14, 15]


def test_a_list_holds_one_value_for_each_row():
    calls = []

    def tokenize(numbers):
        calls.extend(numbers)
        return {
            "ids": [[n] * (1 + n % 3) for n in numbers.tolist()],
            "text": list(map(str, numbers)),
        }

    expected = [{"ids": [n] * (1 + n % 3), "text": b"%d" % n} for n in range(200)]
    assert plain(Dataset.range(200).map(tokenize, batched=True)) == expected
    assert len(calls) == 200


def test_every_row_is_checked_against_the_signature():
    def with_a_gap(numbers):
        return [None if n == 50 else n for n in numbers]

    ds = Dataset.range(99).map(with_a_gap, batched=True, output_signature=fl.TensorSpec((), int))
    with pytest.raises(fl.SpecError):
        list(ds.batch(99))
