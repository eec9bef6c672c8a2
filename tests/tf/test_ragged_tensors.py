import pickle

import numpy as np
import pytest
from support.tf_ops import assert_same

import feedline as fl
import feedline.tf as tf
from feedline.tf.core import blocks, tracing
from feedline.tf.math.operators import ELEMENTWISE
from feedline.values import columns

LISTS = [[1, 2], [], [3]]


def program_of(function, spec):
    return tracing.trace(function, [spec], lambda f, values: f(*values)).program


def sparse_block(rows):
    parts = [
        blocks.uneven(*blocks.as_uneven([getattr(row, part) for row in rows]))
        for part in ("indices", "values")
    ]
    shapes = np.array([row.dense_shape for row in rows])
    return columns.Columns(columns.SPARSE, [*parts, shapes], len(rows))


def after_parsing(x):
    again = tf.SparseTensor(x.indices, x.values * 2, x.dense_shape)
    dense = tf.sparse.to_dense(tf.sparse.reorder(tf.cast(again, tf.float32)), -1)
    return [x.values, dense, again, tf.sparse.to_indicator(x, 5), tf.shape(x)]


@pytest.mark.parametrize("lists", [[[1, 2], [], [3]], [[0, 2, 0], [0], [4, 0]], [[], [], []]])
def test_a_block_of_sparse_rows_takes_no_step_for_each_row(lists, monkeypatch):
    rows = [fl.SparseTensor.from_dense(np.array(each, np.int64)) for each in lists]
    program = program_of(after_parsing, fl.SparseTensorSpec([None], np.int64))
    order = np.array([2, 0, 1, 0])
    with monkeypatch.context() as patch:
        patch.setattr("feedline.tf.core.program.rows_of", None)
        outputs = program.run_block(4, [columns.take(sparse_block(rows), order)])
    found = zip(*[blocks.rows_of(each, 4) for each in outputs], strict=True)
    for place, results in zip(order, found, strict=True):
        assert_same(results, program.run([rows[place]]))


@pytest.mark.parametrize("indices", [[[1], [0]], [[0], [0]], [[0], [2]], [[-1], [0]]])
def test_a_bad_row_does_not_spill_into_its_neighbour(indices):
    good = fl.SparseTensor([[1]], [5], [2])
    bad = fl.SparseTensor(np.array(indices), np.array([1, 2]), np.array([2]))
    program = program_of(tf.sparse.to_dense, fl.SparseTensorSpec([None], np.int64))
    with pytest.raises(tf.errors.InvalidArgumentError):
        program.run_block(3, [sparse_block([good, bad, good])])


def test_every_elementwise_op_takes_ragged_tensors():
    from feedline.tf.core.api import _OVERRIDES

    tf.load_all_ops()
    assert [op for op in ELEMENTWISE if (op, tf.RaggedTensor) not in _OVERRIDES] == []


def test_a_ragged_tensor_as_python_values():
    x = tf.ragged.constant(LISTS)
    assert x.to_list() == [row.numpy().tolist() for row in x] == LISTS
    assert [row.tolist() for row in x.numpy()] == LISTS
    assert x[:1].numpy().shape == (1, 2)
    assert repr(x) == "<tf.RaggedTensor [[1, 2], [], [3]]>"
    assert (x.shape, x.uniform_row_length) == ([3, None], None)
    with pytest.raises(TypeError):
        bool(x)


def test_a_gather_never_reads_from_the_next_row():
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 0 is out of range"):
        tf.gather(tf.ragged.constant(LISTS), [[0], [0], [0]], batch_dims=1)


def test_boolean_mask_takes_only_a_mask_of_rows():
    x = tf.ragged.constant(LISTS)
    assert tf.boolean_mask(x, [True, False, True]).to_list() == [[1, 2], [3]]
    with pytest.raises(NotImplementedError, match="mask"):
        tf.boolean_mask(x, x > 1)


def test_a_program_on_ragged_tensors_can_be_pickled():
    def function(x):
        return tf.reduce_sum(tf.concat([x[:, :1], x + x[::-1, :][::-1]], 1), 1)

    program = program_of(function, fl.RaggedTensorSpec([None, None], np.int64))
    (found,) = pickle.loads(pickle.dumps(program)).run([fl.RaggedTensor.constant(LISTS)])
    assert found.tolist() == [7, 0, 9]
