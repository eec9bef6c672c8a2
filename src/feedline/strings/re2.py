"""Translates a regular expression from RE2's syntax, which TensorFlow uses, to Python's.

Every class of characters is spelt out, so that nothing rests on what Python means by `\\w`, `$` or
a flag. What cannot be translated raises ValueError.
"""

import functools
import re
from typing import NamedTuple, NoReturn

from feedline.strings import character_sets as sets
from feedline.strings.character_sets import Ranges

_BOUNDARY = r"(?a:\b)"
_PLACES = {"A": r"\A", "z": r"\Z", "b": _BOUNDARY, "B": f"(?!{_BOUNDARY})"}
_CONTROLS = {"a": 7, "f": 12, "t": 9, "n": 10, "r": 13, "v": 11}
_REPEAT = r"([*+?]|\{(0|[1-9][0-9]*)(?:,(0|[1-9][0-9]*)?)?\})(\??)"
_MOST_REPEATS = 1000


class Regex(NamedTuple):
    compiled: re.Pattern[str]
    """For text that was decoded from UTF-8 with "surrogateescape"."""
    may_be_empty: bool


class _Part(NamedTuple):
    text: str
    may_be_empty: bool = False


@functools.lru_cache(256)
def translated(pattern: bytes) -> Regex:
    reader = _Reader(pattern.decode())
    whole = reader.alternatives()
    if reader.take(r"\)"):
        reader.refuse("a ) closes nothing")
    if whole.may_be_empty and _PLACES["B"] in whole.text:
        reader.refuse(r"with an empty match at \B, RE2 would cut characters apart")
    return Regex(re.compile(whole.text), whole.may_be_empty)


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.at = pattern, 0
        self.flags: frozenset[str] = frozenset()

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
        return _Part("|".join(c.text for c in choices), any(c.may_be_empty for c in choices))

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
        return _Part("".join(p.text for p in parts), all(p.may_be_empty for p in parts))

    def repeated(self, part: _Part, repeat: re.Match[str]) -> _Part:
        sign, least, most, lazy = repeat.groups()
        if max(int(least or 0), int(most or 0)) > _MOST_REPEATS or (
            most and int(most) < int(least)
        ):
            self.refuse(f"{sign} is not a possible count")
        if part.may_be_empty and sign != "?":
            self.refuse(f"feedline cannot repeat with {sign} what may match the empty string")
        is_lazy = bool(lazy) != ("U" in self.flags)
        return _Part(f"(?:{part.text}){sign}{'?' * is_lazy}", sign in "*?" or least == "0")

    def set_flags(self, found: re.Match[str]) -> None:
        self.flags = self.flags.union(found[1]).difference(found[2] or "")

    def atom(self) -> _Part:
        if self.take(r"\("):
            return self.group()
        if self.take(r"\["):
            return _Part(sets.as_pattern(self.bracketed()))
        if self.take(r"\."):
            return _Part(sets.as_pattern(sets.others([] if "s" in self.flags else [(10, 10)])))
        if edge := self.take(r"[$^]"):
            whole = r"\A" if edge[0] == "^" else r"\Z"
            return _Part(f"(?m:{edge[0]})" if "m" in self.flags else whole, True)
        if place := self.take(r"\\([AzbB])"):
            return _Part(_PLACES[place[1]], True)
        named = self.named_class()
        return self.literal(self.character()) if named is None else _Part(sets.as_pattern(named))

    def group(self) -> _Part:
        outer, opening = self.flags, "("
        if flags := self.take(r"\?([imsU]*)(?:-([imsU]+))?:"):
            self.set_flags(flags)
            opening = "(?:"
        elif not self.take(r"\?P?<\w+>") and self.take(r"\?"):
            self.refuse("RE2 has no such group, and cannot look ahead or behind")
        inner = self.alternatives()
        if not self.take(r"\)"):
            self.refuse("a ( is never closed")
        self.flags = outer
        return _Part(f"{opening}{inner.text})", inner.may_be_empty)

    def cased(self, ranges: Ranges, is_negated: object = False) -> Ranges:
        ranges = sets.in_any_case(ranges) if "i" in self.flags else ranges
        return sets.others(ranges) if is_negated else ranges

    def literal(self, point: int) -> _Part:
        return _Part(sets.as_pattern(self.cased([(point, point)])))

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
