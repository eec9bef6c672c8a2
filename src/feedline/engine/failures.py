"""Errors on their way through a pipeline: where they arose, and how a state keeps them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from feedline.backports import add_note
from feedline.errors import CheckpointError, DataLossError, FeedlineError, ParseError
from feedline.redaction import public_text, redacted

_UNSKIPPABLE = "_feedline_unskippable"
_DAMAGE = "_feedline_damage"
_BEFORE_DIVISION = "_feedline_before_division"
_ENDS_SOURCE = "_feedline_ends_source"
_LATE = "_feedline_late"
_BAD_BY_CHANCE = 16
"""A lane's share may be as small as this, and all bad, in a dataset that is not."""
_DECODERS = ("PIL", "gzip", "bz2", "_compression")


def annotated(error: Exception, stage: str, place: str | None) -> Exception:
    """The error, with a note of the stage and the record at which it arose."""
    if isinstance(error, StopIteration):
        # Raised from `next`, it would look like the end of the data.
        cause, error = error, RuntimeError("a function in the pipeline raised StopIteration")
        error.__cause__ = cause
    mark_damage(error)
    note = f"in stage {stage}, at {place}" if place else f"in stage {stage}"
    note = public_text(note)
    if note not in getattr(error, "__notes__", ()):
        add_note(error, note)
    return redacted(error)


def mark_damage(error: Exception) -> None:
    """Some decoders report bad bytes as an OSError, which only its traceback tells from others."""
    if isinstance(error, OSError) and error.errno is None and (trace := error.__traceback__):
        while trace.tb_next:
            trace = trace.tb_next
        package = trace.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _DECODERS and (
            type(error) is OSError or type(error).__module__ != "builtins"
        ):
            setattr(error, _DAMAGE, True)


def is_damage(error: BaseException) -> bool:
    return hasattr(error, _DAMAGE)


def before_division(error: Exception) -> None:
    """Marks an error that arose in the elements which all ranks read."""
    setattr(error, _BEFORE_DIVISION, True)


def came_before_division(error: Exception) -> bool:
    return hasattr(error, _BEFORE_DIVISION)


def mark_late(error: Exception, stage: str) -> None:
    """Marks an error that a reader with no workers would have met at an earlier stage."""
    setattr(error, _LATE, stage)


def late_stage(error: Exception) -> str | None:
    return getattr(error, _LATE, None)


def ends_source(error: Exception) -> None:
    """Marks an error after which the rest of a source cannot be read."""
    setattr(error, _ENDS_SOURCE, True)


def has_ended_source(error: Exception) -> bool:
    return hasattr(error, _ENDS_SOURCE)


def fatal(error: Exception) -> Exception:
    """Marks a fault of the plan. Were it skipped as bad data, all the data would vanish unseen."""
    setattr(error, _UNSKIPPABLE, True)
    return error


@contextmanager
def unskippable() -> Iterator[None]:
    """Marks errors that are no element's fault. The step has not moved, so it can be retried."""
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


def is_fatal(error: Exception) -> bool:
    return hasattr(error, _UNSKIPPABLE)


def is_bad_data(error: Exception) -> bool:
    """Whether the error concerns one element or stretch of data, which is now behind."""
    return not (is_fatal(error) or isinstance(error, MemoryError | CheckpointError))


class ErrorCount:
    """What `ignore_errors` has met, so that a source of nothing but errors does not look empty."""

    has_passed = False
    in_a_row = 0
    _latest: Exception | None = None

    def note_element(self) -> None:
        self.has_passed, self.in_a_row, self._latest = True, 0, None

    def note_error(self, error: Exception) -> None:
        self.in_a_row += 1
        self._latest = error

    def refuse_only_errors(self, is_share: bool = False) -> None:
        if not self.has_passed and self.in_a_row > _BAD_BY_CHANCE * is_share:
            self.give_up()

    def give_up(self) -> None:
        """Raises the latest error, unless an element has come since."""
        error, self._latest = self._latest, None
        if error is not None:
            add_note(
                error,
                f"ignore_errors met nothing but errors, {self.in_a_row:,} in a row, so the fault "
                "is not that of a few elements",
            )
            try:
                raise fatal(error)
            finally:
                del error  # Its traceback holds this frame.


def describe_error(error: Exception) -> dict[str, Any]:
    """Plain data for an error that was met before a save but not yet raised to the consumer."""
    fields = {k: v for k, v in vars(error).items() if v is None or type(v) in (str, int, bool)}
    return {
        "module": type(error).__module__,
        "type": type(error).__name__,
        "message": public_text(str(error)),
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
    if not is_known or issubclass(kind, UnicodeError) or hasattr(kind, "subgroup"):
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
