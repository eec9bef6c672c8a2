import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.portable import portable_kernels
from support.tables import contents, keys_of

from feedline.tables import SGD, Adam, EmbeddingTable

KEY_DTYPES = pytest.mark.parametrize("key_dtype", [np.int64, bytes])
GOLDEN_RATIO = 0x9E3779B97F4A7C15


def mix(x):
    x %= 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def documented_row(seed, key, dim, scale):
    state = mix(mix(seed + GOLDEN_RATIO) ^ (len(key) if isinstance(key, bytes) else key % 2**64))
    for at in range(0, len(key) if isinstance(key, bytes) else 0, 8):
        state = mix(state ^ int.from_bytes(key[at : at + 8], "little"))
    words = [mix(state + (j // 2 + 1) * GOLDEN_RATIO) >> (8 if j % 2 else 40) for j in range(dim)]
    return np.float32([word % 2**24 / 2**23 - 1 for word in words]) * np.float32(scale)


@pytest.mark.parametrize("dim", [5, 67])
@given(st.integers(0, 2**64 - 1), st.integers(-(2**63), 2**63 - 1) | st.binary(max_size=20))
def test_a_new_row_is_the_documented_function_of_seed_and_key(dim, seed, key):
    for portable in False, True:
        table = EmbeddingTable(dim, seed=seed, key_dtype=type(key), init_scale=0.3)
        with portable_kernels(portable):
            np.testing.assert_array_equal(table.lookup(key), documented_row(seed, key, dim, 0.3))


def test_new_rows_are_uniform_and_differ_by_seed():
    first, second = (EmbeddingTable(8, seed=seed).lookup(np.arange(20_000)) for seed in (1, 2))
    assert -0.05 <= first.min() < -0.0499 < 0.0499 < first.max() < 0.05
    correlations = np.corrcoef(np.hstack([first, second]).T) - np.eye(16)
    assert np.abs(correlations).max() < 0.03


def test_no_key_is_reserved_and_any_shape_goes():
    ids = np.array([[0, -1, 2**63 - 1], [-(2**63), 1, 0]])
    table = EmbeddingTable(4)
    rows = table.lookup(ids)
    assert (rows.shape, rows.dtype, len(table)) == ((2, 3, 4), np.float32, 5)
    assert len(np.unique(rows.reshape(-1, 4), axis=0)) == 5
    np.testing.assert_array_equal(table.lookup(ids.T[::-1]), rows.transpose(1, 0, 2)[::-1])
    np.testing.assert_array_equal(table.lookup(np.uint8(1)), rows[1, 1])
    assert table.lookup([]).shape == (0, 4)


def test_a_read_only_lookup_changes_nothing():
    table = EmbeddingTable(3)
    known = table.lookup(1)
    before = contents(table)
    np.testing.assert_array_equal(table.lookup([1, 2], insert=False), [known, [0, 0, 0]])
    assert (contents(table), table.clock) == (before, 1)
    assert table.contains([1, 2]).tolist() == [True, False]
    assert (1 in table, 2 in table) == (True, False)


def test_large_results_keep_their_values_and_show_nothing_of_earlier_ones():
    table = EmbeddingTable(64)
    kept = table.lookup(np.arange(5000))[10:20]
    for count in 5000, 4999, 5100:
        assert table.lookup(np.arange(count) + 5000).shape == (count, 64)
        assert not table.lookup(-1 - np.arange(count), insert=False).any()
    np.testing.assert_array_equal(kept, table.lookup(np.arange(10, 20)))


def test_strings_are_compared_whole():
    keys = [b"", b"\0", b"\0\0", b"a", b"a\0", b"\xff", "é".encode(), b"x" * 9999, b"x" * 10_000]
    table = EmbeddingTable(2, key_dtype=bytes)
    rows = table.lookup(keys)
    assert table.export().keys.tolist() == sorted(keys)
    np.testing.assert_array_equal(table.lookup(np.array([["é", "a"]])), [rows[[6, 3]]])
    assert len(table) == len(keys)


@KEY_DTYPES
def test_keys_whose_hashes_collide_keep_their_own_rows(key_dtype):
    # This many keys share a 32-bit hash about 18 times.
    numbers = np.arange(400_000)
    keys = keys_of(numbers.tolist(), key_dtype)
    table = EmbeddingTable(1, key_dtype=key_dtype)
    table.assign(keys, numbers[:, None])
    assert table.remove(keys[::2]) == len(table) == 200_000
    np.testing.assert_array_equal(table.lookup(keys, insert=False)[:, 0], numbers * (numbers % 2))


def test_rows_in_several_segments():
    table = EmbeddingTable(2**19, init_scale=0)
    table.assign(np.arange(20), np.arange(20)[:, None].repeat(2**19, 1))
    assert table.lookup([19, 3, 16])[:, -1].tolist() == [19, 3, 16]


@settings(max_examples=40)
@given(
    st.sampled_from([np.int64, bytes]),
    st.lists(st.tuples(st.booleans(), st.integers(0, 900), st.integers(0, 400)), max_size=12),
)
def test_agrees_with_a_dict(key_dtype, operations):
    table, model = EmbeddingTable(1, key_dtype=key_dtype), {}
    for step, (adding, start, count) in enumerate(operations):
        keys = keys_of(range(start, start + count), key_dtype)
        if adding:
            table.assign(keys, np.full((count, 1), step))
            model |= dict.fromkeys(keys.tolist(), step)
        else:
            assert table.remove(keys) == sum(model.pop(k, None) is not None for k in keys.tolist())
        assert table.contains(list(model)).all()
    exported = table.export()
    assert dict(zip(exported.keys.tolist(), exported.rows[:, 0], strict=True)) == model


@pytest.mark.parametrize(
    ("key_dtype", "ids", "message"),
    [
        (np.int64, [1.5], "integers"),
        (np.int64, [True], "integers"),
        (np.int64, [2**64], "fit int64"),
        (np.int64, [-1, 2**63], "fit int64"),
        (np.int64, np.array([2**63], np.uint64), "fit int64"),
        (np.int64, [b"a"], "key_dtype=bytes"),
        (bytes, [b"a", 1], "not int"),
        (bytes, [[b"a"], [b"a", b"b"]], "not list"),
    ],
)
def test_ids_that_could_be_confused_are_refused(key_dtype, ids, message):
    table = EmbeddingTable(2, key_dtype=key_dtype)
    with pytest.raises((TypeError, ValueError), match=message):
        table.lookup(ids)
    assert (len(table), table.clock) == (0, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"dim": 0},
        {"seed": -1},
        {"seed": None},
        {"key_dtype": np.float32},
        {"init_scale": float("nan")},
        {"optimizer": "adam"},
        {"optimizer": Adam},
        {"admission": 3},
    ],
)
def test_bad_settings_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        EmbeddingTable(**({"dim": 2} | options))


@KEY_DTYPES
def test_threads_lose_no_count_and_no_update(key_dtype):
    table = EmbeddingTable(4, key_dtype=key_dtype, init_scale=0, optimizer=SGD(1))
    keys = keys_of(range(5000), key_dtype)

    def work(worker):
        own = keys_of(range(10**6 * (worker + 1), 10**6 * (worker + 1) + 300), key_dtype)
        for part in np.split(np.random.default_rng(worker).permutation(keys), 10):
            assert (np.ptp(table.lookup(part), axis=1) == 0).all()
            table.apply_gradients(part, np.full((len(part), 4), -1))
            assert not table.lookup(own).any()
            assert table.remove(own) == 300

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    exported = table.export()
    assert len(table) == 5000
    assert (exported.rows == 4).all()
    assert (exported.counts == 4).all()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda table: pickle.loads(pickle.dumps(table))])
def test_copies_are_independent(clone):
    table = EmbeddingTable(2, optimizer=Adam())
    table.lookup([1, 2])
    other = clone(table)
    assert contents(other) == contents(table)
    other.lookup(3)
    assert len(table) == 2
