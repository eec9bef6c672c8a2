"""The errors that feedline raises about data, state and types."""

from feedline.redaction import public_name, redacted


class FeedlineError(Exception):
    """Base class of feedline's own errors."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        redacted(self)


class DataLossError(FeedlineError):
    """A file is damaged, cut short, or not in the format that it was read as."""

    def __init__(
        self,
        message: str,
        *,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path and public_name(path)
        self.record = record
        self.offset = offset


class ParseError(FeedlineError, ValueError):
    """A record is malformed or does not hold what was asked of it.

    `index` is the record's place in the batch that was being parsed.
    """

    def __init__(self, message: str, *, key: str | None = None, index: int | None = None) -> None:
        super().__init__(message)
        self.key = key
        self.index = index


class CheckpointError(FeedlineError):
    """A state cannot be saved, is damaged, or belongs to another pipeline or other data."""


class SpecError(FeedlineError, TypeError):
    """A type cannot be inferred, or a value does not have the declared type."""


class WorkerError(FeedlineError, ChildProcessError):
    """A worker process died, or a function or value could not be passed to or from it."""


class WorkerLostError(WorkerError):
    """A worker process died."""
