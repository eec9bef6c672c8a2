"""What the commands print: text that a terminal cannot act on, and strict JSON."""

import base64
import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import typer

from feedline.redaction import without_secrets_of
from feedline.wording import harmless

JsonOption = Annotated[bool, typer.Option("--json", help="Print the facts as JSON.")]

_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")


secret_urls: list[str] = []
"""Those of the command's arguments. URLs in the data are printed as they are."""


def public(text: str) -> str:
    for url in secret_urls:
        text = without_secrets_of(url, text)
    return text


def say(text: str = "") -> None:
    """Prints one harmless line on standard output."""
    print(harmless(public(text)))


def note(text: str) -> None:
    """Prints one harmless line on standard error."""
    print(harmless(public(text)), file=sys.stderr, flush=True)


def print_facts(facts: Mapping[str, str | None]) -> None:
    """Prints each fact that has a value, after its name."""
    known = {name: value for name, value in facts.items() if value}
    width = max(map(len, known))
    for name, value in known.items():
        say(f"{name:<{width}}  {value}")


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints one line a row. On a terminal, the last column is cut to fit."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console

    lines = [[harmless(public(cell)) for cell in row] for row in [titles, *rows]]
    widths = [min(max(map(cell_len, column)), 60) for column in zip(*lines, strict=True)]
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    for number, (*cells, last) in enumerate(lines):
        start = "".join(
            cell + " " * max(2, width + 2 - cell_len(cell))
            for cell, width in zip(cells, widths, strict=False)
        )
        room = max(console.width - cell_len(start), 20)
        if console.is_terminal and cell_len(last) > room:
            last = set_cell_size(last, room - 3) + "..."
        console.print((start + last).rstrip(), style=None if number else "bold")


def print_json(value: Any, indent: int | None = 2) -> None:
    """Prints `jsonable(value)`; on one line if `indent` is None."""
    text = json.dumps(jsonable(value), ensure_ascii=False, allow_nan=False, indent=indent)
    if not (sys.stdout.encoding or "").lower().startswith("utf"):
        text = json.dumps(json.loads(text), indent=indent)
    print("\n".join(map(_escape_unprintable, text.split("\n"))))


def jsonable(value: Any) -> Any:
    """`value` in types that strict JSON has, with nothing lost.

    Bytes become text if they are UTF-8, and else `{"base64": ...}`. NaN and the infinities become
    `{"float": "nan"}`, "inf" and "-inf". A float32 gets the fewest digits that identify it.
    """
    if isinstance(value, str):
        return public(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float | np.floating):
        return float(str(value)) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biu":
        return value.tolist()
    if isinstance(value, np.ndarray) and not value.ndim:
        return jsonable(value[()])
    if isinstance(value, Mapping):
        return {key: jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [jsonable(each) for each in value]
    return value


def _escape_unprintable(line: str) -> str:
    """JSON allows DEL, the C1 controls and direction marks in a string, and terminals obey them."""
    if line.isprintable():
        return line
    return _NOT_PLAIN_ASCII.sub(
        lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1], line
    )
