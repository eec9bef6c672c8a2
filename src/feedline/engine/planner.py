"""Decides, from the reader down, where each node's work is done and in what form rows travel.

A plan always runs as it was written. A node that computes each row by itself, such as a parser, may
only note its work on the block. Nodes that move rows pass the note on, and the work is done just
before a node that needs the values. So buffers hold encoded records, dropped rows cost nothing,
and a rank computes only its own. The same rules serve a lone process, ranks and workers.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

from feedline.engine.node import Node
from feedline.engine.traits import PLAIN, Demand, Level, Traits

Rules = Literal["none", "version 1", "all"]
"""A run that began with format version 1 keeps its rules, which decide where bad records fail."""


class Choice(NamedTuple):
    demand: Demand
    """On the node's inputs."""
    finishes: bool
    """Whether all pending work is done as rows leave the node."""


def pending_level(node: Node) -> Level:
    """The least that a reader must allow for the node's rows to keep their work pending."""
    if node._pending_level is None:
        traits, level = node.traits, node.traits.work
        if traits.nests:
            level = Level.SHARED
        elif traits.passes_rows and not level:
            most = Level.SHARED if traits.merges else Level.LIBRARY
            levels = [each for each in map(pending_level, node.inputs) if each]
            level = min((each for each in levels if each <= most), default=Level.NONE)
        node._pending_level = level
    return node._pending_level


def has_lazy_datasets(node: Node) -> bool:
    return any(each.holds_lazy_datasets for each in node.walk())


def choose(node: Node, demand: Demand, rules: Rules) -> Choice:
    # Version 1 left only the items of episodes undecoded as they left a nested dataset.
    has_items = rules == "version 1" and node.traits.nests and has_lazy_datasets(node)
    choice = _choose(node.traits, pending_level(node), node.batch_size, demand, rules, has_items)
    is_function = choice.finishes and node.traits.work == Level.USER and rules == "all"
    if is_function and _has_only_copies_pending(node.input):
        return Choice(choice.demand._replace(defers=Level.LIBRARY), True)
    return choice


def _has_only_copies_pending(node: Node) -> bool:
    while node.traits.passes_rows and len(node.inputs) == 1 and not node.traits.nests:
        node = node.input
    return node.traits.copies_large_rows


@lru_cache(1024)
def _choose(
    traits: Traits,
    level: Level,
    batch_size: int,
    demand: Demand,
    rules: Rules,
    has_items: bool,
) -> Choice:
    if demand.keeps_errors and traits.moves_errors:
        demand = demand._replace(defers=min(demand.defers, Level.LIBRARY))
    passes = _passes(traits, demand.defers, rules) or has_items
    # A prefetch leaves the choice to its input, so that the work is done on the prefetch's thread.
    finishes = demand.defers < level and bool(traits.work or (passes and not traits.is_transparent))
    defers = demand.defers
    if finishes:  # The library's work from upstream can still be done here. A user's stays put.
        defers = Level.LIBRARY if level <= Level.LIBRARY else Level.NONE
    defers = _narrowed(traits, defers if passes else Level.NONE)
    # Packed records keep their blocks alive, so none may be left where few of them are kept.
    is_thinned = demand.is_thinned and not finishes
    if traits.takes_records:
        wants_packed = not is_thinned
    elif traits.passes_rows or traits.gives_records:
        wants_packed = demand.wants_packed and not traits.keeps_few
    else:
        wants_packed = demand.wants_packed_batches and traits.is_plain_batch
    keeps_unit = traits.takes == "any" or bool(traits.work)
    below = Demand(
        defers=Level.NONE if rules == "none" else defers,
        wants_objects=demand.wants_objects if traits.takes == "any" else traits.wants_objects,
        unit=batch_size if traits.groups else demand.unit * keeps_unit,
        is_stacked=traits.is_plain_batch or (demand.is_stacked and _hands_on(traits)),
        wants_packed=wants_packed,
        wants_packed_batches=traits.takes_record_batches and finishes,
        is_thinned=bool(defers) and (traits.keeps_few or is_thinned),
        keeps_errors=demand.keeps_errors and not traits.divides,
    )
    return Choice(below, finishes)


def _passes(traits: Traits, defers: Level, rules: Rules) -> bool:
    """Whether rows may come to the node with work pending."""
    if traits.groups:
        return defers == Level.BATCH
    if traits.work or rules == "none":
        return bool(traits.work)
    if rules == "version 1" and not traits.by_position:
        return traits.passes_rows and traits.one_to_one and defers >= Level.USER
    return traits.passes_rows


def _hands_on(traits: Traits) -> bool:
    """Whether the rows that it reads leave it as they are, in the same read."""
    holds = traits.buffers or traits.reads_ahead or traits.keeps_all or traits.keeps_few
    return traits.takes == "any" and not (holds or traits.moves_errors or traits.divides)


def _narrowed(traits: Traits, defers: Level) -> Level:
    """Rows of unlike recipes are slow to mix, which pays only where most are never computed."""
    if traits.nests or (traits.merges and defers < Level.USER):
        return min(defers, Level.SHARED)
    return max(defers, traits.divides)


class Planned(NamedTuple):
    node: Node
    demand: Demand
    """Its reader's."""
    choice: Choice
    finisher: Node
    """The node at which its work, and any that is pending on its rows, is done."""


def survey(
    node: Node, rules: Rules, demand: Demand = PLAIN, later: Node | None = None
) -> list[Planned]:
    """What opening the plan would decide for each node, in the order of `walk`."""
    choice = choose(node, demand, rules)
    is_passed_on = demand.defers > Level.NONE and (choice.demand.defers or node.traits.work)
    is_done_here = (
        choice.finishes or not is_passed_on or (node.traits.groups and demand.defers < Level.BATCH)
    )
    finisher = node if is_done_here or later is None else later
    below = choice.demand._replace(defers=Level.USER) if node.traits.looks_up else choice.demand
    before = [each for source in node.inputs for each in survey(source, rules, below, finisher)]
    return [*before, Planned(node, demand, choice, finisher)]


def exact_nodes(stages: list[Node]) -> set[Node]:
    """Those at or after one whose position a state must give with nothing to replay."""
    exact: set[Node] = set()
    for node in stages:
        traits = node.traits
        if traits.wants_exact_marks or traits.divides_lanes or not exact.isdisjoint(node.inputs):
            exact.add(node)
    return exact
