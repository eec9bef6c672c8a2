import numpy as np

from feedline.tables import FTRL, Adam, BloomAdmission, CountAdmission, EmbeddingTable

FIXTURE_OPTIONS = {
    "v1-int64": {"optimizer": FTRL(0.1), "admission": BloomAdmission(2, 100)},
    "v1-bytes": {"optimizer": Adam(0.1), "admission": CountAdmission(2), "key_dtype": bytes},
}


def contents(table):
    """Everything that `export` gives, in a form that `==` compares bit for bit."""
    exported = table.export()
    arrays = [exported.rows, exported.counts, exported.last_seen, *exported.slots.values()]
    columns = [[row.tobytes() for row in array] for array in arrays]
    return dict(zip(exported.keys.tolist(), zip(*columns, strict=True), strict=True))


def keys_of(numbers, key_dtype):
    """A distinct key for each number; strings differ in length and end in NULs."""
    if key_dtype is not bytes:
        return np.asarray(numbers, np.int64)
    return np.array([b"%d" % (n // 3) + b"\0" * (n % 3 * 5) for n in numbers], object)


def batch(step, table, size=60):
    """The ids and gradients of one training step."""
    rng = np.random.default_rng(step)
    ids = keys_of(rng.zipf(1.2, size) % 500, table.key_dtype)
    return ids, rng.standard_normal((size, table.dim), np.float32)


def train(table, steps, part=slice(None)):
    """Looks up, updates and evicts. Returns all that the table gave back."""
    results = []
    for step in steps:
        ids, gradients = batch(step, table)
        rows = table.lookup(ids[part])
        table.apply_gradients(ids[part], gradients[part] + rows)
        evicted = table.evict(max_age=6, max_size=25, by=("age", "count")[step % 2])
        results.append((rows.tobytes(), evicted.tolist()))
    return results


def fill_fixture(name, kind=EmbeddingTable, folder=None, part=slice(None)):
    """The table of a stored fixture. Given a folder, it writes the fixture's two saves there."""
    table = kind(2, seed=7, **FIXTURE_OPTIONS[name])
    ids = keys_of([1, 1, 2, 2, 3, 4, 4, 5, 5, 6, 6], table.key_dtype)[part]
    table.apply_gradients(ids, table.lookup(ids))
    if folder:
        table.save(folder / f"{name}-full", extra={"step": 1})
    table.remove(ids[:1])
    table.lookup(ids[2:3])
    if folder:
        table.save(folder / f"{name}-next", incremental=True, extra={"step": 2})
    return table


def check_fixture(name, folder):
    expected = fill_fixture(name)
    loaded = EmbeddingTable.load(folder / f"{name}-full", folder / f"{name}-next")
    assert contents(loaded) == contents(expected)
    assert train(loaded, range(2)) == train(expected, range(2))
    assert contents(loaded) == contents(expected)
    assert loaded.extra in ({"step": 2}, [{"step": 2}] * 2)
