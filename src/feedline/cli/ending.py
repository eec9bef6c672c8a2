"""How every command ends: one clear line and a status, never a traceback for bad input."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import typer

from feedline.cli.output import note, secret_urls
from feedline.errors import FeedlineError
from feedline.redaction import has_secret
from feedline.wording import with_notes

P = ParamSpec("P")

FAILED = 1
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class CommandError(FeedlineError):
    """The command cannot do what was asked. The message is its last line."""


def ends_cleanly(command: Callable[P, None]) -> Callable[P, None]:
    """Turns bad input, a closed pipe and Ctrl-C into an exit status."""

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        given = [each for value in kwargs.values() for each in _listed(value)]
        secret_urls[:] = [each for each in given if isinstance(each, str) and has_secret(each)]
        try:
            try:
                command(*args, **kwargs)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            _discard_output()
            raise typer.Exit(PIPE_CLOSED) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except (FeedlineError, OSError, ValueError, ImportError) as error:
            note(f"feedline: {explain(error)}")
            try:
                sys.stdout.flush()
            except OSError:
                _discard_output()
            raise typer.Exit(FAILED) from None

    return run


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def explain(error: Exception) -> str:
    """The error in one line, as `path: cause` where it has a path."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return with_notes(error)


def _discard_output() -> None:
    """Python flushes standard output again as it exits, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
