import itertools

import numpy as np
import pytest

import feedline as fl
import feedline.tf as tf

Dataset = tf.data.Dataset


def listed(dataset):
    return [np.asarray(each).tolist() for each in dataset.as_numpy_iterator()]


def seeded(n):
    return tf.random.uniform([], seed=3)


@pytest.fixture
def global_seed():
    tf.random.set_seed(1)
    yield
    tf.random.set_seed(None)


def test_ops_with_one_seed_draw_alike_in_any_stage_or_branch():
    def in_a_branch(n, _):
        return tf.cond(n >= 0, lambda: seeded(n), lambda: 0.0), tf.random.uniform([])

    expected = listed(Dataset.range(20).map(seeded))
    later = Dataset.range(20).map(lambda n: (n, tf.random.uniform([]))).map(in_a_branch)
    alike, others = zip(*listed(later), strict=True)
    assert list(alike) == expected
    assert len({*expected, *others}) == 40
    fl.testing.assert_resumable(lambda: later.shuffle(4).repeat(2).batch(8))


def test_a_seeded_op_draws_anew_in_each_step_and_pass():
    steps = Dataset.range(3).map(lambda n: tf.map_fn(seeded, tf.zeros([3]))).repeat(2)
    nested = Dataset.range(3).flat_map(lambda n: Dataset.range(n, n + 3).map(seeded))
    assert (len(np.unique(listed(steps))), len(set(listed(nested)))) == (18, 9)


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_pipeline_in_a_map_draws_for_each_element(global_seed, is_captured):
    def noise():
        return Dataset.range(2).map(lambda _: tf.random.uniform([])).batch(2)

    captured = noise()
    dataset = Dataset.range(4).map(
        lambda _: (captured if is_captured else noise()).get_single_element()
    )
    assert len(np.unique(listed(dataset))) == 8


def test_what_a_function_reads_is_read_for_each_element():
    numbers, counter = iter(Dataset.range(9)), itertools.count()
    counted = Dataset.from_generator(lambda: [next(counter)], tf.int64, ())
    assert listed(Dataset.range(3).map(lambda _: next(numbers))) == [0, 1, 2]
    assert sorted(listed(Dataset.range(3).map(lambda _: counted.get_single_element()))) == [0, 1, 2]


def test_a_map_makes_ragged_rows_dense():
    rows = Dataset.from_tensor_slices(tf.ragged.constant([[1, 2], [3], [], [4, 5], [6], [7]]))
    batches = rows.map(lambda row: row).batch(1)
    assert {type(each) for each in batches} == {tf.Tensor}
    assert isinstance(batches.element_spec, tf.TensorSpec)


def test_none_stays_none():
    pairs = Dataset.from_tensor_slices(([1, 2], None))
    assert [rest for _, rest in pairs.batch(2)] == [None]
    assert listed(Dataset.from_tensors((1, None)).map(lambda _, rest: rest is None)) == [True]


def test_editing_an_element_changes_no_constant_or_capture():
    ragged = tf.ragged.constant([[1], [1, 1]])

    def inner(n):
        ones = tf.ones([n])
        return Dataset.range(3).map(lambda _: (ones, ragged))

    for ones, rows in Dataset.range(1, 3).flat_map(inner).as_numpy_iterator():
        assert (ones.min(), rows.flat_values.min()) == (1, 1)
        ones[...] = rows.flat_values[...] = 0


def test_ragged_results_share_no_memory():
    batches = Dataset.range(1, 9).map(lambda n: tf.ones([n])).ragged_batch(2)
    for rows, values in batches.map(lambda x: (y := x + 1, y.flat_values)).as_numpy_iterator():
        rows.flat_values[...] = 0
        assert values.min() == 2


def test_ranks_agree_on_ops_that_have_seeds():
    def kept():
        return Dataset.range(40).filter(lambda n: seeded(n) < 0.5)

    shares = [listed(kept().distribute(2, rank, 2).unbatch()) for rank in range(2)]
    assert sorted(shares[0] + shares[1]) == listed(kept())


def test_slices_of_a_list_of_arrays_keep_their_type():
    images = Dataset.from_tensor_slices([np.zeros((2, 2), np.uint8)] * 3)
    assert images.element_spec == tf.TensorSpec([2, 2], tf.uint8)


def test_a_traced_flag_leaves_the_batch_size_open():
    batches = Dataset.range(2).flat_map(lambda n: Dataset.range(3).batch(2, n > 0))
    assert listed(batches.map(lambda x: tf.shape(x)[0])) == [2, 1, 2]


def test_load_takes_a_spec_and_traces_in_its_reader(tmp_path):
    def reader(shards):
        return shards.flat_map(lambda shard: shard.map(lambda n: tf.cast(n, tf.int32)))

    Dataset.range(3).save(str(tmp_path))
    spec = tf.TensorSpec((), tf.int64)
    loaded = Dataset.load(str(tmp_path), element_spec=spec, reader_func=reader)
    assert (loaded.element_spec.dtype, listed(loaded)) == (tf.int32, [0, 1, 2])


def test_a_generator_takes_and_gives_tensorflows_types():
    def rows(number):
        yield tf.sparse.from_dense([0, number.itemsize])

    spec = tf.SparseTensorSpec([2], tf.int32)
    dataset = Dataset.from_generator(rows, args=[1], output_signature=spec)
    assert listed(dataset.map(tf.sparse.to_dense)) == [[0, 4]]


def test_a_missing_file_is_ignored_only_if_that_is_asked_for(tmp_path):
    (tmp_path / "b").write_text("text")
    names = Dataset.from_tensor_slices([str(tmp_path / name) for name in "ab"])
    texts = names.map(tf.io.read_file)
    assert listed(texts.ignore_errors(errors=tf.errors.NotFoundError)) == [b"text"]
    with pytest.raises(tf.errors.NotFoundError):
        listed(texts.ignore_errors())


def test_an_optional_element():
    numbers = iter(Dataset.range(1))
    assert numbers.get_next_as_optional().get_value() == 0
    assert not numbers.get_next_as_optional().has_value()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([np.float32(1), 2.5], "float32"),
        ([2.5, np.float64(1)], "float32"),
        ([np.float64(1), 2.5], "float64"),
        ([np.arange(2)] * 2, "int32"),
        ([np.zeros(2, np.uint8)], "int32"),
        ([np.array([2**40], np.uint64)], "int64"),
    ],
)
def test_a_list_has_the_type_of_its_first_number(value, dtype):
    assert tf.constant(value).dtype == dtype


def test_tensors_in_a_list_are_cast():
    assert tf.convert_to_tensor([tf.constant(1), 2], tf.float32).numpy().tolist() == [1.0, 2.0]
    with pytest.raises(TypeError, match="cast"):
        tf.convert_to_tensor([[tf.constant(1)], [tf.constant(2.5)]])


@pytest.mark.parametrize("value", ["a", 1])
def test_scalars_among_arrays_keep_their_rank(value):
    def double(n):
        x = tf.cond(n % 2 == 0, lambda: tf.constant(value), lambda: tf.constant([value]))
        return tf.rank(x + x)

    assert listed(Dataset.range(8).map(double).batch(8)) == [[0, 1] * 4]


def test_pythons_protocols():
    tensor = tf.constant(2.5)
    assert {tensor.ref(): 1}[tensor.ref()] == 1
    assert round(tensor) == 2
    assert np.from_dlpack(tf.constant([1, 2])).tolist() == [1, 2]
    assert listed(Dataset.range(1).map(lambda n: hasattr(n, "numpy"))) == [False]


@pytest.mark.parametrize("bad", [-1, 301])
def test_keys_found_by_block_group_rows_as_those_found_one_by_one(bad):
    def traced_length(row):
        tf.debugging.assert_none_equal(row["n"], tf.constant(bad, tf.int64))
        return tf.shape(row["tokens"])[0]

    def length(row):
        if row["n"] == bad:
            raise ValueError("a bad row")
        return len(row["tokens"])

    def batches(ds, length):
        ds = ds.bucket_by_sequence_length(length, [3, 7], [5, 4, 3]).ignore_errors()
        return [(np.asarray(each["n"]).tolist(), each["tokens"].shape[1]) for each in ds]

    traced = tf.data.Dataset.range(600).map(lambda n: {"n": n, "tokens": tf.range(n * n % 11)})
    plain = fl.Dataset.range(600).map(lambda n: {"n": n, "tokens": np.arange(n * n % 11)})
    assert batches(traced, traced_length) == batches(plain, length)
    bucketed = traced.bucket_by_sequence_length(traced_length, [3, 7], [50, 40, 30]).ignore_errors()
    fl.testing.assert_resumable(lambda: bucketed)
