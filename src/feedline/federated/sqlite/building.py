"""A new SQLite file that is of no use until it is whole, and whose making Ctrl-C can stop."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

_STEPS_BETWEEN_SIGNALS = 200_000


@contextmanager
def building(uri: str) -> Iterator[sqlite3.Connection]:
    """Connects to the file at `uri` or, if that is empty, to a temporary one."""
    raised: list[BaseException] = []
    with closing(sqlite3.connect(uri, uri=True)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        signals = _handle_signals(raised)
        next(signals)
        database.set_progress_handler(signals.__next__, _STEPS_BETWEEN_SIGNALS)
        try:
            yield database
        except sqlite3.OperationalError:
            if raised:
                raise raised[0] from None
            raise


def _handle_signals(raised: list[BaseException]) -> Generator[bool, None, None]:
    """Lets Python's signal handlers run within a statement, and stops it if one of them raises.

    `sqlite3` drops a callback's exception. A function would raise on entry, before any `try`.
    """
    try:
        while True:
            yield False
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
    yield True
