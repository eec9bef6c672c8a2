"""`interleave` and `flat_map`: datasets made by a function, read in turn."""

from typing import Any, ClassVar

from feedline.engine import arguments
from feedline.engine.block import (
    END,
    Address,
    Block,
    Piece,
    Pieces,
    Snapshot,
    advanced,
    has_unaddressed,
)
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.failures import annotated
from feedline.engine.fetching import fetch
from feedline.engine.handle import node_of
from feedline.engine.node import Fetched, Node, place_of
from feedline.engine.options import AUTOTUNE
from feedline.engine.planner import has_lazy_datasets
from feedline.engine.randomness import Seed
from feedline.engine.running import open_node
from feedline.engine.saved_rows import Parent
from feedline.engine.step import LOOKAHEAD, Step
from feedline.engine.traits import PASSING, Traits
from feedline.engine.work import as_pieces, finish
from feedline.errors import CheckpointError, SpecError
from feedline.ops.cycle import AUTOMATIC_CYCLE_LENGTH, CycleStep
from feedline.ops.expanding import Expanding, has_small_address, parent_of
from feedline.ops.functions import Function, call, infer, label
from feedline.ops.shares import require_same_order_on_all_ranks, shares_of
from feedline.values import columns
from feedline.values.nest import Nest
from feedline.values.specs import DatasetSpec

_NESTING = PASSING._replace(
    addresses="own", reads_values=True, runs_user_code=True, nests=True, merges=True, splits=True
)


class Interleave(Expanding):
    shown = ("cycle_length", "block_length")
    totals: ClassVar[dict[str, int]] = {"cycle_length": 1}
    infers_spec = True
    seed: Seed

    def __init__(
        self,
        name: str,
        source: Node,
        function: Function,
        cycle_length: int | None = 1,
        block_length: int | None = 1,
        parallel_calls: int | None = None,
        signature: Nest = None,
    ) -> None:
        super().__init__(source, seed=Seed("nested", None, source.seeds))
        self.name = name
        self.function = arguments.function("map_func", function)
        cycle = arguments.count_or_autotune("cycle_length", cycle_length)
        self.cycle_length = AUTOMATIC_CYCLE_LENGTH if cycle is None or cycle == AUTOTUNE else cycle
        block_length = 1 if block_length is None else block_length
        self.block_length = arguments.integer("block_length", block_length, at_least=1)
        calls = arguments.count_or_autotune("num_parallel_calls", parallel_calls)
        self.parallel = calls not in (None, 1)
        self.signature = signature

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return _NESTING._replace(keeps_endless=True) if self.name == "reduce_window" else _NESTING

    @property
    def label(self) -> str:
        return label(self.name, self.function)

    def compute_spec(self) -> Nest:
        spec = infer(self.label, self.function, call, self.input.spec)
        if not isinstance(spec, DatasetSpec):
            raise SpecError(f"the function of {self.name} must return a Dataset, not {spec!r}")
        return spec.element_spec

    def open(self, context: Context) -> Step[Any]:
        is_flat = self.cycle_length == 1 and not self.parallel
        return (FlatMapStep if is_flat else InterleaveStep)(self, context)

    def expand(self, context: Context, parent: Parent, value: Any) -> tuple[Node, Context]:
        """The plan that the function makes of a parent element, and the context to run it in."""
        inner = node_of(call(self.function, value), "what the function returns")
        if context.run.purity_checks:
            context.run.purity_checks -= 1
            self._require_same_dataset(inner, value)
        if inner.seeds:
            if context.is_divided:
                require_same_order_on_all_ranks(inner, "a later shard or distribute")
            context = context.in_nested(self.seed, parent.position, inner.seeds)
            if context.run.by_share:
                context = context._replace(
                    shares=shares_of(inner, context.shares.get(self.seed, 0))
                )
        if inner.reads_files:
            if parent.digest is not None and (names := inner.changed_since(parent.digest)):
                raise CheckpointError(f"changed since the state was saved: {names}")
            parent.origin = inner
        return inner, context.unmetered()

    def _require_same_dataset(self, first: Node, value: Any) -> None:
        second = node_of(call(self.function, value), "what the function returns")
        if [each.describe() for each in first.walk()] != [e.describe() for e in second.walk()]:
            raise CheckpointError(
                f"{self.label} makes another dataset each time that it is given the same element, "
                "so what it had given cannot be made again"
            )

    def with_location(self, error: Exception, parent: Parent) -> Exception:
        return annotated(error, self.label, place_of(self.input, parent.address))

    def fetch_inner(
        self, context: Context, parent: Parent, value: Any, inner: list[Address]
    ) -> Fetched:
        nested, context = self.expand(context, parent, value)
        return fetch(nested, context, inner)


class InterleaveStep(CycleStep):
    saved = ("input", "position")
    position = 0

    def __init__(self, node: Interleave, context: Context) -> None:
        # Episodes whose steps are left undecoded are not worth a thread each.
        is_light = context.demand.defers and has_lazy_datasets(node)
        super().__init__(
            node, context, node.cycle_length, node.block_length, node.parallel and not is_light
        )
        self.input = open_node(node.input, context.asking())
        self.slot_context = self.slot_context._replace(
            is_background=context.is_background or self.parallel,
            error_count=context.errors_of(node),
        )

    def read(self, limit: int) -> Pieces:
        block = self._read_nested(limit)
        if not block and not self.context.is_nested and self.slot_context.error_count:
            self.slot_context.error_count.refuse_only_errors(self.context.lane is not None)
        return block

    def _read_nested(self, limit: int) -> Pieces:
        return (not self.parallel and self._read_whole_ones(limit)) or super().read(limit)

    def _read_whole_ones(self, limit: int) -> Block:
        """Takes turns by counting alone, as long as they fall to datasets that were made whole."""
        owners: list[int] = []
        used: dict[Any, tuple[int, int]] = {}
        full_turns = 0
        while (room := limit - len(owners)) and (self.open_count or not self.has_no_more):
            if full_turns == len(self.slots):
                owners += self._more_rounds(owners[-full_turns * self.block_length :], room)
                full_turns = 0
                continue
            try:
                slot = self.slots[self.turn] or self.fill(self.turn)
            except Exception as error:
                self.defer(error)
                break
            if slot is None:
                self.pass_turn()
                full_turns = 0
                continue
            step: Any = slot.step
            if slot.has_surplus or (step.whole is None and not step.opens_whole(slot)):
                break
            if owners and not step.whole.addresses:
                break  # Any number of empty ones may follow.
            left = len(step.whole.addresses) - step.taken
            if count := min(left, room, self.block_length - self.taken):
                owners += [used.setdefault(step, (len(used), step.taken))[0]] * count
                step.taken, self.taken = step.taken + count, self.taken + count
            else:
                self.vacate(self.turn)
            full_turns = full_turns + 1 if count == self.block_length else 0
            if not count or self.taken == self.block_length:
                self.pass_turn()
        return Block.merged([step.whole[at : step.taken] for step, (_, at) in used.items()], owners)

    def _more_rounds(self, last: list[int], room: int) -> list[int]:
        """The last round again, as often as every dataset has a block for it."""
        steps: list[Any] = [slot and slot.step for slot in self.slots]
        left = min([len(step.whole.addresses) - step.taken for step in steps])
        rounds = min(left // self.block_length, room // len(last))
        for step in steps:
            step.taken += rounds * self.block_length
        return last * rounds

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if self.position and self.slot_context.error_count:
            self.slot_context.error_count.note_element()

    def next_source(self) -> tuple[Any, Driver] | None:
        block = self.input.read(1)
        if not block:
            return None
        parent, value = parent_of(block.values[0], block.addresses[0], self.position)
        self.position += 1
        return parent, self.reader_of(parent, value)

    def reader_of(self, parent: Parent, value: Any) -> Driver:
        return Driver(NestedStep(self.node, self.slot_context, parent, value), self.slot_context)

    def defer(self, error: Exception) -> None:
        self.input.unread([error])

    def reopen(self, keys: list[Any]) -> list[Driver]:
        values = dict(self.node.fetch_parents(self.context, keys))
        return [self.reader_of(key, values[key]) for key in keys]


class FlatMapStep(InterleaveStep):
    """Passes small nested datasets, such as windows, on whole, without opening a step on each."""

    parents_at_once = 1

    def _read_nested(self, limit: int) -> Pieces:
        pieces: list[Piece] = []
        while not pieces:
            if slot := self.slots[0]:
                if block := slot.read(limit):
                    return block
                self.vacate(0)
            if not (parents := self.input.read(min(limit, self.parents_at_once))):
                return END
            self._expand(parents, pieces, limit)
        return pieces

    def _expand(self, parents: Block, pieces: list[Piece], limit: int) -> None:
        """Takes parent elements until one needs a step, or `limit` elements are ready."""
        node, used, parts, addresses = self.node, 0, [], []
        for value, address in zip(parents.values, parents.addresses, strict=True):
            parent, value = parent_of(value, address, self.position + used)
            used += 1
            try:
                inner, context = node.expand(self.slot_context, parent, value)
                if address is None or (block := inner.whole_block()) is None:
                    reader: Any = self.occupy(0, parent, self.reader_of(parent, None))
                    reader.step.inner = open_node(inner, context)
                    break
            except Exception as error:
                self.vacate(0)
                pieces.append(node.with_location(error, parent))
                break
            if block.addresses:
                parts.append(block.values)
                addresses += [(parent, at) for at in block.addresses]
                if len(addresses) >= limit:
                    break
        if addresses:
            pieces.insert(0, Block(columns.concat(parts), addresses))
        self.position += used
        self.parents_at_once = 1 if self.slots[0] else min(2 * used, LOOKAHEAD)
        if used < len(parents):
            self.input.unread([parents[used:]])


class NestedStep(Step[Interleave]):
    """One nested dataset. The function is called at the first read, so on the reading thread."""

    inner: Driver | None = None
    whole: Block | None = None
    """All its elements, in place of `inner`, if they could be made at once."""
    taken = 0
    has_failed = False

    def __init__(self, node: Interleave, context: Context, parent: Parent, value: Any) -> None:
        super().__init__(node, context)
        self.parent, self.value, self.has_small_address = parent, value, has_small_address(parent)

    def _open(self, may_be_whole: bool = True) -> None:
        self.has_failed = True
        nested, context = self.node.expand(self.context, self.parent, self.value)
        block = nested.whole_block() if may_be_whole and self.parent.stored is None else None
        if block is None:
            self.inner = open_node(nested, context)
        else:
            self.whole = block.at([(self.parent, at) for at in block.addresses])
        self.value, self.has_failed = None, False

    def opens_whole(self, driver: Driver) -> bool:
        """Calls the function if that is yet to be done. An error waits for the next read."""
        if self.inner is None and not self.has_failed:
            try:
                self._open()
            except Exception as error:
                driver.unread([self.node.with_location(error, self.parent)])
        return self.whole is not None

    def read(self, limit: int) -> Pieces:
        if self.has_failed:
            return END
        try:
            if self.inner is None and self.whole is None:
                self._open()
            if self.whole is not None:
                block = self.whole[self.taken : self.taken + limit]
                self.taken += len(block)
                return block
            block = self.inner.read(limit)  # type: ignore[union-attr]
        except Exception as error:
            raise self.node.with_location(error, self.parent)  # noqa: B904  # It is the same error.
        block = (
            block.labelled(self.parent) if self.has_small_address else block.at([None] * len(block))
        )
        if not (block.pending and has_unaddressed(block.addresses)):
            return block
        # A state holds such rows by value, and cannot name the work of a nested dataset.
        outcomes = finish(self.context, block.values, block.pending, True)
        return as_pieces(self.node, block.addresses, outcomes)

    def save(self) -> Snapshot:
        inner = self.inner and self.inner.snapshot()
        state = {"stage": self.node.name, "inner": inner, "has_failed": self.has_failed}
        return advanced(state, self.taken)

    def load(self, state: dict[str, Any]) -> None:
        if state["inner"] is not None:
            self._open(may_be_whole=False)
            self.inner.restore(state["inner"])  # type: ignore[union-attr]
        self.has_failed = state["has_failed"]

    def close(self) -> None:
        if self.inner is not None:
            self.inner.close()
