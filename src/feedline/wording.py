"""How messages and reports show users' text and numbers."""

from feedline.redaction import public_text

_SHOWN_CHARACTERS = 60


def harmless(text: str) -> str:
    """`text` on one line, with controls and invisible characters spelt as Python spells them."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def quoted(text: str) -> str:
    """A value as a message shows it: short, and harmless in a terminal."""
    return repr(text[:_SHOWN_CHARACTERS]) + "..." * (len(text) > _SHOWN_CHARACTERS)


def counted(count: int, noun: str) -> str:
    """Such as "1 record" or "12,000 records"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: list[str], most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def with_notes(error: Exception) -> str:
    return public_text("; ".join([str(error), *getattr(error, "__notes__", ())]))
