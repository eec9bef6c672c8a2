import numpy as np
import pytest
from support import tf_pipelines
from support.tf_ops import assert_same

import feedline as fl
import feedline.tf as tf

ALL = tf_pipelines.FIXED | tf_pipelines.RANDOM


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tf_pipelines.write_data(path := tmp_path_factory.mktemp("data"))
    return path


def leaves(elements):
    return tf.nest.flatten(list(elements))


@pytest.mark.parametrize("name", ALL)
def test_a_new_pipeline_resumes_exactly(name, folder):
    first = iter(ALL[name](tf, folder))
    next(first)
    state = first.state_dict()
    resumed = iter(ALL[name](tf, folder))
    resumed.load_state_dict(state)
    rest = leaves(first)
    assert rest
    assert_same(leaves(resumed), rest)


@pytest.mark.parametrize("name", tf_pipelines.RANDOM)
def test_each_epoch_draws_anew(name, folder):
    dataset = tf_pipelines.RANDOM[name](tf, folder)
    first, second = ([each.numpy().tolist() for each in leaves(dataset)] for _ in range(2))
    assert first != second


def test_a_global_seed_fixes_the_draws_whatever_the_blocks():
    def draws(size):
        tf.random.set_seed(3)
        dataset = tf.data.Dataset.range(600).map(lambda n: tf.random.uniform([])).batch(size)
        return np.concatenate(list(dataset.as_numpy_iterator()))

    try:
        assert draws(1).tolist() == draws(200).tolist()
        assert len(set(draws(200))) > 590
    finally:
        tf.random.set_seed(None)


def test_a_function_is_called_once_and_at_once():
    calls = []
    dataset = tf.data.Dataset.range(50).map(lambda n: calls.append(n.shape) or n + 1)
    assert calls == [()]
    assert sum(dataset.as_numpy_iterator()) == 50 * 51 // 2
    assert calls == [()]


def test_python_functions_run_once_for_each_element_despite_errors():
    seen = []

    def note(n):
        tf.numpy_function(lambda m: seen.append(int(m)), [n], [])
        return 12 // (n - 3)

    assert (
        len(tf.data.Dataset.range(8).map(note).ignore_errors().batch(8).get_single_element()) == 7
    )
    assert seen == list(range(8))


def test_an_error_comes_at_its_element():
    elements = tf.data.Dataset.range(-2, 3).map(lambda n: 12 // n).as_numpy_iterator()
    assert [next(elements), next(elements)] == [-6, -12]
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        next(elements)
    assert list(elements) == [12, 6]


def test_a_declared_shape_is_checked():
    def declare(n):
        values = tf.range(n)
        values.set_shape([2])
        return values

    with pytest.raises(tf.errors.InvalidArgumentError, match="declared"):
        list(tf.data.Dataset.range(2, 4).map(declare))


@pytest.mark.parametrize("batched", [False, True])
def test_editing_one_result_changes_no_other(batched):
    constant = tf.constant([1, 2])
    dataset = tf.data.Dataset.from_tensor_slices(np.ones((8, 2), np.int32))
    dataset = dataset.map(lambda x: (y := x + 1, y, y[:1], constant))
    for first, *others in (dataset.batch(4) if batched else dataset).as_numpy_iterator():
        first[...] = 0
        assert [each.min() for each in others] == [2, 2, 1]
        others[-1][...] = 0


def test_none_passes_through():
    dataset = tf.data.Dataset.range(3).map(lambda n: (n, None)).map(lambda n, rest: (rest, n))
    assert list(dataset.as_numpy_iterator()) == [(None, 0), (None, 1), (None, 2)]


def test_explain_names_the_op_that_runs_by_row():
    dataset = tf.data.Dataset.range(3).map(lambda n: n + 1)
    dataset = dataset.map(lambda n: tf.py_function(abs, [n], tf.int64)).batch(2)
    _, added, called, _ = dataset.explain()
    assert (added.runs.startswith("on blocks"), added.advice) == (True, "")
    assert "py_function" in called.advice


def test_feedlines_own_methods_and_workers(folder):
    def build(rank, size, workers):
        dataset = tf_pipelines.tokens(tf, folder).map(lambda x: tf.reduce_sum(x))
        dataset = dataset.distribute(6, rank, size).prefetch(workers=workers)
        assert isinstance(dataset, tf.data.Dataset)
        return np.stack(list(dataset.as_numpy_iterator()))

    whole = build(0, 1, 0)
    assert np.hstack([build(0, 2, 0), build(1, 2, 1)]).tolist() == whole.tolist()


def test_a_file_cache_knows_the_function(tmp_path):
    def cached(factor):
        dataset = tf.data.Dataset.range(3).map(lambda n: n * factor).cache(str(tmp_path / "kept"))
        return list(dataset.as_numpy_iterator())

    assert cached(2) == [0, 2, 4]
    files = sorted(tmp_path.iterdir())
    assert cached(2) == [0, 2, 4]
    assert sorted(tmp_path.iterdir()) == files
    assert cached(3) == [0, 3, 6]


def test_a_subclass_may_be_assigned_as_the_class():
    class Frames(tf.data.Dataset):
        def doubled(self):
            return self.map(lambda n: n * 2)

    dataset = tf.data.Dataset.range(3)
    dataset.__class__ = type("Frames", (Frames, type(dataset)), {})
    assert [int(n) for n in dataset.doubled()] == [0, 2, 4]


def test_options_of_tensorflows_are_taken():
    options = tf.data.Options()
    options.experimental_threading.private_threadpool_size = 1
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.experimental_optimization.map_fusion = True
    dataset = tf.data.Dataset.range(3).with_options(options)
    assert dataset.options().threading.private_threadpool_size == 1


def test_it_wraps_feedlines_own_datasets():
    dataset = tf.data.Dataset(fl.Dataset.range(4).map(lambda n: np.float32(n)))
    assert dataset.reduce(0.0, lambda total, x: total + x).numpy() == 6
    fl.testing.assert_resumable(lambda: dataset.map(lambda x: x + tf.random.normal([])).batch(2))


def test_the_end_of_an_iterator():
    elements = iter(tf.data.Dataset.range(1))
    assert elements.get_next().numpy() == 0
    with pytest.raises(tf.errors.OutOfRangeError):
        elements.get_next()
