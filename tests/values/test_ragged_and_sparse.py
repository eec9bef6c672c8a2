import pickle

import numpy as np
import pytest
from support.values import assert_same

from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

ROWS = [[1, 2], [], [3]]


@pytest.mark.parametrize(
    "ragged",
    [
        RaggedTensor([1, 2, 3], [0, 2, 2, 3]),
        RaggedTensor.from_row_splits([1, 2, 3], [0, 2, 2, 3]),
        RaggedTensor.from_row_lengths([1, 2, 3], [2, 0, 1]),
        RaggedTensor.from_row_starts([1, 2, 3], [0, 2, 2]),
        RaggedTensor.from_row_limits([1, 2, 3], [2, 2, 3]),
        RaggedTensor.from_value_rowids([1, 2, 3], [0, 0, 2]),
        RaggedTensor.from_nested_row_lengths([1, 2, 3], [[2, 0, 1]]),
        RaggedTensor.from_tensor([[1, 2], [0, 0], [3, 0]], padding=0),
        RaggedTensor.from_tensor([[1, 2], [9, 9], [3, 9]], lengths=[5, -1, 1]),
        RaggedTensor.constant(ROWS),
    ],
)
def test_factories(ragged):
    assert ragged.to_list() == [row.tolist() for row in ragged] == ROWS
    assert (ragged.shape, ragged.dtype, ragged.row_splits.dtype) == ((3, None), np.int64, np.int64)
    assert repr(ragged) == "<RaggedTensor [[1, 2], [], [3]]>"
    assert_same(pickle.loads(pickle.dumps(ragged)), ragged)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RaggedTensor.from_row_splits([1], []), "start at 0"),
        (lambda: RaggedTensor.from_row_splits([1], [0, 2]), "hold 2 values"),
        (lambda: RaggedTensor.from_row_splits([1], [0.0, 1.0]), "integers"),
        (lambda: RaggedTensor.from_row_splits(1, [0, 1]), "one dimension"),
        (lambda: RaggedTensor.from_row_lengths([1], [2, -1]), "negative"),
        (lambda: RaggedTensor.from_value_rowids([1, 2], [1, 0]), "sorted"),
        (lambda: RaggedTensor.from_value_rowids([1], [3], nrows=2), "needs 4"),
        (lambda: RaggedTensor.from_value_rowids([1], [2**40]), "max_padded_bytes"),
        (lambda: RaggedTensor.from_uniform_row_length([1, 2, 3], 2), "do not make"),
        (lambda: RaggedTensor.constant([[1], 2]), "equally deep"),
        (lambda: RaggedTensor.constant(ROWS).with_values([1]), "3 values"),
        (lambda: RaggedTensor.constant(ROWS)[:, 0], "sliced but not indexed"),
        (lambda: RaggedTensor.constant(ROWS)[3], "out of range"),
        (lambda: RaggedTensor.constant(ROWS).to_tensor(shape=[2**40, 1]), "max_padded_bytes"),
        (lambda: np.asarray(RaggedTensor.constant(ROWS)), "to_tensor"),
        (lambda: SparseTensor([[2]], [1], [2]), "outside"),
        (lambda: SparseTensor([[0]], [1, 2], [2]), "need shapes"),
        (lambda: SparseTensor([[0], [0]], [1, 2], [2]).to_dense(), "repeated"),
        (lambda: SparseTensor([], [], [2**30, 2**30]).to_dense(), "max_padded_bytes"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        make()


def test_rows_by_index_and_mask():
    ragged = RaggedTensor.constant(ROWS)
    assert ragged[[2, 0, -1]].to_list() == [[3], [1, 2], [3]]
    assert ragged[ragged.row_lengths() > 0].to_list() == [[1, 2], [3]]
    assert np.asarray(ragged[[0, 0]]).tolist() == [[1, 2], [1, 2]]


def test_strings_pad_with_empty_strings():
    ragged = RaggedTensor.constant([["a\0"], []])
    assert ragged.to_tensor().tolist() == [[b"a\0"], [b""]]
    assert RaggedTensor.from_tensor(ragged.to_tensor("-"), padding="-").to_list() == [[b"a\0"], []]
    sparse = SparseTensor([[1]], ["a"], [2])
    assert (sparse.to_dense().tolist(), sparse.to_dense("?")[0]) == ([b"", b"a"], b"?")
    assert_same(SparseTensor.from_dense(sparse.to_dense()), sparse)
    assert_same(pickle.loads(pickle.dumps(sparse)), sparse)


def test_to_tensor_pads_and_cuts_each_dimension():
    ragged = RaggedTensor.constant([[[1, 2], [3, 4]], [[5, 6]]], ragged_rank=1)
    assert ragged.to_tensor(-1, [None, 1, 3]).tolist() == [[[1, 2, -1]], [[5, 6, -1]]]
    assert ragged.to_tensor(shape=[1, None, 1]).tolist() == [[[1], [3]]]
