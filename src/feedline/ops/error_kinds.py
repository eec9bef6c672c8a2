"""Tells the errors that are an element's fault from those of the machine or the program."""

import re
import traceback
from collections.abc import Iterator

from feedline.engine.failures import is_damage, mark_damage
from feedline.errors import DataLossError, ParseError

Kinds = tuple[type[BaseException], ...]

_MISTAKES = (NameError, AttributeError, ImportError, SyntaxError)
_WRONG_CALL = re.compile(
    r"unexpected keyword argument|required (positional|keyword-only) argument|is not callable"
    r"|takes .*argument.* given|multiple values for argument"
)
# Storage and network clients have errors of their own, which are known here without an import.
_CLIENTS = (
    *("aiohttp", "azure", "botocore", "gcsfs", "google.api_core", "google.auth", "google.cloud"),
    *("grpc", "http.client", "httpcore", "httpx", "requests", "urllib3"),
)
_WORDS = ("Timeout", "Connection", "OutOfMemory", "OperationalError")


def _causes(error: BaseException | None, or_handled: bool = False) -> Iterator[BaseException]:
    """The error and those that it was raised from, down to one that reports damaged data."""
    seen = set()
    while isinstance(error, Exception) and id(error) not in seen:
        mark_damage(error)
        if isinstance(error, DataLossError | ParseError) or is_damage(error):
            return
        seen.add(id(error))
        yield error
        error = error.__cause__ or (_handled_by(error) if or_handled else None)


def _handled_by(error: BaseException) -> BaseException | None:
    """The error whose handler raised this one. A handler around the whole loop does not count."""
    earlier = None if error.__suppress_context__ else error.__context__
    handler = earlier and earlier.__traceback__ and earlier.__traceback__.tb_frame
    is_inside = any(frame is handler for frame, _ in traceback.walk_tb(error.__traceback__))
    return earlier if is_inside else None


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, RuntimeError) and "out of memory" in str(error).lower():
        return True
    return isinstance(error, OSError | MemoryError) or any(
        kind.__module__.startswith(_CLIENTS) or any(word in kind.__name__ for word in _WORDS)
        for kind in type(error).__mro__
    )


def is_outage(error: Exception) -> bool:
    """Whether another rank, or a later try, may not meet the error."""
    return any(map(_is_outage, _causes(error, or_handled=True)))


def is_mistake(error: Exception) -> bool:
    return any(
        isinstance(each, _MISTAKES) or (type(each) is TypeError and _WRONG_CALL.search(str(each)))
        for each in _causes(error)
    )


def is_named(error: Exception, kinds: Kinds) -> bool:
    return isinstance(error, kinds) or any(isinstance(each, kinds) for each in _causes(error, True))
