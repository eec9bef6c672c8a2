"""`Version`."""

import functools
import re
from typing import Any

from feedline.catalog.locating import VERSION


@functools.total_ordering
class Version:
    """`major.minor.patch`. It compares with other versions, and with their text."""

    def __init__(
        self, version: Any, experiments: Any = None, tfds_version_to_prepare: str | None = None
    ) -> None:
        if not self.is_valid(version):
            raise ValueError(f"a version is like 1.0.0, not {version!r}")
        self.major, self.minor, self.patch = self.tuple = tuple(map(int, str(version).split(".")))
        inherited = getattr(version, "tfds_version_to_prepare", None)
        self.tfds_version_to_prepare = tfds_version_to_prepare or inherited

    @classmethod
    def is_valid(cls, version: Any) -> bool:
        return VERSION.fullmatch(str(version)) is not None

    def match(self, other_version: Any) -> bool:
        """Whether it fits a pattern such as `1.*.*`."""
        if not self.is_valid(re.sub(r"(?<![^.])\*(?![^.])", "0", pattern := str(other_version))):
            raise ValueError(f"a version is like 1.0.0 or 1.*.*, not {pattern!r}")
        pairs = zip(pattern.split("."), self.tuple, strict=True)
        return all(wanted == "*" or int(wanted) == own for wanted, own in pairs)

    def __eq__(self, other: object) -> bool:
        return self.is_valid(other) and self.tuple == Version(other).tuple

    def __lt__(self, other: Any) -> bool:
        return self.tuple < Version(other).tuple

    def __hash__(self) -> int:
        return hash(self.tuple)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    def __repr__(self) -> str:
        return f"Version('{self}')"
