"""The rows and fields of CSV text."""

from typing import Any

from numpy.typing import NDArray

def split_rows(
    data: bytes | memoryview,
    delimiter: int,
    quotes: bool,
    is_last: bool,
    skip_empty: bool,
    max_rows: int,
    /,
) -> tuple[list[bytes], bytes, bytes, list[int]]:
    """The whole rows, their bounds, their lines, and which of them have broken quotes.

    Bounds and lines are int64 from 0, with one more for what follows the last row.
    """

def split_cells(row: bytes, delimiter: int, quotes: bool, /) -> list[bytes]:
    """The cells of one row, with their quotes."""

def split_columns(
    rows: tuple[bytes, ...], delimiter: int, quotes: bool, width: int, /
) -> list[tuple[bytes, bytes, bytes]] | int:
    """For each column, its cells' int64 bounds, their text, and a flag for each that was quoted.

    If a row has another number of cells, the place of that row.
    """

def cell_shapes(text: Any, bounds: NDArray[Any], /) -> tuple[dict[bytes, int], bytes]:
    """The first cell of each shape, and the int64 places of numbers that float64 may change.

    Cells of one shape differ only in their digits, and agree in having a leading zero and in
    fitting int64. Empty cells have none.
    """

class Parser:
    """A column is (field, type, default). The types are int32, int64, float32, float64, text."""

    def __init__(
        self,
        columns: list[tuple[int, int, bytes | None]],
        delimiter: int,
        quotes: bool,
        missing: bytes,
        width: int,
        ignores_rest: bool,
        /,
    ) -> None: ...
    def parse(
        self, records: tuple[bytes, ...], matrices: list[NDArray[Any] | None], /
    ) -> tuple[str, int, int, bytes] | None:
        """Fills a matrix of columns by records for each type in use.

        Without a matrix for text, it appends a `Texts` for each such column to `matrices`.
        For a bad record it returns the reason, the record, the field and the field's text.
        """
