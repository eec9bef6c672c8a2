"""Splits, with the constructors that TFDS gives them."""

from collections.abc import Iterable

from feedline import catalog
from feedline.catalog import Split as Split
from feedline.catalog import SplitDict as SplitDict
from feedline.catalog.splits import SplitExpression, parse_split
from feedline.tfds.core.naming import ShardedFileTemplate
from feedline.tfds.missing import refusing


class ReadInstruction(catalog.ReadInstruction):
    @classmethod
    def from_spec(cls, spec: str) -> SplitExpression:
        return parse_split(spec)


class SplitInfo(catalog.SplitInfo):
    def __init__(
        self,
        name: str,
        shard_lengths: Iterable[int],
        num_bytes: int,
        filename_template: ShardedFileTemplate | None = None,
    ) -> None:
        lengths = list(map(int, shard_lengths))
        paths = [""] * len(lengths)
        if filename_template is not None:
            paths = list(map(str, filename_template.sharded_filepaths(len(lengths))))
        parts = [catalog.FileInstruction(p, 0, n, n) for p, n in zip(paths, lengths, strict=True)]
        super().__init__(name, parts, num_bytes)


__getattr__ = refusing(__name__)
