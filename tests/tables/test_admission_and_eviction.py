import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import keys_of

from feedline.tables import BloomAdmission, CountAdmission, EmbeddingTable

ADMISSIONS = pytest.mark.parametrize("admission", [CountAdmission(3), BloomAdmission(3, 1000)])


@ADMISSIONS
@pytest.mark.parametrize("key_dtype", [np.int64, bytes])
def test_a_key_gets_its_row_with_the_batch_that_reaches_the_count(admission, key_dtype):
    table = EmbeddingTable(2, key_dtype=key_dtype, admission=admission)
    ids = keys_of([1, 2, 1], key_dtype)
    assert not table.lookup(ids).any()
    table.lookup(ids, insert=False)
    table.apply_gradients(ids, np.ones((3, 2)))
    assert len(table) == 0
    row = EmbeddingTable(2, key_dtype=key_dtype).lookup(ids[0])
    np.testing.assert_array_equal(table.lookup(ids), [row, [0, 0], row])
    table.lookup(keys_of([2] + [3] * 300, key_dtype))
    exported = table.export()
    counts = dict(zip(exported.keys.tolist(), exported.counts, strict=True))
    assert [counts[key] for key in keys_of([1, 2, 3], key_dtype).tolist()] == [4, 3, 300]


def test_a_full_bloom_filter_is_never_late_and_seldom_early():
    table = EmbeddingTable(1, admission=BloomAdmission(2, capacity=200_000))
    parts = np.split(np.arange(200_000), 20)
    for part in parts:
        table.lookup(part)
    assert 0 < len(table) < 2000
    assert table.contains(parts[-1]).mean() < 0.02
    table.lookup(np.arange(200_000))
    assert len(table) == 200_000


def test_exact_counts_are_forgotten_by_removal_and_by_age():
    table = EmbeddingTable(1, admission=CountAdmission(2))
    table.lookup([1])
    table.lookup([2, 3, 4, 4])
    assert table.remove([2, 4]) == 1
    assert table.evict(max_age=0).size == 0
    table.lookup([1, 2, 3, 4])
    assert table.export().keys.tolist() == [3]


@ADMISSIONS
def test_assign_passes_admission(admission):
    table = EmbeddingTable(1, admission=admission)
    table.assign([5, 5], [[1], [2]])
    assert table.lookup([5]).tolist() == [[2]]


@settings(max_examples=150)
@given(
    key_dtype=st.sampled_from([np.int64, bytes]),
    batches=st.lists(st.lists(st.integers(-6, 9), max_size=8), max_size=6),
    max_age=st.none() | st.integers(0, 5),
    min_count=st.none() | st.integers(0, 3),
    max_size=st.integers(0, 12),
    by=st.sampled_from(["age", "count"]),
)
def test_eviction_agrees_with_sorting(key_dtype, batches, max_age, min_count, max_size, by):
    table, usage = EmbeddingTable(1, key_dtype=key_dtype), {}
    for clock, numbers in enumerate(batches, 1):
        table.lookup(keys_of(numbers, key_dtype))
        for key in keys_of(numbers, key_dtype).tolist():
            usage[key] = clock, usage.get(key, (0, 0))[1] + 1
    kept = [
        key
        for key, (clock, count) in usage.items()
        if (max_age is None or len(batches) - clock <= max_age) and count >= (min_count or 0)
    ]
    kept.sort(key=lambda key: (usage[key][:: 1 if by == "age" else -1], key), reverse=True)
    evicted = table.evict(max_age=max_age, min_count=min_count, max_size=max_size, by=by)
    assert evicted.tolist() == sorted(usage.keys() - kept[:max_size])
    assert table.export().keys.tolist() == sorted(kept[:max_size])


@pytest.mark.parametrize(
    "options", [{}, {"max_age": 0, "max_size": -1}, {"max_size": 0, "by": "size"}, {"max_age": 0.5}]
)
def test_bad_limits_evict_nothing(options):
    table = EmbeddingTable(1)
    table.lookup(1)
    table.lookup(2)
    with pytest.raises((TypeError, ValueError), match=r"max_|by"):
        table.evict(**options)
    assert len(table) == 2
