"""The `feedline` command and its list of subcommands."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import feedline
from feedline.cli.build import build
from feedline.cli.checkpoint import checkpoint
from feedline.cli.convert.command import convert
from feedline.cli.ending import ends_cleanly
from feedline.cli.head import head
from feedline.cli.index import index
from feedline.cli.inspect import inspect
from feedline.cli.verify import verify
from feedline.cli.view import view

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "inspect": inspect,
    "head": head,
    "view": view,
    "verify": verify,
    "index": index,
    "checkpoint": checkpoint,
    "convert": convert,
    "build": build,
}

for _name, _command in _COMMANDS.items():
    app.command(_name)(ends_cleanly(_command))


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
    app(prog_name="feedline")
