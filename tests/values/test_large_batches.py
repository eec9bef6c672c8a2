import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feedline.values.batching import stack
from feedline.values.memory import recycled_empty, recycling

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


def test_numpy_works_as_usual_on_recycled_memory():
    def work():
        grown = np.fromiter((number for number in range(99_999)), np.int64)
        shrunk = grown.copy()
        shrunk.resize(5, refcheck=False)
        with pytest.raises(MemoryError):
            np.empty(1 << 60, np.uint8)
        return grown, shrunk, np.zeros(99_999), np.empty(0)

    grown, shrunk, zeros, empty = recycling(work)
    assert grown.tolist() == [*range(99_999)]
    assert (shrunk.tolist(), zeros.any(), empty.size) == ([*range(5)], False, 0)


def test_a_functions_large_arrays_are_recycled():
    def place_of_new_array(size):
        return np.empty(size, np.uint8).ctypes.data

    assert len({recycling(place_of_new_array, (40 << 20) - less) for less in (100, 999, 5000)}) == 1
