"""Checks to run on your own pipelines and features."""

from feedline.testing.equality import assert_equal
from feedline.testing.resumable import assert_resumable

__all__ = ["assert_equal", "assert_resumable"]
