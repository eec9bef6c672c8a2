"""`tfds.core.utils`: the helpers that builders use."""

from collections.abc import Iterable, Iterator
from functools import cached_property as memoized_property
from typing import Any, NoReturn

from feedline.backports import add_note
from feedline.io import progress
from feedline.tfds.core.utils import read_config, version
from feedline.tfds.core.utils.paths import Path
from feedline.tfds.core.utils.version import Version
from feedline.tfds.missing import refusing

__all__ = [
    "Path",
    "Size",
    "Version",
    "memoized_property",
    "read_config",
    "reraise",
    "tqdm",
    "version",
]


class Size(int):
    """A number of bytes, which prints with a unit."""

    def __repr__(self) -> str:
        for power, unit in zip(range(50, 0, -10), "PTGMK", strict=True):
            if self >> power:
                return f"{self / 2**power:.2f} {unit}iB"
        return f"{int(self)} bytes" if self else "Unknown size"


def display_progress_bar(enable: bool) -> None:
    progress.is_wanted = bool(enable)


def enable_progress_bar() -> None:
    display_progress_bar(True)


def disable_progress_bar() -> None:
    display_progress_bar(False)


def tqdm(
    iterable: Iterable[Any], desc: str = "", total: int | None = None, unit: str = "items", **_: Any
) -> Iterator[Any]:
    with progress.progress(desc, total, unit.strip()) as advance:
        for item in iterable:
            yield item
            advance(1)


def reraise(e: Exception, prefix: str | None = None, suffix: str | None = None) -> NoReturn:
    for note in filter(None, [prefix, suffix]):
        add_note(e, note)
    raise e


__getattr__ = refusing(__name__)
