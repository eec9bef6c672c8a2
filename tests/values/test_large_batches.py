import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feedline.values.batching import stack
from feedline.values.memory import recycled_empty

ROWS = np.random.default_rng(0).integers(0, 256, (5, 300, 301, 3))
FORMS = {
    "bytes": lambda row: row.astype(np.uint8),
    "floats": lambda row: row.astype(np.float32),
    "big-endian": lambda row: row.astype(">i4"),
    "flipped": lambda row: row[:, ::-1],
    "transposed": lambda row: row.T,
    "booleans": lambda row: row > 9,
    "dates": lambda row: row.astype("M8[s]"),
    "objects": lambda row: row[:100].astype(object),
}


@pytest.mark.parametrize("form", FORMS)
def test_large_rows_stack_as_in_numpy(form):
    rows = [FORMS[form](row) for row in ROWS]
    batch = stack(rows)
    assert batch.dtype == rows[0].dtype
    assert batch.flags.writeable
    assert batch.flags.c_contiguous
    assert_array_equal(batch, np.array(rows))


def test_a_batch_is_overwritten_only_once_no_view_of_it_is_left():
    first = stack(list(ROWS))
    address, corner = first.ctypes.data, first[0, :2]
    del first
    second = stack(list(ROWS + 1))
    assert_array_equal(corner, ROWS[0, :2])
    del corner
    assert stack(list(second)).ctypes.data == address


def test_an_array_too_large_for_memory_is_a_memory_error():
    with pytest.raises(MemoryError):
        recycled_empty((1 << 30, 1 << 30), np.dtype(np.uint8))
