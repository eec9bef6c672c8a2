"""Errors that say which feature they are about."""

from feedline.backports import add_note
from feedline.errors import ParseError

Path = tuple[str, ...]

_PLACE = "_feedline_feature_place"


def subject(path: Path) -> str:
    return f"Feature {'/'.join(path)!r}" if path else "The feature"


def unreadable(path: Path, cause: object) -> ParseError:
    return ParseError(f"{subject(path)}: {cause}", key="/".join(path) or None)


def locate(error: Exception, step: str | int) -> None:
    """Adds, on the error's way out, the key of a dict or the number of a sequence's item.

    The error keeps its type. The place goes into its message if that is plain text.
    """
    is_plain = type(error) in (ValueError, TypeError, ParseError) and len(error.args) == 1
    steps, cause = getattr(error, _PLACE, None) or ((), str(error))
    if steps and not is_plain:
        error.__notes__.pop()
    steps = (step, *steps)
    setattr(error, _PLACE, (steps, cause))
    place = subject(tuple(each for each in steps if isinstance(each, str)))
    if items := [str(each) for each in steps if isinstance(each, int)]:
        place += f", item {', '.join(items)}"
    if is_plain:
        error.args = (f"{place}: {cause}",)
    else:
        add_note(error, place)
