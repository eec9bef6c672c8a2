"""A round goes on after what the last one consumed, at a cost that does not grow."""

from itertools import islice

import numpy as np
import pytest
from google.protobuf import any_pb2
from support.federated import KEY, keys, record, write_database
from support.records import written

import feedline as fl
from feedline.federated import (
    ClientData,
    ClientStore,
    DataSpec,
    ExampleStore,
    FolderStore,
    make_selector,
)
from feedline.federated.sqlite.stages import RowsStep
from feedline.ops.files import SpanStep

COUNT = 35
EVERYTHING = list(range(COUNT))


class Holding(ExampleStore):
    def __init__(self, dataset):
        self.dataset = dataset

    def collection(self, name, split):
        return self.dataset


class OwnTokens(Holding):
    def select(self, selector):
        return super().select(selector)


def write_shards(folder, numbers, size=12):
    for start in range(0, len(numbers), size):
        written(folder / "x" / f"{start:05}", map(record, numbers[start : start + size]))
    return FolderStore(folder)


@pytest.fixture
def folder(tmp_path):
    return write_shards(tmp_path, EVERYTHING)


@pytest.fixture(params=["folder", "client", "generator", "arrays", "own tokens"])
def store(request, tmp_path):
    records = list(map(record, EVERYTHING))
    if request.param == "client":
        rows = [("train", client, each) for each in records for client in "ab"]
        return ClientStore(
            {"x": ClientData.from_sqlite(write_database(tmp_path / "db", rows))}, "a"
        )
    if request.param == "generator":
        return Holding(fl.Dataset.from_generator(lambda: iter(records)))
    if request.param == "folder":
        return write_shards(tmp_path, EVERYTHING)
    kind = Holding if request.param == "arrays" else OwnTokens
    return kind(fl.Dataset.from_tensor_slices(records))


def key_of(serialized):
    return fl.io.parse_single_example(serialized, KEY)["key"]


def flat(element):
    if isinstance(element, bytes):
        return keys([element])
    if isinstance(element, dict):
        return np.ravel(element["key"]).tolist()
    return [key for part in element for key in flat(part)] if np.ndim(element) else []


def rounds(store, function, count, steps=None, between=None, **criteria):
    """The keys of each round. Every token is sent as bytes, and every round has its own epoch."""
    spec, found = DataSpec(make_selector("app:/x", **criteria), function), []
    for number in range(count):
        with spec.run(store, epoch=number + 1) as run:
            found.append([key for element in islice(run, steps) for key in flat(element)])
        spec = spec.resumed(any_pb2.Any.FromString(run.resumption_token().SerializeToString()))
        if between:
            between(number)
    return found


def joined(found):
    return [key for each in found for key in each]


IN_ORDER = {
    "take": lambda ds: ds.take(10),
    "batch": lambda ds: ds.batch(5).take(2),
    "take, batch": lambda ds: ds.take(10).batch(4).parse_example(KEY).prefetch(2),
    "prefetch": lambda ds: ds.prefetch(50).take(10),
    "parallel map": lambda ds: ds.map(lambda r: r, num_parallel_calls=2).take(10),
    "parse": lambda ds: ds.parse_example(KEY).batch(2).prefetch(9).take(5),
    "unbatch": lambda ds: ds.batch(4).unbatch().take(10),
    "flat_map": lambda ds: ds.batch(7).flat_map(fl.Dataset.from_tensor_slices).take(10),
    "ignore_errors": lambda ds: ds.ignore_errors().take(10),
    "take_while": lambda ds: ds.enumerate().take_while(lambda n, _: n < 10).map(lambda _, r: r),
    "zip": lambda ds: fl.Dataset.zip((fl.Dataset.range(10), ds)).map(lambda _, r: r),
    "cache": lambda ds: ds.take(10).cache(),
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_each_round_takes_the_next_ten(store, name):
    expected = [EVERYTHING[start : start + 10] for start in range(0, 50, 10)]
    assert rounds(store, IN_ORDER[name], 5) == expected


SHUFFLED = {
    "small buffer": lambda ds: ds.shuffle(8, seed=0).take(10),
    "whole": lambda ds: ds.shuffle(100, seed=0).batch(5).parse_example(KEY).take(2).prefetch(2),
    "no seed": lambda ds: ds.shuffle(8).prefetch(30).take(10),
    "after": lambda ds: ds.take(10).shuffle(10, seed=0),
    "twice": lambda ds: ds.shuffle(9, seed=0).take(20).shuffle(20, seed=1).take(10),
}


@pytest.mark.parametrize("name", SHUFFLED)
def test_shuffled_rounds_read_each_record_once(store, name):
    found = rounds(store, SHUFFLED[name], 5)
    assert list(map(len, found)) == [10, 10, 10, 5, 0]
    assert sorted(joined(found)) == EVERYTHING != joined(found)


@pytest.mark.parametrize("name", [*IN_ORDER, *SHUFFLED])
@pytest.mark.parametrize("steps", [None, 1, 3])
def test_with_criteria_and_a_consumer_that_stops(folder, name, steps):
    criteria = {"limit": 13, "where": [("key", "not in", [3, 34])]}
    found = rounds(folder, (IN_ORDER | SHUFFLED)[name], 36 if steps == 1 else 16, steps, **criteria)
    assert sorted(joined(found)) == sorted(set(EVERYTHING) - {3, 34})


def test_a_global_shuffle_and_a_filter(folder):
    found = rounds(folder, lambda ds: ds.global_shuffle(seed=0).take(10), 5, limit=25)
    assert list(map(len, found)) == [10, 10, 5, 10, 0]
    assert sorted(joined(found)) == EVERYTHING
    found = rounds(folder, lambda ds: ds.filter(lambda r: key_of(r) % 3 == 0).take(5), 4)
    assert found == [[0, 3, 6, 9, 12], [15, 18, 21, 24, 27], [30, 33], []]


def test_passes_over_a_part_go_on_to_the_next_part(folder):
    twice = [[*range(start, start + 3)] * 2 for start in (0, 3, 6)]
    assert rounds(folder, lambda ds: ds.take(3).repeat(2), 3) == twice
    assert rounds(folder, lambda ds: ds.take(3).repeat().take(6), 3) == twice
    assert rounds(folder, lambda ds: ds.repeat().take(6), 3, limit=3) == twice
    found = rounds(folder, lambda ds: ds.repeat().take(2), 4, limit=3)
    assert found == [[0, 1], [2, 0], [3, 4], [5, 3]]
    found = rounds(folder, lambda ds: ds.shuffle(8, seed=0).take(10).repeat(2), 5)
    assert sorted(joined(each[: len(each) // 2] for each in found)) == EVERYTHING


def test_a_repeated_collection_is_one_stream(folder):
    found = joined(rounds(folder, lambda ds: ds.shuffle(9, seed=0).repeat().batch(5).take(2), 7))
    assert sorted(found[:COUNT]) == sorted(found[COUNT:]) == EVERYTHING


def test_branches(folder):
    def pairs(ds):
        return fl.Dataset.zip((ds.take(2), ds.skip(2).take(2)))

    assert rounds(folder, pairs, 2) == [[0, 2, 1, 3], [4, 6, 5, 7]]
    with pytest.raises(ValueError, match="branches of concatenate"):
        rounds(folder, lambda ds: ds.shuffle(9, seed=0).take(2).concatenate(ds.take(3)), 1)


@pytest.mark.parametrize("steps", [None, 2])
def test_an_error_repeats_no_record(folder, steps):
    def check(serialized):
        if key_of(serialized) % 4 == 1:
            raise ValueError("a bad record")
        return serialized

    spec = lambda ds: ds.map(check).take(3).ignore_errors()  # noqa: E731
    assert joined(rounds(folder, spec, 20, steps)) == [n for n in EVERYTHING if n % 4 != 1]


@pytest.mark.parametrize("function", [IN_ORDER["take"], *SHUFFLED.values()])
def test_records_that_arrive_between_rounds_are_read(tmp_path, function):
    def grow(number):
        write_shards(tmp_path, EVERYTHING[: 20 + 5 * number])

    found = rounds(write_shards(tmp_path, EVERYTHING[:15]), function, 8, between=grow)
    assert sorted(joined(found)) == EVERYTHING


def test_an_endless_repeat_takes_in_new_records(tmp_path):
    store = write_shards(tmp_path, [0, 1, 2])
    grow = lambda _: write_shards(tmp_path, [0, 1, 2, 3])  # noqa: E731
    found = rounds(store, lambda ds: ds.repeat().take(2), 5, between=grow)
    assert found == [[0, 1], [2, 0], [0, 1], [2, 3], [0, 1]]


@pytest.mark.parametrize("function", [IN_ORDER["take"], SHUFFLED["small buffer"]])
def test_a_change_among_the_passed_records_is_refused(tmp_path, folder, function):
    change = lambda _: write_shards(tmp_path, [0, 1, 2, 4, 3, *range(5, COUNT)])  # noqa: E731
    with pytest.raises(fl.CheckpointError, match="other data"):
        rounds(folder, function, 2, between=change)


def test_records_added_to_an_earlier_file_are_not_overlooked(tmp_path):
    store = write_shards(tmp_path, range(2000), size=1000)
    add = lambda _: written(tmp_path / "x/00000", map(record, [*range(1000), 5]))  # noqa: E731
    with pytest.raises(fl.CheckpointError, match="other data"):
        rounds(store, None, 2, between=add, limit=1500)


def test_the_same_records_in_other_files(tmp_path, folder):
    def merge(_):
        for path in (tmp_path / "x").iterdir():
            path.unlink()
        write_shards(tmp_path, EVERYTHING, size=5)

    assert joined(rounds(folder, IN_ORDER["take"], 4, between=merge)) == EVERYTHING


def test_what_may_change_in_the_function(folder):
    def run(function, token):
        run = DataSpec(make_selector("app:/x"), function).resumed(token).run(folder)
        return flat(list(run)), run.resumption_token()

    first, token = run(lambda ds: ds.shuffle(9, seed=0).take(10), None)
    rest, _ = run(lambda ds: ds.shuffle(9, seed=1).take(50), token)
    assert sorted(first + rest) == EVERYTHING
    with pytest.raises(fl.CheckpointError, match=r"goes on in records\.shuffle"):
        run(lambda ds: ds.take(10), token)


def test_a_store_that_reshuffles_gives_no_token_for_a_part():
    store = Holding(fl.Dataset.from_tensor_slices([*map(record, range(9))]).shuffle(9, seed=0))
    assert sorted(joined(rounds(store, None, 2))) == list(range(9))
    with pytest.raises(ValueError, match="shuffles it anew"):
        rounds(store, None, 1, limit=3)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (None, {"limit": 100}),
        (None, {"limit": 100, "steps": 50}),
        (None, {"steps": 100}),
        (lambda ds: ds.take(100), {}),
        (lambda ds: ds.shuffle(50, seed=0).take(100), {}),
    ],
)
@pytest.mark.parametrize("kind", ["folder", "client"])
def test_late_rounds_read_no_more_than_early_ones(tmp_path, monkeypatch, kind, function, options):
    if kind == "folder":
        store, step = write_shards(tmp_path, range(2500), size=700), SpanStep
    else:
        path = write_database(tmp_path / "db", [("train", "a", record(n)) for n in range(2500)])
        store, step = ClientStore({"x": ClientData.from_sqlite(path)}, "a"), RowsStep
    produce, reads = step.read, [0]

    def counting(self, limit):
        chunk = produce(self, limit)
        reads[-1] += len(chunk)
        return chunk

    monkeypatch.setattr(step, "read", counting)
    found = joined(rounds(store, function, 20, between=lambda _: reads.append(0), **options))
    assert len(set(found)) == len(found) == 20 * options.get("steps", 100)
    # Two restores may each replay up to a round's records, and 1,400 more have been passed.
    assert 0 < max(reads[16:20]) <= max(reads[2:6]) + 200
