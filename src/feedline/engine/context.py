"""What a step knows of its surroundings: the run that it belongs to, its epoch and its reader."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from feedline.engine import pool
from feedline.engine.failures import ErrorCount, fatal
from feedline.engine.meter import Meter
from feedline.engine.options import Options
from feedline.engine.randomness import MASK, Seed, fold, next_serial
from feedline.engine.traits import PLAIN, Demand
from feedline.fingerprints.reads import carried
from feedline.io.files.versions import Versions
from feedline.machine.cores import cores
from feedline.values.batch_memory import Place

T = TypeVar("T")
Seeds = dict[Seed, tuple[int, int]]
"""For each random node of a plan, the seed and the epoch in use."""
Shares = Mapping[Seed, int]
"""A number to fold into a node's draws. The first share has none, and draws as the whole does."""

_PASSES_OF_ENDLESS_REPEAT = 2**32
_BUFFER_BYTES = 32 << 20


class Run(pool.Owner):
    """One opening of a plan, from a start or a restore until it is closed."""

    def __init__(self, options: Options, buffers: int = 1, by_share: bool = True) -> None:
        self.pool, self.options = pool.current, options
        self.serial = next_serial()
        self.cores = options.autotune.cpu_budget or cores()
        self.has_cpu_budget = bool(options.autotune.cpu_budget)
        self.max_parallelism = options.threading.private_threadpool_size or pool.MAX_THREADS
        budget = options.autotune.ram_budget
        self.buffer_bytes = budget // max(buffers, 1) if budget else _BUFFER_BYTES
        self.by_share = by_share
        self.rules: Any = "none" if options.planner is False else "all" if by_share else "version 1"
        self.skipped_errors = 0
        self.exact: Collection[Any] = ()
        """The nodes whose marks must not leave anything to replay."""
        self.last: Sequence[Any] = ()
        """The nodes whose elements go straight to the consumer, who needs no addresses."""
        self.is_worker = False
        self.may_wait = False
        """Whether a source that may wait for the consumer was opened, even in a nested dataset."""
        self.purity_checks = 0
        """How many more functions that make nested datasets a restore is to call twice."""
        self.has_seeded_nested = False
        """Whether a random node of a nested dataset has taken its seed from its holder."""
        self.versions: dict[Any, Versions] = {}
        """For each node that names files, what they were when its latest pass began."""
        self.notes: dict[Any, Any] = {}
        """What steps keep for the whole run, however many passes and nested datasets it has."""
        self.samples: dict[Any, dict[int, int]] = {}
        """For each node that all workers run whole, checksums on which they must agree."""
        self._resources: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def submit(self, work: Callable[[], T], limit: pool.Limit | None = None) -> pool.Task[T]:
        return self.pool.submit(self, carried(work), limit)

    def resource(self, key: Any, make: Callable[[], T]) -> T:
        """Something with a `close`, such as worker processes, that lasts as long as the run."""
        with self._lock:
            if self.cancelled:
                raise pool.Cancelled
            if key not in self._resources:
                self._resources[key] = make()
            resource: T = self._resources[key]
            return resource

    def close(self) -> None:
        self.cancelled = True
        with self._lock:
            while self._resources:
                self._resources.popitem()[1].close()


class Lane(NamedTuple):
    number: int
    lanes: int
    running: int = 1
    """How many lanes this process runs, which share its memory."""
    shift: int = 0
    """The epoch, if that decides the order anyway. It moves the lanes on by as many shares."""
    passes: int = 0
    """Counts the passes of the `repeat` stages inside the lane."""
    is_active: bool = True
    """False upstream of the cut, where all lanes see the same elements."""


class Context(NamedTuple):
    run: Run
    seeds: Seeds
    meters: dict[Any, Meter] | None = None
    """None inside a nested dataset, whose time counts toward the node that holds it."""
    demand: Demand = PLAIN
    """A step's context holds what it asks of its inputs."""
    epoch_scale: int = 1
    epoch_shift: int = 0
    scope: int = 0
    """A hash of the positions of the enclosing nested datasets."""
    is_divided: bool = False
    """Whether a later node divides these elements among ranks."""
    has_peers: bool = False
    """Whether there is more than one of those ranks, or of a loader's workers."""
    skips_errors: bool = False
    """Whether a later node may skip bad elements, and so go on after them."""
    late: frozenset[Any] = frozenset()
    """The nodes whose work is put off past a stage that would have met their errors."""
    is_foreseen: bool = False
    """Whether a later mixture fetches ahead, and so must learn which rows are looked up."""
    is_background: bool = False
    """Whether the step is read by whichever thread of the pool is free."""
    shares: Shares = {}  # noqa: RUF012  # Never edited.
    error_count: ErrorCount | None = None
    """Inside a nested dataset, the errors that were skipped in all those of its holder."""
    is_timed: bool = True
    """Whether how far steps read ahead may depend on how long their work takes."""
    lane: Lane | None = None
    workers: Any = None
    """How the next lanes upstream are to run in other processes, if they are."""
    places: Sequence[Place] | None = None
    """For a function of single rows: where in a batch each of its results belongs."""

    @property
    def lanes_running(self) -> int:
        return 1 if self.lane is None else self.lane.running

    @property
    def buffer_bytes(self) -> int:
        return self.run.buffer_bytes // self.lanes_running

    @property
    def is_nested(self) -> bool:
        return self.error_count is not None

    def asking(self, demand: Demand = PLAIN) -> "Context":
        return self if demand == self.demand else self._replace(demand=demand)

    def unmetered(self) -> "Context":
        return self if self.meters is None else self._replace(meters=None)

    def epoch(self, seed: Seed) -> int:
        epoch = self.seeds[seed][1] * self.epoch_scale + self.epoch_shift
        while epoch > MASK:  # Two endless repeats in a row use up the 64 bits.
            epoch = epoch >> 128 << 64 | fold(epoch >> 64 & MASK, epoch & MASK)
        return epoch

    def key(self, seed: Seed) -> int:
        """The number from which a node hashes its draws for this epoch."""
        key = fold(self.seeds[seed][0], seed.salt)
        if share := self.shares.get(seed):
            key = fold(key, share)
        if self.lane is not None and self.lane.is_active:
            key = fold(fold(key, self.lane.lanes), self.lane.number)
        return fold(fold(key, self.epoch(seed)), self.scope) if seed.reshuffles else key

    def in_pass(self, number: int, count: int | None) -> "Context":
        """For one of `count` passes, which are numbered as consecutive epochs."""
        count = count or _PASSES_OF_ENDLESS_REPEAT
        return self._replace(
            epoch_scale=self.epoch_scale * count, epoch_shift=self.epoch_shift * count + number
        )

    def divided(self, ranks: int) -> "Context":
        return self._replace(is_divided=True, has_peers=self.has_peers or ranks > 1)

    def errors_of(self, node: Any) -> ErrorCount:
        """One of many nested datasets or lanes may well be all bad, so they are judged together."""
        if self.error_count is not None or self.lane is None:
            return self.error_count or ErrorCount()
        count: ErrorCount = self.run.notes.setdefault((ErrorCount, node), ErrorCount())
        return count

    def refuse_only_errors(self, nodes: Sequence[Any]) -> None:
        """For when lanes have been through all of their input."""
        for node in nodes:
            if count := self.run.notes.get((ErrorCount, node)):
                count.refuse_only_errors()

    def in_lane(self, **changes: Any) -> "Context":
        return self if self.lane is None else self._replace(lane=self.lane._replace(**changes))

    def in_first_epoch(self) -> "Context":
        return self._replace(epoch_scale=0, epoch_shift=0, scope=0)

    def in_nested(self, holder: Seed, position: int, inner: Sequence[Seed]) -> "Context":
        """For a dataset with the seeds `inner`, which a node made of its element at `position`.

        Such a dataset is built anew on every restore, so the seeds that it lacks come from its
        holder's.
        """
        scope = fold(fold(self.scope, holder.salt), position)
        entropy = fold(self.seeds[holder][0], scope)
        seeds = {}
        for number, seed in enumerate(inner):
            if seed.given is not None:
                seeds[seed] = (seed.value, 0)
            elif seed.reshuffles or seed.serial > self.run.serial:
                seeds[seed] = (fold(entropy, number), 0)
                self.run.has_seeded_nested |= seed.kind != holder.kind
            else:
                message = (
                    f"a nested dataset holds a {seed.kind} that is fixed for all epochs but has "
                    "no seed, and so could not be restored: give it a seed"
                )
                raise fatal(ValueError(message))
        epoch = self.epoch(holder)
        return self._replace(seeds=seeds, epoch_scale=1, epoch_shift=epoch, scope=scope)
