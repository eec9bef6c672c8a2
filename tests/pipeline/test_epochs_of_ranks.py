"""Ranks divide each epoch exactly or fail, and no plan trains on what it holds out."""

import numpy as np
import pytest
from support.pipelines import SPEC, plain, write_shards

import feedline as fl
from feedline import Dataset

DIVIDERS = {
    "distribute": lambda ds, rank: ds.distribute(4, rank, 2).unbatch(),
    "shard": lambda ds, rank: ds.shard(2, rank),
}
LOOKS = {
    "next": lambda base, ds: next(iter(ds)),
    "kept": lambda base, ds: (iterator := iter(ds), next(iterator)),
    "dropped": lambda base, ds: bool(iter(ds)),
    "twice": lambda base, ds: [next(iter(ds)) for _ in range(2)],
    "take": lambda base, ds: list(ds.take(3)),
    "undivided": lambda base, ds: list(base),
    "named": lambda base, ds: list(ds.iterator(epoch=0)),
}


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
@pytest.mark.parametrize("divide", DIVIDERS.values(), ids=DIVIDERS)
def test_a_look_on_one_rank_changes_nothing(divide, look):
    bases = [Dataset.range(40).shuffle(40, seed=0) for _ in range(2)]
    ranks = [divide(base, rank) for rank, base in enumerate(bases)]
    epochs = []
    for _ in range(2):
        seen = look(bases[0], ranks[0])
        epochs.append(plain(ranks[0]) + plain(ranks[1]))
        assert sorted(epochs[-1]) == list(range(40)), seen
    assert epochs[0] != epochs[1]


def test_shares_of_one_dataset_in_one_process_are_of_one_epoch():
    base = Dataset.range(40).shuffle(40, seed=0)
    for _ in range(2):
        assert sorted(n for rank in range(4) for n in base.shard(4, rank)) == list(range(40))


def test_iterators_that_are_made_together_and_repeated_looks_get_new_epochs():
    ds = Dataset.range(1000).global_shuffle(0).distribute(8, 0, 2)
    first, second = iter(ds), iter(ds)
    assert plain(first) != plain(second)
    assert len({str(next(iter(ds))) for _ in range(20)}) > 10
    assert plain(ds.take(2)) != plain(ds.take(2))


@pytest.mark.parametrize(
    ("variables", "rows"),
    [
        ({"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}, [2, 3]),
        ({"PMI_RANK": "3", "PMI_SIZE": "4"}, [3]),
        ({"SLURM_PROCID": "1", "SLURM_NTASKS": "4", "SLURM_STEP_ID": "0"}, [1]),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, [0, 1, 2, 3]),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_STEP_ID": "4294967290"}, [0, 1, 2, 3]),
        ({"PMI_RANK": "1", "PMI_SIZE": "2", "RANK": "2", "WORLD_SIZE": "4"}, [2]),
    ],
)
def test_the_tasks_of_a_launcher_are_ranks(monkeypatch, variables, rows):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert plain(Dataset.range(4).distribute(4)) == [rows]


def test_a_source_with_fewer_elements_than_ranks_is_not_left_out():
    small, large = Dataset.range(3), Dataset.range(10, 90)
    with pytest.raises(ValueError, match="share 5 of 8 is empty"):
        plain(Dataset.sample_from_datasets([d.shard(8, 5).repeat() for d in (small, large)]))
    mixed = Dataset.sample_from_datasets([d.repeat().shard(8, 5) for d in (small, large)], seed=0)
    assert 0.4 < np.mean([n < 3 for n in mixed.take(400)]) < 0.6


def test_an_undivided_branch_of_a_mixture_is_shuffled_differently_on_each_rank():
    def whole_part(rank):
        parts = [Dataset.range(100, 180).shard(2, rank), Dataset.range(20).shuffle(20, seed=0)]
        return [n for n in plain(Dataset.sample_from_datasets(parts, seed=0)) if n < 100]

    assert whole_part(0) != whole_part(1)


def test_the_last_short_batch_of_parsed_records(tmp_path):
    records = fl.TFRecordDataset(write_shards(tmp_path, [5003])).shuffle(100, seed=0)
    batches = records.parse_example(SPEC).ignore_errors().distribute(8, 0, 1)
    assert sum(len(batch["id"]) for batch in batches) == 5003


SPLITS = {
    "take and skip": lambda ds: (ds.take(20), ds.skip(20)),
    "skip and take": lambda ds: (ds.skip(5), ds.take(5)),
    "with a gap": lambda ds: (ds.take(20), ds.skip(50).take(20)),
    "mapped apart": lambda ds: (ds.map(abs).take(20), ds.prefetch().skip(20)),
    "in batches": lambda ds: (ds.batch(10).take(2), ds.skip(20)),
    "filtered": lambda ds: ((kept := ds.filter(bool)).take(20), kept.skip(20)),
}


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
def test_a_split_of_a_reshuffling_dataset_is_refused(split):
    numbers = Dataset.range(100)
    for reshuffling in numbers.shuffle(100, seed=0), numbers.global_shuffle():
        with pytest.raises(ValueError, match="reshuffle_each_iteration=False"):
            split(reshuffling)
    for fixed in numbers.shuffle(100, 0, False), numbers.shuffle(100).cache():
        first, second = (np.ravel(plain(part)) for part in split(fixed))
        assert not set(first) & set(second)


def test_slices_that_hold_nothing_out_are_allowed():
    ds = Dataset.range(100).shuffle(100)
    assert [len(part) for part in (ds.take(3), ds.skip(40), ds.take(50).skip(10))] == [3, 60, 40]

    def support_and_query(_):
        episode = Dataset.range(6).shuffle(6)
        return episode.take(2).concatenate(episode.skip(2))

    assert sorted(Dataset.range(1).flat_map(support_and_query)) == list(range(6))


def test_a_random_dataset_is_not_zipped_with_itself():
    numbers = Dataset.range(50)
    for random in numbers.shuffle(50).batch(2), numbers.random_map(lambda _, rng: rng.random(), 0):
        with pytest.raises(ValueError, match="same dataset twice"):
            Dataset.zip({"a": random, "b": random})
    shuffled = numbers.shuffle(50)
    assert all(a == -b for a, b in Dataset.zip(shuffled, shuffled.map(np.negative)))
    assert all(a == b for a, b in Dataset.zip(numbers, numbers))


def test_splits_by_number_and_by_a_few_batches_are_refused():
    numbered = Dataset.range(100).shuffle(100, seed=1).enumerate()
    for _ in range(2):
        numbered.filter(lambda i, x: i % 5 == 0)
    with pytest.raises(ValueError, match="enumerate and filter"):
        numbered.filter(lambda i, x: i % 5 != 0)
    batches = Dataset.range(100).shuffle(100, seed=1).batch(5)
    batches.take(3)
    with pytest.raises(ValueError, match="take and skip"):
        batches.skip(4)


def test_a_preview_on_one_rank_does_not_move_its_short_epochs():
    ranks = [Dataset.range(16).shuffle(16, seed=0).shard(2, rank) for rank in range(2)]
    for _ in range(2):
        list(ranks[0].take(1))
        assert sorted(n for ds in ranks for n in ds.take(8)) == list(range(16))
