"""`group_by_window` and `bucket_by_sequence_length`: elements collected under keys."""

import operator
import time
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from feedline.engine import arguments
from feedline.engine.block import Address, Block, Piece, Pieces, Snapshot, add_row, has_unaddressed
from feedline.engine.context import Context
from feedline.engine.fetching import fetch_groups
from feedline.engine.node import Fetched, Node, with_location
from feedline.engine.running import UnaryStep
from feedline.engine.saved_rows import restore_groups, save_rows, saved_number
from feedline.engine.step import LOOKAHEAD, Step
from feedline.engine.tasks import Pace
from feedline.engine.traits import Traits
from feedline.ops.elements import dataset_of_elements
from feedline.ops.functions import Function, as_integer, judging, label
from feedline.values import nest
from feedline.values.batching import batch_spec, stack
from feedline.values.elements import frozen, shared
from feedline.values.nest import Nest
from feedline.values.padding import Padding
from feedline.values.specs import DatasetSpec, TensorSpec

_MOST_AT_ONCE = 1024
"""A state holds the groups that are full and not yet read."""
_TRAITS = Traits(addresses="own", runs_user_code=True, buffers=True, keeps_endless=True)
_as_scalar = lru_cache(1024)(np.int64)
"""Making a NumPy scalar takes as long as grouping an element does."""


class Grouping(Node):
    """Yields a group when it is full, and at the end the others by key. Its address is
    `(key, its elements' addresses)`."""

    key_function: Function
    key_argument: ClassVar[str]
    protect = staticmethod(shared)
    boundaries: list[int] | None = None
    """If given, a key is the number of them at or below what `key_function` returns."""
    max_open_groups: int | None = None
    drop_remainder = False

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return _TRAITS._replace(picks_entries=hasattr(self.key_function, "scalars_of"))

    @property
    def label(self) -> str:
        return label(self.name, self.key_function)

    def size_of(self, key: int) -> int:
        raise NotImplementedError

    def finish(self, key: int, values: list[Any]) -> Any:
        raise NotImplementedError

    def open(self, context: Context) -> Step[Any]:
        return GroupingStep(self, context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        build = lambda number, rows: self.finish(addresses[number][0], rows)  # noqa: E731
        return fetch_groups(self.input, context, [address[1] for address in addresses], build)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        first = self.input.locate(address[1][0])
        return first and f"the group that starts with {first}"


class GroupingStep(UnaryStep[Grouping]):
    def __init__(self, node: Grouping, context: Context) -> None:
        super().__init__(node, context)
        self.groups: dict[int, tuple[list[Any], list[Address], int]] = {}
        """The values, addresses and full size of each open group, oldest first."""
        self.pace = Pace(_MOST_AT_ONCE)
        self.lookahead = LOOKAHEAD

    def read(self, limit: int) -> Pieces:
        pieces: list[Piece] = []
        while not pieces:
            block = self._read()
            if not block:
                for key in [] if self.node.drop_remainder else sorted(self.groups):
                    self._flush(key, pieces)
                break
            self._sort(block.protected(), pieces)
        return pieces

    def _read(self) -> Block:
        """Small, quick elements come in longer chunks, unless a state would hold their values."""
        start = time.perf_counter()
        block = self.input.read(self.lookahead)
        if block and self.context.is_timed:
            self.pace.weigh(block.values)
            self.pace.record(len(block), time.perf_counter() - start)
            is_by_value = has_unaddressed(block.addresses)
            self.lookahead = LOOKAHEAD if is_by_value else max(LOOKAHEAD, self.pace.size)
        return block

    def _sort(self, block: Block, pieces: list[Piece]) -> None:
        node, groups, index = self.node, self.groups, operator.index
        boundaries = node.boundaries
        function, inputs = judging(node.key_function, block.values, node.protect)
        for value, address, argument in zip(block.rows(), block.addresses, inputs, strict=True):
            try:
                result = function(argument)
                try:
                    key = index(result)
                except TypeError:
                    key = as_integer(result, node.key_argument)
                if boundaries is not None:
                    key = bisect_right(boundaries, key)
                group = groups.get(key)
                if group is None:
                    group = [], [], node.size_of(key)
                    if len(groups) == node.max_open_groups:
                        self._flush(next(iter(groups)), pieces)
                    groups[key] = group
            except Exception as error:
                pieces.append(with_location(error, node.label, node.input, address))
                continue
            values, addresses, size = group
            values.append(value)
            addresses.append(address)
            if len(values) == size:
                self._flush(key, pieces)

    def _flush(self, key: int, pieces: list[Piece]) -> None:
        values, addresses, _ = self.groups.pop(key)
        address = None if None in addresses else (key, tuple(addresses))
        try:
            add_row(pieces, self.node.finish(key, values), address)
        except Exception as error:
            pieces.append(with_location(error, self.node.label, self.node, address))

    def save(self) -> Snapshot:
        blocks = [Block(*group[:2]) for group in self.groups.values()]
        groups = tuple(map(len, blocks)), save_rows(self.node.input, Block.concat(blocks))
        return {**super().save(), "keys": tuple(self.groups), "groups": groups}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        blocks = restore_groups(self.node.input, self.context, state["groups"])
        for key, block in zip(state["keys"], blocks, strict=True):
            saved_number(key, 2**63 - 1, -(2**63))
            saved_number(len(block), least=1)
            # An edited size function must not leave a group that can never be full.
            size = max(self.node.size_of(key), len(block) + 1)
            self.groups[key] = block.rows(), block.addresses, size


class Windows(Grouping):
    """The first half of `group_by_window`: yields `(key, dataset)` for a `flat_map` to reduce."""

    name = "group_by_window"
    key_argument = "key_func"
    shown = ("window_size", "max_open_groups")

    def __init__(
        self,
        source: Node,
        key_function: Function,
        window_size: int | None,
        size_function: Function | None,
        max_open_groups: int | None,
    ) -> None:
        super().__init__(source)
        if (window_size is None) == (size_function is None):
            raise ValueError("pass either window_size or window_size_func")
        self.key_function = arguments.function(self.key_argument, key_function)
        self.size_function = size_function and arguments.function("window_size_func", size_function)
        self.window_size = arguments.optional_count("window_size", window_size)
        self.max_open_groups = arguments.optional_count("max_open_groups", max_open_groups)

    def compute_spec(self) -> Nest:
        return TensorSpec((), np.int64), DatasetSpec(self.input.spec)

    def size_of(self, key: int) -> int:
        if self.size_function is None:
            return self.window_size or 1
        size = as_integer(self.size_function(np.int64(key)), "window_size_func")
        return arguments.integer(f"the window size for key {key}", size, at_least=1)

    def finish(self, key: int, values: list[Any]) -> Any:
        return _as_scalar(key), dataset_of_elements(values)


class Buckets(Grouping):
    name = "bucket_by_sequence_length"
    key_argument = "element_length_func"
    protect = staticmethod(frozen)  # Padding copies the arrays.
    boundaries: list[int]
    shown = ("boundaries", "sizes", "padding", "to_boundary", "drop_remainder")

    def __init__(
        self,
        source: Node,
        length_function: Function,
        boundaries: Sequence[int],
        sizes: Sequence[int],
        padding: Padding | None,
        to_boundary: bool,
        drop_remainder: bool,
    ) -> None:
        super().__init__(source)
        self.key_function = arguments.function(self.key_argument, length_function)
        self.boundaries = [arguments.integer("a bucket boundary", each) for each in boundaries]
        self.sizes = [arguments.integer("a bucket's batch size", each, 1) for each in sizes]
        if len(self.sizes) != len(self.boundaries) + 1:
            raise ValueError("bucket_batch_sizes needs one more entry than bucket_boundaries")
        if any(first >= second for first, second in pairwise(self.boundaries)):
            raise ValueError(f"bucket_boundaries must increase, but are {self.boundaries}")
        self.padding = padding
        self.to_boundary = bool(to_boundary) and padding is not None
        self.drop_remainder = bool(drop_remainder)
        self.bucket_paddings: dict[int, Padding] = {}

    def compute_spec(self) -> Nest:
        size = self.sizes[0] if self.drop_remainder and len(set(self.sizes)) == 1 else None
        if self.padding is None:
            return batch_spec(self.input.spec, size)
        return self.padding.spec(self.input.spec, size)

    def size_of(self, key: int) -> int:
        if self.to_boundary and key == len(self.boundaries):
            raise ValueError(
                "with pad_to_bucket_boundary, a length must be below the last boundary, "
                f"{self.boundaries[-1:]}, but this element's is not"
            )
        return self.sizes[key]

    def finish(self, key: int, values: list[Any]) -> Any:
        if self.padding is None:
            return stack(values)
        if not self.to_boundary:
            return self.padding(values)
        if key not in self.bucket_paddings:
            shapes = self._shapes(self.boundaries[key] - 1, values[0], self.padding)
            self.bucket_paddings[key] = Padding(shapes, self.padding.padding_values)
        return self.bucket_paddings[key](values)

    def _shapes(self, length: int, element: Nest, padding: Padding) -> Nest:
        """The padded shapes, with `length` for every size that is left open.

        Where neither `padded_shapes` nor a certain type says, that is an array's first size.
        """

        def shape_of(path: nest.Path, leaf: Any, spec: Any = None) -> list[int | None]:
            shape = padding.shape_at(path) or getattr(spec, "shape", None)
            if shape is None:
                return [None if axis else length for axis in range(np.ndim(leaf))]
            return [length if size is None else size for size in shape]

        input_spec = self.input.certain_spec()
        specs = () if input_spec is None else (input_spec,)
        return nest.map_with_paths(shape_of, element, *specs)
