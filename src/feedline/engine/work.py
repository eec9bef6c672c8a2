"""Work on rows that may be left pending, and doing it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline.engine.block import Addresses, Block, Pending, Piece, Recipe
from feedline.engine.context import Context
from feedline.engine.failures import is_bad_data, mark_late
from feedline.engine.node import Node, with_location
from feedline.engine.options import AUTOTUNE
from feedline.engine.tasks import in_slices, width_of
from feedline.engine.traits import PASSING, Traits
from feedline.errors import CheckpointError
from feedline.values import columns
from feedline.values.batch_memory import BatchMemory, Place
from feedline.values.columns import Column, Indices
from feedline.values.memory import recycling

Failures = dict[int, tuple[Exception, str]]
"""By the row's place, its error and the label of the work that raised it."""
Places = Sequence[Place] | None
"""Where in a batch each row belongs, if it pays to put it there at once."""
Outcomes = tuple[Column, Failures]
"""The results of the rows that did not fail, and the failures."""


class Worker:
    """Turns each row into one other. The defaults suit the library's work, which is pure.

    A subclass implements `apply`, and `apply_all` where it can do better than a row at a time.
    """

    label: Any
    traits = Traits(takes="columns")
    parallel_calls: int | None = AUTOTUNE
    work_key: Any = None
    """Equal for workers that do the very same."""
    takes_places = False
    """Whether `outcomes` writes its results where `Context.places` says."""

    @property
    def timed_as(self) -> Any:
        """The node whose statistics count this work."""
        return getattr(self, "node", self)

    def apply(self, value: Any) -> Any:
        return columns.rows(self.apply_all([value], True))[0]

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        """Raises if any row is bad. `as_objects` says which form is wanted, as a hint."""
        return list(map(self.apply, columns.rows(values)))

    def outcomes(self, context: Context, values: Column, as_objects: bool = True) -> Outcomes:
        """Raises only what is no row's fault, so that all of them can be tried again."""
        if self.traits.runs_user_code:
            return each_outcome(self.apply, values, self)
        return by_halves(partial(self.apply_all, as_objects=as_objects), values, self.label)

    def outcomes_within(
        self, context: Context, values: Column, as_objects: bool, inner: Sequence[Pending]
    ) -> Outcomes:
        """For rows that are made of others, whose own work `inner` is still pending."""
        raise NotImplementedError


class Work(NamedTuple):
    worker: Worker
    inner: tuple[Recipe, ...] = ()


def workers_of(recipe: Sequence[Work]) -> Iterator[Worker]:
    for work in recipe:
        for inner in work.inner:
            yield from workers_of(inner)
        yield work.worker


def batch_memory_of(context: Context, node: Node) -> BatchMemory:
    """A batch may go on in the next pass. A nested node's is not kept, as there may be millions."""
    notes = {} if context.is_nested else context.run.notes
    memory: BatchMemory = notes.setdefault((BatchMemory, node), BatchMemory())
    return memory


def takes_places(recipe: Pending) -> bool:
    """Whether the last work can write each of its results into a batch."""
    last: Any = recipe[-1] if recipe else None
    return type(last) is Work and last.worker.takes_places


def with_work(block: Block, work: Work) -> Block:
    if type(block.pending) is not list:
        return Block(block.values, block.addresses, (*block.pending, work))
    longer = {id(recipe): recipe for recipe in block.pending}
    longer = {key: (*recipe, work) for key, recipe in longer.items()}
    return Block(block.values, block.addresses, [longer[id(each)] for each in block.pending])


def each_outcome(function: Callable[[Any], Any], values: Column, doer: Any) -> Outcomes:
    """A user's function may have effects, so it is called once for each row, come what may."""
    results: list[Any] = []
    failures: Failures = {}
    remaining = map(function, columns.rows(values))
    while True:
        try:
            results.extend(remaining)  # It keeps the results that came before an error.
        except Exception as error:
            failures[len(results) + len(failures)] = error, doer.label
            continue
        if len(results) + len(failures) == len(values):
            return results, failures
        # The function raised StopIteration, which `extend` took for the end.
        failures[len(results) + len(failures)] = StopIteration(), doer.label


def by_halves(function: Callable[[Column], Column], values: Column, label: str) -> Outcomes:
    """Calls the function on all the rows, and on halves of them until the bad ones are found."""
    try:
        return function(values), {}
    except Exception as error:
        if not is_bad_data(error):
            raise
        if len(values) == 1:
            return [], {0: (error, label)}
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return joined([by_halves(function, half, label) for half in halves])


def joined(parts: Sequence[Outcomes]) -> Outcomes:
    failures: Failures = {}
    start = 0
    for results, failed in parts:
        failures.update({start + place: failure for place, failure in failed.items()})
        start += len(results) + len(failed)
    found = [results for results, _ in parts if len(results)]
    return columns.concat(found) if len(found) > 1 else found[0] if found else [], failures


def survivors(count: int, failures: Iterable[int]) -> Indices:
    return np.delete(np.arange(count), list(failures))


def finish(
    context: Context,
    values: Column,
    pending: Pending,
    as_objects: bool,
    spreads: bool = False,
    places: Places = None,
) -> Outcomes:
    """Does the pending work. With `spreads`, work that may run in parallel does."""
    if type(pending) is list:
        return _finish_unlike(context, values, pending, as_objects, spreads)
    failures: Failures = {}
    count = len(values)
    recipe: Any = pending
    for number, work in enumerate(recipe, 1):
        following = recipe[number].worker.traits if number < len(recipe) else PASSING
        form = as_objects if following.takes == "any" else following.wants_objects
        is_placed = number == len(recipe) and not (failures or work.inner)
        values, failed = _do(context, work, values, form, spreads, places if is_placed else None)
        if failed:
            for error, label in failed.values() if work.worker in context.late else ():
                mark_late(error, label)
            left = survivors(count, failures).tolist()
            failures.update({left[place]: failure for place, failure in failed.items()})
            if len(failures) == count:
                break
    return values, failures


def _do(
    context: Context, work: Work, values: Column, as_objects: bool, spreads: bool, places: Places
) -> Outcomes:
    worker, meter = work.worker, context.meters and context.meters.get(work.worker.timed_as)

    def run(part: Column) -> Outcomes:
        if work.inner:
            return worker.outcomes_within(context, part, as_objects, work.inner)
        if places is None:
            return recycling(worker.outcomes, context, part, as_objects)
        placed = context._replace(places=part.addresses)
        return recycling(worker.outcomes, placed, part.values, as_objects)

    threads = min(width_of(context.run, worker.parallel_calls), len(values)) if spreads else 1
    if meter:
        run = meter.timed(run, threads)  # type: ignore[assignment]
    if places is not None:
        values = Block(values, places)  # The two are then sliced together.
    if threads == 1:
        return run(values)
    return joined(in_slices(context.run, threads, run, values, worker.traits.runs_user_code))


def _finish_unlike(
    context: Context, values: Column, recipes: list[Recipe], as_objects: bool, spreads: bool
) -> Outcomes:
    by_identity: dict[int, list[int]] = {}
    for place, key in enumerate(map(id, recipes)):
        by_identity.setdefault(key, []).append(place)
    groups: dict[Recipe, list[int]] = {}
    for places in by_identity.values():
        groups.setdefault(recipes[places[0]], []).extend(places)
    if len(groups) == 1:
        return finish(context, values, recipes[0], as_objects, spreads)
    parts = [
        (
            np.sort(places),
            partial(finish, context, pending=recipe, as_objects=as_objects, spreads=spreads),
        )
        for recipe, places in groups.items()
    ]
    return in_groups(values, parts)


def in_groups(
    values: Column, groups: Iterable[tuple[Indices, Callable[[Column], Outcomes]]]
) -> Outcomes:
    """Works on each group of rows by itself, and puts the outcomes back in order."""
    parts: list[Outcomes] = []
    order = []
    failures: Failures = {}
    for places, work in groups:
        part, failed = work(columns.take(values, places))
        failures.update({int(places[place]): failure for place, failure in failed.items()})
        parts.append((part, {}))
        order.append(np.delete(places, list(failed)) if failed else places)
    return columns.take(joined(parts)[0], np.concatenate(order).argsort()), failures


def finish_parts(
    context: Context, values: Column, as_objects: bool, inner: Sequence[Pending]
) -> tuple[list[Column], Failures]:
    """Finishes each entry of rows that are tuples. A row fails with the first of its entries."""
    pairs = zip(columns.apart(values), inner, strict=True)
    outcomes = [finish(context, part, pending, as_objects, True) for part, pending in pairs]
    failures = {place: each for _, failed in outcomes[::-1] for place, each in failed.items()}
    if not failures:
        return [part for part, _ in outcomes], failures
    kept = survivors(len(values), failures)
    places = [survivors(len(values), failed).searchsorted(kept) for _, failed in outcomes]
    return [
        columns.take(part, at) for (part, _), at in zip(outcomes, places, strict=True)
    ], failures


def side_by_side(worker: Worker, blocks: Sequence[Block], addresses: Addresses) -> Block:
    """The blocks' rows as tuples, which the worker is to finish if they have work pending."""
    values = columns.together(*[block.values for block in blocks])
    inner: Any = tuple(block.pending for block in blocks)
    if list not in map(type, inner):
        return Block(values, addresses, (Work(worker, inner),) if any(inner) else ())
    known: dict[tuple[int, ...], Recipe] = {}
    each_row = zip(*[block.recipes() for block in blocks], strict=True)
    pending = [known.setdefault(tuple(map(id, row)), (Work(worker, row),)) for row in each_row]
    return Block(values, addresses, pending)


def as_pieces(node: Node, addresses: Addresses, outcomes: Outcomes) -> list[Piece]:
    """The results of some of a node's rows, with each error in its row's place."""
    values, failures = outcomes
    pieces: list[Piece] = []
    start = 0
    for earlier, place in enumerate([*sorted(failures), len(addresses)]):
        if start < place:
            part = values[start - earlier : place - earlier] if failures else values
            pieces.append(Block(part, addresses[start:place] if failures else addresses))
        if place in failures:
            error, label = failures[place]
            is_address_wrong = isinstance(error, CheckpointError)
            pieces.append(
                error if is_address_wrong else with_location(error, label, node, addresses[place])
            )
        start = place + 1
    return pieces


def kept_pieces(node: Node, block: Block, verdicts: Any, failures: Failures) -> list[Piece]:
    """The rows with a true verdict, and the errors of those that have none, in order."""
    if not failures and len(verdicts) == 1:
        return [block] if verdicts[0] else []
    pieces = as_pieces(node, block.addresses, (verdicts, failures))
    kept: list[Piece] = []
    start = 0
    for piece in pieces:
        if not isinstance(piece, Block):
            kept.append(piece)
        elif len(places := np.flatnonzero(piece.values)):
            kept.append(block if len(places) == len(block) else block.take(places + start))
        start += len(piece) if isinstance(piece, Block) else 1
    return kept


def finished_values(
    context: Context, node: Node, block: Block, as_objects: bool, places: Places = None
) -> Column:
    """The finished values of a node's block. Raises the first error among them."""
    if not block.pending:
        return block.values
    outcomes = finish(context, block.values, block.pending, as_objects, True, places)
    if outcomes[1]:
        raise next(
            p for p in as_pieces(node, block.addresses, outcomes) if not isinstance(p, Block)
        )
    return outcomes[0]
