"""Rows of the table of differences in docs/porting.md, on both libraries."""

import inspect
import os

import numpy as np
import pytest
import tensorflow as tf
from support.gfile_checks import without_privileges
from support.pipelines import plain

import feedline as fl


def read(ds):
    """The elements, with "error" in the place of each error."""
    iterator, found = ds.as_numpy_iterator(), []
    while len(found) < 100:
        try:
            found.append(plain(next(iterator)))
        except StopIteration:
            break
        except (tf.errors.OpError, ZeroDivisionError):
            found.append("error")
    return found


def nested_shuffles_agree(data):
    order = read(data.Dataset.range(2).flat_map(lambda _: data.Dataset.range(20).shuffle(20, 1)))
    return order[:20] == order[20:]


def both_uses_agree(data):
    ds = data.Dataset.range(20).shuffle(20, 1)
    return all(left == right for left, right in read(data.Dataset.zip(ds, ds.map(abs))))


def shards_draw_alike(data):
    even, odd = (read(data.Dataset.range(40).shard(2, n).shuffle(20, 1)) for n in (0, 1))
    return [n + 1 for n in even] == odd


def unseeded_epochs_agree(data):
    numbers = data.Dataset.random().take(4)
    mixed = data.Dataset.sample_from_datasets([data.Dataset.range(40), data.Dataset.range(40, 80)])
    return [read(ds) == read(ds) for ds in (numbers, mixed)]


def slices_of_an_edited_array(data, is_read_only=False):
    array = np.arange(2)
    array.flags.writeable = not is_read_only
    ds = data.Dataset.from_tensor_slices(array)
    array.flags.writeable = True
    array[0] = 9
    return read(ds)


def batches_around_an_error(data):
    number = int if data is fl else tf.identity
    return read(data.Dataset.range(6).map(lambda x: x + 0 // (number(x) - 2)).batch(3))


def cache_holds_the_first_epoch(data):
    ds = data.Dataset.range(20).shuffle(20, 1)
    return read(ds) == read(ds.cache())


def second_plan_on_one_cache(data):
    read(data.Dataset.range(1).cache(data.__name__))
    return read(data.Dataset.range(2).cache(data.__name__))


def files_beside_a_closed_folder(data):
    for name in "a", "b":
        fl.io.TFRecordWriter(f"{name}/part").close()
    data.Dataset.list_files("*/p*")  # Imports all that it needs.
    os.chmod("b", 0)
    try:
        with without_privileges():
            return len(read(data.Dataset.list_files("./*/p*")))
    except PermissionError:
        return "error"
    finally:
        os.chmod("b", 0o755)


def resampling_repeats(data):
    ds = data.Dataset.range(40).rejection_resample(lambda x: x % 2, [0.6, 0.4], [0.5, 0.5], 1)
    return len(set(read(ds))) < len(read(ds))


@pytest.mark.parametrize(
    ("observe", "theirs", "ours"),
    [
        (lambda data: read(data.Dataset.range(1).map(lambda x: [x, x])), [(0, 0)], [[0, 0]]),
        (
            lambda data: read(data.Dataset.from_tensors((1, None)).batch(1)),
            [([1], None)],
            [([1], [None])],
        ),
        (nested_shuffles_agree, True, False),
        (both_uses_agree, False, True),
        (unseeded_epochs_agree, [True, True], [False, False]),
        (slices_of_an_edited_array, [0, 1], [0, 1]),
        (lambda data: slices_of_an_edited_array(data, is_read_only=True), [0, 1], [9, 1]),
        (shards_draw_alike, True, False),
        (batches_around_an_error, ["error", [3, 4, 5]], ["error", [0, 1, 3], [4, 5]]),
        (cache_holds_the_first_epoch, False, True),
        (second_plan_on_one_cache, [0], [0, 1]),
        (files_beside_a_closed_folder, 1, "error"),
        (resampling_repeats, True, False),
    ],
)
def test_difference(observe, theirs, ours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (observe(tf.data), observe(fl)) == (theirs, ours)


def test_methods_take_the_same_arguments_in_the_same_order():
    def arguments(function):
        parameters = inspect.signature(function).parameters.values()
        return [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]

    names = {name for name in dir(tf.data.Dataset) if name[0] != "_"}
    assert names - set(dir(fl.Dataset)) == {"fingerprint", "snapshot"}
    for name in names - {"fingerprint", "snapshot", "element_spec"}:
        theirs = arguments(getattr(tf.data.Dataset, name))
        taken = [each for each in theirs if each not in ("checkpoint_args", "wait")]
        assert arguments(getattr(fl.Dataset, name)) == taken, name
