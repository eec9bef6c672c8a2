"""Whether a number in a text file survives as a float64."""

import math
from decimal import Decimal

SURE_LENGTH = 15
"""Every number of up to this many characters does, unless it has an exponent."""


def survives_as_float(text: str) -> bool:
    """Whether the nearest float64 prints as the same number again, at as many digits or fewer."""
    value = float(text)
    if repr(value) == text:
        return True
    if not math.isfinite(value):
        return False
    if not value:
        return not text.lower().partition("e")[0].strip("+-0.")
    given = Decimal(text)
    digits = len(given.as_tuple().digits)
    return given in (Decimal(repr(value)), Decimal(f"{value:.{digits - 1}e}"))
