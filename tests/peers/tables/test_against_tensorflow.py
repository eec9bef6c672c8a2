import numpy as np
import pytest
import tensorflow as tf

from feedline.tables import FTRL, Adam, EmbeddingTable
from feedline.values.ragged import RaggedTensor


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (FTRL(), lambda: tf.keras.optimizers.Ftrl()),
        (
            FTRL(0.1, 0.2, 0.5, 0.3, 0.4),
            lambda: tf.keras.optimizers.Ftrl(0.1, -0.5, 0.2, 0.5, 0.3, beta=0.4),
        ),
        (Adam(0.01), lambda: tf.keras.optimizers.Adam(0.01, epsilon=1e-8)),
    ],
)
def test_optimizers_match_dense_keras_when_every_row_has_a_gradient(ours, theirs):
    rng = np.random.default_rng(0)
    table, optimizer = EmbeddingTable(6, optimizer=ours), theirs()
    variable = tf.Variable(table.lookup(np.arange(10)))
    for _ in range(10):
        gradients = rng.standard_normal((3, 10, 6), np.float32)
        table.apply_gradients([range(10)] * 3, gradients)
        optimizer.apply([tf.constant(gradients.sum(0))], [variable])
    np.testing.assert_allclose(table.export().rows, variable.numpy(), rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_pooling_matches_embedding_lookup_sparse(combiner):
    ids, weights = [[1, 2, 1], [], [0, 3], [4]], [[1.0, 2.0, 0.5], [], [0.0, 0.0], [-3.0]]
    table = EmbeddingTable(3)
    expected = tf.nn.embedding_lookup_sparse(
        table.lookup(np.arange(5)), tf.ragged.constant(ids), tf.ragged.constant(weights), combiner
    )
    pooled = table.lookup_pooled(
        RaggedTensor.constant(ids), combiner, RaggedTensor.constant(weights)
    )
    np.testing.assert_allclose(pooled, expected, atol=1e-7)
