"""Ranks draw differently after every way of dividing data, and version 1 keeps its draws.

`write_fixture` made fixtures/draws-version-1.json with release 0.1.0. It is never written again.
"""

import json
from itertools import islice
from pathlib import Path

import msgpack
import numpy as np
import pytest
from support.divided import DIVISIONS, RANKS, build_folder, divided_cases
from support.pipelines import plain

import feedline as fl
from feedline import Dataset

FIXTURE = Path(__file__).parent / "fixtures" / "draws-version-1.json"
NAMES = list(divided_cases(None, 0))


def head(elements, count=12):
    return repr(plain(list(islice(elements, count))))


def write_fixture(folder):
    found = {}
    for name, make in divided_cases(folder, 3).items():
        dataset = make()
        iterator = iter(dataset)
        next(iterator), next(iterator)
        state = msgpack.packb(iterator.state_dict()).hex()
        found[name] = [state, head(iterator), head(dataset), head(divided_cases(folder, 0)[name]())]
    FIXTURE.write_text(json.dumps(found, indent=1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_folder(tmp_path_factory.mktemp("ids"))


@pytest.mark.parametrize("name", NAMES)
def test_each_rank_draws_its_own_numbers(folder, name):
    runs = {head(divided_cases(folder, rank)[name](), 24) for rank in range(RANKS)}
    assert len(runs) == RANKS
    fl.testing.assert_resumable(divided_cases(folder, 2)[name], max_elements=4)


@pytest.mark.parametrize("name", NAMES)
def test_a_state_of_version_1_goes_on_with_its_draws(folder, name):
    state, rest, next_epoch, first_rank = json.loads(FIXTURE.read_text())[name]
    make = divided_cases(folder, 3)[name]
    restored = iter(make())
    restored.load_state_dict(msgpack.unpackb(bytes.fromhex(state)))
    dataset = make()
    again = iter(dataset)
    again.load_state_dict(restored.state_dict())
    assert [head(restored), head(again), head(dataset)] == [rest, rest, next_epoch]
    assert head(divided_cases(folder, 0)[name]()) == first_rank


def test_indexing_gives_what_iterating_does():
    shuffled = Dataset.range(40).shard(4, 3).global_shuffle(0)
    assert [shuffled[n] for n in range(10)] == list(shuffled.iterator(0))


def test_ranks_shuffle_their_files_differently(tmp_path):
    examples = [{"id": n} for n in range(400)]
    fl.build(tmp_path, features={"id": np.int64}, splits={"train": examples}, max_shard_bytes=400)

    def order(rank):
        config = fl.ReadConfig(
            input_context=fl.InputContext(2, rank), shuffle_seed=0, interleave_cycle_length=1
        )
        plain_order, shuffled = (
            [int(e["id"]) for e in fl.load(tmp_path, "train", shuffle_files=on, read_config=config)]
            for on in (False, True)
        )
        return [plain_order.index(n) for n in shuffled[:100]]

    assert order(0) != order(1)


@pytest.mark.parametrize("division", DIVISIONS)
def test_equally_seeded_branches_of_a_zip_stay_aligned(folder, division):
    first, second = (DIVISIONS[division](folder, 3).shuffle(8, seed=0) for _ in range(2))
    assert all(a == b for a, b in Dataset.zip(first, second))


def test_branches_that_are_divided_in_different_ways_stay_aligned(folder):
    lines = Dataset.range(48)
    sources, targets = (lines.shard(2, n).shuffle(8, seed=0) for n in range(2))
    assert all(a + 1 == b for a, b in Dataset.zip(sources, targets))
    by_hand = Dataset.range(24).shuffle(8, seed=0)
    loaded = DIVISIONS["even_splits"](folder, 2).shuffle(8, seed=0)
    assert all(a == b for a, b in Dataset.zip(loaded, by_hand))


def test_whole_steps_are_shuffled_and_mixed_alike_on_every_rank():
    def steps(rank):
        tasks = [Dataset.range(start, start + 40).distribute(2, rank, 2) for start in (0, 100)]
        mixed = Dataset.sample_from_datasets(tasks, seed=0).shuffle(5, seed=0)
        return [int(batch[0]) - rank for batch in mixed]

    assert steps(0) == steps(1)


def test_a_nested_shuffle_that_is_divided_again_is_alike_on_every_rank():
    def part(rank):
        mine = Dataset.range(2).shard(2, rank)
        return plain(mine.flat_map(lambda n: Dataset.range(20).shuffle(20, 0).shard(2, n)))

    assert sorted(part(0) + part(1)) == list(range(20))
