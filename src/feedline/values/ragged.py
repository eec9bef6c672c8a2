"""Arrays whose rows differ in length."""

from typing import Any

from numpy.typing import NDArray


class RaggedTensor:
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`; `values` may itself be ragged."""

    __slots__ = ("row_splits", "uniform_row_length", "values")

    def __init__(
        self,
        values: "NDArray[Any] | RaggedTensor",
        row_splits: NDArray[Any],
        uniform_row_length: int | None = None,
    ) -> None:
        self.values = values
        self.row_splits = row_splits
        self.uniform_row_length = uniform_row_length
