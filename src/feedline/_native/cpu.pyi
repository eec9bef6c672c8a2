"""The choice between a kernel's fast and portable paths, which give the same results."""

def use_portable(portable: bool, /) -> None:
    """Makes every kernel do without the processor's extensions, so that tests reach those paths."""
