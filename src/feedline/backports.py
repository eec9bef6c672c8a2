"""What Python 3.10 lacks."""

import sys

__all__ = ["Self", "StrEnum", "add_note"]

if sys.version_info >= (3, 11):
    from enum import StrEnum
    from typing import Self

    add_note = BaseException.add_note
else:
    from enum import Enum

    from typing_extensions import Self

    class StrEnum(str, Enum):
        __str__, __format__ = str.__str__, str.__format__

    def add_note(error: BaseException, note: str) -> None:
        import exceptiongroup  # noqa: F401  # It makes tracebacks show the notes.

        vars(error).setdefault("__notes__", []).append(note)
