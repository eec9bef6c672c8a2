"""What a conversion is asked to do, and what it reports."""

from dataclasses import dataclass, field
from typing import Any

from feedline.cli.ending import CommandError
from feedline.wording import listing


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to what the file shows."""

    split: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    quotes: bool = True
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    skip_lines: frozenset[int] = frozenset()
    trusts_quotes: bool = False
    like: tuple[str, ...] = ()
    """Other inputs, which have a say in the types and the labels, but are not converted."""


@dataclass
class Report:
    rows: int = 0
    files: list[str] = field(default_factory=list)
    columns: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Each decision that the user did not make, and each value that changed its form."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def only_split(splits: list[str | None], folder: str) -> str | None:
    if len(splits) > 1:
        names = listing([str(split) for split in splits])
        raise CommandError(f"{folder} has the splits {names}; choose one with --split")
    return splits[0]
