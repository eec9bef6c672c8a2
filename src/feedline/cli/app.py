"""The `feedline` command and its list of subcommands."""

import gc
import io
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import feedline
from feedline.cli.ending import ends_cleanly

_MODULES = {
    "inspect": "inspect",
    "head": "head",
    "view": "view",
    "verify": "verify",
    "index": "index",
    "checkpoint": "checkpoint",
    "convert": "convert.command",
    "build": "build",
}


@cache
def _command(name: str) -> Any:
    function = getattr(import_module(f"feedline.cli.{_MODULES[name]}"), name)
    alone = typer.Typer(add_completion=False)
    alone.command(name)(ends_cleanly(function))
    return typer.main.get_command(alone)


class _Commands(Mapping[str, Any]):
    """Imports only the subcommand that is asked for, so that it starts quickly."""

    def __getitem__(self, name: str) -> Any:
        return _command(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands()  # type: ignore[assignment]


app = typer.Typer(
    cls=_Group,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"feedline {feedline.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """See, check, convert and build TFRecord files and TFDS folders."""


def main() -> None:
    """Runs the command line of this process, and exits."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.freeze()  # Spares the collector all that was imported, now and at the exit.
    app(prog_name="feedline")
