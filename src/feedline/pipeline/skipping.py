"""Tells the errors that are an element's fault from those of the machine or the program."""

from collections.abc import Iterator

from feedline.errors import DataLossError, ParseError
from feedline.pipeline.failures import is_damage

Kinds = tuple[type[BaseException], ...]

_MISTAKES = (NameError, AttributeError, ImportError, SyntaxError)
# Storage and network clients have errors of their own, which are known here without an import.
_CLIENTS = (
    *("aiohttp", "azure", "botocore", "gcsfs", "google.api_core", "google.auth", "google.cloud"),
    *("grpc", "http.client", "httpcore", "httpx", "requests", "urllib3"),
)
_WORDS = ("Timeout", "Connection", "OutOfMemory", "OperationalError")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that it was raised from, down to one that reports damaged data."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, DataLossError | ParseError) or is_damage(error):
            return
        seen.add(id(error))
        yield error
        error = error.__cause__


def _is_outage(error: BaseException) -> bool:
    return isinstance(error, OSError | MemoryError) or any(
        kind.__module__.startswith(_CLIENTS) or any(word in kind.__name__ for word in _WORDS)
        for kind in type(error).__mro__
    )


def is_outage(error: Exception) -> bool:
    """Whether another rank, or a later try, may not meet the error."""
    return any(map(_is_outage, _causes(error)))


def is_mistake(error: Exception) -> bool:
    return any(isinstance(each, _MISTAKES) for each in _causes(error))


def is_named(error: Exception, kinds: Kinds) -> bool:
    return isinstance(error, kinds) or any(isinstance(each, kinds) for each in _causes(error))
