"""Checks to run on your own pipelines and features."""

from feedline.testing.equality import assert_equal
from feedline.testing.features import FeatureCase, assert_feature
from feedline.testing.resumable import assert_resumable

__all__ = ["FeatureCase", "assert_equal", "assert_feature", "assert_resumable"]
