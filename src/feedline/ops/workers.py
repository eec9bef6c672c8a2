"""`prefetch(workers=)`: everything before it runs in other processes."""

from typing import Any

from feedline.engine import arguments
from feedline.engine.block import END, Backlog, Block, Piece, Pieces, Snapshot
from feedline.engine.context import Context
from feedline.engine.dealing import Deal
from feedline.engine.driver import Driver
from feedline.engine.failures import fatal, late_stage, unskippable
from feedline.engine.node import UNKNOWN_CARDINALITY, Node, gives_batches
from feedline.engine.options import AUTOTUNE
from feedline.engine.planner import survey
from feedline.engine.running import open_node
from feedline.engine.step import Step
from feedline.engine.traits import Demand, Level
from feedline.engine.turns import LOSSES_IN_A_ROW, Turns, pieces_of
from feedline.ops.deferred_position import DeferredPosition
from feedline.ops.map import Map
from feedline.ops.prefetch import Prefetch

_MOST_PLACES = 4096
_DIVIDING = Demand(Level.BATCH, wants_objects=False)
_CANNOT_GO_ON = (
    "workers cannot go on after the error of {}: they run it after a later shuffle, take, skip, "
    "zip or mixture, and so would now give other elements than workers=0. To skip bad elements, "
    "write ignore_errors"
)


class WorkersStep(Step["PrefetchInWorkers"]):
    """Each worker reads the whole input, and does the pending work of every n-th element."""

    is_transparent = True

    def __init__(self, node: "PrefetchInWorkers", context: Context, crew: Any) -> None:
        super().__init__(node, context)
        stages = node.walk()
        # A generator may give other elements each time that it runs.
        size = 1 if any(each.traits.may_wait for each in stages) else crew.size
        demand = context.demand._replace(wants_objects=False)
        dividing = _DIVIDING._replace(keeps_errors=context.skips_errors)
        below = context.asking(dividing if size > 1 else demand)
        self.late = frozenset(late_functions(node) if size > 1 and not context.skips_errors else ())
        deals = [Deal(range(1), size, size, range(n, n + 1), None) for n in range(size)]
        self.turns = Turns(
            node.input,
            below._replace(has_peers=context.has_peers or size > 1, late=self.late),
            deals,
            crew._replace(size=size),
        )
        self.failed: str | None = None
        """The stage whose late error has ended the stream."""
        has_batches = any(each.traits.groups and not each.traits.divides for each in stages)
        self.regroups = size > 1 and has_batches
        self.most = 1 if node in self.run.exact and gives_batches(node) else _MOST_PLACES
        self.ready = Backlog()

    def read(self, limit: int) -> Pieces:
        if self.ready.entries:
            return self.ready.pop(limit)
        if self.failed is not None:
            raise fatal(RuntimeError(_CANNOT_GO_ON.format(self.failed)))
        before = self.turns.positions().of(0)
        if (found := self.turns.next_rounds(self.most)) is None:
            return END
        if found[0].errors:
            found = self.turns.next_rounds(min(found[0].errors) or 1) or found
        dealt, move_on = found
        if dealt.errors:
            error = dealt.errors[min(dealt.errors)]
            self.failed = late_stage(error)
            if self.failed is not None:
                raise error
            if self.regroups:
                return self._read_here()
            move_on()
            return pieces_of(dealt)
        move_on()
        rows = dealt.rows.protected() if self.turns.crew.needs_addresses else dealt.rows
        if self.context.demand.wants_objects:
            rows = Block(rows.rows(), rows.addresses)
        self.ready.append(rows, before)
        return self.ready.pop(limit) if rows else END

    def _read_here(self) -> list[Piece]:
        """A bad element leaves a batch to the next good ones, which moves every later batch. No
        worker can know that of another's, so it is read again here, and all go on from there."""
        driver = open_node(self.node.input, self.context.unmetered())
        try:
            with unskippable():
                driver.restore(self.save())
            try:
                piece: Piece = driver.read(1)
            except Exception as error:
                piece = error
            self.turns.restore({0: driver.snapshot()}, is_lazy=True)
            return [piece]
        finally:
            driver.close()

    def save(self) -> Snapshot:
        position = self.ready.position() if self.ready.entries else self.turns.positions().of(0)
        return DeferredPosition(position) if self.late and type(position) is tuple else position

    def load(self, state: Snapshot) -> None:
        self.turns.restore({0: state})

    def close(self) -> None:
        self.turns.close()
        self.ready = Backlog()


def late_functions(workers: Node) -> list[Node]:
    """Those that workers put off past a stage which would have met their errors.

    Before an `ignore_errors` they are not put off, and so each worker runs them on all elements.
    """
    if _has_lanes_for_workers(workers.input):
        return []
    late, exact = (
        survey(workers.input, "all", _DIVIDING._replace(keeps_errors=each), workers)
        for each in (False, True)
    )
    return [
        one.node
        for one, other in zip(late, exact, strict=True)
        if one.node.traits.work == Level.USER and one.finisher is not other.finisher
    ]


class PrefetchInWorkers(Prefetch):
    def __init__(self, source: Node, buffer_size: int | None, workers: int, executor: str) -> None:
        self.workers, self.executor = arguments.count_or_autotune("workers", workers) or 1, executor
        if _has_lanes_for_workers(source):
            source = _with_later_maps_in_processes(source, self.workers)
        super().__init__(source, buffer_size or None)

    def open(self, context: Context) -> Step[Any] | Driver:
        if context.run.is_worker or context.lane is not None:
            return open_node(self.input, context)
        from feedline.engine.remote_dealing import Crew

        size = context.run.cores if self.workers == AUTOTUNE else self.workers
        ahead = self.buffer_size and min(-(-self.buffer_size // size), 32)
        crew = Crew(size, self.executor, ahead, self.input not in context.run.last)
        if not _has_lanes_for_workers(self.input):
            return WorkersStep(self, context, crew)
        lanes = next(node for node in reversed(self.walk()) if node.name == "lanes")
        is_last = any(
            lanes in node.inputs for node in context.run.last if node.traits.divides_lanes
        )
        is_last = is_last or (lanes in context.run.last and lanes not in context.run.exact)
        crew = crew._replace(needs_addresses=not is_last)
        return super().open(context._replace(workers=crew))


def _has_lanes_for_workers(plan: Node) -> bool:
    """A single lane cannot be divided, so workers take turns at its batches if they can."""
    stages = plan.walk()
    dividers: list[Any] = [node for node in stages if node.traits.divides_lanes]
    if not dividers:
        return any(getattr(node, "count", 1) > 1 for node in stages if node.name == "lanes")
    reader = Node(plan)
    planned = survey(plan, "all", Demand(Level.BATCH), reader)
    if any(each.node.traits.work and each.finisher is not reader for each in planned):
        return True  # Each worker would do that work on all of the lane.
    return any(
        len(node.own_lanes) > 1
        or (node.world_size > 1 and node.cardinality() == UNKNOWN_CARDINALITY)
        for node in dividers
    )


def _with_later_maps_in_processes(node: Node, count: int) -> Node:
    """What follows lanes needs the rows of all their workers, and so goes out a second time."""
    if node.name == "lanes" or not any(each.name == "lanes" for each in node.walk()):
        return node
    copy = node.with_inputs(*[_with_later_maps_in_processes(each, count) for each in node.inputs])
    if isinstance(copy, Map) and copy.remote is None:
        copy.use_processes(count, LOSSES_IN_A_ROW)
    return copy


def with_workers_of(inside: Node, node: Node) -> Node:
    """Workers that were asked for inside lanes run the lanes, and so come after them."""
    asked = [each for each in inside.walk() if isinstance(each, PrefetchInWorkers)]
    return asked[-1].with_inputs(node) if asked else node
