"""On a store that can neither list nor tell a version with the data."""

import pytest
from support.counting_store import CountingStore, put, reads
from support.records import framed_quickly

import feedline as fl
from feedline.io import settings
from feedline.io.files import urls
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
