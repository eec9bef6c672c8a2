"""What `ignore_errors` skips, and what it must not hide."""

import io
import sqlite3
import urllib.error

import numpy as np
import pytest
from PIL import Image
from support.pipelines import events, failing_at, plain, write_shards

import feedline as fl
from feedline import Dataset


def raising(error, at=2):
    def check(x):
        if x == at:
            raise error
        return x

    return Dataset.range(4).map(check)


def wrapped(cause):
    error = ValueError("could not load it")
    error.__cause__ = cause
    return error


ClientError = type("ClientError", (Exception,), {"__module__": "botocore.exceptions"})
NO_DATA = [
    *(FileNotFoundError(2, "gone"), OSError("connection reset"), TimeoutError(), MemoryError()),
    *(urllib.error.URLError("down"), ClientError(), sqlite3.OperationalError("locked")),
    *(NameError("x"), AttributeError("x"), ModuleNotFoundError("x"), wrapped(ConnectionError())),
]


@pytest.mark.parametrize("error", NO_DATA, ids=repr)
def test_what_is_not_bad_data_is_raised_unless_named(error):
    with pytest.raises(type(error)):
        plain(raising(error).ignore_errors())
    if not isinstance(error, MemoryError):
        assert plain(raising(error).ignore_errors(errors=type(error))) == [0, 1, 3]


@pytest.mark.parametrize("error", [ValueError(), KeyError(1), AssertionError(), fl.ParseError("")])
def test_a_complaint_about_an_element_is_skipped(error):
    assert plain(raising(error).ignore_errors(errors=[TimeoutError])) == [0, 1, 3]


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_a_picture_that_pillow_cannot_read_is_bad_data(executor):
    photo = fl.io.encode_jpeg(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    photos = Dataset.from_tensor_slices([photo, photo[:1000], b"text"])
    sizes = photos.map(lambda data: Image.open(io.BytesIO(data)).copy().width, executor=executor)
    assert plain(sizes.ignore_errors()) == [64]


def test_a_missing_file_is_skipped_if_named(tmp_path):
    paths = write_shards(tmp_path, [2, 3])
    records = fl.TFRecordDataset([paths[0], tmp_path / "missing", paths[1]])
    assert len(plain(records.ignore_errors(errors=OSError))) == 5


def test_nothing_but_errors_is_raised():
    typo = Dataset.range(10).map(lambda x: {"label": x}["lable"])
    good = Dataset.range(3).repeat()
    for dataset in (
        typo.ignore_errors(),
        typo.ignore_errors().ignore_errors(),
        typo.repeat().ignore_errors(),
        Dataset.sample_from_datasets([good, typo.ignore_errors().repeat()], seed=0).take(99),
        Dataset.range(3).interleave(lambda _: typo.ignore_errors(), 2),
        Dataset.counter().flat_map(lambda _: typo.ignore_errors()),
    ):
        with pytest.raises(KeyError) as caught:
            plain(dataset)
        assert "nothing but errors" in str(caught.value.__notes__)


def test_an_endless_source_that_goes_bad_is_raised():
    with pytest.raises(ZeroDivisionError):
        plain(Dataset.counter().map(lambda x: 1 // int(x < 5)).ignore_errors())


def test_one_nested_dataset_may_be_all_bad():
    each = Dataset.range(4).flat_map(
        lambda n: Dataset.from_tensors(n).map(failing_at(0, 3)).ignore_errors()
    )
    assert plain(each) == [1, 2]
    fl.testing.assert_resumable(lambda: each)
    fl.testing.assert_resumable(lambda: Dataset.range(4).map(failing_at(2, 3)).ignore_errors())


@pytest.mark.parametrize("filename", ["", "cache"])
def test_a_cache_keeps_no_gap_that_an_outage_left(tmp_path, filename):
    names = [str(tmp_path / name) for name in "ab"]
    files = Dataset.from_tensor_slices(names).map(fl.io.read_file, 2).prefetch()
    cached = files.ignore_errors(errors=OSError).cache(filename and tmp_path / filename)
    (tmp_path / "a").write_text("a")
    assert plain(cached) == [b"a"]
    (tmp_path / "b").write_text("b")
    assert plain(cached) == [b"a", b"b"]


def test_no_rank_loses_a_step_of_its_own():
    bad = Dataset.range(8).map(failing_at(2))
    assert events(bad.distribute(2, 0, 2).ignore_errors()) == [[0], KeyError, [4], [6]]
    assert plain(bad.distribute(2, 0, 1).ignore_errors()) == [[0, 1], [4, 5], [6, 7]]
    assert plain(bad.ignore_errors().distribute(2, 0, 2)) == [[0], [3], [5], [7]]


def test_no_rank_skips_an_outage_before_the_division():
    outage = raising(TimeoutError())
    for dataset in (
        outage.ignore_errors(errors=OSError).distribute(2, 0, 2),
        outage.ignore_errors(errors=OSError).shard(2, 0),
        outage.shard(2, 0).ignore_errors(errors=OSError),
    ):
        with pytest.raises(TimeoutError, match="drift"):
            plain(dataset)


def wrapped_outage():
    try:
        raise ConnectionError("down")
    except OSError as error:
        raise RuntimeError(f"could not load: {error}")  # noqa: B904


def no_memory():
    raise RuntimeError("CUDA error: out of memory")


@pytest.mark.parametrize("fail", [wrapped_outage, no_memory, lambda: no_memory(1)])
def test_disguised_outages_and_wrong_calls_are_raised(fail):
    with pytest.raises((RuntimeError, TypeError)):
        list(Dataset.range(4).map(lambda x: fail() if x == 2 else x).ignore_errors())


def test_a_handler_around_the_loop_makes_no_outage_of_bad_data():
    try:
        raise FileNotFoundError
    except FileNotFoundError:
        assert list(Dataset.from_tensor_slices(["1", "x"]).map(int).ignore_errors()) == [1]


def test_an_error_that_ends_a_generator_is_skipped_only_if_named():
    ds = Dataset.from_generator(lambda: (int(text) for text in "1x34"))
    with pytest.raises(ValueError, match="invalid literal"):
        list(ds.ignore_errors())
    assert list(ds.ignore_errors(errors=ValueError)) == [1]
