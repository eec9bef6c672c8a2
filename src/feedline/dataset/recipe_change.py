"""Turns the position of one recipe into that of another.

Rows that a changed stage, or one after it, held are handed back toward their sources, until they
reach a stage that is as it was. That gives them again before anything new, so none is lost.
"""

import copy
import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from feedline.dataset.packing import Packer, Unpacker
from feedline.dataset.recipe import Match, RecipeChange, matched
from feedline.dataset.state import Fingerprint, Progress, decode_progress
from feedline.engine.block import Address, Snapshot
from feedline.engine.context import Context
from feedline.engine.fetching import group_by_label
from feedline.engine.node import Node
from feedline.engine.running import open_node
from feedline.engine.saved_rows import Parent, Stored, saved_number
from feedline.errors import CheckpointError
from feedline.ops.batch import Batch
from feedline.ops.concatenate import Branches
from feedline.ops.expanding import Expanding
from feedline.ops.grouping import Grouping
from feedline.ops.lane_batches import LaneBatches, OwnLanes
from feedline.ops.lanes import Lanes
from feedline.ops.numbering import Labelling
from feedline.ops.pack import Pack
from feedline.ops.repeat import Repeat
from feedline.ops.shuffle import Shuffle
from feedline.ops.take import Take
from feedline.ops.window import Window

_REMOVED = object()
_NO_ROWS = (), None


def with_new_recipe(
    plan: Node, identity: Fingerprint, state: Mapping[str, Any], given: Any
) -> tuple[Progress, RecipeChange]:
    progress = decode_progress(state)
    if progress.recipe is None:
        raise CheckpointError(
            "a state of format version 1 cannot follow a change of recipe: load it into the old "
            "pipeline, and save it again"
        )
    if _rank_in(state["plan"]) != _rank_in("\n".join(identity.stages)):
        raise CheckpointError("the state is tied to another rank or world size")
    _require_one_state(identity, given if isinstance(given, list | tuple) else [given])
    try:
        match, report = matched(plan, identity.recipe, progress.recipe)
        pairs = [(each.node.seed, each.old.seed) for each in match.walk()]
        saved = {seed: progress.draws.seeds[number] for seed, number in pairs if number is not None}
    except (ValueError, TypeError, LookupError) as error:
        raise CheckpointError(f"the state's recipe cannot be read: {error!r}") from error
    draws = progress.draws._replace(seeds=[saved.get(seed, (seed.value, 0)) for seed in plan.seeds])
    return progress._replace(draws=draws, snapshot=_later(match, progress.snapshot)), report


def _require_one_state(identity: Fingerprint, states: Any) -> None:
    """Each rank has read ahead by its own amount, which the old recipe still decides."""
    own = identity.follower
    if own is not None and all(decode_progress(state).follower == own for state in states):
        raise CheckpointError(
            f"rank {own[0]} runs some of what an earlier rank does, so a change of recipe needs "
            "the same states on both: give every rank the list of all ranks' states, or without "
            "lanes that of rank 0"
        )


def _rank_in(plan: str) -> list[str]:
    return [line.partition(" as rank ")[2] for line in plan.split("\n") if " as rank " in line]


def _later(match: Match, snapshot: Snapshot, back: Sequence[Address] = ()) -> Snapshot:
    """A stage converts as it is restored, since only then is its lane and its pass known."""
    return partial(_converted, match, snapshot, list(back))


def _cannot(match: Match, reason: str = "it holds elements of the old recipe") -> CheckpointError:
    return CheckpointError(f"{match.node.label} cannot follow this change of recipe, as {reason}")


def _converted(
    match: Match, snapshot: Snapshot, back: list[Address], node: Node, context: Context
) -> Snapshot:
    """`back` are elements that it had given, and is to give again."""
    while callable(snapshot):
        snapshot = snapshot()
    if snapshot is None or match.is_same:
        return _with_front(back, snapshot)
    peeled = _peeled(snapshot) or _peeled(_replayed(match, snapshot, context))
    if peeled is None:
        raise _cannot(match, "it has read ahead in elements that have no address")
    front, state = peeled
    if match.keeps_addresses:
        return _with_front(back + front, _state(match, state, []))
    stay = [row for row in front if isinstance(row, _Unaddressed | dict)]
    if match.regroups and any(isinstance(row, _Unaddressed) for row in stay):
        raise _cannot(match)
    back = back + [row for row in front if not isinstance(row, _Unaddressed | dict)]
    if isinstance(match.node, Expanding):
        stay, back = stay + _kept(match, back), []
    return _with_front(stay, _state(match, state, back))


class _Unaddressed(NamedTuple):
    value: Any


def _rows(saved: Snapshot) -> list[Any]:
    addresses, stored, *recipes = saved
    if recipes:
        raise CheckpointError("a change of recipe cannot follow elements that have no address")
    values = iter(stored.value if stored else ())
    return [_Unaddressed(next(values)) if each is None else each for each in addresses]


def _with_front(rows: list[Any], snapshot: Snapshot) -> Snapshot:
    pieces: list[Any] = []
    for is_error, run in itertools.groupby(rows, lambda row: isinstance(row, dict)):
        group = list(run)
        values = [row.value for row in group if isinstance(row, _Unaddressed)]
        addresses = tuple(None if isinstance(row, _Unaddressed) else row for row in group)
        pieces += group if is_error else [(addresses, Stored(values) if values else None)]
    return ("front", tuple(pieces), snapshot) if pieces else snapshot


def _peeled(snapshot: Snapshot) -> tuple[list[Any], dict[str, Any]] | None:
    """The rows and errors that wait before a step, and its state. None if it must be replayed."""
    if snapshot is None or isinstance(snapshot, dict):
        return None if snapshot is None else ([], snapshot)
    if callable(snapshot):
        return _peeled(snapshot())
    layer, content, beneath = snapshot
    if (found := _peeled(beneath)) is None:
        return None
    rows, state = found
    if layer == "front":
        pieces = [[each] if isinstance(each, dict) else _rows(each) for each in content]
        return [*chain(*pieces), *rows], state
    return (rows[content:], state) if saved_number(content) <= len(rows) else None


def _replayed(match: Match, snapshot: Snapshot, context: Context) -> Snapshot:
    """Runs the old recipe up to the saved position."""
    if match.has_lost_source:
        raise _cannot(
            match,
            "it must first run a little of a source that was removed: keep that source with a "
            "weight of 0",
        )
    seeds, shares = dict(context.seeds), dict(context.shares)

    def old_plan(match: Match) -> Node:
        pairs = sorted(zip(match.places, match.inputs, strict=True), key=lambda pair: pair[0] or 0)
        node = copy.copy(match.node)
        vars(node).update(vars(match.node), **match.old.settings)
        if (seed := node.seed) is not None and seed.salt != match.old.salt:
            node.seed = twin = copy.copy(seed)
            twin.salt, seeds[twin], shares[twin] = (
                match.old.salt or 0,
                seeds[seed],
                shares.get(seed, 0),
            )
        return node.with_inputs(*[old_plan(each) for _, each in pairs if each is not None])

    plan = old_plan(match)
    # Ranks that share this stream must come to the very same snapshot.
    context = context._replace(seeds=seeds, shares=shares, workers=None, is_timed=False)
    driver = open_node(plan, context.unmetered().in_lane(running=1))
    try:
        driver.restore(snapshot)
        return Unpacker().unpack(Packer().pack(driver.snapshot()))
    finally:
        driver.close()


def _translated(match: Match, address: Address) -> Address:
    """The address in the new plan of an element that is not handed back, or `_REMOVED`."""
    node = match.node
    if match.keeps_addresses or address is None:
        return address
    if node.traits.addresses == "input's" or (isinstance(node, Repeat) and not node.seeds):
        return _translated(match.input, address)
    if isinstance(node, Expanding):
        return address if _keeps(match, address[0]) else _REMOVED
    if isinstance(node, Batch) and not match.regroups:
        members = tuple(_translated(match.input, each) for each in address)
        if _REMOVED not in members:
            return members
    if not isinstance(node, Branches | Repeat | Labelling | Lanes):
        raise _cannot(match)
    label, below = address[0], match.input
    if isinstance(node, Branches):
        if label not in match.places:
            return _REMOVED
        label = match.places.index(label)
        below = match.inputs[label]  # type: ignore[assignment]
    inner = _translated(below, address[1])
    return inner if inner is _REMOVED else (label, inner)


def _keeps(match: Match, parent: Parent) -> bool:
    """Many addresses share a parent, whose own is translated once."""
    if parent not in match.parents:
        address = _translated(match.input, parent.address)
        match.parents[parent] = address is not _REMOVED
        parent.address = address if match.parents[parent] else None
    return match.parents[parent]


def _kept(match: Match, addresses: list[Address]) -> list[Address]:
    return [new for each in addresses if (new := _translated(match, each)) is not _REMOVED]


def _state(match: Match, state: dict[str, Any], back: list[Address]) -> Snapshot:
    node, state = match.node, dict(state)
    if isinstance(node, LaneBatches | Lanes):
        return _lanes(match, state, back)
    if "inputs" in state:
        return _branches(match, state, back)
    if "input" not in state or (isinstance(node, Window) and not match.keeps_addresses):
        raise _cannot(match, "it goes by the positions of the old recipe")
    if node.portion is not None and node.portion.of != "steps":
        raise _cannot(match, "its ranks stand at different places: use lanes and distribute")
    stay: list[Any] = []
    if isinstance(node, Pack):
        back = _repacked(match, state, back)
    elif isinstance(node, Expanding):
        _follow_parents(match, state)
    elif isinstance(node, Grouping) and not match.keeps_addresses:
        stay = [each for _, members in back for each in members] + _rows(state["groups"][1])
        back, state["keys"], state["groups"] = [], (), ((), _NO_ROWS)
    elif isinstance(node, Shuffle) and (match.changed or not match.keeps_addresses):
        stay, state["buffer"] = _rows(state["buffer"]), _NO_ROWS
    elif isinstance(node, Take):
        state["taken"] = max(0, state["taken"] - len(back))
    elif isinstance(node, Batch):
        back = [*chain(*back)]
    elif isinstance(node, Labelling) or (isinstance(node, Repeat) and node.seeds):
        back = [inner for _, inner in back]
    elif back and node.traits.needs_whole:
        raise _cannot(match)
    state["input"] = _later(match.input, _with_front(stay, state["input"]), back)
    return state


def _follow_parents(match: Match, state: dict[str, Any]) -> None:
    node = match.node
    if node.seed is not None and node.seed.salt != match.old.salt and state.get("slots"):
        raise _cannot(match, "a source with nested datasets of its own came or went before it")
    if "slots" in state:
        state["slots"] = [slot for slot in state["slots"] if _keeps(match, slot[1])]
    elif state["parent"] is not None and not _keeps(match, state["parent"]):
        state["parent"], state["row"] = None, 0


def _repacked(match: Match, state: dict[str, Any], back: list[Address]) -> list[Address]:
    """Takes apart the rows that were not delivered, for their pieces to be placed again."""
    if match.keeps_addresses:
        return back
    waiting, again = state.get("again") or (_NO_ROWS, ())
    cuts = [*chain(*[cuts for cuts, _ in back], again, *[cuts for _, cuts in state["rows"]])]
    members = [*chain(*[rows for _, rows in back], _rows(waiting), _rows(state["members"][1]))]
    pieces: list[list[Any]] = []
    for (start, stop), member in zip(cuts, members, strict=True):
        is_addressed = not isinstance(member, _Unaddressed)
        if is_addressed and (member := _translated(match.input, member)) is _REMOVED:
            continue
        if is_addressed and pieces and pieces[-1][0] == member and pieces[-1][2] == start:
            pieces[-1][2] = stop
        else:
            pieces.append([member, start, stop])
    state["rows"], state["members"], state["again"] = (), ((), _NO_ROWS), None
    if pieces:
        rows = _with_front([member for member, *_ in pieces], None)[1][0]
        state["again"] = rows, tuple((start, stop) for _, start, stop in pieces)
    return []


def _branches(match: Match, state: dict[str, Any], back: list[Address]) -> Snapshot:
    node: Any = match.node
    given: dict[Any, list[Address]] = {}
    for address in back:
        for label, inner in enumerate(address) if node.traits.pairs else [address]:
            given.setdefault(label, []).append(inner)
    state["inputs"] = [
        each and _later(each, state["inputs"][place], given.get(place, ()))
        for each, place in zip(match.inputs, match.places, strict=True)
    ]
    if "current" in state:
        state["current"] = min([state["current"], *given])
    if "ended" in state:
        ended = [
            n for n, old in enumerate(match.places) if old in state["ended"] and old not in given
        ]
        state["ended"] = tuple(ended)
        state["finished"] = len(ended) == node.count or (node.stop_on_empty and bool(ended))
    return state


def _lanes(match: Match, state: dict[str, Any], back: list[Address]) -> Snapshot:
    if isinstance(match.node, Lanes):
        given = group_by_label(back)
        state["lanes"] = [
            _later(match.input, snapshot, given.get(lane, ((), ()))[1])
            for lane, snapshot in enumerate(state["lanes"])
        ]
        return state
    if back:
        raise _cannot(match)
    inside = match.input.input
    snapshots = state["lanes"].snapshots().items()
    state["lanes"] = OwnLanes.of({lane: _later(inside, snapshot) for lane, snapshot in snapshots})
    state["is_counted"] = state["is_counted"] and all(map(_keeps_length, inside.walk()))
    return state


def _keeps_length(match: Match) -> bool:
    weights = [
        *(match.old.settings.get("weights") or ()),
        *(getattr(match.node, "weights", ()) or ()),
    ]
    return match.changed <= ({"buffer_size"} if 0 in weights else {"buffer_size", "weights"})
