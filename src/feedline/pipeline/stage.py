"""The immutable half of a stage: one node of a plan."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline.backports import Self
from feedline.errors import CheckpointError, FeedlineError, SpecError
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.randomness import Seed
from feedline.pipeline.shares import Portion
from feedline.values.inference import probing
from feedline.values.nest import Nest

INFINITE_CARDINALITY = -1
"""What `cardinality()` gives for a dataset without end."""
UNKNOWN_CARDINALITY = -2
"""What `cardinality()` gives if the length is not known without reading."""
ALL = sys.maxsize
_FRAMES_PER_STAGE = 6

Fetched = Iterator[tuple[Sequence[int], list[Any]]]
"""Elements in pieces of bounded size, each with their places in the list of addresses."""

Indices = NDArray[np.int64]


class NotIndexableError(FeedlineError, TypeError):
    """The dataset has no known length, or cannot be read by position."""


class Stage:
    """Attributes that start with an underscore are caches, which copies and pickles leave out."""

    name = ""
    shown: ClassVar[tuple[str, ...]] = ()
    """The attributes that decide what the stage yields. A state is tied to their values."""

    seed: Seed | None = None
    seeds: tuple[Seed, ...] = ()
    """Those of this stage and of every stage before it."""
    reads_files = False
    is_portioned = False
    """Whether this stage or one before it has a `portion`."""
    keeps_endless = False
    """Whether its output is endless if its input is, though no other length follows."""
    splits_elements = False
    """Whether it turns an element into several, so that a rank's step is no longer one."""
    needs_planning = False
    ignores_values = False
    """Whether which elements come out, and in what order, is the same whatever they hold."""
    signature: Nest = None
    """The type, if the user declared it."""
    infers_spec = False
    """Whether, without a signature, finding its type means calling a user's function."""
    reads_spec = False
    """Whether finding its type means opening a file."""
    takes_packed = False
    """Whether it can work on `PackedRecords` in place of a list of its input's elements."""
    takes_packed_batches = False
    """Whether it can work on them in place of an element that is a batch of records."""
    holds_lazy_datasets = False
    """Whether its elements hold datasets whose last stage can be deferred."""
    inputs: tuple["Stage", ...] = ()
    depth = 0
    """The length of the longest chain of stages before this one."""

    _spec: Nest = None
    _planned: "Stage | None" = None

    def __init__(self, *inputs: "Stage", seed: Seed | None = None) -> None:
        self.inputs = inputs
        for stage in inputs:
            if stage.depth >= self.depth:
                self.depth = stage.depth + 1
            if stage.seeds:
                self.seeds = tuple(dict.fromkeys(self.seeds + stage.seeds))
            if stage.reads_files:
                self.reads_files = True
            if stage.is_portioned:
                self.is_portioned = True
            if stage.needs_planning:
                self.needs_planning = True
        if self.depth * _FRAMES_PER_STAGE > sys.getrecursionlimit():
            raise ValueError(
                f"a chain of {self.depth} stages is too long for Python's stack: join some of its "
                "functions into one, or call sys.setrecursionlimit"
            )
        if seed is not None:
            self.seed = seed
            self.seeds += (seed,)

    @property
    def label(self) -> str:
        """The name in errors and statistics."""
        return self.name

    @property
    def portion(self) -> Portion | None:
        """The share that this stage keeps, if it divides the data among ranks."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def with_inputs(self, *inputs: "Stage") -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(self.__getstate__(), seeds=(), depth=0)
        Stage.__init__(copy, *inputs, seed=self.seed)
        return copy

    def walk(self) -> list["Stage"]:
        """Every stage of the plan, each after its inputs."""
        stages, waiting = [], [self]
        while waiting:
            stages.append(waiting.pop())
            waiting += stages[-1].inputs
        return stages[::-1]

    def open(self, context: Context) -> Cursor[Any]:
        raise NotImplementedError

    def describe(self) -> str | None:
        """The stage as a state records it, or None if it has no bearing on the elements."""
        settings = [f"{name}={getattr(self, name)!r}" for name in self.shown]
        if self.seed is not None and self.seed.kind == self.name:
            settings.append(f"seed={self.seed.given}")
            if not self.seed.reshuffles:
                settings.append("fixed")
        return f"{self.name}({', '.join(settings)})"

    def file_digests(self) -> list[tuple[str, bytes]]:
        """The name and a fingerprint of each file that this stage itself stands for."""
        return []

    def files_digest(self) -> bytes:
        import hashlib

        digests = [digest for stage in self.walk() for _, digest in stage.file_digests()]
        return hashlib.blake2b(b"".join(digests), digest_size=6).digest()

    @property
    def spec(self) -> Nest:
        if self._spec is not None:
            return self._spec
        spec = self.compute_spec() if self.signature is None else self.signature
        if not probing():  # Inside another inference the search is shorter.
            self._spec = spec
        return spec

    def certain_spec(self) -> Nest:
        """The type if it needs no inference, else None. Running may depend on this one."""
        waiting = [self]
        while waiting:
            stage = waiting.pop()
            if stage.signature is None:
                if stage.infers_spec:
                    return None
                waiting += stage.inputs
        try:
            return self.spec
        except SpecError:
            return None

    def forget_spec(self) -> None:
        self._spec = None

    def compute_spec(self) -> Nest:
        raise NotImplementedError

    @property
    def keeps_count(self) -> bool:
        """Whether its length follows from its inputs' lengths."""
        return type(self).cardinality is not Stage.cardinality

    def cardinality(self, needed: int = 0) -> int:
        """The number of elements, if it is known without reading.

        With `needed`, files are counted too, and counting may stop once there are that many.
        """
        is_endless = self.keeps_endless and self.inputs[0].cardinality() == INFINITE_CARDINALITY
        return INFINITE_CARDINALITY if is_endless else UNKNOWN_CARDINALITY

    def begin_pass(self, context: Context) -> None:
        """Called before the first element of each pass is read, in order or by position."""

    def held_in_memory(self) -> Nest:
        return ()

    def deferring(self) -> "Stage | None":
        """A stage that yields `Deferred` elements in place of some of this one's, if it can."""
        return None

    def all_at_once(self) -> Chunk | None:
        """All the elements, if that is far quicker than opening a cursor and has no effects."""
        return None

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        """Computes again the elements that this stage gave these addresses."""
        raise NotImplementedError

    def fetch_all(self, context: Context, addresses: Sequence[Address]) -> list[Any]:
        values: list[Any] = [None] * len(addresses)
        for places, found in self.fetch(context, addresses):
            if isinstance(places, range):
                values[places.start : places.stop] = found
            else:
                for place, value in zip(places, found, strict=True):
                    values[place] = value
        return values

    def fetch_packed(self, context: Context, addresses: Sequence[Address]) -> list[Any]:
        """As `fetch_all`, for a stage that `takes_packed`."""
        return self.fetch_all(context, addresses)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        """The addresses of the elements at these positions, all of which are in range."""
        raise NotIndexableError(
            f"the output of {self.name} cannot be read by position: index or shuffle globally "
            "before it"
        )

    def locate(self, address: Address, row: int | None = None) -> str | None:
        """Where an element, or one row of a batch, came from, in words for an error."""
        return None


class Unary(Stage):
    """A stage with one input, whose types and addresses it keeps unless it says otherwise."""

    @property
    def input(self) -> Stage:
        return self.inputs[0]

    def compute_spec(self) -> Nest:
        return self.input.spec

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        return self.input.fetch(context, addresses)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return None if address is None else self.input.locate(address, row)


class Positional(Unary):
    """Passes on elements by position alone, so the planner may move work behind it."""

    ignores_values = True


U = TypeVar("U", bound=Unary, covariant=True)


class UnaryCursor(Cursor[U]):
    saved: ClassVar[tuple[str, ...]] = ("input",)

    def __init__(self, stage: U, context: Context) -> None:
        super().__init__(stage, context)
        self.input = stage.inputs[0].open(context)
        if stage.takes_packed:
            self.input.allow_packed()
        if stage.takes_packed_batches:
            self.input.allow_packed_batches()


def group_by_label(addresses: Sequence[Address]) -> dict[Any, tuple[list[int], list[Address]]]:
    """Sorts addresses `(label, inner)` by label, into their places and their inner addresses."""
    groups: dict[Any, tuple[list[int], list[Address]]] = {}
    for place, (label, inner) in enumerate(addresses):
        places, inners = groups.get(label) or groups.setdefault(label, ([], []))
        places.append(place)
        inners.append(inner)
    return groups


def placed(fetched: Fetched, places: Sequence[int]) -> Fetched:
    """What was fetched for a part of the addresses, at its places among all of them."""
    for found_places, values in fetched:
        yield [places[place] for place in found_places], values


def fetch_groups(stage: Stage, context: Context, groups: Sequence[Sequence[Address]]) -> Fetched:
    """For each group of addresses, the list of their elements, as soon as all have come."""
    if not all(groups):
        raise CheckpointError("the state does not fit: it holds an empty group of elements")
    slots = [(number, index) for number, group in enumerate(groups) for index in range(len(group))]
    members: dict[int, dict[int, Any]] = {}
    for places, values in stage.fetch(context, [address for group in groups for address in group]):
        complete = []
        for place, value in zip(places, values, strict=True):
            number, index = slots[place]
            members.setdefault(number, {})[index] = value
            if len(members[number]) == len(groups[number]):
                complete.append(number)
        found = [members.pop(number) for number in complete]
        yield complete, [[group[index] for index in range(len(group))] for group in found]
