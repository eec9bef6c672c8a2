"""The shard files of a folder: their names, and which parts of them a split covers."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from feedline import limits
from feedline.catalog.splits import SplitArg, Stretch, parse_split

DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_LONGEST_NAME = 255
_VARIABLE = re.compile(r"\{([^{}]*)\}")


def shard_names(template: str, dataset: str, split: str, file_format: str, count: int) -> list[str]:
    """The names of a split's shards, relative to the folder, which they cannot leave."""
    digits = max(5, len(str(count)))
    values = {
        "DATASET": dataset,
        "SPLIT": split,
        "FILEFORMAT": file_format,
        "NUM_SHARDS": f"{count:0{digits}}",
        "SHARD_INDEX": "\0",
        "SHARD_X_OF_Y": f"\0-of-{count:0{digits}}",
    }
    used = _VARIABLE.findall(template)
    if unknown := set(used) - set(values):
        raise ValueError(f"the template {template!r} has the unknown variable {min(unknown)!r}")
    longest = len(template) + sum(len(values[name]) for name in used)
    if longest * max(count, 1) > limits.max_metadata_bytes:
        raise ValueError("the shards' names grow past feedline.limits.max_metadata_bytes")
    pattern = _VARIABLE.sub(lambda variable: values[variable[1]], template)
    names = [pattern.replace("\0", f"{index:0{digits}}") for index in range(count)]
    if count > 1 and "\0" not in pattern:
        raise ValueError(f"the template {template!r} gives all shards the same name")
    if names and not is_inside(names[0]):
        raise ValueError(f"the shard {names[0]!r} would lie outside the folder")
    if names and max(map(len, os.fsencode(names[0]).split(b"/"))) > _LONGEST_NAME:
        raise ValueError(f"no file can have the name {names[0]!r:.80}")
    return names


def is_inside(name: str) -> bool:
    """Whether a relative name stays within its folder."""
    return not name.startswith("/") and ".." not in name.split("/") and "::" not in name


class Shard(NamedTuple):
    """One file, and the number of examples that the metadata promises for it."""

    path: str
    split: str
    length: int


class FileInstruction(NamedTuple):
    """`take` examples of a shard, after the first `skip`."""

    filename: str
    skip: int
    take: int
    examples_in_shard: int


@dataclass(frozen=True, repr=False)
class SplitInfo:
    """The size and files of a split, or of what a split expression covers."""

    name: str
    parts: Sequence[FileInstruction]
    num_bytes: int = 0
    """The records' total size, or 0 where it is unknown, as it is for a slice."""

    @property
    def file_instructions(self) -> list[FileInstruction]:
        """What to read, in order. Empty shards are left out."""
        return [part for part in self.parts if part.take]

    @property
    def shard_lengths(self) -> list[int]:
        """How many examples it has in each shard."""
        return [part.take for part in self.parts]

    @property
    def num_examples(self) -> int:
        """The number of examples, from the metadata."""
        return sum(self.shard_lengths)

    @property
    def num_shards(self) -> int:
        """The number of shards that it reads."""
        return len(self.parts)

    @property
    def filepaths(self) -> list[str]:
        """The shards' paths."""
        return [part.filename for part in self.parts]

    @property
    def filenames(self) -> list[str]:
        """The shards' names, without their folder."""
        return [path.rpartition("/")[2] for path in self.filepaths]

    def __repr__(self) -> str:
        return f"<SplitInfo num_examples={self.num_examples}, num_shards={self.num_shards}>"


class SplitDict(Mapping[str, SplitInfo]):
    """The splits by name. Any split expression works as a key: `splits["train[:5%]"]`."""

    def __init__(self, splits: Iterable[SplitInfo]) -> None:
        self._splits = {split.name: split for split in splits}

    def __getitem__(self, split: SplitArg) -> SplitInfo:
        if split in self._splits:
            return self._splits[str(split)]
        try:
            return self.select(split)
        except ValueError as error:
            raise _NoSuchSplit(str(error)) from None

    def select(self, split: SplitArg) -> SplitInfo:
        """What an expression covers. A malformed or impossible one is a `ValueError`."""
        lengths = {name: each.shard_lengths for name, each in self._splits.items()}
        stretches = parse_split(split).resolve(lengths)
        return SplitInfo(str(split), [part for each in stretches for part in self._parts(each)])

    def _parts(self, stretch: Stretch) -> Iterator[FileInstruction]:
        first, wanted = 0, stretch.positions
        for shard in self._splits[stretch.split].parts:
            start, stop = max(wanted.start - first, 0), min(wanted.stop - first, shard.take)
            if start < stop:
                yield shard._replace(skip=start, take=stop - start)
            first += shard.take

    @property
    def total_num_examples(self) -> int:
        """The number of examples in all splits."""
        return sum(split.num_examples for split in self._splits.values())

    def __contains__(self, name: object) -> bool:
        return name in self._splits

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        return repr(self._splits)


class _NoSuchSplit(KeyError, ValueError):
    """A mapping must raise the first of these, and code written for TFDS catches the second."""

    def __str__(self) -> str:
        return str(self.args[0])
