"""A quick look at rows of JSON."""

def telling_rows(rows: tuple[bytes, ...], /) -> list[int]:
    """The places of the rows from which the types of all follow.

    Each has a sort of value at a place where no earlier row has, or is anything but one object of
    strings, words, and numbers that int64 or float64 keeps. The other rows may still be malformed.
    """
