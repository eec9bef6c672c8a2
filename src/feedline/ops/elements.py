"""Sources over elements that are already in memory."""

import functools
import os
from collections.abc import Sequence
from typing import Any

from feedline.engine.block import Block
from feedline.engine.context import Context
from feedline.engine.handle import dataset_of
from feedline.engine.step import LEAST_COLUMN_ROWS, LOOKAHEAD
from feedline.errors import SpecError
from feedline.io.files import file_digests
from feedline.io.files.sightings import Sightings
from feedline.ops.file_source import FileSource
from feedline.ops.indexed import Indexed
from feedline.values import columns
from feedline.values.columns import Column, Columns, as_indices
from feedline.values.digest import digest_of
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec, merge_specs, spec_of

_MOST_FILES_TO_OPEN = 4096


class Elements(Indexed):
    """A column of elements: a window, a group, a cache, or what `from_tensors` was given."""

    name = "elements"

    def __init__(self, values: Column, spec: Nest = None) -> None:
        self.values, self.length, self.signature = values, len(values), spec

    @property
    def least_rows(self) -> int:  # type: ignore[override]
        return LEAST_COLUMN_ROWS if type(self.values) is Columns else 1

    def describe(self) -> str:
        return f"{self.name}(count={self.length}, data={digest_of(columns.rows(self.values))})"

    def values_at(self, context: Context, positions: Sequence[int]) -> Column:
        if type(positions) is range:
            return columns.read_only(self.values[positions.start : positions.stop])
        return columns.read_only(columns.take(self.values, as_indices(positions)))

    def held_in_memory(self) -> Nest:
        return self.values

    def whole_block(self, will_copy: bool = False) -> Block | None:
        values = self.values
        if len(values) > LOOKAHEAD and not will_copy:
            return None
        if not (will_copy and type(values) is list):
            values = columns.read_only(values)
        return Block(values, [*range(len(values))])

    def compute_spec(self) -> Nest:
        if not self.length:
            raise SpecError("an empty list of elements has no type")
        return functools.reduce(merge_specs, map(spec_of, columns.rows(self.values)))


def dataset_of_elements(values: Column, spec: Nest = None) -> Any:
    return dataset_of(Elements(values, spec))


class FileNames(Elements, FileSource):
    name = "list_files"

    def __init__(self, paths: list[str]) -> None:
        super().__init__([os.fsencode(path) for path in paths], TensorSpec((), bytes))
        if len(paths) <= _MOST_FILES_TO_OPEN:
            self._sightings = Sightings(paths)  # These may carry what their listing said.

    def describe(self) -> str:
        return f"{self.name}(count={self.length})"

    def whole_block(self, will_copy: bool = False) -> None:
        """A pass begins with a look at the files."""

    def paths(self) -> list[str]:
        is_few = len(self.values) <= _MOST_FILES_TO_OPEN
        return [os.fsdecode(name) for name in self.values] if is_few else []

    def begin_pass(self, context: Context) -> None:
        if context.is_nested:
            self.sightings.for_nested_pass([])
        else:
            self.note_versions(context)

    def file_digests(self) -> list[tuple[str, bytes]]:
        import hashlib

        paths = [os.fsdecode(name) for name in self.values]
        if len(paths) <= _MOST_FILES_TO_OPEN:
            return list(zip(paths, file_digests(paths), strict=True))
        # A file for each image, say: opening them all would stall a save for minutes.
        names = [os.path.basename(name) for name in self.values]
        digests = [hashlib.blake2b(name, digest_size=8).digest() for name in names]
        return list(zip(paths, digests, strict=True))
