"""`load_state_dict(state, strict=False)`."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
from support.lanes import flat, numbers_in_files

import feedline as fl
from feedline import Dataset

SIZE = 300
STARTS = {"web": 1000, "code": 2000, "math": 3000}
OLD = {"weights": {"web": 2, "code": 1}, "buffer": 40, "length": 16, "batch": 8}
CHANGES = {
    "weights": {"weights": {"web": 1, "code": 5}},
    "order": {"weights": {"code": 1, "web": 2}},
    "added": {"weights": {"math": 1, "web": 2, "code": 1}},
    "removed": {"weights": {"code": 1}},
    "smaller buffer": {"buffer": 5},
    "larger buffer": {"buffer": 100},
    "length": {"length": 7},
    "batch": {"batch": 12},
    "all": {"weights": {"code": 3, "math": 1}, "buffer": 9, "length": 25, "batch": 4},
}


def document(number):
    """No two tokens are alike."""
    return number * 100 + np.arange(number % 13 + 1)


def documents(mixture, recipe):
    return mixture.filter(lambda n: n % 5).map(document)


def tokens(rows):
    return rows.map(lambda row: row["tokens"])


SHAPES = {
    "shuffle": lambda ds, r: ds.map(abs).shuffle(r["buffer"], seed=1),
    "blocks": lambda ds, r: ds.prefetch().map(abs, batched=True).shuffle(r["buffer"], seed=1),
    "pack": lambda ds, r: tokens(
        documents(ds, r).shuffle(r["buffer"], seed=1).pack(r["length"], overlong="split")
    ),
    "shuffled rows": lambda ds, r: tokens(
        documents(ds, r).pack(r["length"], "concatenate").shuffle(r["buffer"], seed=1)
    ),
    "flat_map": lambda ds, r: (
        ds.random_map(lambda n, _: n, seed=0)
        .interleave(lambda n: Dataset.range(n * 100, n * 100 + 3), 3)
        .shuffle(r["buffer"], seed=1)
    ),
    "unbatch": lambda ds, r: documents(ds, r).unbatch().shuffle(r["buffer"], seed=1),
}
ENDINGS = {
    "batch": lambda ds, r: ds.batch(r["batch"]),
    "prefetch": lambda ds, r: ds.batch(r["batch"]).prefetch(),
    "lanes": lambda ds, r: ds.lanes(4).batch(r["batch"]),
    "lanes and distribute": lambda ds, r: ds.lanes(4).distribute(r["batch"], 0, 1).prefetch(),
}


def build(folder, recipe, shape, ending, named=True):
    sources = {
        name: numbers_in_files(folder, SIZE, STARTS[name], name).shuffle(10, seed=2)
        for name in recipe["weights"]
    }
    weights = recipe["weights"]
    if not named:
        sources, weights = list(sources.values()), list(weights.values())
    return ending(shape(Dataset.sample_from_datasets(sources, weights, seed=0), recipe), recipe)


def check_change(folder, new, *plan):
    with iter(build(folder, OLD, *plan)) as iterator:
        before = flat(islice(iterator, 5))
        state = iterator.bookmark()()
    dataset = build(folder, new, *plan)
    resumed, again = dataset.iterator(0), dataset.iterator(0)
    report = resumed.load_state_dict(state, strict=False)
    again.load_state_dict(resumed.state_dict())
    after = flat(resumed)
    assert flat(again) == after
    wanted = set(flat(dataset)) - {0}
    assert set(after) - {0} == wanted - set(before)
    assert max(Counter(filter(None, before + after)).values()) == 1
    return report


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("shape", SHAPES)
def test_nothing_is_repeated_and_nothing_of_a_remaining_source_is_lost(
    shape, ending, change, tmp_path
):
    new = OLD | CHANGES[change]
    report = check_change(tmp_path, new, SHAPES[shape], ENDINGS[ending])
    old_names, names = set(OLD["weights"]), set(new["weights"])
    assert [set(each) for each in report] == [
        names & old_names,
        names - old_names,
        old_names - names,
    ]


@pytest.mark.parametrize("change", ["weights", "smaller buffer", "length", "batch"])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("shape", ["blocks", "shuffled rows"])
def test_sizes_and_weights_change_without_names_too(shape, ending, change, tmp_path):
    report = check_change(tmp_path, OLD | CHANGES[change], SHAPES[shape], ENDINGS[ending], False)
    assert report == (["0", "1"], [], [])


@pytest.mark.parametrize("ending", ["batch", "lanes and distribute"])
def test_a_recipe_changes_in_workers(ending, tmp_path):
    in_workers = lambda ds, r: ENDINGS[ending](ds, r).prefetch(workers=2)  # noqa: E731
    check_change(tmp_path, OLD | CHANGES["all"], SHAPES["pack"], in_workers)


def test_the_ranks_and_the_recipe_change_together(tmp_path):
    def ranks(recipe, size):
        def ending(rank):
            return lambda ds, r: ds.repeat().lanes(4).distribute(r["batch"], rank, size)

        return [iter(build(tmp_path, recipe, SHAPES["pack"], ending(n))) for n in range(size)]

    old, new = ranks(OLD, 2), ranks(OLD | CHANGES["all"], 3)
    seen = [flat(islice(iterator, 3)) for iterator in old]
    for iterator in new:
        iterator.load_state_dict([each.state_dict() for each in old], strict=False)
    later = [token for iterator in new for token in flat(islice(iterator, 8)) if token]
    assert len(set(later)) == len(later)
    assert not set(later) & set(flat(seen))
    assert {token // 100_000 for token in later} == {2, 3}


def test_new_weights_apply_at_once():
    def mixture(weights):
        sources = {name: Dataset.from_tensors(n).repeat() for n, name in enumerate("ab")}
        return iter(Dataset.sample_from_datasets(sources, weights, seed=0).batch(1000))

    old, new = mixture({"a": 9, "b": 1}), mixture({"b": 9, "a": 1})
    assert next(old).mean() == pytest.approx(0.1, abs=0.04)
    with pytest.raises(fl.CheckpointError, match="weights"):
        new.load_state_dict(old.state_dict())
    new.load_state_dict(old.state_dict(), strict=False)
    assert next(new).mean() == pytest.approx(0.9, abs=0.04)


def mixed(**sources):
    return Dataset.sample_from_datasets(sources, seed=0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (mixed(a=Dataset.range(9)), mixed(a=Dataset.range(8)), "of source 'a' had other files"),
        (Dataset.range(9).batch(2), Dataset.range(9).map(abs).batch(2), "was range"),
        (
            Dataset.range(9).batch(2).shard(2, 0),
            Dataset.range(9).batch(3).shard(2, 0),
            "shard cannot",
        ),
        (Dataset.range(9).lanes(2), Dataset.range(9).lanes(3), "lanes"),
        (Dataset.range(9).batch(2).cache(), Dataset.range(9).batch(3).cache(), "cache cannot"),
        (
            Dataset.sample_from_datasets([Dataset.range(9)] * 2, seed=0),
            Dataset.sample_from_datasets([Dataset.range(9)], seed=0),
            "only by name",
        ),
    ],
)
def test_any_other_change_is_refused(old, new, cause):
    iterator = iter(old)
    next(iterator)
    with pytest.raises(fl.CheckpointError, match=cause):
        iter(new).load_state_dict(iterator.state_dict(), strict=False)


def test_weights_must_name_the_datasets():
    with pytest.raises(ValueError, match=r"weights are for \['b'\], but the datasets are \['a'\]"):
        Dataset.sample_from_datasets({"a": Dataset.range(3)}, {"b": 1})


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("lanes", [0, 4])
def test_ranks_that_share_a_stream_change_it_alike_or_refuse(lanes, named, tmp_path):
    def start(recipe, rank, size):
        def ending(rows, _):
            rows = rows.map(abs, fl.AUTOTUNE).filter(len).repeat().prefetch()
            return (rows.lanes(lanes) if lanes else rows).distribute(12, rank, size).prefetch()

        return iter(build(tmp_path, recipe, SHAPES["pack"], ending, named))

    states, new = [], OLD | CHANGES["weights"]
    for rank in range(3):
        with start(OLD, rank, 3) as iterator:
            list(islice(iterator, 2))
            states.append(iterator.state_dict())
    with pytest.raises(fl.CheckpointError, match="needs the same states on both"):
        start(new, 1, 3).load_state_dict(states[1], strict=False)

    def later_batches(size):
        ranks = [start(new, rank, size) for rank in range(size)]
        for rank, iterator in enumerate(ranks):
            iterator.load_state_dict(states[rank:] + states[:rank], strict=False)
        return [flat(map(next, ranks)) for _ in range(8)]

    assert later_batches(3) == later_batches(1)


def test_a_source_can_be_removed_before_unique():
    def build(*names):
        sources = {name: Dataset.range(100 * n, 100 * n + 100) for n, name in enumerate(names)}
        return iter(Dataset.sample_from_datasets(sources, seed=0).unique().batch(4))

    first, second = build("a", "b"), build("a")
    seen = [number for _ in range(9) for number in next(first)]
    assert second.load_state_dict(first.state_dict(), strict=False).removed == ["b"]
    seen += [number for batch in second for number in batch]
    assert sorted(number for number in seen if number < 100) == list(range(100))
