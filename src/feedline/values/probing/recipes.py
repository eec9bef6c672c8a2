"""Which placeholders to try. Each list changes one thing about a recipe, cheapest first."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, combinations_with_replacement, product

from feedline.values.placeholders import Recipe
from feedline.values.probing.constants import Constants

_MAX_SIZE = 2**22
_TEXTS = (
    *(b"", b"0", b"1", b"2", b"7", b"a", b"a b", b"One two, three. Four five!", b" 1\t2\n3 "),
    *(b"1,2,3", b"a/b/c.d", b"-1.5", b"[1]", b"[1, 2]", b"{}", "é€".encode(), b"\0\1\xff\0"),
)


def starting_points(constants: Constants) -> Iterator[Recipe]:
    """Recipes among which to look for one that the function accepts."""
    plain = Recipe()
    yield plain
    yield from (Recipe(rank=rank, sizes=(3,)) for rank in (1, 2, 3, 4, 0))
    sizes = _sizes_in(constants)
    numbers = [0, 2, 0.5, *[n for n in constants.numbers if abs(n) <= 4096]]
    yield from (Recipe(sizes=(size,)) for size in [1, 2, 12, 60, *sizes])
    yield from (Recipe(number=number) for number in numbers)
    yield Recipe(number=3, mixed=True)
    texts = [*constants.texts, *_TEXTS]
    yield from (Recipe(text=text) for text in texts)
    # Room for a crop, or for a shape to be restored from flat values or raw bytes.
    factors = [size for size in sizes if size > 1][:5]
    shapes = chain.from_iterable(combinations_with_replacement(factors, n) for n in (1, 2, 3))
    totals = sorted({total for total in map(math.prod, shapes) if total <= _MAX_SIZE // 8})
    yield from (Recipe(sizes=(size,)) for size in [*[s + 1 for s in sizes], 256, *totals, 1024])
    for total in totals:
        lengths = total, total + 1, total * 2, total * 4, total * 8
        yield from (Recipe(text=_digits(length)) for length in lengths)
    separators = [text for text in constants.texts if 0 < len(text) <= 2][:4]
    for count, separator in product([*range(2, 17), *sizes[:4]], [*separators, b" "]):
        yield Recipe(text=separator.join([b"1"] * min(count, 4096)))
    for text, size, number in product(
        [plain.text, *texts[:12]], [4, *sizes[:3]], [1, *numbers[:5]]
    ):
        yield Recipe((size,), 1, number, text)


def few(base: Recipe) -> list[Recipe]:
    """A short list, for a function whose code has been through the long ones."""
    return [
        base._replace(sizes=(base.sizes[0] * 2, base.sizes[0] * 3)),
        base._replace(sizes=(1,), rank=base.rank + 1),
        base._replace(number=0, text=b""),
        base._replace(number=3, text=b"0002", mixed=True),
    ]


def ranks(base: Recipe) -> list[Recipe]:
    return [base._replace(rank=rank, sizes=(size,)) for rank in range(5) for size in (2, 3)]


def sizes(base: Recipe, constants: Constants, unknown_dimensions: int) -> list[Recipe]:
    """Each at most twice the one before, so that a sweep can stop before one costs too much."""
    size = base.sizes[0]
    wanted = {*range(13), size + 1, size * 2, size * 3}
    wanted.update(near for each in _sizes_in(constants) for near in (each, each + 1, each * 2))
    top = max(*wanted, 2**17 if unknown_dimensions == 1 else 2**9)
    wanted.update(2**power for power in range(top.bit_length()))
    return [base._replace(sizes=(each,)) for each in sorted(wanted)]


def oblong_sizes(base: Recipe, constants: Constants) -> list[Recipe]:
    size = base.sizes[0]
    others = sorted({1, size + 1, size * 2, *[n + 1 for n in _sizes_in(constants) if n <= 4096]})
    return [
        base._replace(sizes=sizes)
        for other in others
        for sizes in ((size, other), (other, size), (size, size, other))
    ]


def numbers(base: Recipe, constants: Constants, sign: int) -> list[Recipe]:
    """In order of magnitude, in steps of at most four times up to 2**32: a value may be a size."""
    exact = {near for each in constants.numbers for near in (each - 1, each, each + 1)}
    exact.update(range(-2, 4), [0.5])
    ramp = {*range(4, 13), *[4**power for power in range(2, 17)], 2**40, 2**53, 2**64}
    recipes = [base._replace(number=sign * number, mixed=True) for number in ramp]
    for number, mixed in product(exact, (False, True)):
        if (number < 0) == (sign < 0):
            recipes.append(base._replace(number=number, mixed=mixed))
    recipes.sort(key=lambda recipe: (abs(recipe.number), recipe.mixed))
    extremes = [math.inf, math.nan] if sign > 0 else [-math.inf]
    return recipes + [base._replace(number=number, mixed=True) for number in extremes]


def texts(base: Recipe, constants: Constants) -> list[Recipe]:
    """In steps of at most four times the length, since each string of a batch is that long."""
    text = base.text
    wanted = [*_TEXTS, _doubled(text), text.replace(b"1", b"2"), text.replace(b"1", b"003")]
    wanted += [bytes(len(text)), b"1 " * 1000]
    for each in constants.texts:
        wanted += [each, each.join([b"1", b"2", b"3"])]
    lengths = {4096, *[size + more for size in _sizes_in(constants) for more in (0, 1)]}
    lengths.update(2**power for power in range(2, max(lengths).bit_length(), 2))
    wanted += map(_digits, lengths)
    wanted += [b"%d" % size for size in _sizes_in(constants) if size <= 256]
    recipes = [base._replace(text=each) for each in sorted(set(wanted), key=lambda t: (len(t), t))]
    return [base._replace(mixed=True), *recipes]


def single_leaf_changes(base: Recipe) -> Iterable[Recipe]:
    """To make one leaf differ from the others, in either direction."""
    size = base.sizes[0]
    yield base._replace(sizes=(size * 2,), number=base.number + 2, text=_doubled(base.text))
    yield base._replace(sizes=(size // 2,), number=0, text=b"0")


def is_slight(recipe: Recipe, base: Recipe) -> bool:
    """Whether a call that does not return is spinning, and not just given too much."""
    grown = max(recipe.sizes) > max(*base.sizes, 16) or len(recipe.text) > max(len(base.text), 64)
    return not grown and (0 in recipe.sizes or 0 <= recipe.number <= 1 or not recipe.text)


def _sizes_in(constants: Constants) -> list[int]:
    whole = (abs(number) for number in constants.numbers if isinstance(number, int))
    return [size for size in dict.fromkeys(whole) if 0 < size <= _MAX_SIZE]


def _doubled(text: bytes) -> bytes:
    """Twice as long, and no larger if it is read as a number."""
    return text.rjust(2 * len(text), b"0")


def _digits(length: int) -> bytes:
    """Text of any length that is still a small number."""
    return b"1".rjust(length, b"0")
