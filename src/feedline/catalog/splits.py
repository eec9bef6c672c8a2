"""Split expressions, such as `train[:80%]+test`, and the positions that they stand for."""

import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from feedline.machine.ranks import jax_ranks

SPLIT_NAME = re.compile(r"[\w-]+")
_PART = re.compile(rf"({SPLIT_NAME.pattern})(?:\[([^\]]*)\])?")
_BOUND = re.compile(r"(?:(-?[\d_.]+)(%|shard)?)?")
_FORMS = "train, train[10:20], train[:80%], train[2shard], train[1:3shard], train+test or all"

Lengths: TypeAlias = Mapping[str, Sequence[int]]
"""For each split, the number of examples in each of its shards."""


class Split(str):
    """The usual names of splits. Any string will do in their place."""

    TRAIN: ClassVar[str] = "train"
    VALIDATION: ClassVar[str] = "validation"
    TEST: ClassVar[str] = "test"
    ALL: ClassVar[str] = "all"


class Stretch(NamedTuple):
    """Positions in the shards of one split, laid end to end."""

    split: str
    positions: range


class AbsoluteInstruction(NamedTuple):
    splitname: str
    from_: int
    to: int


class SplitExpression(ABC):
    """A choice of examples that becomes definite once the sizes of the splits are known."""

    @abstractmethod
    def resolve(self, lengths: Lengths) -> list[Stretch]: ...

    def to_absolute(self, split_infos: Mapping[str, Any]) -> list[AbsoluteInstruction]:
        """As in TFDS, the first and the end position of each part, given `info.splits`."""
        found = self.resolve({name: each.shard_lengths for name, each in split_infos.items()})
        return [AbsoluteInstruction(name, at.start, at.stop) for name, at in found]

    def whole(self) -> "SplitExpression":
        """What this is a share of, or else itself."""
        return self

    def share(self) -> tuple[int, int]:
        """Into how many shares `even_splits` divided the whole, and which of them this is."""
        return 1, 0

    def __add__(self, other: "SplitArg") -> "SplitExpression":
        return _Union((self, parse_split(other)))

    def __radd__(self, other: str) -> "SplitExpression":
        return parse_split(other) + self


SplitArg: TypeAlias = str | SplitExpression


@dataclass(frozen=True)
class ReadInstruction(SplitExpression):
    """A slice of one split, counted in examples ("abs"), in "%" or in whole shards ("shard").

    Percentages round to the "closest" example, or with "pct1_dropremainder" make every percent
    the same size.
    """

    split_name: str
    from_: float | None = None
    to: float | None = None
    unit: str = "abs"
    rounding: str = "closest"

    def __post_init__(self) -> None:
        if self.unit not in ("abs", "%", "shard"):
            raise ValueError(f'unit is "abs", "%" or "shard", not {self.unit!r}')
        if self.rounding not in ("closest", "pct1_dropremainder"):
            raise ValueError(f'rounding is "closest" or "pct1_dropremainder": {self.rounding!r}')
        for bound in self.from_ or 0, self.to or 0:
            if self.unit == "%" and not -100 <= bound <= 100:
                raise ValueError(f"a percentage lies between -100 and 100, but {self} has {bound}")
            if self.unit != "%" and bound != int(bound):
                raise ValueError(f"only percentages can have decimals, but {self} has {bound}")

    def resolve(self, lengths: Lengths) -> list[Stretch]:
        if self.split_name not in lengths:
            raise ValueError(f"there is no split {self.split_name!r}, only {list(lengths)}")
        shards = lengths[self.split_name]
        total = sum(shards)
        start = 0 if self.from_ is None else self._position(self.from_, shards)
        # Shard 0 as an end stands for the last, which is how `[-1shard]` comes to work.
        to_the_end = self.to is None or (self.unit == "shard" and self.to == 0)
        stop = total if to_the_end else self._position(self.to or 0, shards)
        if max(abs(start), abs(stop)) > total:
            raise ValueError(f"{self} is out of range: {self.split_name} has {total} examples")
        return [Stretch(self.split_name, range(total)[start:stop])]

    def _position(self, bound: float, shards: Sequence[int]) -> int:
        if self.unit == "abs":
            return int(bound)
        if self.unit == "shard":
            return sum(shards[: int(bound)])
        total = sum(shards)
        if self.rounding == "closest":
            return round(bound * total / 100)
        if total < 100:
            raise ValueError(f"pct1_dropremainder needs 100 examples, but {self} has {total}")
        return int(bound * (total // 100))

    def __str__(self) -> str:
        if self.from_ is None and self.to is None:
            return self.split_name
        unit = "" if self.unit == "abs" else self.unit
        bounds = ("" if at is None else f"{at:.15g}{unit}" for at in (self.from_, self.to))
        return f"{self.split_name}[{':'.join(bounds)}]"


@dataclass(frozen=True)
class _All(SplitExpression):
    def resolve(self, lengths: Lengths) -> list[Stretch]:
        return [Stretch(name, range(sum(shards))) for name, shards in lengths.items()]

    def __str__(self) -> str:
        return "all"


@dataclass(frozen=True)
class _Union(SplitExpression):
    parts: tuple[SplitExpression, ...]

    def resolve(self, lengths: Lengths) -> list[Stretch]:
        return [stretch for part in self.parts for stretch in part.resolve(lengths)]

    def whole(self) -> SplitExpression:
        return _Union(tuple(part.whole() for part in self.parts))

    def share(self) -> tuple[int, int]:
        return max(part.share() for part in self.parts)

    def __str__(self) -> str:
        return "+".join(map(str, self.parts))


@dataclass(frozen=True)
class _Share(SplitExpression):
    of: SplitExpression
    index: int
    count: int
    drop_remainder: bool

    def resolve(self, lengths: Lengths) -> list[Stretch]:
        return [Stretch(name, self._cut(positions)) for name, positions in self.of.resolve(lengths)]

    def _cut(self, positions: range) -> range:
        each, extra = divmod(len(positions), self.count)
        extra = 0 if self.drop_remainder else extra
        start, stop = (each * index + min(index, extra) for index in (self.index, self.index + 1))
        return positions[start:stop]

    def whole(self) -> SplitExpression:
        return self.of.whole()

    def share(self) -> tuple[int, int]:
        count, index = self.of.share()
        return count * self.count, index * self.count + self.index

    def __str__(self) -> str:
        dropping = ", drop_remainder=True" * self.drop_remainder
        return f"even_splits({str(self.of)!r}, {self.count}{dropping})[{self.index}]"


def even_splits(split: SplitArg, n: int, *, drop_remainder: bool = False) -> list[SplitExpression]:
    """`n` disjoint shares of a split, each of which can be passed as `split=`.

    Each part of `a+b` is divided by itself, and the first shares get what is left over.
    """
    if operator.index(n) < 1:
        raise ValueError(f"a split is divided into at least 1 share, not {n}")
    whole = parse_split(split)
    return [_Share(whole, index, n, drop_remainder) for index in range(n)]


def split_for_jax_process(
    split: SplitArg,
    *,
    process_index: int | None = None,
    process_count: int | None = None,
    drop_remainder: bool = False,
) -> SplitExpression:
    """This process's share of `even_splits`. JAX is asked for the numbers that are not given."""
    if process_index is None or process_count is None:
        index, count = jax_ranks()
        process_index = index if process_index is None else process_index
        process_count = count if process_count is None else process_count
    if not 0 <= process_index < process_count:
        raise ValueError(f"there is no process {process_index} among {process_count}")
    return even_splits(split, process_count, drop_remainder=drop_remainder)[process_index]


def parse_split(split: SplitArg) -> SplitExpression:
    if isinstance(split, SplitExpression):
        return split
    if not isinstance(split, str):
        raise TypeError(f"a split is a string such as {_FORMS}, not {type(split).__name__}")
    try:
        parts = tuple(_parse_part(part.strip()) for part in split.split("+"))
    except ValueError as error:
        raise ValueError(f"cannot read the split {split!r}: {error}") from None
    return parts[0] if len(parts) == 1 else _Union(parts)


def _parse_part(text: str) -> SplitExpression:
    part = _PART.fullmatch(text)
    if part is None:
        raise ValueError(f"write it like {_FORMS}")
    name, selector = part.groups()
    if selector is None:
        return _All() if name == "all" else ReadInstruction(name)
    if name == "all":
        raise ValueError("all cannot be sliced; slice each split, or use even_splits")
    matches = [_BOUND.fullmatch(bound) for bound in selector.split(":")]
    bounds = [match.groups() for match in matches if match]
    if len(bounds) != len(matches) or len(bounds) > 2 or not any(value for value, _ in bounds):
        raise ValueError(f"write it like {_FORMS}")
    unit = bounds[0][1] or bounds[-1][1] or "abs"
    number = float if unit == "%" else int
    values = [None if value is None else number(value) for value, _ in bounds]
    if len(values) == 2:
        return ReadInstruction(name, values[0], values[1], unit)
    if unit != "shard":
        raise ValueError("only a shard can be picked alone; give a start and an end")
    return ReadInstruction(name, values[0], (values[0] or 0) + 1, unit)
