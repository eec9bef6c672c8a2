import numpy as np
import pytest
from support.tables import contents

from feedline.tables import FTRL, SGD, Adagrad, Adam, EmbeddingTable


def sgd(weight, gradient, slots, step):
    return weight - 0.1 * gradient


def adagrad(weight, gradient, slots, step):
    slots[0] += gradient**2
    return weight - 0.1 * gradient / (np.sqrt(slots[0] + 0.2) + 1e-3)


def adam(weight, gradient, slots, step):
    slots[0] = 0.8 * slots[0] + 0.2 * gradient
    slots[1] = 0.9 * slots[1] + 0.1 * gradient**2
    rate = 0.1 * np.sqrt(1 - 0.9**step) / (1 - 0.8**step)
    return weight - rate * slots[0] / (np.sqrt(slots[1]) + 1e-3)


def ftrl(weight, gradient, slots, step):
    before = np.sqrt(slots[0] + 0.2)
    slots[0] += gradient**2
    after = np.sqrt(slots[0] + 0.2)
    slots[1] += gradient - (after - before) / 0.1 * weight
    shrunk = (np.sign(slots[1]) * 0.5 - slots[1]) / ((0.4 + after) / 0.1 + 2 * 0.3)
    return np.where(np.abs(slots[1]) > 0.5, shrunk, 0)


CASES = [
    (SGD(0.1), sgd),
    (Adagrad(0.1, 0.2, 1e-3), adagrad),
    (Adam(0.1, 0.8, 0.9, 1e-3), adam),
    (FTRL(0.1, 0.2, l1=0.5, l2=0.3, beta=0.4), ftrl),
]
OPTIMIZERS = pytest.mark.parametrize("optimizer", [optimizer for optimizer, _ in CASES])


@pytest.mark.parametrize(("optimizer", "rule"), CASES)
def test_matches_the_dense_rule_with_duplicates_summed(optimizer, rule):
    rng = np.random.default_rng(0)
    table = EmbeddingTable(7, optimizer=optimizer)
    weights = table.lookup(np.arange(30)).astype(float)
    slots = np.zeros((30, 2, 7))
    for step in range(1, 20):
        ids, gradients = rng.integers(30, size=(5, 8)), rng.standard_normal((5, 8, 7))
        table.apply_gradients(ids, gradients)
        for key in np.unique(ids):
            weights[key] = rule(weights[key], gradients[ids == key].sum(0), slots[key], step)
    np.testing.assert_allclose(table.export().rows, weights, atol=2e-6)


@OPTIMIZERS
def test_a_reused_row_starts_fresh_and_gets_no_stale_gradient(optimizer):
    table, fresh = (EmbeddingTable(3, optimizer=optimizer) for _ in range(2))
    table.lookup([1])
    table.apply_gradients([1], np.ones((1, 3)))
    assert table.evict(max_size=0).tolist() == [1]
    fresh.lookup([])
    for each in (table, fresh):
        each.lookup([2])
    table.apply_gradients([1], np.ones((1, 3)))
    assert contents(table) == contents(fresh)


def test_the_learning_rate_can_follow_a_schedule():
    table = EmbeddingTable(1, init_scale=0, optimizer=SGD(1))
    table.lookup(0)
    table.learning_rate = np.float32(0.25)
    table.apply_gradients(0, [1.0])
    assert table.lookup(0) == -0.25
    with pytest.raises(ValueError, match="learning_rate"):
        table.learning_rate = -1


def test_gradients_must_have_the_shape_of_the_lookup():
    with pytest.raises(ValueError, match=r"\(2, 3\), not \(3, 2\)"):
        EmbeddingTable(3).apply_gradients([1, 2], np.ones((3, 2)))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (SGD, "learning_rate", np.inf),
        (SGD, "learning_rate", "0.1"),
        (Adam, "beta_1", 1),
        (Adagrad, "epsilon", 0),
        (FTRL, "learning_rate", 0),
        (FTRL, "l1", -1),
    ],
)
def test_bad_constants_are_named(kind, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        kind(**{name: value})


@pytest.mark.parametrize("options", [{"epsilon": 1e-50}, {"learning_rate": 1e39}])
def test_a_setting_that_float32_would_turn_into_nan_rows_is_refused(options):
    with pytest.raises(ValueError, match="must fit float32"):
        Adagrad(**options)
