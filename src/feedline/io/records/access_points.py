"""The places in compressed files at which inflating can start: members, frames and blocks.

They are found while a file is read, and a state takes a few of them along to another process.
"""

from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

from feedline.io.files import ByteFile

Point: TypeAlias = tuple[int, int]
"""An offset in the inflated bytes, and the offset in the file from which they come."""

START: Point = (0, 0)
_SPACING_BYTES = 1 << 20


class AccessPoints:
    def __init__(self) -> None:
        self._points = [START]

    def add(self, point: Point) -> None:
        if point[0] >= self._points[-1][0] + _SPACING_BYTES:
            self._points.append(point)

    def restore(self, saved: Iterable[Any]) -> None:
        self._points = sorted({*self._points, *((inflated, stored) for inflated, stored in saved)})

    def before(self, offset: int) -> Point:
        points = self._points
        return points[_place(points, offset)]

    def worth_saving(self, offset: int) -> tuple[Point, ...]:
        """Ever sparser going back from `offset`, as are the records that a shuffle still holds."""
        points = self._points
        last = _place(points, offset)
        return tuple(points[last + 1 - 2**power] for power in range(last.bit_length()))


def _place(points: list[Point], offset: int) -> int:
    return bisect_right(points, offset, key=lambda point: point[0]) - 1


def of(file: ByteFile) -> AccessPoints:
    """All that this process knows in this version of the file."""
    return _of(file.path, file.size, file.version) if file.version else AccessPoints()


@lru_cache(1024)
def _of(path: str, size: int, version: str) -> AccessPoints:
    return AccessPoints()
