"""Checkpoints that release 0.1.0 saved with their pipelines go on as they did there.

`write_fixture` made the fixture with that release, on Python 3.11. It is never written again.
"""

import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
from support.memory_fixture import pack_fixture, unpacked_fixture
from support.pipelines import SPEC, plain, record
from support.stage_cases import PIPELINES

import feedline as fl
from feedline import Dataset

FIXTURE = Path(__file__).parent / "fixtures" / "included-version-1.msgpack.xz"
ROOT = "memory://included"


def write_data():
    import pyarrow as pa
    import pyarrow.parquet as pq

    for shard, compression in enumerate(["", "", "GZIP"]):
        with fl.io.TFRecordWriter(f"{ROOT}/data-{shard}", compression) as writer:
            writer.write_many([record(10 * shard + n) for n in range(7)])
    with fsspec.open(f"{ROOT}/rows.csv", "w") as file:
        file.write("a,b\n" + "".join(f"{n},x{n}\n" for n in range(10, 22)))
    with fsspec.open(f"{ROOT}/rows.parquet", "wb") as file:
        pq.write_table(pa.table({"a": list(range(12))}), file, row_group_size=5)
    Dataset.range(12).save(f"{ROOT}/saved")
    features = {
        "image": fl.features.Image(shape=(1, 1, 3)),
        "label": fl.features.ClassLabel(names=["a", "b"]),
        "steps": fl.features.Dataset({"t": np.int64, "text": fl.features.Text()}),
    }
    examples = [
        {
            "image": np.full((1, 1, 3), n, np.uint8),
            "label": n % 2,
            "steps": [{"t": 10 * n + t, "text": "go"} for t in range(3)],
        }
        for n in range(12)
    ]
    fl.build(f"{ROOT}/folder/1.0.0", features, {"train": examples}, max_shard_bytes=600)


def records():
    return fl.TFRecordDataset(f"{ROOT}/data-[01]")


def loaded(split="train", **options):
    return fl.load(f"{ROOT}/folder/1.0.0", split=split, **options)


def without_planner():
    options = fl.Options()
    options.planner = False
    return records().parse_example(SPEC).with_options(options)


def filled_cache():
    dataset = Dataset.range(9).map(lambda n: n * n).cache(f"{ROOT}/cache")
    list(dataset)
    return dataset


READERS = {
    "main_job": lambda: records().parse_example(SPEC).shuffle(8).batch(2).prefetch(),
    "compressed": lambda: fl.TFRecordDataset(f"{ROOT}/data-*", num_parallel_reads=3),
    "permuted": lambda: records().parse_example(SPEC).global_shuffle(0).distribute(2, 0, 1),
    "listed": lambda: Dataset.list_files(f"{ROOT}/data-*").interleave(fl.TFRecordDataset, 2),
    "named_by_dataset": lambda: fl.TFRecordDataset(Dataset.list_files(f"{ROOT}/data-*", seed=0)),
    "lines": lambda: fl.TextLineDataset(f"{ROOT}/rows.csv"),
    "fixed_length": lambda: fl.FixedLengthRecordDataset(f"{ROOT}/rows.csv", 7, 4),
    "csv": lambda: fl.CsvDataset(f"{ROOT}/rows.csv", [0, ""], header=True).batch(2),
    "parquet": lambda: fl.ParquetDataset(f"{ROOT}/rows.parquet"),
    "saved": lambda: Dataset.load(f"{ROOT}/saved"),
    "folder": lambda: loaded(shuffle_files=True, read_config=fl.ReadConfig(add_tfds_id=True)),
    "share": lambda: loaded(fl.even_splits("train", 2)[1]).shuffle(4, 0),
    "steps": lambda: loaded().interleave(lambda episode: episode["steps"], 2),
    "sharded": lambda: Dataset.range(30).shard(2, 1).shuffle(5, 0).repeat(2),
    "options": without_planner,
    "processes": lambda: Dataset.range(9).map(lambda n: -n, 1, executor="process"),
    "file_cache": filled_cache,
}


def some_of(iterator):
    with iterator:
        return repr([plain(element) for element, _ in zip(iterator, range(20), strict=False)])


def write_fixture():
    write_data()
    rests = {}
    for name, make in (PIPELINES | READERS).items():
        iterator = iter(make().shuffle(3))
        next(iterator, None)
        iterator.save(f"{ROOT}/checkpoints/{name}", include_pipeline=True)
        rests[name] = some_of(iterator)
    pack_fixture(FIXTURE, ROOT, rests)


@pytest.fixture(scope="module")
def rests():
    with unpacked_fixture(FIXTURE, ROOT) as rests:
        yield rests


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the pickles hold its bytecode")
@pytest.mark.parametrize("name", [*PIPELINES, *READERS])
def test_an_included_pipeline_goes_on(rests, name):
    assert some_of(fl.restore(f"{ROOT}/checkpoints/{name}", trust=True)) == rests[name]


@pytest.mark.parametrize("name", sorted(READERS.keys() - {"file_cache"}))
def test_its_state_fits_the_pipeline_built_anew(rests, name):
    iterator = iter(READERS[name]().shuffle(3))
    iterator.restore(f"{ROOT}/checkpoints/{name}")
    assert some_of(iterator) == rests[name]
