"""`global_shuffle`: a permutation of the input's addresses, whose lookup is left pending."""

from collections.abc import Sequence
from functools import cached_property
from typing import SupportsIndex

import numpy as np

from feedline._native import shuffle as kernels
from feedline.engine.block import Address, Block, Recipe
from feedline.engine.context import Context
from feedline.engine.failures import unskippable
from feedline.engine.fetching import fetch_all, whole_request
from feedline.engine.node import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Node,
    NotIndexableError,
    Parts,
)
from feedline.engine.one_to_one import LIBRARY_WORK, USER_WORK, OneToOne
from feedline.engine.randomness import Seed
from feedline.engine.saved_rows import check_positions
from feedline.engine.step import Step
from feedline.engine.traits import Demand, Level, Traits
from feedline.engine.work import Outcomes, Work, Worker, by_halves, finish, survivors
from feedline.ops.forecasts import ByPosition, Notes, reads_slowly
from feedline.values import columns
from feedline.values.columns import Column, Indices


class Lookup(Worker):
    """Reads the input's elements at the addresses that it is given, in one pass's context."""

    label = "lookup"

    def __init__(self, node: Node, context: Context) -> None:
        self.node, self.traits = node, node.traits
        self.context = context.asking(Demand(Level.USER, wants_objects=False, wants_packed=True))
        workers = [each for each in node.walk() if isinstance(each, OneToOne)]
        users = [each.parallel_calls for each in workers if each.traits.runs_user_code]
        self.spreads = len(set(users)) > 1
        if users:
            self.parallel_calls = None if self.spreads else users[0]
        elif not (node.reads_files and all(each.parallel_calls for each in workers)):
            self.parallel_calls = None
        # A mixture sees a rank's share only if all its sources tell, the local ones too.
        is_foreseen = context.is_foreseen or reads_slowly(node)
        self.notes = Notes(node.input, context) if is_foreseen and not context.is_nested else None

    def outcomes(self, context: Context, values: Column, as_objects: bool = True) -> Outcomes:
        blocks: list[Block] = []
        if self.notes:
            self.notes.fetch_after(columns.rows(values))

        def read(addresses: list[Address]) -> list[Address]:
            blocks.append(fetch_all(self.node.input, self.context, addresses))
            return addresses

        failures = by_halves(read, columns.rows(values), self.label)[1]
        block = Block.concat(blocks)
        results, failed = finish(context, block.values, block.pending, as_objects, self.spreads)
        places = survivors(len(values), failures).tolist() if failed else []
        return results, failures | {places[place]: each for place, each in failed.items()}


def forecast_of(node: Node, context: Context, order: range) -> ByPosition:
    """For a step that gives out the node's elements at the positions of `order`."""

    def addresses_at(positions: list[int]) -> list[Address]:
        return node.addresses_at(context, np.array([order[each] for each in positions]))

    return ByPosition(context, node, len(order), addresses_at)


class GlobalShuffleStep(Step["GlobalShuffle"]):
    saved = ("position",)
    position = 0
    recipe: Recipe = ()
    lookup: Lookup
    forecast: ByPosition | None = None

    def read(self, limit: int) -> Block:
        count = self._available(limit)
        with unskippable():
            positions = np.arange(self.position, self.position + count)
            addresses = self.node.addresses_at(self.context, positions) if count else []
        if notes := self.lookup.notes:
            self.forecast = self.forecast or forecast_of(
                self.node, self.context, range(self.node.length)
            )
            notes.add(self.forecast, self.position, addresses)
        self.position += count
        return Block(addresses, addresses.copy(), self.recipe)

    def discard(self, count: int) -> int:
        count = self._available(count)
        self.position += count
        return count

    def _available(self, count: int) -> int:
        with unskippable():
            if not self.recipe:
                for node in self.node.walk():
                    node.begin_pass(self.context)
                self.lookup = Lookup(self.node, self.context)
                self.recipe = (Work(self.lookup),)
            return max(0, min(count, self.node.length - self.position))


class GlobalShuffle(Node):
    name = "global_shuffle"
    step_class = GlobalShuffleStep
    seed: Seed
    _length: int | None = None

    def __init__(self, source: Node, seed: SupportsIndex | None, reshuffles: bool) -> None:
        super().__init__(source, seed=Seed(self.name, seed, source.seeds, reshuffles))
        if source.cardinality() == INFINITE_CARDINALITY:
            raise NotIndexableError("an endless dataset cannot be shuffled globally: repeat after")

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return self._traits

    @cached_property
    def _traits(self) -> Traits:
        return lookup_traits(self.input)

    @property
    def length(self) -> int:
        if self._length is None:
            self._length = known_length(self.input)
        return self._length

    def begin_pass(self, context: Context) -> None:
        self._length = None  # Its files may have changed since the last.

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        permuted = np.array(indices, np.int64)
        kernels.permute(context.key(self.seed), self.length, permuted)
        return self.input.addresses_at(context, permuted)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        if type(self.addresses_at(context, np.zeros(1, np.int64))[0]) is int:
            check_positions(addresses, ALL)
        yield whole_request(list(addresses), (Work(Lookup(self, context)),))

    def parts(self, addresses: Sequence[Address]) -> Parts:
        return [(self.input, addresses)]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return self.input.locate(address, row)


def known_length(node: Node) -> int:
    length = node.cardinality(ALL)
    if length == INFINITE_CARDINALITY:
        raise NotIndexableError("the dataset is infinite")
    if length == UNKNOWN_CARDINALITY:
        cause = next((part for part in node.walk() if not part.keeps_count), node)
        raise NotIndexableError(
            f"the length is unknown after {cause.name}: count, index or shuffle globally before it"
        )
    return length


def lookup_traits(source: Node) -> Traits:
    calls_user = any(node.traits.runs_user_code for node in source.walk())
    work = USER_WORK if calls_user else LIBRARY_WORK
    return work._replace(addresses="own", one_to_one=False, looks_up=True)
