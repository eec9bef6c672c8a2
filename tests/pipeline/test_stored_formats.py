"""What format version 1 stored, and the orders that its seeds give, hold in every release.

`write_fixtures` made the files under fixtures/, but for the list of names that were found in
version 1's pickles. They are never written again.
A new format version adds a folder.
"""

import json
import shutil
from pathlib import Path

import pytest
from support.pipelines import SPEC, plain, write_shards
from support.stage_cases import PIPELINES

import feedline as fl
from feedline import Dataset
from feedline.dataset import version_1

FIXTURES = Path(__file__).parent / "fixtures" / "version-1"
SAVED = [{"n": n, "run": list(range(n)), "text": b"x" * n} for n in range(3)]


def main_job(folder):
    records = fl.TFRecordDataset(folder / "data-*", num_parallel_reads=2)
    return records.parse_example(SPEC).shuffle(8).repeat(2).batch(3).prefetch(2)


def permuted(folder):
    records = fl.TFRecordDataset(folder / "data-*").parse_example(SPEC)
    return records.global_shuffle(0).map(lambda example: example["id"]).distribute(2, 0, 1)


def cases(folder):
    """Each stage, behind a buffer so that its addresses are saved as well as its position."""
    found = {name: lambda make=make: make().shuffle(3) for name, make in PIPELINES.items()}
    return found | {"main_job": lambda: main_job(folder), "permuted": lambda: permuted(folder)}


def rest_of(iterator):
    return repr([plain(element) for element, _ in zip(iterator, range(8), strict=False)])


def write_fixtures(folder):
    write_shards(folder, [7, 0, 12, 5])
    Dataset.from_generator(lambda: iter(SAVED)).save(folder / "saved")
    checkpoints, rests, path = {}, {}, folder / "checkpoint"
    for name, make in cases(folder).items():
        iterator = iter(make())
        next(iterator, None)
        iterator.save(path)
        checkpoints[name], rests[name] = path.read_bytes().hex(), rest_of(iterator)
    path.unlink()
    (folder / "checkpoints.json").write_text(json.dumps(checkpoints, indent=1))
    (folder / "rests.json").write_text(json.dumps(rests, indent=1))


@pytest.fixture(scope="module")
def expected():
    return json.loads((FIXTURES / "rests.json").read_text())


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for name, content in json.loads((FIXTURES / "checkpoints.json").read_text()).items():
        (folder / name).write_bytes(bytes.fromhex(content))
    return folder


def test_every_saved_checkpoint_continues_as_it_did(checkpoints, expected, tmp_path):
    makers = cases(shutil.copytree(FIXTURES, tmp_path / "moved"))
    assert len(expected) > 50
    for name, rest in expected.items():
        iterator = iter(makers[name]())
        iterator.restore(checkpoints / name)
        assert rest_of(iterator) == rest, name


def test_what_an_included_pipeline_names_is_where_it_was():
    """The pickles are no fixtures, since they hold the bytecode of one version of Python."""
    for name in (FIXTURES / "pickled-names.txt").read_text().split():
        module, attribute = name.split(":")
        pickled = b"\x80\x04c%b\n%b\n." % (module.encode(), attribute.encode())
        assert callable(version_1.load_pipeline(pickled))


def test_saved_elements_load():
    loaded = Dataset.load(FIXTURES / "saved")
    assert plain(loaded) == SAVED


ORDERS = {
    "shuffle": (lambda: Dataset.range(10).shuffle(4, seed=1), [3, 1, 0, 2, 4, 8, 5, 6, 7, 9]),
    "second_epoch": (
        lambda: Dataset.range(10).shuffle(10, seed=1).repeat().skip(10),
        [8, 0, 9, 3, 4, 6, 7, 2, 1, 5],
    ),
    "global_shuffle": (
        lambda: Dataset.range(1000).global_shuffle(1),
        [152, 107, 465, 424, 523, 161, 418, 321, 489, 900],
    ),
    "nested": (
        lambda: Dataset.range(2).flat_map(lambda _: Dataset.range(5).shuffle(5, 1)),
        [1, 4, 2, 3, 0, 1, 0, 2, 3, 4],
    ),
    "sample": (
        lambda: Dataset.sample_from_datasets([Dataset.range(9), Dataset.range(50, 59)], [1, 2], 1),
        [50, 0, 51, 1, 2, 3, 52, 53, 54, 55],
    ),
    "random": (
        lambda: Dataset.random(1).map(lambda n: n % 1000),
        [458, 580, 69, 365, 250, 516, 136, 721, 83, 54],
    ),
    "random_map": (
        lambda: Dataset.counter().random_map(lambda _, rng: rng.bit_generator.random_raw() % 99, 1),
        [85, 61, 94, 5, 97, 92, 70, 53, 84, 55],
    ),
}


@pytest.mark.parametrize(("make", "order"), ORDERS.values(), ids=ORDERS)
def test_seeded_orders(make, order):
    assert plain(make().take(10)) == order
