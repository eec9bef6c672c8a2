"""The placeholders to try."""

import math
from collections.abc import Iterator
from itertools import chain, combinations_with_replacement, product
from typing import Any

from feedline.values.placeholders import Recipe
from feedline.values.probing.constants import Constants
from feedline.values.specs import TensorSpec

_TEXTS = (
    *(b"", b"0", b"1", b"2", b"7", b"a", b"a b", b"One two, three. Four five!", b" 1\t2\n3 "),
    *(b"1,2,3", b"a/b/c.d", b"-1.5", b"[1]", b"[1, 2]", b"{}", "é€".encode(), b"\0\1\xff\0"),
)


def starting_points(constants: Constants) -> Iterator[Recipe]:
    """Recipes among which to look for one that the function accepts."""
    sizes, texts = constants.sizes, [*constants.texts, *_TEXTS]
    numbers = [0, 2, 0.5, *[n for n in constants.numbers if abs(n) <= 4096]]
    yield from (Recipe((size,), rank) for size in (4, 3) for rank in (1, 2, 3, 4, 0))
    yield from (Recipe(number=n, mixed=mixed) for mixed in (False, True) for n in numbers)
    yield from (Recipe(text=text) for text in texts)
    # Room for a crop, or for a shape to be restored from flat values or raw bytes.
    factors = [size for size in sizes if size > 1][:5]
    shapes = chain.from_iterable(combinations_with_replacement(factors, n) for n in (1, 2, 3))
    totals = sorted({total for total in map(math.prod, shapes) if total <= 2**19})
    roomy = [*sizes, *[n + 1 for n in sizes], 256, *totals, 1024]
    yield from (Recipe((size,)) for size in [1, 2, 12, 60, *roomy])
    yield from (Recipe(text=b"1".zfill(n)) for t in totals for n in (t, t + 1, t * 2, t * 4, t * 8))
    separators = [text for text in constants.texts if 0 < len(text) <= 2][:4]
    for count, separator in product([*range(2, 17), *sizes[:4]], [*separators, b" "]):
        yield Recipe(text=separator.join([b"1"] * min(count, 4096)))
    for text, size, n in product([Recipe().text, *texts[:12]], [4, *sizes[:3]], [1, *numbers[:5]]):
        yield Recipe((size,), 1, n, text)


def nearby(base: Recipe) -> list[Recipe]:
    """A larger and a smaller recipe, then two more that differ in rank and are empty or mixed."""
    size, longer = base.sizes[0], base.text.zfill(2 * len(base.text))
    return [
        base._replace(sizes=(size * 2,), number=base.number + 2, text=longer),
        base._replace(sizes=(size // 2,), number=0, text=b"0"),
        base._replace(sizes=(1,), rank=base.rank + 1, text=b""),
        base._replace(sizes=(size * 2, size * 3), number=3, text=b"0002", mixed=True),
    ]


def series(
    base: Recipe, constants: Constants, leaves: list[Any]
) -> Iterator[tuple[list[Recipe], list[int]]]:
    """Recipes that change one thing, with the leaves that the change affects.

    They grow in small steps, so that a series can be stopped before one call costs too much.
    """
    unknown = [_unknown_sizes(leaf, base) for leaf in leaves]
    size, named, several = base.sizes[0], constants.sizes, max(unknown, default=0) > 1
    sizes = {*range(13), size * 3, *[near for n in [size, *named] for near in (n, n + 1, n * 2)]}
    sizes.update(2**power for power in range(max(*sizes, 2**9 if several else 2**17).bit_length()))
    shapes: list[tuple[int, ...]] = [(n,) for n in sizes]
    for n in {1, size + 1, size * 2, *[n + 1 for n in named if n <= 4096]} if several else ():
        shapes += [(size, n), (n, size), (size, size, n)]
    ranks = range(5) if any(getattr(leaf, "shape", ()) is None for leaf in leaves) else ()
    recipes = [base._replace(rank=rank, sizes=(n,)) for rank in ranks for n in (2, 3)]
    recipes += [base._replace(sizes=s) for s in sorted(shapes, key=lambda s: s[0] * s[-1])]
    yield recipes, [at for at, count in enumerate(unknown) if count]

    dtypes = {at: leaf.dtype for at, leaf in enumerate(leaves) if hasattr(leaf, "dtype")}
    exact = {0.5, *range(-2, 4), *[n + step for n in constants.numbers for step in (-1, 0, 1)]}
    ramp = {*range(4, 13), *[4**power for power in range(2, 17)], 2**40, 2**53, 2**64, math.inf}
    for sign, last in (1, [(math.nan, True)]), (-1, []):
        numbers = {(n, mixed) for n in exact if (n < 0) == (sign < 0) for mixed in (False, True)}
        numbers.update((sign * n, True) for n in ramp)
        ordered = sorted(numbers, key=lambda pair: (abs(pair[0]), pair[1])) + last
        recipes = [base._replace(number=n, mixed=mixed) for n, mixed in ordered]
        yield recipes, [at for at in dtypes if dtypes[at] is not bytes]

    lengths = {4096, *[n + more for n in named for more in (0, 1)]}
    lengths.update(4**power for power in range(1, (max(lengths).bit_length() + 1) // 2))
    texts = {*_TEXTS, *constants.texts, *map(b"1".zfill, lengths), b"1 " * 1000}
    texts.update(base.text.replace(b"1", new) for new in (b"2", b"003"))
    texts.update([nearby(base)[0].text, bytes(len(base.text))])
    texts.update(text.join([b"1", b"2", b"3"]) for text in constants.texts)
    texts.update(b"%d" % n for n in named if n <= 256)
    recipes = [base._replace(text=text) for text in sorted(sorted(texts), key=len)]
    textual = [at for at in dtypes if dtypes[at] is bytes]
    yield [base._replace(mixed=True), *recipes], textual


def is_small(recipe: Recipe, base: Recipe) -> bool:
    """Whether a call that does not return is stuck in a loop, and was not just given too much."""
    grown = max(recipe.sizes) > max(*base.sizes, 16) or len(recipe.text) > max(len(base.text), 64)
    return not grown and (0 in recipe.sizes or 0 <= recipe.number <= 1 or not recipe.text)


def _unknown_sizes(leaf: Any, base: Recipe) -> int:
    """How many sizes a placeholder chooses. A dataset's length and a sparse count are one."""
    shape = getattr(leaf, "shape", ())
    count = max(base.rank, 1) if shape is None else shape.count(None)
    return count if isinstance(leaf, TensorSpec) else max(count, 1)
