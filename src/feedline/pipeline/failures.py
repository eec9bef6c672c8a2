"""Errors on their way through a pipeline: where they arose, and how a state keeps them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from feedline.errors import CheckpointError, DataLossError, FeedlineError, ParseError

_UNSKIPPABLE = "_feedline_unskippable"


def annotated(error: Exception, stage: str, place: str | None) -> Exception:
    """The error, with a note of the stage and the record at which it arose."""
    if isinstance(error, StopIteration):
        # Raised from `next`, it would look like the end of the data.
        cause, error = error, RuntimeError("a function in the pipeline raised StopIteration")
        error.__cause__ = cause
    note = f"in stage {stage}, at {place}" if place else f"in stage {stage}"
    if note not in getattr(error, "__notes__", ()):
        error.add_note(note)
    return error


def raise_annotated(error: Exception, stage: str, place: str | None) -> NoReturn:
    raise annotated(error, stage, place)


def fatal(error: Exception) -> Exception:
    """Marks a fault of the plan. Were it skipped as bad data, all the data would vanish unseen."""
    setattr(error, _UNSKIPPABLE, True)
    return error


@contextmanager
def unskippable() -> Iterator[None]:
    """Marks errors that are no element's fault. The cursor has not moved, so it can be retried."""
    try:
        yield
    except Exception as error:
        fatal(error)
        raise


@contextmanager
def reading() -> Iterator[None]:
    """A source moves past bad data only. Any other failure would recur for ever if skipped."""
    try:
        yield
    except (DataLossError, ParseError):
        raise
    except Exception as error:
        fatal(error)
        raise


def is_bad_data(error: Exception) -> bool:
    """Whether the error concerns one element or stretch of data, and so may be skipped."""
    return not (hasattr(error, _UNSKIPPABLE) or isinstance(error, MemoryError | CheckpointError))


def describe_error(error: Exception) -> dict[str, Any]:
    """Plain data for an error that was met before a save but not yet raised to the consumer."""
    fields = {k: v for k, v in vars(error).items() if v is None or type(v) in (str, int, bool)}
    return {
        "module": type(error).__module__,
        "type": type(error).__name__,
        "message": str(error),
        "notes": tuple(getattr(error, "__notes__", ())),
        "fields": fields,
    }


def rebuild_error(saved: dict[str, Any]) -> Exception:
    """An error of the saved type, if that is already imported. None of its code runs."""
    module = sys.modules.get(saved["module"])
    kind: Any = vars(module).get(saved["type"]) if module else None
    message, fields = saved["message"], {**saved["fields"], "__notes__": list(saved["notes"])}
    is_known = isinstance(kind, type) and issubclass(kind, Exception)
    # These two cannot be made from a message alone.
    if not is_known or issubclass(kind, UnicodeError | BaseExceptionGroup):
        kind, message = FeedlineError, f"{saved['type']}: {message}"
    return assemble_error(kind, (message,), fields)


def assemble_error(
    kind: type[Exception], args: tuple[Any, ...], fields: dict[str, Any]
) -> Exception:
    """An error made without its constructor, which may take other arguments."""
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: Exception = builtin.__new__(kind, *args)
    error.args = args
    vars(error).update(fields)
    return error
