import itertools
import json
import pickle
import subprocess
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from support.pipelines import events, failing_at, plain, python_command, write_shards

import feedline as fl
from feedline import Dataset
from feedline.testing import assert_equal, assert_resumable


@pytest.fixture(params=["memory", "file", "url"])
def filename(request, tmp_path):
    return {"memory": "", "file": tmp_path / "c", "url": f"memory://{tmp_path.name}/c"}[
        request.param
    ]


def counted(calls, count=5):
    return Dataset.range(count).map(lambda x: calls.append(x) or x)


def test_the_input_is_read_once(filename):
    calls = []
    ds = counted(calls).cache(filename)
    assert plain(ds.repeat(2)) + plain(ds) == [*range(5)] * 3
    assert sorted(plain(ds.global_shuffle())) == [ds[n] for n in range(5)]
    assert len(calls) == 5


def test_a_partial_cache_is_not_whole(filename, tmp_path):
    ds = counted([]).cache(filename)
    assert plain(ds.take(2).repeat(2)) == [0, 1, 0, 1]
    assert not list(tmp_path.iterdir())
    assert plain(ds) == [*range(5)]


def test_an_epoch_with_errors_is_not_cached(filename):
    ds = Dataset.range(3).map(failing_at(1)).cache(filename)
    assert events(ds) == events(ds) == [0, KeyError, 2]


def test_two_readers_at_once(filename):
    ds = counted([]).cache(filename)
    assert plain(Dataset.zip(ds, ds.skip(1))) == [(n, n + 1) for n in range(4)]
    assert plain(ds) == [*range(5)]


def test_a_killed_writer_leaves_no_cache(tmp_path):
    code = """
        import os
        ds = fl.Dataset.range(5).map(lambda x: x if x < 4 else os._exit(9))
        list(ds.cache(sys.argv[1]))
    """
    assert subprocess.run(python_command(code, tmp_path / "c")).returncode == 9
    assert plain(counted([]).cache(tmp_path / "c")) == [*range(5)]


def test_a_file_cache_serves_the_same_plan_and_data_only(tmp_path):
    calls = []
    plain(counted([]).cache(tmp_path))
    assert plain(counted(calls).cache(tmp_path)) == [*range(5)]
    assert not calls
    assert plain(counted(calls, 3).cache(tmp_path)) == [*range(3)]
    for length in 2, 3:
        paths = write_shards(tmp_path / "data", [length])
        assert len(plain(fl.TFRecordDataset(paths).cache(tmp_path))) == length


def test_a_cut_cache_file_is_an_error(tmp_path):
    plain(counted([]).cache(tmp_path))
    (shard,) = tmp_path.glob("*.tfrecord")
    shard.write_bytes(shard.read_bytes()[: shard.stat().st_size // 5 * 3])
    assert events(counted([]).cache(tmp_path)) == [0, 1, 2, fl.DataLossError]


def test_a_pickled_plan_leaves_the_cached_elements_behind():
    ds = Dataset.range(100).map(lambda n: np.full(1000, n)).cache()
    plain(ds)
    pickled = cloudpickle.dumps(ds)
    assert len(pickled) < 5000
    assert plain(pickle.loads(pickled)) == plain(ds)


def test_an_unseeded_cache_follows_a_restore():
    ds, other = (Dataset.range(30).shuffle(30).cache() for _ in range(2))
    iterator = iter(ds)
    next(iterator)
    plain(other)
    resumed = iter(other)
    resumed.load_state_dict(iterator.state_dict())
    assert plain(resumed) == plain(iterator)
    assert plain(other) == plain(ds)


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_save_and_load(tmp_path, compression):
    def element(n):
        ragged = fl.RaggedTensor.from_row_lengths(np.arange(n, dtype=np.float16), [n, 0])
        return OrderedDict(z=(n, b"nul\0"), a=ragged, steps=Dataset.range(n + 1))

    ds = Dataset.range(4).map(element)
    ds.save(tmp_path, compression)
    loaded = Dataset.load(tmp_path)
    assert_equal(list(loaded), list(ds))
    assert loaded.cardinality() == 4
    assert loaded.element_spec["z"] == ds.element_spec["z"]
    assert_resumable(lambda: Dataset.load(tmp_path).shuffle(3))


def test_save_replaces_only_when_it_is_complete(tmp_path):
    Dataset.range(3).save(tmp_path)
    with pytest.raises(KeyError):
        Dataset.range(9).map(failing_at(5)).save(tmp_path)
    assert plain(Dataset.load(tmp_path)) == [0, 1, 2]
    Dataset.load(tmp_path).map(lambda x: -x).save(tmp_path)
    assert plain(Dataset.load(tmp_path)) == [0, -1, -2]
    assert len(list(tmp_path.iterdir())) == 2


def test_an_empty_dataset_keeps_its_type(tmp_path):
    ds = Dataset.range(0).batch(2)
    ds.save(tmp_path)
    assert (plain(Dataset.load(tmp_path)), Dataset.load(tmp_path).element_spec) == (
        [],
        ds.element_spec,
    )


def test_shards(tmp_path):
    Dataset.range(6).save(tmp_path, shard_func=lambda x: x % 2)
    assert plain(Dataset.load(tmp_path)) == [*range(6)]
    one_by_one = Dataset.load(tmp_path, reader_func=lambda shards: shards.flat_map(lambda s: s))
    assert plain(one_by_one) == [0, 2, 4, 1, 3, 5]


def test_what_cannot_be_saved_or_loaded(tmp_path):
    with pytest.raises(ValueError, match="endless"):
        Dataset.counter().save(tmp_path)
    with pytest.raises(FileNotFoundError):
        Dataset.load(tmp_path)
    Dataset.range(2).save(tmp_path)
    manifest = json.loads((tmp_path / "elements.json").read_text())
    elsewhere = {"shards": [{"suffix": "/../../other", "length": 1}]}
    for text in "", "[]", json.dumps(manifest | {"version": 2}), json.dumps(manifest | elsewhere):
        (tmp_path / "elements.json").write_text(text)
        with pytest.raises(fl.DataLossError, match=r"elements\.json"):
            Dataset.load(tmp_path)


def test_no_flipped_bit_of_a_manifest_changes_the_result(tmp_path):
    Dataset.range(4).batch(1).save(tmp_path, shard_func=lambda x: x[0] % 2)
    path = tmp_path / "elements.json"
    manifest = json.loads(path.read_text())
    text = json.dumps(manifest, separators=(",", ":")).encode()

    def outcome(content):
        path.write_bytes(content)
        ds = Dataset.load(tmp_path)
        return len(ds), ds.element_spec

    expected = outcome(text)
    for place, bit in itertools.product(range(len(text)), (1, 2, 4)):
        with suppress(fl.DataLossError, FileNotFoundError):
            flipped = text[:place] + bytes([text[place] ^ bit]) + text[place + 1 :]
            assert outcome(flipped) == expected, flipped


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_save_replaces_a_damaged_one(tmp_path, kept_bytes):
    Dataset.range(4).save(tmp_path, shard_func=lambda x: x % 2)
    path = tmp_path / "elements.json"
    path.write_bytes(path.read_bytes()[:kept_bytes])
    (tmp_path / "elements-mine.tfrecord").touch()
    Dataset.range(2).save(tmp_path)
    assert list(Dataset.load(tmp_path)) == [0, 1]
    assert len(list(tmp_path.iterdir())) == 3
    assert (tmp_path / "elements-mine.tfrecord").exists()


def test_a_save_spares_another_file_of_the_manifests_name(tmp_path):
    (tmp_path / "elements.json").write_text('["H", "He"]')
    with pytest.raises(fl.DataLossError, match="not a manifest"):
        Dataset.range(2).save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['["H", "He"]']


def test_a_manifest_that_lost_a_shard_is_refused(tmp_path):
    cached = Dataset.range(3).cache(tmp_path)
    list(cached)
    (path,) = tmp_path.glob("*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"shards": []}))
    with pytest.raises(fl.DataLossError, match="checksum is wrong"):
        next(iter(cached))


def test_no_rank_reads_the_cache_of_another(tmp_path):
    for rank, world_size in [(0, 2), (1, 2), (0, 1), (1, 2)]:
        ds = Dataset.range(8).distribute(4, rank, world_size)
        assert_equal(list(ds.cache(tmp_path)), list(ds))
    assert len(list(tmp_path.glob("*.json"))) == 3


def test_an_epoch_that_missed_a_file_is_not_cached(filename, tmp_path):
    paths = write_shards(tmp_path, [2, 2])
    ds = Dataset.from_tensor_slices(paths).flat_map(fl.TFRecordDataset).cache(filename)
    away = Path(paths[0]).rename(tmp_path / "away")
    assert events(ds)[0] is FileNotFoundError
    away.rename(paths[0])
    assert len(plain(ds)) == 4


def test_a_restore_never_takes_another_order_of_a_nested_shuffle(filename):
    def make():
        return Dataset.range(2).flat_map(lambda _: Dataset.range(20).shuffle(20)).cache(filename)

    first = iter(make())
    next(first)
    state = first.state_dict()
    other = make()
    plain(other)
    rest, resumed = plain(first), iter(other)
    if filename:
        with pytest.raises(fl.CheckpointError, match="another unseeded order"):
            resumed.load_state_dict(state)
    else:
        resumed.load_state_dict(state)
        assert plain(resumed) == rest


@pytest.mark.parametrize("seed", [None, 1])
def test_a_cache_of_nested_datasets_resumes(filename, seed):
    inner = lambda _: Dataset.range(3).shuffle(3, seed)  # noqa: E731
    assert_resumable(lambda: Dataset.range(2).flat_map(inner).cache(filename).repeat(2).shuffle(3))


def test_a_file_cache_is_tied_to_the_initial_state_of_a_scan(tmp_path):
    for start in 1, 2:
        assert plain(Dataset.range(1).scan(start, lambda s, _: (s, s)).cache(tmp_path)) == [start]


@pytest.mark.parametrize(("length", "calls"), [(3, 3), (4, 8)])
def test_a_cache_is_whole_at_its_last_element_if_the_input_does_end(filename, length, calls):
    seen = []
    numbers = Dataset.range(length).map(lambda x: seen.append(x) or x).assert_cardinality(3)
    ds = numbers.cache(filename).take(3).repeat(2)
    assert plain(ds) == [0, 1, 2] * 2
    assert len(seen) == calls
