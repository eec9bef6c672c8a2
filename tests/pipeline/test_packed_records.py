"""Small records reach the parser inside the blocks that were read, and nothing else shows it."""

import numpy as np
import pytest
from support.pipelines import events, run_measured, write_shards
from support.records import flipped

import feedline as fl
from feedline._native.records import PackedRecords
from feedline.io.records import streamed
from feedline.ops import files
from feedline.testing import assert_resumable
from feedline.values.elements import nbytes

SPEC = {"id": fl.io.FixedLenFeature([], np.int64)}
NO_EXAMPLE = 700


def record(number):
    if number == NO_EXAMPLE:
        return b"\xff" * 50
    return fl.io.serialize_example({"id": number, "filler": bytes(number * 37 % 400)})


def parse(records):
    assert type(records) is np.ndarray
    assert records.flags.writeable
    assert set(map(type, records)) == {bytes}
    return fl.io.parse_example(records, SPEC)


def records_or_numbers(path):
    return fl.Dataset.range(3) if path == b"" else fl.TFRecordDataset(path)


def by_name(paths):
    return fl.Dataset.from_tensor_slices(paths)


SOURCES = {
    "files": fl.TFRecordDataset,
    "shuffled": lambda paths: fl.TFRecordDataset(paths).shuffle(40, seed=0),
    "cycled": lambda paths: fl.TFRecordDataset(paths, num_parallel_reads=2).shuffle(9000, seed=0),
    "repeated": lambda paths: (
        fl.TFRecordDataset(paths).shuffle(300, seed=0).repeat(2).prefetch().shuffle(7, seed=1)
    ),
    "interleaved": lambda paths: (
        by_name(paths).interleave(fl.TFRecordDataset, 2, 3, fl.AUTOTUNE).shuffle(100, seed=0)
    ),
    "with others": lambda paths: by_name([*paths, ""]).interleave(records_or_numbers, 4),
    "unaddressed": lambda paths: fl.Dataset.from_generator(
        lambda: ((path, bytes(2000)) for path in paths), (bytes, bytes)
    ).flat_map(lambda path, _: fl.TFRecordDataset(path)),
}
ENDINGS = {
    "parse each": lambda ds: ds.parse_example(SPEC).ignore_errors().batch(200),
    "parse, batch": lambda ds: ds.parse_example(SPEC).batch(200),
    "batch, parse": lambda ds: ds.batch(200).parse_example(SPEC),
    "batch, map": lambda ds: ds.batch(200).map(parse, 2),
    "distribute": lambda ds: ds.parse_example(SPEC).distribute(200, rank=1, world_size=2),
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    paths = write_shards(tmp_path_factory.mktemp("packed"), [900, 5, 600], make=record)
    with open(paths[0], "r+b") as file:
        damaged = flipped(file.read(), 100_000)
        file.seek(0)
        file.write(damaged)
    return paths


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("source", SOURCES)
def test_the_elements_errors_and_states_are_those_of_plain_lists(
    source, ending, paths, monkeypatch
):
    def build():
        return ENDINGS[ending](SOURCES[source](paths))

    blocks = []
    split_of = streamed.split_of
    monkeypatch.setattr(
        "feedline.io.records.tfrecord.split_of",
        lambda records, offsets: blocks.append(type(records)) or split_of(records, offsets),
    )
    packed = events(build())
    assert PackedRecords in blocks
    assert_resumable(build, max_elements=20, positions=[1, 2, 5], allow_errors=True)
    blocks.clear()
    monkeypatch.setattr(streamed, "_SMALL_RECORD_BYTES", 0)
    assert events(build()) == packed
    assert PackedRecords not in blocks


@pytest.mark.parametrize("size", [1, 7, 2000])
def test_a_global_shuffle_gives_the_elements_and_errors_of_plain_lists(size, paths, monkeypatch):
    def build():
        return fl.TFRecordDataset(paths).parse_example(SPEC).global_shuffle(0).batch(size)

    found = []
    read_packed = files.read_packed
    monkeypatch.setattr(
        files, "read_packed", lambda *a, **k: found.append(read_packed(*a, **k)) or found[-1]
    )
    packed = events(build())
    assert set(map(type, found)) == {PackedRecords, type(None)}
    assert packed.count(fl.DataLossError) == packed.count(fl.ParseError) == 1
    assert_resumable(build, max_elements=20, positions=[1, 2], allow_errors=True)
    monkeypatch.setattr(files, "read_packed", lambda *_, **__: None)
    assert events(build()) == packed


def test_a_bad_record_is_named(paths):
    for ending in ENDINGS["parse, batch"], ENDINGS["batch, parse"], ENDINGS["batch, map"]:
        iterator = iter(ending(fl.TFRecordDataset(paths).shuffle(50, seed=0)))
        with pytest.raises(fl.DataLossError):
            list(iterator)
        with pytest.raises(fl.ParseError) as raised:
            list(iterator)
        assert f"record {NO_EXAMPLE} of {paths[0]}" in "".join(raised.value.__notes__)


def test_records_that_a_function_keeps_outlive_their_blocks(tmp_path):
    paths = write_shards(tmp_path, [20_000], make=record)
    batches = fl.TFRecordDataset(paths).batch(1000).map(lambda records: records)
    assert np.concatenate(list(batches)).tolist() == list(map(record, range(20_000)))


MEMORY = """
spec = {{"id": fl.io.FixedLenFeature([], np.int64)}}
with fl.io.TFRecordWriter(sys.argv[1]) as writer:
    for _ in range(20):
        writer.write_many([fl.io.serialize_example({{"id": 0, "filler": bytes(1000)}})] * 1000)
file = fl.TFRecordDataset(sys.argv[1])
before = peak()
for batch in {records}.shuffle(10_000, seed=0).parse_example(spec).batch(500):
    pass
print(peak() - before)
"""


@pytest.mark.parametrize(
    "records",
    [
        "file.repeat(15)",
        "file.repeat(15).shard(500, 0)",
        "file.shuffle(5000, seed=0).take(10).repeat(50)",
    ],
)
def test_a_shuffle_keeps_few_blocks_alive(records, tmp_path):
    assert float(run_measured(MEMORY.format(records=records), tmp_path / "records")) < 65


@pytest.fixture(scope="module")
def growing(tmp_path_factory):
    """So many small records that the large ones after them leave the file's mean size small."""
    path = tmp_path_factory.mktemp("growing") / "records"
    with fl.io.TFRecordWriter(path) as writer:
        for size, count in (1, 60_000), (50_000, 2400):
            writer.write_many([fl.io.serialize_example({"id": 0, "filler": bytes(size)})] * count)
    return path


GROWTH = """
spec = {{"id": fl.io.FixedLenFeature([], np.int64)}}
file = fl.TFRecordDataset(sys.argv[1])
before = peak()
for batch in {records}.batch(50).parse_example(spec):
    pass
print(peak() - before)
"""


def test_large_records_after_small_ones_keep_no_blocks_alive(growing):
    assert float(run_measured(GROWTH.format(records="file.shuffle(500, seed=0)"), growing)) < 50


def test_the_shuffles_of_an_interleave_keep_no_blocks_alive(tmp_path):
    records = [fl.io.serialize_example({"id": 0, "filler": bytes(1500)})] * 10_000
    with fl.io.TFRecordWriter(tmp_path / "records") as writer:
        writer.write_many(records)
    nested = "fl.Dataset.range(8).interleave(lambda _: file.shuffle(2500, seed=0), 8)"
    assert float(run_measured(GROWTH.format(records=nested), tmp_path / "records")) < 75


def test_records_that_left_their_blocks_count_toward_a_buffer_s_budget():
    assert nbytes(PackedRecords([bytes(1000), bytes(500)])) == 1500
