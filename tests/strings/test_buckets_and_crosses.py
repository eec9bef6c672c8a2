import bisect
import itertools
import random

import numpy as np
import pytest

import feedline as fl
from feedline import strings


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "float64"])
@pytest.mark.parametrize("size", [0, 7, 2000])
@pytest.mark.parametrize("edge_count", [0, 5, 300])
def test_a_bucket_counts_the_boundaries_up_to_a_value(dtype, size, edge_count):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 20, (size, 2)).astype(dtype)
    edges = sorted(rng.integers(0, 20, edge_count).tolist())
    found = fl.bucketize(values, edges)
    assert found.dtype == np.int32
    assert found.tolist() == [[bisect.bisect(edges, n) for n in row] for row in values.tolist()]


@pytest.mark.parametrize("repeats", [1, 1000])
def test_nan_is_in_the_last_bucket(repeats):
    values = [np.nan, -np.inf, np.inf] * repeats
    assert fl.bucketize(values, [0, 1]).tolist() == [2, 0, 2] * repeats


def test_buckets_keep_the_form_of_their_input():
    assert fl.bucketize(3, [1, 5]) == 1
    assert fl.bucketize(fl.RaggedTensor.constant([[0, 9], []]), [1]).to_list() == [[0, 1], []]
    assert fl.bucketize(fl.SparseTensor.from_dense([0, 9]), [1]).values.tolist() == [1]


@pytest.mark.parametrize("edges", [[2, 1], [np.nan], [[1]]])
def test_bad_boundaries(edges):
    with pytest.raises(ValueError, match="sorted list"):
        fl.bucketize([1], edges)


def test_a_cross_has_every_choice_of_each_row():
    rng = random.Random(0)
    words = [rng.choices([b"", b"a", b"\0", b"\xff"], k=rng.randrange(4)) for _ in range(20)]
    numbers = np.random.default_rng(0).integers(-2, 3, (20, 2))
    inputs = [numbers, fl.RaggedTensor.constant(words), fl.SparseTensor.from_dense(numbers)]
    expected = [
        [b"%d|%s|%d" % choice for choice in itertools.product(row, texts, filter(None, row))]
        for row, texts in zip(numbers.tolist(), words, strict=True)
    ]
    crossed, hashed = strings.cross(inputs, "|"), strings.cross_hashed(inputs)
    assert crossed.to_list() == expected
    assert hashed.row_lengths().tolist() == list(map(len, expected))
    pairs = set(zip(crossed.values, hashed.values, strict=True))
    assert len(pairs) == len(set(crossed.values)) == len(set(hashed.values))


@pytest.mark.parametrize("cross", [strings.cross, strings.cross_hashed])
def test_a_cross_refuses_mistakes(cross):
    with pytest.raises(ValueError, match="differ in their rows"):
        cross([[["a"]], [["a"], ["b"]]])
    with pytest.raises(ValueError, match="two dimensions"):
        cross([["a"]])
    with pytest.raises(TypeError, match="one or more"):
        cross([])
    with pytest.raises(TypeError, match="not float"):
        cross([[[0.5]]])
