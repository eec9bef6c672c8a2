"""`tf.errors`. Where Python or feedline has a class for the same thing, the name is that class."""

from typing import Any

from feedline.errors import DataLossError, FeedlineError

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OpError",
    "OperatorNotAllowedInGraphError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
]

AlreadyExistsError = FileExistsError
DeadlineExceededError = TimeoutError
NotFoundError = FileNotFoundError
PermissionDeniedError = PermissionError
ResourceExhaustedError = MemoryError
UnavailableError = ConnectionError
OpError = FeedlineError


class _WithMessage(FeedlineError):
    """Takes TensorFlow's `(node_def, op, message)`, or the message alone."""

    def __init__(
        self, *args: Any, message: Any = None, node_def: Any = None, op: Any = None
    ) -> None:
        super().__init__(message or (args[2] if len(args) > 2 else args[0] if args else ""))

    @property
    def message(self) -> str:
        return str(self)


class InvalidArgumentError(_WithMessage, ValueError):
    """An op was given values that it cannot work on."""


class OutOfRangeError(_WithMessage):
    """`get_next` was called on an iterator that has ended."""


class UnimplementedError(_WithMessage, NotImplementedError):
    """An argument asks for something that feedline does not do."""


class FailedPreconditionError(_WithMessage):
    pass


class AbortedError(_WithMessage):
    pass


class CancelledError(_WithMessage):
    pass


class InternalError(_WithMessage):
    pass


class UnauthenticatedError(_WithMessage):
    pass


class UnknownError(_WithMessage):
    pass


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked for the value of a tensor that is only being traced."""
