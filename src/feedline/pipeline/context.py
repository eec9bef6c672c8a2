"""What a cursor knows of its surroundings: the run it belongs to, and its epoch."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from feedline.io.files.versions import Versions
from feedline.machine.cores import cores
from feedline.pipeline import pool
from feedline.pipeline.failures import Tally, fatal
from feedline.pipeline.meter import Meter
from feedline.pipeline.options import Options
from feedline.pipeline.randomness import MASK, Seed, fold, next_serial
from feedline.pipeline.reads import carried
from feedline.pipeline.shares import Node, Shares, shares_of

T = TypeVar("T")
Seeds = dict[Seed, tuple[int, int]]
"""For each random stage of a plan, the seed and the epoch in use."""

_PASSES_OF_ENDLESS_REPEAT = 2**32
_BUFFER_BYTES = 32 << 20


class Closeable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closeable)


class Run(pool.Owner):
    """One opening of a plan, from a start or a restore until it is closed."""

    def __init__(self, options: Options, buffers: int = 1, by_share: bool = True) -> None:
        self.pool = pool.current
        self.serial = next_serial()
        self.cores = options.autotune.cpu_budget or cores()
        self.max_parallelism = options.threading.private_threadpool_size or pool.MAX_THREADS
        budget = options.autotune.ram_budget
        self.buffer_bytes = budget // max(buffers, 1) if budget else _BUFFER_BYTES
        self.uses_planner = options.planner is not False
        self.by_share = by_share
        self.skipped_errors = 0
        self.purity_checks = 0
        """How many more functions that make nested datasets a restore is to call twice."""
        self.has_seeded_nested = False
        """Whether a random stage of a nested dataset has taken its seed from its holder."""
        self.versions: dict[Any, Versions] = {}
        """For each stage that names files, what they were when its latest pass began."""
        self.whole_caches: dict[Any, Any] = {}
        self._resources: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def submit(self, work: Callable[[], T], lanes: pool.Lanes | None = None) -> pool.Task[T]:
        return self.pool.submit(self, carried(work), lanes)

    def resource(self, key: Any, make: Callable[[], C]) -> C:
        """Something costly, such as worker processes, that lasts until the run is closed."""
        with self._lock:
            if self.cancelled:
                raise pool.Cancelled
            if key not in self._resources:
                self._resources[key] = make()
            resource: C = self._resources[key]
            return resource

    def close(self) -> None:
        self.cancelled = True
        with self._lock:
            while self._resources:
                self._resources.popitem()[1].close()


class Context(NamedTuple):
    run: Run
    seeds: Seeds
    meters: dict[Any, Meter] | None = None
    """None inside a nested dataset, whose time counts toward the stage that holds it."""
    epoch_scale: int = 1
    epoch_shift: int = 0
    scope: int = 0
    """A hash of the positions of the enclosing nested datasets."""
    is_divided: bool = False
    """Whether a later stage divides these elements among ranks."""
    has_peers: bool = False
    """Whether there is more than one of those ranks, or of a loader's workers."""
    is_background: bool = False
    """Whether the cursor is read by whichever thread of the pool is free."""
    shares: Shares = {}  # noqa: RUF012  # Never edited.
    tally: Tally | None = None
    """Inside a nested dataset, what `ignore_errors` has met in all those of its holder."""

    @property
    def is_nested(self) -> bool:
        return self.tally is not None

    def epoch(self, seed: Seed) -> int:
        epoch = self.seeds[seed][1] * self.epoch_scale + self.epoch_shift
        while epoch > MASK:  # Two endless repeats in a row use up the 64 bits.
            epoch = epoch >> 128 << 64 | fold(epoch >> 64 & MASK, epoch & MASK)
        return epoch

    def key(self, seed: Seed) -> int:
        """The number from which a stage hashes its draws for this epoch."""
        key = fold(self.seeds[seed][0], seed.salt)
        if share := self.shares.get(seed):
            key = fold(key, share)
        return fold(fold(key, self.epoch(seed)), self.scope) if seed.reshuffles else key

    def in_pass(self, number: int, count: int | None) -> "Context":
        """For one pass of a `repeat`: its passes are numbered as consecutive epochs."""
        count = count or _PASSES_OF_ENDLESS_REPEAT
        return self._replace(
            epoch_scale=self.epoch_scale * count, epoch_shift=self.epoch_shift * count + number
        )

    def divided(self, ranks: int) -> "Context":
        return self._replace(is_divided=True, has_peers=self.has_peers or ranks > 1)

    def in_first_epoch(self) -> "Context":
        return self._replace(epoch_scale=0, epoch_shift=0, scope=0)

    def in_nested(self, holder: Seed, position: int, inner: Node) -> "Context":
        """For the dataset that a stage made of its element at `position`.

        Such a dataset is built anew on every restore, so the seeds that it lacks come from its
        holder's.
        """
        scope = fold(fold(self.scope, holder.salt), position)
        entropy = fold(self.seeds[holder][0], scope)
        seeds = {}
        for number, seed in enumerate(inner.seeds):
            if seed.given is not None:
                seeds[seed] = (seed.value, 0)
            elif seed.reshuffles or seed.serial > self.run.serial:
                seeds[seed] = (fold(entropy, number), 0)
                if seed.kind != holder.kind:
                    self.run.has_seeded_nested = True
            else:
                message = (
                    f"a nested dataset holds a {seed.kind} that is fixed for all epochs but has "
                    "no seed, and so could not be restored: give it a seed"
                )
                raise fatal(ValueError(message))
        shares = shares_of(inner, self.shares.get(holder, 0)) if self.run.by_share else {}
        epoch = self.epoch(holder)
        return self._replace(
            seeds=seeds, meters=None, epoch_scale=1, epoch_shift=epoch, scope=scope, shares=shares
        )
