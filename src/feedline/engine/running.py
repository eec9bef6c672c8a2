"""Opening a plan: each node gets its step, what the planner asks of its inputs, and a driver."""

from typing import ClassVar, TypeVar

from feedline.engine.block import Block
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.finishing import FinishStep
from feedline.engine.meter import meter_of
from feedline.engine.node import Node
from feedline.engine.one_to_one import OneToOne
from feedline.engine.planner import choose, pending_level
from feedline.engine.step import Step
from feedline.engine.work import Work

N = TypeVar("N", bound=Node, covariant=True)


def open_node(node: Node, context: Context) -> Driver:
    """A reader of the node's elements, in the form that the context's demand allows."""
    demand, finishes = choose(node, context.demand, context.run.rules)
    below = context.asking(demand)
    if node.traits.may_wait:
        context.run.may_wait = True
    if not isinstance(node, OneToOne):
        step = node.open(below)
    elif finishes:
        if node.traits.runs_user_code and node.parallel_calls and _may_come_to_wait(node):
            below = below._replace(is_background=True)
        step = FinishStep(node, context, open_node(node.input, below), Work(node))
    else:
        step = DeferStep(node, below)
    if isinstance(step, Driver):
        return step  # The node only marks the plan.
    meter = meter_of(context.meters, node)
    if not finishes or isinstance(node, OneToOne):
        return Driver(step, context, meter)
    raw = context.demand._replace(defers=max(demand.defers, pending_level(node)))
    finish = FinishStep(node, context, Driver(step, context.asking(raw), meter), None)
    return Driver(finish, context, meter_of(context.meters, (node, FinishStep)))


def may_wait(node: Node) -> bool:
    """Whether asking for rows ahead of the reader could wait for ever."""
    return any(each.traits.may_wait for each in node.walk())


def _may_come_to_wait(node: Node) -> bool:
    return any(each.traits.may_wait or each.traits.nests for each in node.walk())


def has_effects(node: Node) -> bool:
    """Whether a user could see it make rows that nobody asked for."""
    return any(each.traits.has_effects for each in node.walk())


class UnaryStep(Step[N]):
    """A step that reads its node's first input."""

    saved: ClassVar[tuple[str, ...]] = ("input",)

    def __init__(self, node: N, context: Context) -> None:
        super().__init__(node, context)
        self.input = open_node(node.inputs[0], context)


class DeferStep(UnaryStep[OneToOne]):
    """Leaves its node's work pending."""

    def __init__(self, node: OneToOne, context: Context) -> None:
        super().__init__(node, context)
        if meter := meter_of(context.meters, node):
            meter.worked = meter.worked or 0

    def read(self, limit: int) -> Block:
        block = self.input.read(max(limit, self.node.least_rows))
        return self.node.deferred(self.context, block) if block.addresses else block

    def discard(self, count: int) -> int:
        return self.input.discard(count)
