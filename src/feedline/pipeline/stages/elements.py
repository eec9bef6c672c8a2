"""Sources over elements that are already in memory."""

import functools
import os
from collections.abc import Sequence
from typing import Any

from feedline.errors import SpecError
from feedline.io.files import file_digests
from feedline.io.files.versions import Versions
from feedline.pipeline.chunk import Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import LOOKAHEAD
from feedline.pipeline.digest import digest_of
from feedline.pipeline.handle import dataset_of
from feedline.pipeline.stages.indexed import Indexed
from feedline.values.elements import shared
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec, merge_specs, spec_of

_MOST_FILES_TO_OPEN = 4096


class Elements(Indexed):
    """A list of elements: a window, a group, or what `from_tensors` was given."""

    name = "elements"

    def __init__(self, values: list[Any], spec: Nest = None) -> None:
        self.values = values
        self.length = len(values)
        self.signature = spec

    def describe(self) -> str:
        return f"{self.name}(count={self.length}, data={digest_of(self.values)})"

    def values_at(self, context: Context, positions: Sequence[int]) -> list[Any]:
        values = self.values
        return [shared(values[position]) for position in positions]

    def held_in_memory(self) -> Nest:
        return self.values

    def all_at_once(self) -> Chunk | None:
        if len(self.values) > LOOKAHEAD:
            return None
        return Chunk(list(map(shared, self.values)), list(range(len(self.values))))

    def compute_spec(self) -> Nest:
        if not self.values:
            raise SpecError("an empty list of elements has no type")
        return functools.reduce(merge_specs, map(spec_of, self.values))


def dataset_of_elements(values: list[Any], spec: Nest = None) -> Any:
    return dataset_of(Elements(values, spec))


class FileNames(Elements):
    name = "list_files"
    reads_files = True
    _versions: Versions | None = None

    def __init__(self, paths: list[str]) -> None:
        super().__init__([os.fsencode(path) for path in paths], TensorSpec((), bytes))

    def describe(self) -> str:
        return f"{self.name}(count={self.length})"

    def begin_pass(self, context: Context) -> None:
        if not context.is_nested and len(self.values) <= _MOST_FILES_TO_OPEN:
            paths = [os.fsdecode(name) for name in self.values]
            self._versions = context.run.versions[self] = Versions(paths, self._versions)

    def file_digests(self) -> list[tuple[str, bytes]]:
        import hashlib

        paths = [os.fsdecode(name) for name in self.values]
        if len(paths) <= _MOST_FILES_TO_OPEN:
            return list(zip(paths, file_digests(paths), strict=True))
        # A file for each image, say: opening them all would stall a save for minutes.
        names = [os.path.basename(name) for name in self.values]
        digests = [hashlib.blake2b(name, digest_size=8).digest() for name in names]
        return list(zip(paths, digests, strict=True))
