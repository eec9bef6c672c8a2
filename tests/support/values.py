"""Comparing elements exactly, and making them up for property tests."""

import numpy as np
from hypothesis import strategies as st

from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor


def assert_same(found, expected):
    """Same containers, leaf types, dtypes, shapes and values."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, tuple | list):
        for mine, theirs in zip(found, expected, strict=True):
            assert_same(mine, theirs)
    elif isinstance(expected, RaggedTensor):
        assert_same((found.values, found.row_splits), (expected.values, expected.row_splits))
    elif isinstance(expected, SparseTensor):
        assert_same(found.__reduce__()[1], expected.__reduce__()[1])
    elif isinstance(expected, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.hasobject:
            assert_same(found.tolist(), expected.tolist())
        else:
            assert found.tobytes() == expected.tobytes()
    else:
        assert found == expected


def random_array(rng, shape, dtype):
    """An array of `shape`, whose sizes of None are drawn from 0 to 3."""
    numbers = rng.integers(0, 4, [rng.integers(4) if size is None else size for size in shape])
    if dtype is bytes:
        return np.array([b"", b"a\0", b"\xff", b"word"], object)[numbers.ravel()].reshape(
            numbers.shape
        )
    return numbers.astype(dtype)


def random_leaf(rng, kind, shape, dtype):
    """A dense leaf of `shape`, or a ragged or sparse one with a dimension before those."""
    if kind == "dense":
        return random_array(rng, shape, dtype)[()]
    if kind == "sparse":
        return SparseTensor.from_dense(random_array(rng, (None, *shape), dtype))
    lengths = rng.integers(0, 4, rng.integers(4))
    return RaggedTensor.from_row_lengths(random_array(rng, (lengths.sum(), *shape), dtype), lengths)


rngs = st.integers(0, 2**32).map(np.random.default_rng)
dtypes = st.sampled_from([np.int64, np.float32, np.uint8, np.bool_, bytes])
kinds = st.sampled_from(["dense", "ragged", "sparse"])
fixed_shapes = st.lists(st.integers(0, 3), max_size=2).map(tuple)
loose_shapes = st.lists(st.sampled_from([None, None, 1, 2]), max_size=3).map(tuple)
