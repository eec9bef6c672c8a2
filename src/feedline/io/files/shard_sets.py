"""Checks that files named like `train-00001-of-00004` are one whole set."""

import errno
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from feedline.errors import DataLossError

# Hugging Face adds a hash to each shard's name.
_SHARD = re.compile(
    r"(.*[-_./])(\d{1,6})([-_]of[-_])(\d{1,6})(-[0-9a-f]{16})?(\.[^/]*)?", re.DOTALL
)
_MEDIA = re.compile(r"\.(jpe?g|png|tiff?|pdf|wav|flac|mp[34])$", re.IGNORECASE)
"""Such as `page-1-of-3.png`, which is one example and no shard."""


class Gap(NamedTuple):
    path: str
    shards: int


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
            some = members[min(members)]
            for number in range(first, first + count):
                if number not in members:
                    path = f"{some[1]}{number:0{len(some[2])}}{some.string[some.end(2) :]}"
                    yield Gap(path, count)


def require_whole_sets(paths: list[str], is_wanted: Callable[[str], bool] = bool) -> None:
    refuse_generations(paths)
    if gap := next((gap for gap in gaps(paths) if is_wanted(gap.path)), None):
        cause = (
            f"Missing from its set of {gap.shards} shards. To read only the others, list them, or "
            "use a pattern that leaves it out"
        )
        raise FileNotFoundError(errno.ENOENT, cause, gap.path)
