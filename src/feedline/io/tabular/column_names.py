"""Matches the columns of two files by name."""

from collections import Counter
from collections.abc import Sequence


def matched(wanted: Sequence[str], found: Sequence[str]) -> list[int | None]:
    """The place in `found` of each of `wanted`, or None.

    Letter case and the spaces around a name count only where they tell two columns apart. A name
    that comes twice matches nothing, unless both lists are the same.
    """
    if list(map(_folded, wanted)) == list(map(_folded, found)) and (
        list(wanted) == list(found) or sorted(wanted) != sorted(found)
    ):
        return list(range(len(found)))
    places: dict[int, int] = {}
    for form in (str, _folded):
        taken = set(places.values())
        ours = _single({n: form(name) for n, name in enumerate(wanted) if n not in places})
        theirs = _single({n: form(name) for n, name in enumerate(found) if n not in taken})
        places.update({n: theirs[name] for name, n in ours.items() if name in theirs})
    return [places.get(n) for n in range(len(wanted))]


def _folded(name: str) -> str:
    return name.strip().casefold()


def _single(names: dict[int, str]) -> dict[str, int]:
    counts = Counter(names.values())
    return {name: place for place, name in names.items() if counts[name] == 1}
