"""Rows that travel as columns come out as they would have as objects."""

import numpy as np
import pytest
from support.pipelines import plain, run_measured, without_planner

import feedline as fl
from feedline import Dataset


@pytest.mark.parametrize("size", range(3, 90, 7))
def test_mostly_empty_ragged_rows_keep_their_values_in_a_shuffle(size):
    numbers = np.arange(400)
    lengths = (numbers % 10 == 3) * 3
    runs = fl.RaggedTensor.from_row_lengths(numbers.repeat(lengths), lengths)
    rows = Dataset.from_tensor_slices((numbers, runs)).batch(6).unbatch().shuffle(size, 0)
    found = [pair for batch in plain(rows.batch(4)) for pair in zip(*batch, strict=True)]
    assert sorted(found) == [(n, [n] * length) for n, length in enumerate(lengths)]


def test_each_dict_keeps_its_order_of_keys():
    ds = Dataset.range(4).map(lambda n: dict.fromkeys("ab" if n % 2 else "ba", n)).cache()
    for _ in range(2):
        assert ["".join(each) for each in ds] == ["ba", "ab", "ba", "ab"]
    assert ["".join(each) for each in ds.map(dict, batched=True)] == ["ba", "ab", "ba", "ab"]


def test_a_masked_array_keeps_its_mask():
    values = np.ma.masked_equal([[1, -999], [3, 5]], -999)
    assert [row.sum() for row in Dataset.from_tensor_slices(values)] == [1, 8]
    for each in values, values.ravel():
        assert Dataset.from_tensor_slices(each).batch(4).get_single_element().mean() == 3


def test_numbers_of_another_byte_order_batch_in_the_native_one():
    ds = Dataset.from_tensor_slices(np.arange(4, dtype=">i4")).enumerate().batch(4)
    assert next(iter(ds))[1].dtype == np.int32


@pytest.mark.parametrize("prepare", [lambda ds: ds, without_planner])
def test_each_pass_of_a_short_source_has_rows_of_its_own(prepare):
    def add_one(row):
        row += 1
        return row

    ds = Dataset.from_tensor_slices(np.zeros((2, 3), int)).repeat(4).map(add_one).batch(8)
    assert plain(prepare(ds)) == [[[1, 1, 1]] * 8]


@pytest.mark.parametrize("method", ["concatenate", "first_fit"])
def test_a_long_document_is_not_copied_for_each_row_that_it_is_packed_into(method):
    code = """
        ds = fl.Dataset.range(2).map(lambda _: np.arange(400_000))
        rows = sum(1 for _ in ds.pack(512, sys.argv[1], overlong="split"))
        print(rows, peak())
    """
    rows, megabytes = map(float, run_measured(code, method).split())
    assert rows == 1563
    assert megabytes < 200


def test_a_packed_row_does_not_depend_on_those_built_with_it():
    def example(number):
        features = {"a": [1] * 4, "b": [2] * int(number % 2)}
        return features if number % 3 else dict(reversed(features.items()))

    ds = Dataset.range(12).map(example).pack(4)
    expected = [("b" if n % 3 == 0 else "a", "i" if n % 2 else "f") for n in range(12)]
    assert [(next(iter(row)), row["b"].dtype.kind) for row in ds] == expected
