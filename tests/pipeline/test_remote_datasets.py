"""On a store that can neither list nor tell a version with the data."""

import pytest
from support.counting_store import CountingStore, put, reads
from support.records import framed_quickly, written

import feedline as fl
from feedline.io import settings
from feedline.io.files import urls
from feedline.io.records import streamed
from feedline.ops import mixture_forecast
from feedline.testing import assert_resumable

SIZE = 140_000  # Too far apart to share a request.


def test_a_save_asks_nothing_and_a_restore_only_about_what_was_read():
    paths = [put(framed_quickly([b"%03d" % number] * 2)) for number in range(100)]
    records = iter(fl.TFRecordDataset(paths))
    next(records), records.state_dict(), next(records), next(records)
    reads(), CountingStore.lookups.clear()
    state = records.state_dict()
    assert (reads(), CountingStore.lookups) == ([], [])
    restored = iter(fl.TFRecordDataset(paths))
    restored.load_state_dict(state)
    assert next(restored) == b"001"
    assert {f"counting://{path}" for path in CountingStore.lookups} == set(paths[:2])
    put(framed_quickly([b"new"] * 2), paths[1])
    with pytest.raises(fl.CheckpointError, match=paths[1]):
        iter(fl.TFRecordDataset(paths)).load_state_dict(state)


@pytest.mark.parametrize("files", [3, 70])
@pytest.mark.parametrize("by_position", [False, True])
def test_the_next_epoch_reads_a_replaced_file(files, by_position):
    paths = [put(framed_quickly([b"old"])) for _ in range(files)]
    dataset = fl.TFRecordDataset(paths)
    dataset = dataset.global_shuffle(0) if by_position else dataset
    assert set(dataset) == {b"old"}
    put(framed_quickly([b"new"]), paths[1])
    assert set(dataset) == {b"old", b"new"}


@pytest.mark.parametrize(
    "divide",
    [
        lambda ds: ds.batch(4),
        lambda ds: ds.distribute(16, 1, 4),
        lambda ds: ds.shard(4, 1).batch(4),
    ],
    ids=["whole", "distribute", "shard"],
)
def test_a_global_shuffle_fetches_its_own_next_records_ahead(divide):
    url = put(framed_quickly([b"%03d" % number + bytes(SIZE) for number in range(240)]))
    dataset = divide(fl.TFRecordDataset(url).global_shuffle(0, reshuffle_each_iteration=False))
    order = [int(record[:3]) for batch in dataset for record in batch]
    reads()
    batches = iter(dataset)
    for _ in range(6):
        next(batches)
    fetched = {
        (at + n) // (SIZE + 19) for _, at, size in reads() for n in range(0, size, SIZE + 19)
    }
    assert set(order[:40]) <= fetched <= set(order)


def mixed(*datasets, weights=None):
    return fl.Dataset.sample_from_datasets(list(datasets), weights, seed=1)


def shuffled(dataset):
    return dataset.global_shuffle(0)


JOINED = {
    "concatenate, shuffle": lambda a, b, c: shuffled(a.concatenate(b).concatenate(c)),
    "shuffle, concatenate": lambda a, b, c: shuffled(a).concatenate(shuffled(b)),
    "zip, shuffle": lambda a, b, c: shuffled(fl.Dataset.zip(a, b.enumerate())),
    "shuffle, zip": lambda a, b, c: fl.Dataset.zip(shuffled(a), shuffled(b)),
    "batch, shuffle": lambda a, b, c: shuffled(a.batch(2)),
    "filter": lambda a, b, c: shuffled(a).filter(lambda record: True),
    "mixture": lambda a, b, c: mixed(shuffled(a).repeat(), shuffled(b).map(bytes), weights=[3, 1]),
    "mixture, local": lambda a, b, c: mixed(shuffled(a), shuffled(c)).repeat(),
    "mixture of zips": lambda a, b, c: mixed(shuffled(a).enumerate(), shuffled(b).enumerate()),
    "mixture of mixtures": lambda a, b, c: mixed(mixed(shuffled(a), shuffled(c)), shuffled(b)),
    "lanes": lambda a, b, c: shuffled(a).repeat().lanes(4),
    "a lane for two ranks": lambda a, b, c: shuffled(a).lanes(2),
    "lanes of a mixture": lambda a, b, c: mixed(shuffled(a), shuffled(b)).lanes(4),
}


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """The records of three files, the URLs of two, and the paths of all."""
    folder = tmp_path_factory.mktemp("numbered")
    files = [[b"%d%04d" % (file, number) for number in range(4000)] for file in range(3)]
    urls = [put(framed_quickly(records)) for records in files[:2]]
    return files, urls, [written(folder / f"{n}", records) for n, records in enumerate(files)]


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("join", JOINED.values(), ids=JOINED)
def test_records_are_fetched_ahead_through_other_stages(join, ranks, numbered, monkeypatch):
    monkeypatch.setattr(streamed, "_REMOTE_GAP_BYTES", -1)  # Each record is a request.
    monkeypatch.setattr(mixture_forecast, "REMEMBERED", 32)
    files, urls, local = numbered

    def batches(*paths):
        sources = [fl.TFRecordDataset(path) for path in paths]
        [len(source) for source in sources]
        one_thread = fl.Options()  # With several, what has been requested by now is chance.
        one_thread.threading.private_threadpool_size = 1
        return iter(
            join(*sources).distribute(4 * ranks, ranks // 2, ranks).with_options(one_thread)
        )

    def take(iterator, steps):
        leaves = [leaf for _ in range(steps) for leaf in fl.nest.flatten(next(iterator))]
        return [each for leaf in leaves if leaf.dtype == object for each in leaf.flat]

    def remote(records):
        return {record for record in records if record[:1] != b"2"}

    def requested():
        return [files[urls.index(f"counting://{path}")][at // 21] for path, at, _ in reads()]

    expected, found = batches(*local), batches(*urls, local[2])
    reads()
    assert take(found, 10) == take(expected, 10)
    early = requested()  # A mixture also reads each source's first, to compare their types.
    assert (first := take(found, 10)) == take(expected, 10)
    fetched, state = requested(), found.state_dict()
    soon, later = take(expected, 4), take(expected, 100)
    assert remote(first + soon) <= {*early, *fetched}
    assert len(fetched) == len(set(fetched) - set(early))
    assert set(fetched) <= {*first, *soon, *later} or join is JOINED["filter"]
    restored = batches(*urls, local[2])
    restored.load_state_dict(state)
    assert take(restored, 4) == soon


def test_a_record_that_is_fetched_ahead_fails_in_its_own_place():
    data = bytearray(framed_quickly([b"%03d" % number for number in range(200)]))
    data[150 * 19 + 13] ^= 1
    url = put(bytes(data))

    def make():
        return fl.TFRecordDataset(url).global_shuffle(0).ignore_errors()

    assert sorted(map(int, make())) == [*range(150), *range(151, 200)]
    assert_resumable(lambda: make().batch(7), positions=[0, 9, 20])


def test_the_former_name_of_the_pauses_still_sets_them(monkeypatch):
    monkeypatch.setattr(urls, "RETRY_PAUSES", (1, 2))
    assert settings.retry_pauses == urls.RETRY_PAUSES == (1, 2)


def test_the_states_of_ranks_that_read_other_files_are_joined():
    paths = [put(framed_quickly([b"%d-%d" % (file, n) for n in range(8)])) for file in range(4)]

    def batches(rank, ranks):
        return iter(fl.TFRecordDataset(paths).lanes(4).distribute(4, rank, ranks))

    ranks, whole, restored = [batches(rank, 2) for rank in range(2)], batches(0, 1), batches(0, 1)
    for each in *ranks, whole:
        next(each)
    reads(), CountingStore.lookups.clear()
    states = [each.state_dict() for each in ranks]
    assert (reads(), CountingStore.lookups) == ([], [])
    restored.load_state_dict(states)
    assert [batch.tolist() for batch in restored] == [batch.tolist() for batch in whole]


def test_a_change_of_recipe_keeps_a_remote_source_only_if_it_is_the_same():
    paths = {name: put(framed_quickly([name.encode()] * 9)) for name in "ab"}

    def mixture(names):
        sources = {name: fl.TFRecordDataset(paths[name]) for name in names}
        return iter(fl.Dataset.sample_from_datasets(sources, dict.fromkeys(names, 1.0), seed=0))

    old = mixture("a")
    next(old)
    state, new = old.state_dict(), mixture("ab")
    assert new.load_state_dict(state, strict=False) == (["a"], ["b"], [])
    assert sorted(new) == [b"a"] * 8 + [b"b"] * 9
    put(framed_quickly([b"c"] * 9), paths["a"])
    with pytest.raises(fl.CheckpointError, match="other files"):
        mixture("ab").load_state_dict(state, strict=False)


def test_a_restore_notices_a_change_to_any_file_that_was_read():
    paths = [put(framed_quickly([b"%03d" % number] * 2)) for number in range(100)]
    records = iter(fl.TFRecordDataset(paths, num_parallel_reads=2))
    [next(records) for _ in range(78)]
    state = records.state_dict()
    for number in (38, 39, 7):
        before = CountingStore.objects[name := paths[number].partition("://")[2]]
        put(framed_quickly([b"new"] * 2), paths[number])
        with pytest.raises(fl.CheckpointError, match="other data"):
            iter(fl.TFRecordDataset(paths, num_parallel_reads=2)).load_state_dict(state)
        CountingStore.objects[name] = before


def test_a_file_cache_is_not_filled_from_older_blocks_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "disk_cache_bytes", 10**8)
    monkeypatch.setattr(settings, "disk_cache_folder", str(tmp_path))
    url = put(b"old\n")
    dataset = fl.TextLineDataset(url).cache(tmp_path / "cached")
    assert set(dataset) == {b"old"}
    put(b"new\n", url)
    assert set(dataset) == {b"new"}


def test_an_error_about_a_csv_file_s_columns_holds_no_secret():
    url = put(b"a,b\n1,2\n", "counting://user:SECRET@host/a.csv")
    with pytest.raises(ValueError, match="no single column") as raised:
        fl.experimental.make_csv_dataset([url], 1, select_columns=["typo"])
    assert "SECRET" not in str(raised.value)
