"""NumPy 1 wraps them around, and NumPy 2 refuses them. feedline refuses them with both."""

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset

ROWS = np.zeros((2, 3), np.uint8)


@pytest.mark.parametrize(
    "use",
    [
        lambda: list(Dataset.from_tensor_slices(ROWS).pack(4, pad_value=-1)),
        lambda: list(Dataset.from_tensor_slices(ROWS).padded_batch(2, [4], 300)),
        lambda: list(Dataset.counter(254, 1, np.uint8).take(3)),
        lambda: fl.image.rotate(ROWS[..., None], 1.0, fill_value=300),
        lambda: fl.strings.to_number("300", np.uint8),
    ],
)
def test_they_are_refused(use):
    with pytest.raises((OverflowError, ValueError, fl.SpecError)):
        use()
