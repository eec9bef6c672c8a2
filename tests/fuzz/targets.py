"""Every target, by name."""

from fuzz import loaders, parsers, states, table_kernels, text_and_sound  # noqa: F401
from fuzz.harness import TARGETS, low_limits

__all__ = ["TARGETS", "low_limits"]
