"""The three passes of a training step, each over any number of tables at once.

Each is one native call, and a fixed number of exchanges between shards. Callers hold the locks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._native import tables as native
from feedline.machine.affinity import bound_away, job_cpus
from feedline.machine.cores import cores
from feedline.tables.keys import Int64s, Keys, distinct, pack, recycled_rows
from feedline.tables.optimizers import Step
from feedline.tables.rows import Floats, over_array
from feedline.tables.shards import Shards
from feedline.tables.store import Store

_VALUES_FOR_A_THREAD = 2**20
"""With less to do, a thread costs more than it saves, above all beside PyTorch's, which spin."""


class Feature(NamedTuple):
    """Bags of a run of a table's keys, and the columns of a matrix with a row for each bag."""

    first_key: int
    keys: int
    splits: Int64s | None
    """With none, each key is a bag."""
    factors: Floats | None
    values: Floats
    column: int = 0


class Batch:
    """What one table is asked for, or the gradients of that."""

    def __init__(
        self, keys: Keys, features: list[Feature], packed: native.PackedKeys | None = None
    ) -> None:
        self.keys = keys
        self.features = features
        self.packed = pack(keys) if packed is None else packed

    @classmethod
    def of_rows(cls, keys: Keys, rows: Floats) -> "Batch":
        return cls(keys, [Feature(0, len(keys), None, None, rows)])


class Sums(NamedTuple):
    """Distinct keys, the gradient of each, and the sum of the squares of those."""

    keys: Keys
    gradients: Floats
    squares: float


def _threads(values: int) -> tuple[int, list[int]]:
    if values < 2 * _VALUES_FOR_A_THREAD:
        return 1, []
    return min(cores(), values // _VALUES_FOR_A_THREAD), list(job_cpus()) if bound_away() else []


def look_up(
    stores: Sequence[Store], shards: Shards, batches: Sequence[Batch], insert: bool
) -> None:
    """Fills the matrices of the features. Between shards, each distinct key travels once."""
    if shards.count == 1:
        _look_up_here(stores, batches, insert)
        return
    keys, numbers = zip(*(distinct(batch.keys, batch.packed) for batch in batches), strict=True)
    route = shards.route(keys, [np.bincount(each) for each in numbers])
    asked = [
        Batch.of_rows(own, recycled_rows(len(own), store.settings.dim))
        for store, own in zip(stores, route.keys, strict=True)
    ]
    if insert:
        for store, own, counts in zip(stores, route.keys, route.values, strict=True):
            store.count(np.repeat(own, counts))
    _look_up_here(stores, asked, insert=False)
    rows = route.to_callers([batch.features[0].values for batch in asked])
    pool_arrays(rows, numbers, [batch.features for batch in batches])


def pool_arrays(
    rows: Sequence[Floats], numbers: Sequence[Int64s], features: Sequence[list[Feature]]
) -> None:
    """`numbers` stand for the keys, and are places in `rows`."""
    jobs = zip(map(over_array, rows), map(pack, numbers), [0] * len(rows), features, strict=True)
    values = sum(len(each) * array.shape[1] for each, array in zip(numbers, rows, strict=True))
    native.look_up(list(jobs), _threads(values))


def _look_up_here(stores: Sequence[Store], batches: Sequence[Batch], insert: bool) -> None:
    jobs, values = [], 0
    for store, batch in zip(stores, batches, strict=True):
        clock = store.begin_lookup(batch.keys) if insert else 0
        jobs.append((store.native, batch.packed, clock, batch.features))
        values += len(batch.keys) * store.settings.dim
    native.look_up(jobs, _threads(values))


def sum_by_key(batches: Sequence[Batch], dims: Sequence[int]) -> list[Sums]:
    """Adds in the order of the keys, and makes no array with a gradient for each."""
    jobs, values = [], 0
    for batch, dim in zip(batches, dims, strict=True):
        most = len(batch.keys)
        jobs.append(
            (batch.packed, batch.features, np.empty(most, np.int64), recycled_rows(most, dim))
        )
        values += most * dim
    found = native.sum_by_key(jobs, _threads(values))
    return [
        Sums(batch.keys[firsts[:count]], sums[:count], squares)
        for batch, (_, _, firsts, sums), (count, squares) in zip(batches, jobs, found, strict=True)
    ]


def merged(parts: Sequence[tuple[Sums, float]]) -> Sums:
    """The sum of some sums of one table, each times its scale."""
    if len(parts) == 1 and parts[0][1] == 1:
        return parts[0][0]
    features, first = [], 0
    for (keys, gradients, _), scale in parts:
        with np.errstate(over="ignore"):
            factors = np.full(len(keys), scale, np.float32)
        features.append(Feature(first, len(keys), None, factors, gradients))
        first += len(keys)
    batch = Batch(np.concatenate([sums.keys for sums, _ in parts]), features)
    return sum_by_key([batch], [gradients.shape[1]])[0]


def sum_at_owners(
    shards: Shards, keys: Sequence[Keys], gradients: Sequence[Floats], scale: float = 1.0
) -> list[Sums]:
    """The sums, over all ranks, for the keys that this shard holds."""
    route = shards.route(keys, gradients)
    batches = [
        Batch(own, [Feature(0, len(own), None, np.full(len(own), scale, np.float32), rows)])
        for own, rows in zip(route.keys, route.values, strict=True)
    ]
    return sum_by_key(batches, [rows.shape[1] for rows in gradients])


def apply(updates: Sequence[tuple[Store, Sums, Step]]) -> None:
    """Takes a step of each store."""
    jobs, values = [], 0
    for store, (keys, gradients, _), (rule, scale, l2, shrink) in updates:
        store.use(rule)
        store.updates += 1
        step = rule.rule, rule.constants(store.updates), scale, l2, shrink, store.updates
        jobs.append((store.native, pack(keys), gradients, *step))
        values += 2 * gradients.size  # A step costs about twice what a lookup does.
    native.apply(jobs, _threads(values))
