import numpy as np
import pytest

from feedline.tables import SGD, EmbeddingTable
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

IDS = RaggedTensor.constant([[5, 7, 5], [], [9], [7, 8]])
WEIGHTS = IDS.with_values([1.0, 2.0, 0.5, 3.0, 0.0, 0.0])


def shuffled_sparse(ragged):
    order = [4, 0, 3, 2, 5, 1]
    indices = np.array([[0, 0], [0, 1], [0, 2], [2, 0], [3, 0], [3, 1]])
    return SparseTensor(indices[order], ragged.values[order], np.array([4, 3]))


def pooling_matrix(combiner, weighted):
    matrix = np.zeros((4, 6))
    matrix[IDS.value_rowids(), np.arange(6)] = WEIGHTS.values if weighted else 1
    divisors = {"sum": np.ones(4), "mean": matrix.sum(1), "sqrtn": np.linalg.norm(matrix, axis=1)}
    return matrix / np.where(divisors[combiner], divisors[combiner], 1)[:, None]


@pytest.mark.parametrize("form", [lambda ragged: ragged, shuffled_sparse])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_pooling_and_its_gradient(combiner, weighted, form):
    table, plain = (EmbeddingTable(3, optimizer=SGD(1)) for _ in range(2))
    matrix, weights = pooling_matrix(combiner, weighted), form(WEIGHTS) if weighted else None
    pooled = table.lookup_pooled(form(IDS), combiner, weights)
    np.testing.assert_allclose(pooled, matrix @ plain.lookup(IDS.values), atol=1e-7)
    gradients = np.arange(12.0).reshape(4, 3)
    table.apply_pooled_gradients(form(IDS), gradients, combiner, weights)
    plain.apply_gradients(IDS.values, matrix.T @ gradients)
    np.testing.assert_allclose(table.export().rows, plain.export().rows, rtol=1e-6)


def test_dense_and_nested_ids_pool_along_the_last_axis():
    table = EmbeddingTable(2, key_dtype=bytes)
    a, b = table.lookup(["a", "b"])
    np.testing.assert_array_equal(table.lookup_pooled([[["a", "b"]]], "sum"), [[a + b]])
    nested = table.lookup_pooled(RaggedTensor.constant([[["a", "b"], []], [["b"]]]), "sum")
    assert nested.row_splits.tolist() == [0, 2, 3]
    np.testing.assert_array_equal(nested.values, [a + b, [0, 0], b])
    cube = table.lookup_pooled(SparseTensor([[1, 0, 5], [0, 2, 1]], ["a", "b"], [2, 3, 9]))
    np.testing.assert_array_equal(cube[[1, 0, 1], [0, 2, 2]], [a, b, [0, 0]])


def test_a_ragged_lookup_is_ragged():
    table = EmbeddingTable(2, optimizer=SGD(1))
    rows = table.lookup(IDS)
    assert rows.shape == (4, None, 2)
    table.apply_gradients(IDS, rows)
    assert not table.lookup(9).any()


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_bags_with_no_ids(combiner):
    table = EmbeddingTable(2)
    for ids in (np.empty((3, 0)), SparseTensor([], [], [3, 0]), RaggedTensor([], [0, 0, 0, 0])):
        assert table.lookup_pooled(ids, combiner).tolist() == [[0, 0]] * 3
    assert not table.lookup_pooled(IDS, combiner, insert=False).any()
    assert len(table) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IDS, "max"), "combiner"),
        ((IDS, "sum", [1.0]), "6 ids but 1 weights"),
        (([[1, 2, 3], [4, 5, 6]], "sum", np.ones((3, 2))), r"shape \(2, 3\)"),
        ((IDS, "sum", RaggedTensor(np.ones(6), [0, 6])), "row splits"),
        ((IDS, "sum", shuffled_sparse(WEIGHTS)), "indices"),
        ((RaggedTensor([1, 2], [0, 3, 2]),), "row splits"),
        ((SparseTensor(np.array([[4, 0]]), np.array([1]), np.array([4, 1])),), "outside"),
        ((SparseTensor([[0, 0]], [1], [2**50, 1]),), "max_padded_bytes"),
        ((5,), "one dimension"),
    ],
)
def test_bad_bags_are_refused_before_anything_is_inserted(arguments, message):
    table = EmbeddingTable(2)
    with pytest.raises(ValueError, match=message):
        table.lookup_pooled(*arguments)
    assert len(table) == 0
