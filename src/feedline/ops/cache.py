"""`cache`, in memory or in files.

The cached elements are always the input's first epoch, so they depend only on the plan and its
seeds, and a process that restores a state can make them again. An element's address is its index.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from feedline.engine.alike_workers import note_samples
from feedline.engine.block import END, Address, Block, Snapshot
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.failures import is_bad_data, unskippable
from feedline.engine.fetching import fetch
from feedline.engine.node import (
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Node,
    NotIndexableError,
)
from feedline.engine.running import open_node
from feedline.engine.saved_rows import saved_number
from feedline.engine.step import LOOKAHEAD, Step
from feedline.engine.traits import Demand, Traits
from feedline.errors import CheckpointError, DataLossError
from feedline.fingerprints.reads import Reads, is_watched, report, unwatched
from feedline.ops.elements import Elements
from feedline.ops.stored import stored_elements
from feedline.values import columns
from feedline.values.columns import Column, Indices
from feedline.values.elements import shared


def _without_nested(content: str) -> str:
    return content.partition(";")[0]


def _is_of(found: str, content: str) -> bool:
    """Whether a cache holds what these seeds give. It names nested seeds only if they mattered."""
    return found in (content, _without_nested(content))


class CacheWriter(Protocol):
    """A cache that is being written. Nobody else sees it before `commit`."""

    reads: Reads

    def add(self, values: Column) -> Column:
        """Keeps the elements, and returns them in a form that is safe to pass on."""

    def commit(self, content: str) -> None: ...

    def abort(self) -> None: ...


class FullCache(NamedTuple):
    elements: Node
    content: str


Found = FullCache | Callable[[], CacheWriter]
"""A cache, or the way to make it."""


class MemoryStore:
    """Shared by the copies that the planner makes of a stage. A pickle of it is empty."""

    whole: FullCache | None = None
    reads: Reads | None = None
    shares: list[int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryStore, ()

    def find(self, content: str, shares: list[int], by_share: bool) -> Found:
        whole = self.whole
        if whole is None or not _is_of(whole.content, content) or shares != self.shares:
            return partial(MemoryCacheWriter, self, shares)
        if self.reads is not None:
            if is_watched() and not self.reads.watches_files:
                return partial(
                    MemoryCacheWriter, self, shares
                )  # A file cache must see its files read.
            report(self.reads)
        return whole


class MemoryCacheWriter:
    def __init__(self, store: MemoryStore, shares: list[int]) -> None:
        self.store, self.shares = store, shares
        self.parts: list[Column] = []
        self.reads = Reads(is_watched())  # A file cache after this one may ask.

    def add(self, values: Column) -> Column:
        if len(values):
            values = columns.for_keeping(values)
            self.parts.append(values)
        return columns.read_only(values)

    def commit(self, content: str) -> None:
        values = columns.from_rows(columns.concat(self.parts or [[]]))
        self.store.whole = FullCache(Elements(values), content)
        self.store.reads, self.store.shares = self.reads, self.shares

    def abort(self) -> None:
        pass


class FileStore:
    key: Any = None

    def __init__(self, filename: str, source: Node, key: Any) -> None:
        self.filename, self.source, self.key = filename, source, key

    def find(self, content: str, shares: list[int], by_share: bool) -> Found:
        """Whatever its seeds were: a later run should reuse an unseeded shuffle's order."""
        from feedline.ops.cache_files import CacheFiles, FileCacheWriter, version_1_cache

        manifest = None if by_share else version_1_cache(self.filename, self.source)
        if manifest is None:
            files = CacheFiles(self.filename, self.source, self.key, shares)
            if (manifest := files.find()) is None:
                return partial(FileCacheWriter, files)
        return FullCache(stored_elements(manifest.shards, None), manifest.content)


class Cache(Node):
    name = "cache"
    traits = Traits(addresses="own", takes="any", reads_values=False, keeps_all=True)

    def __init__(self, source: Node, filename: str, key: Any = None) -> None:
        super().__init__(source)
        self.store = FileStore(filename, source, key) if filename else MemoryStore()

    def refresh(self) -> None:
        if isinstance(self.store, FileStore):
            self.store = FileStore(self.store.filename, self.input, self.store.key)
        else:
            self.store = MemoryStore()

    def content(self, context: Context) -> str:
        """Tells apart the orders that different draws of the missing seeds would give."""
        own: list[str] = []
        nested: list[str] = []
        for seed in self.seeds:
            if seed.given is None:
                (nested if seed.kind == "nested" else own).append(f"{context.seeds[seed][0]:x}")
        return ",".join(own) + "".join(f";{seed}" for seed in nested)

    def find(self, context: Context) -> Found:
        """A whole cache is looked for once in a run, however many passes that has."""
        shares = [context.shares.get(seed, 0) for seed in self.seeds]
        content, found = self.content(context), context.run.notes
        key = self.store, content, *shares
        whole: Found = found.get(key) or self.store.find(content, shares, context.run.by_share)
        if isinstance(whole, FullCache):
            found[key] = whole
        return whole

    def _whole(self, context: Context) -> Node | None:
        found = self.find(context)
        return found.elements if isinstance(found, FullCache) else None

    def filled_length(self, context: Context) -> int:
        self.addresses_at(context, np.zeros(0, np.int64))
        if (whole := self._whole(context)) is None:
            raise NotIndexableError(
                "lanes need a whole cache, but its input is endless or has gaps"
            )
        return whole.cardinality()

    def open(self, context: Context) -> Step[Any]:
        return CacheStep(self, context)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        if self._whole(context) is None and self.cardinality() != INFINITE_CARDINALITY:
            # Otherwise every element would be sought from the start of the input.
            driver = open_node(self, context.unmetered().asking(Demand(wants_objects=False)))
            try:
                while driver.discard(LOOKAHEAD):
                    pass
            finally:
                driver.close()
        addresses: list[Address] = indices.tolist()
        return addresses

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        context = context.in_first_epoch().unmetered()
        if whole := self._whole(context):
            if addresses and max(addresses) >= (length := whole.cardinality()):
                raise DataLossError(f"the cache holds only {length} elements: delete its files")
            yield from fetch(whole, context, whole.addresses_at(context, np.array(addresses)))
            return
        places: dict[int, list[int]] = {}
        for place, index in enumerate(addresses):
            places.setdefault(index, []).append(place)
        driver, start = open_node(self.input, context.asking()), 0
        try:
            while places:
                values = read_past_errors(driver, LOOKAHEAD)
                if not values:
                    raise CheckpointError(f"the input of cache ends after {start} elements")
                found = [
                    (p, shared(v)) for i, v in enumerate(values, start) for p in places.pop(i, ())
                ]
                yield Block([value for _, value in found], [place for place, _ in found])
                start += len(values)
        finally:
            driver.close()

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return f"element {address} of the cache"


def read_past_errors(driver: Any, limit: int) -> Column:
    while True:
        try:
            return driver.read(limit).values
        except Exception as error:
            if not is_bad_data(error):
                raise


def _has_ended(driver: Driver) -> bool:
    try:
        block = driver.read(1)
    except Exception as error:
        driver.unread([error])
        return False
    driver.unread([block])
    return not block


class CacheStep(Step[Cache]):
    saved = ("position", "errors", "content")
    position = 0
    errors = 0
    is_whole = False
    expected = UNKNOWN_CARDINALITY
    content: str | None = None
    source: Driver | None = None
    filling: CacheWriter | None = None
    early = END
    """An element that a restore read in place of an error."""

    def _start(self) -> Driver:
        context = self.context.in_first_epoch()
        with unskippable():
            found = self.node.find(context)
            if isinstance(found, FullCache):
                self.source = open_node(found.elements, context.unmetered())
                self.is_whole, content = True, found.content
            else:
                self.source, self.filling = open_node(self.node.input, context), found()
                self.expected = self.node.cardinality()
                content = _without_nested(self.node.content(context))
        self.content = content
        return self.source

    def read(self, limit: int) -> Block:
        source = self.source or self._start()
        if self.early:
            block, self.early = self.early, END
            return block
        try:
            block = self._read_source(source, limit)
        except Exception as error:
            self.errors += is_bad_data(error)
            # Later epochs must not find a cache that silently lacks an element or a file.
            self._stop_filling()
            raise
        values = block.values if self.filling is None else self._keep(source, block, self.filling)
        start, self.position = self.position, self.position + len(values)
        return Block(values, list(range(start, self.position)))

    def _read_source(self, source: Driver, limit: int) -> Block:
        if self.filling is not None:
            return self.filling.reads.run(source.read, limit)
        with unwatched() if self.is_whole and is_watched() else nullcontext():
            return source.read(limit)

    def _keep(self, source: Driver, block: Block, filling: CacheWriter) -> Column:
        try:
            with unskippable():
                if self.run.is_worker and self.context.lane is not None:
                    note_samples(self.run, self.node, block, self.position)
                values = filling.add(block.values)
                # A reader such as `zip` may stop at the last element, and never ask for the end.
                is_last = self.position + len(values) == self.expected and filling.reads.run(
                    _has_ended, source
                )
                if len(values) and not is_last:
                    return values
                if filling.reads.has_gap:
                    self._stop_filling()  # What could not be read now may be there next time.
                    return values
                content = self.node.content(self.context)
                filling.commit(content if self.run.has_seeded_nested else _without_nested(content))
        except Exception:
            self._stop_filling()
            source.unread([block])
            raise
        self.filling = None
        return values

    def _stop_filling(self) -> None:
        filling, self.filling = self.filling, None
        if filling is not None:
            filling.abort()

    def save(self) -> Snapshot:
        return {**super().save(), "position": self.position - len(self.early)}

    def load(self, state: dict[str, Any]) -> None:
        if state["content"] is None:
            return
        source = self._start()
        own = self.node.content(self.context)
        is_own = _is_of(self.content or "", own) and _is_of(state["content"], own)
        if self.content != state["content"] and not is_own:
            raise CheckpointError("the cache holds another unseeded order than when it was saved")
        is_whole = self.filling is None
        while missing := saved_number(state["position"], least=self.position) - self.position:
            if is_whole:
                passed = source.discard(missing)
                self.position += passed
            else:
                passed = len(read_past_errors(self, min(missing, LOOKAHEAD)))
            if not passed:
                raise CheckpointError(f"the input of cache ends after {self.position} elements")
        while not is_whole and self.errors < state["errors"] and self._drop_error():
            pass

    def _drop_error(self) -> bool:
        """Passes an error that came after the last element, if it still does."""
        try:
            self.early = self.read(1)
        except Exception as error:
            if not is_bad_data(error):
                raise
            return True
        return False

    def close(self) -> None:
        self._stop_filling()
        if self.source is not None:
            self.source.close()
