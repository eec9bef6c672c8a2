"""Spellings and habits that code written for tf.data brings along."""

import pickle

import numpy as np
import pytest
from support.pipelines import plain, write_shards

import feedline as fl
from feedline import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset


def test_numpy_numbers_as_arguments():
    assert plain(Dataset.range(np.float64(5)).batch(np.ceil(1.5)).take(np.float32(1))) == [[0, 1]]
    with pytest.raises(TypeError, match="count"):
        Dataset.range(3).take(np.float64(1.5))
    with pytest.raises(TypeError, match="seed"):
        Dataset.range(3).shuffle(3, np.array([0, 1], np.uint32))
    ds = Dataset.range(9).shuffle(9, 0)
    for epoch in np.arange(2):
        assert plain(ds.iterator(epoch=epoch)) == plain(ds.iterator(epoch=int(epoch)))


def test_slices_of_a_range():
    assert plain(Dataset.from_tensor_slices({"id": range(1, 6, 2)}).batch(3)) == [{"id": [1, 3, 5]}]


def test_map_takes_every_argument_of_tf_data():
    assert plain(Dataset.range(2).map(abs, 2, True, None, True, "name")) == [0, 1]


def test_a_class_may_be_a_comparison():
    ds = Dataset.range(6).rejection_resample(lambda x: x > 3, [0, 1], [0.5, 0.5], seed=0)
    assert plain(ds) == [(1, 4), (1, 5)]


def test_cardinalities_that_tf_data_knows():
    numbers, endless = Dataset.range(9), Dataset.range(2).repeat()
    assert numbers.filter(bool).repeat().cardinality() == INFINITE_CARDINALITY
    assert len(numbers.filter(bool).repeat().take(3)) == 3
    assert len(numbers.batch(2, True).unbatch()) == 8
    assert len(Dataset.from_tensor_slices(np.ones((3, 2))).unbatch()) == 6
    assert numbers.batch(2).unbatch().cardinality() == UNKNOWN_CARDINALITY
    assert endless.batch(2).unbatch().cardinality() == INFINITE_CARDINALITY
    assert Dataset.choose_from_datasets([endless] * 2, endless).cardinality() == -1
    assert len(Dataset.sample_from_datasets([endless, numbers], [0, 1], 0, True)) == 9
    with pytest.raises(TypeError, match="unknown after unbatch"):
        len(numbers.batch(2).unbatch().map(abs))


def test_rebatch_that_divides_has_a_fixed_size():
    batches = Dataset.range(8).batch(4, True)
    assert batches.rebatch(2).element_spec.shape == (2,)
    assert batches.rebatch(3).element_spec.shape == (None,)


def test_list_counts_no_file_that_it_will_not_read(tmp_path):
    first = fl.TFRecordDataset(write_shards(tmp_path, [5]))
    assert len(list(first.concatenate(fl.TFRecordDataset(tmp_path / "absent")).take(2))) == 2
    both = first.concatenate(fl.TFRecordDataset(tmp_path / "absent"))
    for count in 0, 3:
        assert len(list(Dataset.zip(Dataset.range(count), both))) == count


@pytest.mark.parametrize(
    "choose",
    [
        Dataset.filter,
        Dataset.take_while,
        lambda ds, f: ds.rejection_resample(f, [0, 1], seed=0),
        lambda ds, f: ds.group_by_window(f, lambda _, window: window, 2),
    ],
)
def test_a_function_that_only_judges_cannot_edit_the_element(choose):
    def judge(x):
        x -= 1
        return True

    with pytest.raises(ValueError, match="read-only"):
        next(iter(choose(Dataset.from_tensor_slices(np.ones((2, 2))), judge)))


def test_empty_lists_go_along_with_any_dtype():
    empty, full = (
        Dataset.from_tensors({"a": [1], "b": []}),
        Dataset.from_tensors({"a": [2], "b": [3]}),
    )
    mixed = Dataset.choose_from_datasets([empty, full], Dataset.range(2))
    row = mixed.pack(3).get_single_element()
    assert row["a"].tolist() == [1, 2, 0]
    assert (row["b"].tolist(), row["b"].dtype) == ([3, 0, 0], np.int64)


@pytest.mark.parametrize("method", ["batch", "ragged_batch"])
@pytest.mark.parametrize("value", [np.int64(1), b"a", np.arange(2), np.ones((1, 2))])
def test_none_among_other_values_gives_an_object_array(value, method):
    ds = Dataset.range(3).map(lambda n: {"x": None if n == 1 else value})
    column = getattr(ds, method)(3).get_single_element()["x"]
    assert (column.dtype, column.shape) == (object, (3,))
    assert [plain(item) for item in column] == [plain(value), None, plain(value)]


def test_list_files_sorts_across_its_patterns(tmp_path):
    paths = write_shards(tmp_path, [1, 1, 1])
    listed = Dataset.list_files([paths[2], tmp_path / "data-0000[01]*"], shuffle=False)
    assert plain(listed) == [path.encode() for path in paths]


def test_files_named_by_a_dataset_can_be_pickled(tmp_path):
    ds = fl.TFRecordDataset(Dataset.list_files(write_shards(tmp_path, [1, 2]), shuffle=False))
    assert plain(pickle.loads(pickle.dumps(ds))) == plain(ds)
