import numpy as np
import pytest

import feedline as fl

DEEP = [[[1, 2], [3]], [], [[], [4]]]


def test_merge_dims():
    value = fl.RaggedTensor.constant(DEEP)
    assert value.merge_dims(0, 1).to_list() == [[1, 2], [3], [], [4]]
    assert value.merge_dims(1, -1).to_list() == [[1, 2, 3], [], [4]]
    assert value.merge_dims(0, 2).tolist() == [1, 2, 3, 4]
    assert fl.RaggedTensor.from_tensor(np.ones((2, 3, 4))).merge_dims(1, 2).shape == (2, 12)
    with pytest.raises(ValueError, match="comes after"):
        value.merge_dims(2, 1)


def test_to_sparse_and_back():
    deep = fl.RaggedTensor.constant(DEEP)
    assert deep.to_sparse().to_dense().tolist() == deep.to_tensor().tolist()
    assert fl.RaggedTensor.from_sparse(deep.values.to_sparse()).to_list() == deep.values.to_list()
    with pytest.raises(ValueError, match="no gaps"):
        fl.RaggedTensor.from_sparse(fl.SparseTensor([[0, 1]], [5], [1, 2]))


def test_with_row_splits_dtype():
    value = fl.RaggedTensor.constant(DEEP).with_row_splits_dtype(np.int32)
    assert [splits.dtype for splits in value.nested_row_splits] == [np.int32, np.int32]
    with pytest.raises(ValueError, match="int32 or int64"):
        value.with_row_splits_dtype(np.int8)


def test_places_in_the_dense_array():
    assert fl.SparseTensor([[1, 0], [0, 2]], [5, 6], [2, 3]).places().tolist() == [3, 2]
    with pytest.raises(ValueError, match="too many places"):
        fl.SparseTensor([[1, 0]], [5], [2**40, 2**40]).places()
