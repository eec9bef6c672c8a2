"""Compiles a regular expression in RE2's syntax, which TensorFlow uses, for the native matcher.

What it cannot match as RE2 does raises ValueError.
"""

import functools
import re
from enum import IntEnum
from typing import NamedTuple, NoReturn

from feedline import limits
from feedline._native import strings as native
from feedline.strings import character_sets as sets
from feedline.strings.character_sets import Ranges

Code = IntEnum("Code", "CHARACTER FORK JUMP SAVE ASSERT", start=0)
Place = IntEnum("Place", "TEXT_START TEXT_END LINE_START LINE_END BOUNDARY NO_BOUNDARY", start=0)
Steps = list[tuple[int, int, int]]
"""Each is a code and two arguments. Forks and jumps say how far away their targets are."""

_PLACES = {"A": Place.TEXT_START, "z": Place.TEXT_END, "b": Place.BOUNDARY, "B": Place.NO_BOUNDARY}
_CONTROLS = {"a": 7, "f": 12, "t": 9, "n": 10, "r": 13, "v": 11}
_REPEAT = r"([*+?]|\{(0|[1-9][0-9]*)(?:,(0|[1-9][0-9]*)?)?\})(\??)"
_MOST_REPEATS = 1000
_MOST_STEPS = 500_000


class Regex(NamedTuple):
    matcher: native.Regex
    groups: int


class _Part(NamedTuple):
    steps: Steps
    may_be_empty: bool = False


@functools.lru_cache(256)
def compiled(pattern: bytes) -> Regex:
    reader = _Reader(pattern.decode())
    whole = reader.alternatives()
    if reader.take(r"\)"):
        reader.refuse("a ) closes nothing")
    if whole.may_be_empty and (Code.ASSERT, Place.NO_BOUNDARY, 0) in whole.steps:
        reader.refuse(r"with an empty match at \B, RE2 would cut characters apart")
    groups = min(reader.groups, 9)
    return Regex(native.Regex(whole.steps, list(reader.sets), groups), groups)


def _at(place: int) -> _Part:
    return _Part([(Code.ASSERT, place, 0)], True)


def _repeat(steps: Steps, least: int, most: int | None, is_lazy: bool) -> Steps:
    def fork(again: int, onward: int) -> tuple[int, int, int]:
        return (Code.FORK, onward, again) if is_lazy else (Code.FORK, again, onward)

    if most is None:
        loop = [*steps * max(least, 1), fork(-len(steps), 1)]
        return loop if least else [fork(1, len(loop) + 1), *loop]
    whole = steps * least
    for left in range(most - least, 0, -1):
        whole += [fork(1, left * (len(steps) + 1)), *steps]
    return whole


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.at, self.groups, self.depth = pattern, 0, 0, 0
        self.flags: frozenset[str] = frozenset()
        self.sets: dict[tuple[tuple[int, int], ...], int] = {}

    def take(self, form: str) -> re.Match[str] | None:
        if found := re.compile(form, re.DOTALL).match(self.pattern, self.at):
            self.at = found.end()
        return found

    def refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"Cannot use the RE2 pattern {self.pattern!r}: {problem}")

    def alternatives(self) -> _Part:
        choices = [self.sequence()]
        while self.take(r"\|"):
            choices.append(self.sequence())
        steps: Steps = []
        end = sum(len(choice.steps) + 2 for choice in choices) - 2
        for choice in choices[:-1]:
            steps += [(Code.FORK, 1, len(choice.steps) + 2), *choice.steps]
            steps.append((Code.JUMP, end - len(steps), 0))
        return _Part(steps + choices[-1].steps, any(c.may_be_empty for c in choices))

    def sequence(self) -> _Part:
        parts: list[_Part] = []
        while not self.take(r"(?=[|)]|\Z)"):
            if repeat := self.take(_REPEAT):
                if not parts or self.take(_REPEAT):
                    self.refuse(f"{repeat[0]} has nothing to repeat, or is repeated itself")
                parts[-1] = self.repeated(parts[-1], repeat)
            elif quoted := self.take(r"\\Q(.*?)(?:\\E|\Z)"):
                parts += [self.literal(ord(each)) for each in quoted[1]]
            elif flags := self.take(r"\(\?([imsU]*)(?:-([imsU]+))?\)"):
                self.set_flags(flags)
            else:
                parts.append(self.atom())
        return _Part([step for p in parts for step in p.steps], all(p.may_be_empty for p in parts))

    def repeated(self, part: _Part, repeat: re.Match[str]) -> _Part:
        sign, least, most, lazy = repeat.groups()
        if max(int(least or 0), int(most or 0)) > _MOST_REPEATS or (
            most and int(most) < int(least)
        ):
            self.refuse(f"{sign} is not a possible count")
        if part.may_be_empty and sign != "?":
            self.refuse(f"feedline cannot repeat with {sign} what may match the empty string")
        low = int(least or sign == "+")
        high = 1 if sign == "?" else None if sign[-2:] in ("*", "+", ",}") else int(most or least)
        if len(part.steps) * max(low, high or 1) > _MOST_STEPS:
            self.refuse(f"with {sign} it is too large")
        steps = _repeat(part.steps, low, high, bool(lazy) != ("U" in self.flags))
        return _Part(steps, not low)

    def set_flags(self, found: re.Match[str]) -> None:
        self.flags = self.flags.union(found[1]).difference(found[2] or "")

    def atom(self) -> _Part:
        if self.take(r"\("):
            return self.group()
        if self.take(r"\["):
            return self.one_of(self.bracketed())
        if self.take(r"\."):
            return self.one_of(sets.others([] if "s" in self.flags else [(10, 10)]))
        if edge := self.take(r"[$^]"):
            if "m" in self.flags:
                return _at(Place.LINE_START if edge[0] == "^" else Place.LINE_END)
            return _at(Place.TEXT_START if edge[0] == "^" else Place.TEXT_END)
        if place := self.take(r"\\([AzbB])"):
            return _at(_PLACES[place[1]])
        named = self.named_class()
        return self.literal(self.character()) if named is None else self.one_of(named)

    def group(self) -> _Part:
        outer, number = self.flags, self.groups + 1
        if flags := self.take(r"\?([imsU]*)(?:-([imsU]+))?:"):
            self.set_flags(flags)
            number = 0
        elif not self.take(r"\?P?<\w+>") and self.take(r"\?"):
            self.refuse("RE2 has no such group, and cannot look ahead or behind")
        self.groups += number > 0
        self.depth += 1
        if self.depth > limits.max_nesting:
            self.refuse(
                f"its groups nest deeper than feedline.limits.max_nesting ({self.depth - 1})"
            )
        inner = self.alternatives()
        self.depth -= 1
        if not self.take(r"\)"):
            self.refuse("a ( is never closed")
        self.flags = outer
        if not 0 < number < 10:  # A rewrite can name no others.
            return inner
        steps = [(Code.SAVE, 2 * number, 0), *inner.steps, (Code.SAVE, 2 * number + 1, 0)]
        return _Part(steps, inner.may_be_empty)

    def one_of(self, ranges: Ranges) -> _Part:
        number = self.sets.setdefault(tuple(sets.merged(ranges)), len(self.sets))
        return _Part([(Code.CHARACTER, number, 0)])

    def cased(self, ranges: Ranges, is_negated: object = False) -> Ranges:
        ranges = sets.in_any_case(ranges) if "i" in self.flags else ranges
        return sets.others(ranges) if is_negated else ranges

    def literal(self, point: int) -> _Part:
        return self.one_of(self.cased([(point, point)]))

    def named_class(self) -> Ranges | None:
        if perl := self.take(r"\\([dswDSW])"):
            return self.cased(sets.ASCII[perl[1].lower()], perl[1].isupper())
        if not (found := self.take(r"\\([pP])(?:\{(\^?)([^}]*)\}|(.))")):
            return None
        if (ranges := sets.of_category(found[3] or found[4] or "")) is None:
            self.refuse(f"feedline knows general categories such as \\p{{Lu}}, but not {found[0]}")
        return self.cased(ranges, (found[1] == "P") != bool(found[2]))

    def bracketed(self) -> Ranges:
        is_negated, parts = self.take(r"\^"), list[Ranges]()
        while not (parts and self.take(r"\]")):
            if posix := self.take(r"\[:(\^?)(.*?):\]"):
                if len(posix[2]) < 2 or posix[2] not in sets.ASCII:
                    self.refuse(f"{posix[0]} is no class")
                parts.append(self.cased(sets.ASCII[posix[2]], posix[1]))
            elif (named := self.named_class()) is not None:
                parts.append(named)
            else:
                low = self.character()
                high = self.character() if self.take(r"-(?!\])") else low
                if high < low:
                    self.refuse("a range runs backwards")
                parts.append(self.cased([(low, high)]))
        ranges = [each for part in parts for each in part]
        return sets.others(ranges) if is_negated else ranges

    def character(self) -> int:
        if plain := self.take(r"([^\\])|\\([\0-/:-@\[-`{-\x7f])"):
            return ord(plain[1] or plain[2])
        if control := self.take(r"\\([aftnrv])"):
            return _CONTROLS[control[1]]
        if octal := self.take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return int(octal[1], 8)
        digits = self.take(r"\\x(?:([0-9a-fA-F]{2})|\{([0-9a-fA-F]+)\})")
        if not digits:
            rest = self.pattern[self.at : self.at + 2]
            self.refuse(f"the escape {rest} is not supported" if rest else "a [ is never closed")
        if (point := int(digits[1] or digits[2], 16)) > sets.LAST:
            self.refuse(f"{digits[0]} is no character")
        return point
