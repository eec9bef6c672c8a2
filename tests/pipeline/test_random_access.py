import pickle

import numpy as np
import pytest
from support.pipelines import SPEC, plain, write_shards

import feedline as fl
from feedline import Dataset
from feedline.io.records import RecordTable
from feedline.ops.cycle_order import CycleOrder
from feedline.testing import assert_resumable


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def ids(dataset):
    return dataset.parse_example(SPEC).map(lambda example: example["id"])


def test_length_parses_nothing(tmp_path):
    ds = fl.TFRecordDataset(write_shards(tmp_path, [0, 1, 7], make=lambda _: b"\xff"))
    assert (len(ds), len(ids(ds)), len(ids(ds).batch(3))) == (8, 8, 3)
    with pytest.raises(TypeError, match="unknown after filter"):
        len(ds.filter(bool).batch(2))
    with pytest.raises(TypeError, match="infinite"):
        len(ds.repeat())


def test_making_a_list_of_a_part_builds_no_index(tmp_path, cache):
    ds = fl.TFRecordDataset(write_shards(tmp_path, [500, 500]))
    assert len(list(ds.shuffle(4).batch(2).take(3))) == 3
    assert len(list(ds.filter(bool))) == 1000
    assert not cache.exists()


@pytest.mark.parametrize("reads", [None, 3])
def test_items_are_those_of_iteration(tmp_path, reads):
    ds = ids(fl.TFRecordDataset(write_shards(tmp_path, [7, 0, 2, 11, 5]), num_parallel_reads=reads))
    assert [ds[n] for n in range(len(ds))] == plain(ds)
    assert ds[-1] == ds[np.int64(24)] == ds.repeat()[49]
    assert ds.batch(4)[-1].tolist() == plain(ds)[24:]
    for index in 25, -26:
        with pytest.raises(IndexError):
            ds[index]
    with pytest.raises(TypeError, match="output of shuffle"):
        ds.shuffle(3)[0]


@pytest.mark.parametrize("seed", range(40))
def test_the_computed_order_of_a_cycle_is_the_one_it_runs_in(seed):
    rng = np.random.default_rng(seed)
    lengths, (cycle, block) = rng.integers(0, 14, rng.integers(1, 9)), rng.integers(1, 5, 2)
    numbered = lambda n: Dataset.range(lengths[n]).map(lambda i: (n, i))  # noqa: E731
    places = CycleOrder(lengths.tolist(), cycle, block).places(np.arange(lengths.sum()))
    expected = plain(Dataset.range(len(lengths)).interleave(numbered, cycle, block))
    assert list(zip(*places, strict=True)) == expected


def test_a_global_shuffle_is_a_new_permutation_of_all_shards_each_epoch(tmp_path):
    ds = ids(fl.TFRecordDataset(write_shards(tmp_path, [100] * 10))).global_shuffle(0)
    first, second = plain(ds), plain(ds)
    assert sorted(first) == sorted(second) == list(range(1000))
    assert first != second
    assert len({n // 100 for n in first[:100]}) >= 8
    assert ds[5] == first[5]


@pytest.mark.parametrize("size", [0, 1, 2, 255, 256, 257, 5000])
def test_any_size_is_permuted(size):
    assert sorted(plain(Dataset.range(size).global_shuffle())) == list(range(size))


def test_a_huge_dataset_needs_no_memory():
    assert len(set(plain(Dataset.range(10**15).global_shuffle().skip(10**14).take(50)))) == 50


def test_the_state_is_small_and_a_restore_reads_nothing(tmp_path, monkeypatch):
    paths = write_shards(tmp_path, [20] * 300)
    make = lambda: fl.TFRecordDataset(paths).parse_example(SPEC).global_shuffle().batch(500)  # noqa: E731
    iterator = iter(make())
    for _ in range(9):
        next(iterator)
    state, read, counts = iterator.state_dict(), RecordTable.read, []
    assert len(pickle.dumps(state)) < 2000
    expected = plain(iterator)
    monkeypatch.setattr(RecordTable, "read", lambda t, at: counts.append(len(at)) or read(t, at))
    resumed = iter(make())
    resumed.load_state_dict(state)
    assert plain(resumed) == expected
    assert sum(counts) <= 2000


def test_it_resumes_with_buffers_and_random_maps(tmp_path):
    paths = write_shards(tmp_path, [4, 5])

    def make():
        noisy = ids(fl.TFRecordDataset(paths)).random_map(lambda n, rng: n + rng.random(), None, 2)
        return noisy.global_shuffle().repeat(2).shuffle(4).batch(2).prefetch()

    assert_resumable(make)


def test_a_rewritten_file_is_indexed_again(tmp_path):
    paths = write_shards(tmp_path, [5])
    assert len(fl.TFRecordDataset(paths)) == 5
    write_shards(tmp_path, [9])
    assert sorted(plain(ids(fl.TFRecordDataset(paths).global_shuffle()))) == list(range(9))


def test_compressed_files_are_refused_with_the_remedy(tmp_path):
    ds = fl.TFRecordDataset(write_shards(tmp_path, [5], "GZIP"))
    for access in len, lambda ds: ds[0], lambda ds: plain(ds.global_shuffle().ignore_errors()):
        with pytest.raises(fl.FeedlineError, match=r"GZIP-compressed.*feedline convert"):
            access(ds)
    assert len(list(ds)) == 5
