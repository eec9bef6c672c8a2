"""Checks that files named like `train-00001-of-00004` are one whole set."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from feedline.errors import DataLossError
from feedline.io.files.names import is_url

# Hugging Face adds a hash to each shard's name.
_SHARD = re.compile(
    r"(.*[-_./])(\d{1,6})([-_]of[-_])(\d{1,6})(-[0-9a-f]{16})?(\.[^/]*)?", re.DOTALL
)
_MEDIA = re.compile(r"\.(jpe?g|png|tiff?|pdf|wav|flac|mp[34])$", re.IGNORECASE)
"""Such as `page-1-of-3.png`, which is one example and no shard."""


class Gap(NamedTuple):
    path: str
    shards: int
    is_hole: bool
    """Whether it lies between others, of a set that is mostly there. A rank's share is no such."""


def _sets(paths: Iterable[str]) -> Iterable[list[re.Match[str]]]:
    sets: dict[tuple[str, str], list[re.Match[str]]] = {}
    for path in paths:
        if "of" in path and (name := _SHARD.fullmatch(path)) and not _MEDIA.search(path):
            sets.setdefault((name[1], name[6]), []).append(name)
    return sets.values()


def refuse_generations(paths: Iterable[str]) -> None:
    """Data that was written again with another number of shards would be read twice."""
    for names in _sets(paths):
        seen: dict[int, re.Match[str]] = {}
        for name in names:
            twin = seen.setdefault(int(name[2]), name)
            other = names[0] if int(name[4]) != int(names[0][4]) else twin
            if other is not twin or other.group(4, 5) != name.group(4, 5):
                raise DataLossError(
                    f"{other[0]} and {name[0]} are of two generations of the same shards, so "
                    "records would come twice: remove the older set, or name only one",
                    path=name[0],
                )


def gaps(paths: Iterable[str]) -> Iterator[Gap]:
    for names in _sets(paths):
        for count in sorted({int(name[4]) for name in names}):
            members = {int(name[2]): name for name in names if int(name[4]) == count}
            first = int(count in members)  # Some writers number their shards from 1.
            least, most = min(members), max(members)
            some, is_most = (
                members[least],
                2 * len(members) > count + 1 or len(members) == count - 1,
            )
            for number in range(first, first + count):
                if number not in members:
                    path = f"{some[1]}{number:0{len(some[2])}}{some.string[some.end(2) :]}"
                    yield Gap(path, count, is_most and least < number < most)


def is_lost(gap: Gap) -> bool:
    """Whether a list lacks it only because a shell or `glob.glob` did not find it."""
    return gap.is_hole and not is_url(gap.path) and not os.path.lexists(gap.path)


def refuse_lost_shards(paths: list[str]) -> None:
    _refuse_any(filter(is_lost, gaps(paths)))


def require_whole_sets(paths: list[str], is_wanted: Callable[[str], bool] = bool) -> None:
    refuse_generations(paths)
    _refuse_any(gap for gap in gaps(paths) if is_wanted(gap.path))


def _refuse_any(found: Iterator[Gap]) -> None:
    if gap := next(found, None):
        cause = (
            f"Missing from its set of {gap.shards} shards. To read only the others, use patterns "
            "that leave it out, or concatenate the datasets of the files before and after it"
        )
        raise FileNotFoundError(errno.ENOENT, cause, gap.path)
