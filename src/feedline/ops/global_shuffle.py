"""`global_shuffle`: a permutation of the input's addresses, whose lookup is left pending."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, SupportsIndex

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
)
from feedline.engine.one_to_one import LIBRARY_WORK, USER_WORK, OneToOne
from feedline.engine.randomness import Seed
from feedline.engine.saved_rows import check_positions
from feedline.engine.step import Step
from feedline.engine.traits import Demand, Level, Traits
from feedline.engine.work import Outcomes, Work, Worker, by_halves, finish, survivors
from feedline.ops.fetched_ahead import GROUP_RECORDS
from feedline.ops.foresight import Foresight
from feedline.values import columns
from feedline.values.columns import Column, Indices


class Lookup(Worker):
    """Reads the input's elements at the addresses that it is given, in one pass's context."""

    label = "lookup"

    def __init__(self, node: "GlobalShuffle", context: Context) -> None:
        self.node, self.traits = node, node.traits
        self.context = context.asking(Demand(Level.USER, wants_objects=False, wants_packed=True))
        workers = [each for each in node.walk() if isinstance(each, OneToOne)]
        users = [each.parallel_calls for each in workers if each.traits.runs_user_code]
        self.spreads = len(set(users)) > 1
        if users:
            self.parallel_calls = None if self.spreads else users[0]
        elif not (node.reads_files and all(each.parallel_calls for each in workers)):
            self.parallel_calls = None
        source: Any = node.input
        while source.traits.addresses == "input's":
            source = source.input
        self.slow_source: Any = source if getattr(source, "fetches_ahead", False) else None
        self.foresight = Foresight(context.has_peers)

    def _fetch_ahead(self, addresses: list[Address]) -> None:
        source, context = self.slow_source, self.context
        most = source.room_ahead(context)
        if coming := self.foresight.after(addresses, most, GROUP_RECORDS, self.node.length):
            source.fetch_ahead(context, self.node.addresses_at(context, np.array(coming)))

    def outcomes(self, context: Context, values: Column, as_objects: bool = True) -> Outcomes:
        blocks: list[Block] = []
        if self.slow_source is not None:
            self._fetch_ahead(columns.rows(values))

        def read(addresses: list[Address]) -> list[Address]:
            blocks.append(fetch_all(self.node.input, self.context, addresses))
            return addresses

        failures = by_halves(read, columns.rows(values), self.label)[1]
        block = Block.concat(blocks)
        results, failed = finish(context, block.values, block.pending, as_objects, self.spreads)
        places = survivors(len(values), failures).tolist() if failed else []
        return results, failures | {places[place]: each for place, each in failed.items()}


class GlobalShuffleStep(Step["GlobalShuffle"]):
    saved = ("position",)
    position = 0
    recipe: Recipe = ()
    lookup: Lookup

    def read(self, limit: int) -> Block:
        count = self._available(limit)
        with unskippable():
            positions = np.arange(self.position, self.position + count)
            addresses = self.node.addresses_at(self.context, positions) if count else []
        if self.lookup.slow_source is not None:
            self.lookup.foresight.note(self.position, addresses)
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
