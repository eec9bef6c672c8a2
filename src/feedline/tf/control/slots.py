"""The contents of a `TensorArray`: a list that never changes, yet is cheap to write to."""

from typing import Any


class Slots:
    """Each write gives a new version, and all earlier ones stay as they were.

    A chain of versions shares one table, in which each value bears the number of the version that
    wrote it. Only the first write to a version extends its chain; another starts from a copy.
    """

    __slots__ = ("_right_to_extend", "_table", "_version", "size")

    def __init__(self, size: int, values: dict[int, Any] | None = None) -> None:
        self.size, self._version = size, 0
        self._table: dict[int, Any] = {i: (0, value, None) for i, value in (values or {}).items()}
        self._right_to_extend = [True] if values else []

    def get(self, index: int) -> Any:
        """The value there, or None."""
        entry = self._table.get(index)
        while entry is not None and entry[0] > self._version:
            entry = entry[2]
        return entry and entry[1]

    def values(self) -> dict[int, Any]:
        found = ((index, self.get(index)) for index in self._table.copy())
        return {index: value for index, value in found if value is not None}

    def written(self, index: int, value: Any) -> "Slots":
        size = max(self.size, index + 1)
        # Copying now and then also frees the values that were overwritten.
        if self._version > 2 * len(self._table) or not self._claim():
            return Slots(size, {**self.values(), index: value})
        later = object.__new__(Slots)
        later.size, later._version, later._table = size, self._version + 1, self._table
        later._right_to_extend = [True]
        self._table[index] = later._version, value, self._table.get(index)
        return later

    def _claim(self) -> bool:
        """True once, even among threads."""
        try:
            return self._right_to_extend.pop()
        except IndexError:
            return False

    def __reduce__(self) -> tuple[Any, ...]:
        return Slots, (self.size, self.values())
