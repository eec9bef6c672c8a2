"""The immutable half of an operator: one stage of a plan."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from feedline.backports import Self
from feedline.engine.block import Address, Block
from feedline.engine.context import Context
from feedline.engine.failures import annotated
from feedline.engine.randomness import Seed
from feedline.engine.traits import Level, Portion, Traits
from feedline.errors import CheckpointError, FeedlineError, ParseError, SpecError
from feedline.io.files import stamps
from feedline.values.columns import Indices
from feedline.values.nest import Nest
from feedline.values.placeholders import probing

INFINITE_CARDINALITY = -1
"""What `cardinality()` gives for a dataset without end."""
UNKNOWN_CARDINALITY = -2
"""What `cardinality()` gives if the length is not known without reading."""
ALL = sys.maxsize
_FRAMES_PER_NODE = 6

Fetched = Iterator[Block]
"""Blocks of bounded size. In place of addresses they have their rows' places in the request."""
Parts = list[tuple["Node", Sequence[Address]]]
"""Nodes, each with some of its addresses."""


class NotIndexableError(FeedlineError, TypeError):
    """The dataset has no known length, or cannot be read by position."""


class Node:
    """Attributes that start with an underscore are caches, which copies and pickles leave out."""

    name = ""
    shown: ClassVar[tuple[str, ...]] = ()
    """The attributes that decide what the node yields. A state is tied to their values."""
    adjustable: ClassVar[tuple[str, ...]] = ()
    """Those of them that a change of recipe may alter."""
    totals: ClassVar[dict[str, int]] = {}
    """The sizes that are divided among lanes, each with the least that is worth having."""
    traits = Traits()
    step_class: ClassVar[Any]
    inputs: tuple["Node", ...] = ()
    seed: Seed | None = None
    signature: Nest = None
    """The type, if the user declared it."""
    infers_spec = False
    """Whether, without a signature, finding its type means calling a user's function."""
    reads_spec = False
    """Whether finding its type means opening a file."""
    holds_lazy_datasets = False
    """Whether its elements hold datasets whose items are yet to be decoded."""
    batch_size = 0

    # These hold for the node and all nodes upstream of it.
    seeds: tuple[Seed, ...] = ()
    reads_files = False
    is_portioned = False
    depth = 0

    _spec: Nest = None
    _pending_level: Level | None = None

    def __init__(self, *inputs: "Node", seed: Seed | None = None) -> None:
        self.inputs = inputs
        for node in inputs:
            if node.depth >= self.depth:
                self.depth = node.depth + 1
            if node.seeds:
                self.seeds = tuple(dict.fromkeys(self.seeds + node.seeds))
            if node.reads_files:
                self.reads_files = True
            if node.is_portioned:
                self.is_portioned = True
        if self.depth * _FRAMES_PER_NODE > sys.getrecursionlimit():
            raise ValueError(
                f"a chain of {self.depth} stages is too long for Python's stack: join some of its "
                "functions into one, or call sys.setrecursionlimit"
            )
        if seed is not None:
            self.seed = seed
            self.seeds += (seed,)

    @property
    def input(self) -> "Node":
        return self.inputs[0]

    @property
    def label(self) -> str:
        """The name in errors and statistics."""
        return self.name

    @property
    def advice(self) -> str | None:
        """What `explain` says of how its function runs, in place of the usual advice."""
        return None

    @property
    def portion(self) -> Portion | None:
        """The share that this node keeps, if it divides the data among ranks."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def with_inputs(self, *inputs: "Node") -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(self.__getstate__(), seeds=(), depth=0)
        Node.__init__(copy, *inputs, seed=self.seed)
        return copy

    def refresh(self) -> None:
        """Called on a copy whose inputs are another rank's, to drop what it took from the old."""

    def walk(self) -> list["Node"]:
        """Every node of the plan, each after its inputs."""
        nodes, waiting = [], [self]
        while waiting:
            nodes.append(waiting.pop())
            waiting += nodes[-1].inputs
        return nodes[::-1]

    def open(self, context: Context) -> Any:
        """Its `Step`. Use `open_node`, which applies the planner and adds the driver."""
        return self.step_class(self, context)

    def describe(self) -> str | None:
        """The node as a state records it, or None if it has no bearing on the elements."""
        settings = [f"{name}={getattr(self, name)!r}" for name in self.shown]
        if self.seed is not None and self.seed.kind == self.name:
            settings += [f"seed={self.seed.given}", *["fixed"] * (not self.seed.reshuffles)]
        return None if self.traits.is_transparent else f"{self.name}({', '.join(settings)})"

    def file_digests(self) -> list[tuple[str, bytes]]:
        """The name and a fingerprint of each file that this node itself stands for."""
        return []

    def file_stamps(self, afresh: bool) -> list[stamps.Stamp]:
        """As `file_digests`, from what is known of remote files, or `afresh` from a listing."""
        return [stamps.of_digest(*pair) for pair in self.file_digests()]

    def all_stamps(self, afresh: bool = False) -> list[stamps.Stamp]:
        return [stamp for node in self.walk() for stamp in node.file_stamps(afresh)]

    def has_remote_files(self) -> bool:
        """Whether any that this node itself stands for are at URLs."""
        return False

    def files_mark(self) -> bytes:
        """What a state keeps of all the plan's files. It costs no request."""
        is_remote = any(node.has_remote_files() for node in self.walk())
        return stamps.encode(self.all_stamps()) if is_remote else self.files_digest()

    def changed_since(self, mark: bytes) -> str | None:
        """Names files that are not as `files_mark` found them."""
        if stamps.is_encoded(mark):
            return stamps.first_difference(mark, self.all_stamps(afresh=True))
        if mark == self.files_digest():
            return None
        return ", ".join([name for node in self.walk() for name, _ in node.file_digests()][:3])

    def files_digest(self) -> bytes:
        import hashlib

        digests = [digest for node in self.walk() for _, digest in node.file_digests()]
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
            node = waiting.pop()
            if node.signature is None:
                if node.infers_spec:
                    return None
                waiting += node.inputs
        try:
            return self.spec
        except SpecError:
            return None

    def compute_spec(self) -> Nest:
        if not self.inputs:
            raise SpecError(f"the type of {self.label} is unknown: pass output_signature=")
        return self.input.spec

    @property
    def keeps_count(self) -> bool:
        """Whether its length follows from its inputs' lengths."""
        return self.traits.one_to_one or type(self).cardinality is not Node.cardinality

    def cardinality(self, needed: int = 0) -> int:
        """The number of elements, if it is known without reading.

        With `needed`, files are counted too, and counting may stop once there are that many.
        """
        if self.traits.one_to_one:
            return self.input.cardinality(needed)
        is_endless = self.traits.keeps_endless and self.input.cardinality() == INFINITE_CARDINALITY
        return INFINITE_CARDINALITY if is_endless else UNKNOWN_CARDINALITY

    def input_span(self, start: int, stop: int) -> tuple[int, int] | None:
        """The positions in its input that give those from `start` to `stop`, if counting tells."""
        return (start, stop) if self.traits.one_to_one else None

    def begin_pass(self, context: Context) -> None:
        """Called before the first element of each pass is read, in order or by position."""

    def held_in_memory(self) -> Nest:
        return ()

    def whole_block(self, will_copy: bool = False) -> Block | None:
        """All the elements, if that is far quicker than opening a step and has no effects.

        It gives None if an element would fail, or if making them would take over `WHOLE_BYTES`.
        `will_copy` says that the caller only copies them, so they need no protection. The
        addresses are a list.
        """
        return None

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        """Computes again the elements that have these addresses, for a node that has its own."""
        raise CheckpointError(f"the state does not fit: {self.name} gives no addresses")

    def parts(self, addresses: Sequence[Address]) -> Parts:
        """What `fetch` would ask of its inputs. It serves to fetch ahead, so it may say nothing."""
        return [(self.input, addresses)] if self.traits.addresses == "input's" else []

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        """The addresses of the elements at these positions, all of which are in range."""
        if self.traits.one_to_one and self.traits.addresses == "input's":
            return self.input.addresses_at(context, indices)
        raise NotIndexableError(
            f"the output of {self.name} cannot be read by position: index or shuffle globally "
            "before it"
        )

    def locate(self, address: Address, row: int | None = None) -> str | None:
        """Where the element at an address, or one row of that batch, came from, in words."""
        return place_of(self.input, address, row) if self.traits.addresses == "input's" else None


def place_of(node: Node, address: Address, row: int | None = None) -> str | None:
    return None if address is None else node.locate(address, row)


def with_location(error: Exception, label: str, node: Node, address: Address) -> Exception:
    """The error, with a note that it arose in `label` at this element of the node."""
    row = error.index if isinstance(error, ParseError) else None
    return annotated(error, label, place_of(node, address, row))


def gives_batches(node: Node) -> bool:
    """Whether each element is made of many, so that there is time for a snapshot after each."""
    while not node.traits.groups and node.inputs and not node.traits.splits:
        node = node.inputs[0]
    return node.traits.groups
