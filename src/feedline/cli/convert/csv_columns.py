"""Gives each column of text the narrowest type that changes none of its values."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline._native import csv as native
from feedline.cli.convert.exactness import SURE_LENGTH, survives_as_float
from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.ending import CommandError
from feedline.io.tabular.arrow import pa, pc, text_and_bounds
from feedline.wording import quoted

MISSING_WORDS = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]

_MISSING_WORDS = pa.array(MISSING_WORDS)
_BOOLEAN = "(?i)^(true|false)$"
_NOT_FINITE = "(?i)^[-+]?(nan|inf|infinity)$"
_LIKE_A_NUMBER = r"^[-+]?\d+[.,]?\d*$"
# A leading zero or plus sign marks a code or a telephone number, which a number would lose.
_INTEGER = r"^(0|-?[1-9]\d*)$"
_ANY_INTEGER = r"^[-+]?\d+$"
_PLAIN_SHAPE = re.compile(rb"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_MOST_SHAPES = 4096
_GROUPERS = {".": "[, '\u2019\xa0\u202f]", ",": "[. '\u2019\xa0\u202f]"}


class Cell(NamedTuple):
    order: int
    place: str
    text: str

    def __str__(self) -> str:
        return f"{self.place} holds {quoted(self.text)}"


Place = Callable[[int], tuple[int, str]]
"""The order and the name of the cell at an index."""
Find = Callable[[Any], Cell | None]
"""The first cell of the block that holds one of these values."""


class Shapes(NamedTuple):
    """Some cells by how they are written. Those of one shape differ only in their digits."""

    firsts: dict[bytes, int]
    doubtful: Any
    """The places of numbers that float64 may change."""


class ColumnType(NamedTuple):
    type: Any
    decimal: str = "."
    is_grouped: bool = False
    is_plain: bool = False
    """Whether pyarrow reads each cell as it stands."""

    def convert(self, cells: Any) -> Any:
        if self.type == pa.string():
            return cells
        if self.is_plain:
            return cells.cast(self.type)
        cells = _bare(cells)
        is_missing = pc.or_(pc.is_in(cells, _MISSING_WORDS), pc.equal(cells, ""))
        cells = pc.if_else(is_missing, None, cells)
        if self.type == pa.bool_():
            return pc.equal(pc.ascii_lower(cells), "true")
        return _plain(cells, self.decimal, self.is_grouped).cast(self.type)


def _bare(cells: Any) -> Any:
    """Without the spaces around them, and with a hyphen for a typeset minus sign."""
    cells = pc.utf8_trim_whitespace(cells)
    has_minus = pc.any(pc.starts_with(cells, "\u2212")).as_py()
    return pc.replace_substring(cells, "\u2212", "-") if has_minus else cells


def _plain(numbers: Any, decimal: str, is_grouped: bool) -> Any:
    if is_grouped:
        numbers = pc.replace_substring_regex(numbers, _GROUPERS[decimal], "")
    if decimal != ".":
        numbers = pc.replace_substring(numbers, decimal, ".")
    return pc.ascii_ltrim(numbers, "+")


def _parted(values: Any, pattern: str) -> tuple[Any, Any]:
    """The values that match, and the others."""
    if not len(values):
        return values, values
    matches = pc.match_substring_regex(values, pattern)
    return values.filter(matches), values.filter(pc.invert(matches))


@dataclass
class _Reading:
    """What a column's values are, if `decimal` is the decimal mark."""

    decimal: str
    is_forced: bool
    misfit: Cell | None = None
    grouped: Cell | None = None
    marked: Cell | None = None
    too_large: Cell | None = None
    too_precise: Cell | None = None
    is_whole: bool = True

    def add(self, integers: Any, others: Any, find: Find) -> None:
        mark, whole = f"[{self.decimal}]", r"\d+" if self.is_forced else r"(0|[1-9]\d*)"
        exponent = r"[eE][-+]?\d+"
        fraction = rf"^-0$|^[-+]?(({whole}{mark}\d*|{mark}\d+)({exponent})?|{whole}{exponent})$"
        fractions, others = _parted(others, fraction)
        groups = rf"^-?[1-9]\d{{0,2}}({_GROUPERS[self.decimal]}\d{{3}})+({mark}\d+)?$"
        grouped, others = _parted(others, groups)
        if len(others):
            self.misfit = find(others)
            return
        self.grouped = self.grouped or find(grouped)
        grouped_fractions, grouped_integers = _parted(grouped, mark)
        fractions = pa.concat_arrays([fractions, grouped_fractions])
        integers = pa.concat_arrays([integers, grouped_integers])
        self.marked = self.marked or find(_parted(fractions, mark)[0])
        self.is_whole &= not len(fractions)
        self.too_large = self.too_large or find(self._failing(integers, 18, _fits_int64))
        for numbers in integers, fractions:
            lost = self._failing(numbers, SURE_LENGTH, survives_as_float)
            self.too_precise = self.too_precise or find(lost)

    def _failing(self, numbers: Any, sure_length: int, fits: Callable[[str], bool]) -> Any:
        unsure = numbers.filter(
            pc.or_(
                pc.greater(pc.binary_length(numbers), sure_length),
                pc.match_substring(pc.ascii_lower(numbers), "e"),
            )
        )
        if not len(unsure):
            return unsure
        plain = _plain(unsure, self.decimal, self.grouped is not None)
        if fits is survives_as_float:  # Most print as they were written, which is quick to see.
            differs = pc.not_equal(plain.cast(pa.float64()).cast(pa.string()), plain)
            unsure, plain = unsure.filter(differs), plain.filter(differs)
        return unsure.filter(pa.array([not fits(text) for text in plain.to_pylist()], pa.bool_()))


def _fits_int64(text: str) -> bool:
    return len(text) < 100 and -(2**63) <= int(text) < 2**63


class ColumnSurvey:
    """Keeps a few example cells of a column, however long it is."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name = name
        self.is_forced = name in options.number
        self.is_text = name in options.text
        self.readings = [_Reading(mark, self.is_forced) for mark in options.decimal or ".,"]
        self.is_empty = self.is_boolean = True
        self.has_values = self.has_numbers = self.has_words = False
        self.missing_word: Cell | None = None
        self.seen = self.seen_like_numbers = 0
        self.is_plain = True
        self._shapes: set[bytes] = set()

    @property
    def fitting(self) -> list[_Reading]:
        return [reading for reading in self.readings if not reading.misfit]

    @property
    def is_open(self) -> bool:
        """Whether further cells can still change the type."""
        return not self.is_text and bool(self.fitting or self.is_boolean)

    def shapes_of(self, cells: Any) -> Shapes | None:
        """The work on each cell, which any thread may do ahead of `add`."""
        if not self.is_open:
            return None
        firsts, doubtful = native.cell_shapes(*text_and_bounds(cells))
        return Shapes(firsts, np.frombuffer(doubtful, np.int64))

    def add(self, cells: Any, shapes: Shapes | None, place: Place) -> None:
        self.is_empty &= cells.null_count == len(cells)
        if shapes is None or not self.is_open:
            return
        # An empty text has no shape, and is missing only by the long way.
        lengths = np.diff(text_and_bounds(cells)[1])
        filled = len(cells) - cells.null_count
        self.is_plain &= np.count_nonzero(lengths) == filled
        new = shapes.firsts.keys() - self._shapes
        self.is_plain &= all(map(_PLAIN_SHAPE.fullmatch, new))
        if len(self._shapes) < _MOST_SHAPES:
            self._shapes |= new
        places = np.array([shapes.firsts[shape] for shape in new], np.int64)
        if not all(reading.too_precise for reading in self.fitting):
            places = np.concatenate([places, shapes.doubtful])
        if len(places := np.unique(places)):
            self._judge(cells.take(places), lambda index: place(int(places[index])))
        self.seen += filled
        like = filled if self.fitting else len(_parted(_bare(cells), _LIKE_A_NUMBER)[0])
        self.seen_like_numbers += like

    def _judge(self, cells: Any, place: Place) -> None:
        cells = _bare(cells)

        def find(values: Any) -> Cell | None:
            if not len(values):
                return None
            index = pc.index(pc.is_in(cells, values), True).as_py()
            return Cell(*place(index), cells[index].as_py())

        values = pc.unique(cells)
        values = values.filter(pc.not_equal(values, ""))
        is_missing = pc.is_in(values, _MISSING_WORDS)
        self.missing_word = self.missing_word or find(values.filter(is_missing))
        values = values.filter(pc.invert(is_missing))
        self.has_values |= len(values) > 0
        self.is_boolean = self.is_boolean and not len(_parted(values, _BOOLEAN)[1])
        integers, others = _parted(values, _ANY_INTEGER if self.is_forced else _INTEGER)
        words, others = _parted(others, _NOT_FINITE)
        self.has_words |= len(words) > 0
        self.has_numbers |= len(words) < len(values)
        for reading in self.fitting:
            reading.add(integers, others, find)


def column_types(
    surveys: list[ColumnSurvey], delimiters: set[str], options: ReadOptions, report: Report
) -> list[ColumnType]:
    """Columns that show their decimal mark settle it for those that do not."""
    alone = [each.fitting[0] for each in surveys if len(each.fitting) == 1]
    marks = {options.decimal} if options.decimal else {r.decimal for r in alone if r.marked}
    types = []
    for survey in surveys:
        if survey.is_text or not (survey.has_values or survey.is_forced):
            types.append(ColumnType(pa.string()))
            continue
        if survey.is_boolean and not survey.is_forced:
            chosen = ColumnType(pa.bool_())
        else:
            reading = _reading(survey, marks, delimiters, options, report)
            chosen = _number_type(survey, reading, report) if reading else ColumnType(pa.string())
        if survey.missing_word and chosen.type != pa.string():
            report.note(
                f"{survey.name!r}: words for no value are read as missing ({survey.missing_word}); "
                "--text keeps them"
            )
        types.append(chosen)
    return types


def _reading(
    survey: ColumnSurvey,
    marks: set[str],
    delimiters: set[str],
    options: ReadOptions,
    report: Report,
) -> _Reading | None:
    name, fitting = survey.name, survey.fitting
    if not fitting:
        misfit = max(reading.misfit for reading in survey.readings if reading.misfit)
        if survey.is_forced:
            raise CommandError(f"{name!r} is not all numbers: {misfit}; --missing can name a gap")
        if 2 * survey.seen_like_numbers >= survey.seen:
            report.note(
                f"{name!r} stays text, because {misfit}; to get numbers, pass --number, and "
                "--missing for a word that marks a gap"
            )
        return None
    if not survey.has_numbers and not survey.is_forced:
        return None
    reading = fitting[0]
    if len(fitting) == 2:
        unsure = fitting[0].marked or fitting[1].marked
        if len(marks) == 1:
            reading = fitting[marks == {","}]
        elif unsure and (fitting[1].marked or ";" in delimiters):
            raise _ambiguous(name, unsure)
    # In a comma-separated file, "1,5" is as likely a list.
    if reading.decimal == "," and reading.marked and "," in delimiters and not options.decimal:
        if "." not in marks or survey.is_forced:
            raise _ambiguous(name, reading.marked)
        report.note(f"{name!r} stays text, because {reading.marked}")
        return None
    # Groups of digits alone may be an address or a telephone number.
    is_settled = reading.marked or survey.is_forced or marks == {reading.decimal}
    if reading.grouped and not is_settled:
        report.note(f"{name!r} stays text, because {reading.grouped}; --number reads it as one")
        return None
    return reading


def _ambiguous(name: str, cell: Cell) -> CommandError:
    return CommandError(
        f"column {name!r} can be read in two ways: {cell}; name the decimal mark with "
        f"--decimal . or --decimal , or keep the column as it is with --text {name!r}"
    )


def _number_type(survey: ColumnSurvey, reading: _Reading, report: Report) -> ColumnType:
    name, is_whole = survey.name, reading.is_whole and not survey.has_words
    kind = pa.int64() if is_whole else pa.float64()
    if lost := reading.too_large if is_whole else reading.too_precise:
        if not survey.is_forced:
            report.note(
                f"{name!r} stays text, because {lost}, which {'int64' if is_whole else 'float64'} "
                "cannot keep; --number rounds it to float64"
            )
            return ColumnType(pa.string())
        kind = pa.float64()
    if reading.grouped:
        report.note(f"{name!r}: thousands separators are dropped ({reading.grouped})")
    if reading.decimal == "," and reading.marked:
        report.note("commas in numbers are read as decimal marks")
    is_plain = survey.is_plain and reading.decimal == "." and not reading.grouped
    return ColumnType(kind, reading.decimal, reading.grouped is not None, is_plain)
