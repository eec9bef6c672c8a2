import numpy as np
import pytest

import feedline as fl


def test_it_shows_stages_length_and_types():
    dataset = fl.Dataset.from_tensor_slices({"<b>": np.zeros((10, 3), np.float32)})
    page = dataset.shuffle(4, seed=1).batch(5)._repr_html_()
    for part in ("2 elements", "buffer_size=4, seed=1", "&lt;b&gt;", "3), dtype=float32"):
        assert part in page
    assert "<b>" not in page
    assert "endless" in dataset.repeat()._repr_html_()


def test_it_reads_nothing_and_calls_nothing(tmp_path):
    def function(*_):
        pytest.fail("the function was called")

    files = fl.TFRecordDataset(tmp_path / "absent")
    for dataset in (
        files.shuffle(3).take(2).skip(1),
        files.map(function).batch(2),
        files.filter(function),
        files.take_while(function),
        files.interleave(function),
        files.flat_map(function),
        files.scan(0, function),
        files.group_by_window(function, function, 2),
        files.bucket_by_sequence_length(function, [2], [1, 1]),
        fl.Dataset.from_generator(function),
        fl.Dataset.zip(files, files.map(function)),
    ):
        assert "length unknown" in dataset._repr_html_()


def test_a_type_that_was_asked_for_is_shown():
    dataset = fl.Dataset.range(3).map(lambda x: {"half": x / 2})
    assert "element_spec" in dataset._repr_html_()
    assert dataset.element_spec["half"].dtype == np.float64
    assert "float64" in dataset._repr_html_()
