"""`distribute` and `shard` across ranks, each of which is played in this process."""

import multiprocessing
import sys
import time
import types

import numpy as np
import pytest
from support.pipelines import SPEC, events, failing_at, plain, without_planner, write_shards

import feedline as fl
from feedline.io.records import RecordTable

Dataset = fl.Dataset


def ids_in(paths):
    return fl.TFRecordDataset(paths).parse_example(SPEC).map(lambda example: example["id"])


PIPELINES = {
    "indexed": lambda paths: ids_in(paths).global_shuffle(seed=1),
    "streamed": lambda paths: ids_in(paths).shuffle(20, seed=1).prefetch(),
    "filtered": lambda paths: ids_in(paths).filter(lambda x: x % 7 > 0).shuffle(9, seed=1),
    "repeated": lambda paths: ids_in(paths).global_shuffle(seed=1).repeat(2),
    "augmented": lambda paths: (
        ids_in(paths).random_map(lambda x, rng: x + rng.random(), seed=2).shuffle(9, seed=1)
    ),
    "nested": lambda paths: Dataset.from_tensor_slices(paths).interleave(ids_in, 2),
    "generated": lambda paths: Dataset.from_generator(lambda: range(96)).shuffle(9, seed=1),
}
EVERY_PIPELINE = pytest.mark.parametrize("build", PIPELINES.values(), ids=PIPELINES)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("ranks"), [50, 0, 46])


@pytest.fixture(autouse=True)
def no_framework(monkeypatch):
    for name in ("jax", "torch.distributed"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    for name in ("RANK", "WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)


def joined(ranks):
    """The global batches. Every rank must take the same number of steps."""
    steps = zip(*map(plain, ranks), strict=True)
    return [[row for part in step for row in part] for step in steps]


@EVERY_PIPELINE
@pytest.mark.parametrize("size", [1, 2, 5, 13])
@pytest.mark.parametrize("remainder", ["short", "drop"])
def test_global_batches_are_those_of_batch_for_every_world_size(paths, build, size, remainder):
    ranks = [build(paths).distribute(10, rank, size, remainder) for rank in range(size)]
    whole = build(paths).batch(10, drop_remainder=remainder == "drop")
    for _ in range(2):
        assert joined(ranks) == plain(whole)


@EVERY_PIPELINE
def test_the_planner_changes_nothing(paths, build):
    planned, written = (build(paths).distribute(10, 2, 3, "pad") for _ in range(2))
    assert plain(planned) == plain(without_planner(written))


def test_ranks_are_disjoint_and_together_see_everything():
    numbers = lambda: Dataset.range(100).shuffle(30, seed=0)  # noqa: E731
    for divide in (
        lambda rank: numbers().distribute(8, rank, 4).unbatch(),
        lambda rank: numbers().shard(4, rank),
    ):
        assert sorted(x for rank in range(4) for x in plain(divide(rank))) == list(range(100))


def test_the_last_batch_is_split_evenly_and_empty_slices_keep_their_types(paths):
    records = fl.TFRecordDataset(paths).parse_example(SPEC).take(10)
    ranks = [records.distribute(8, rank, 3) for rank in range(3)]
    assert [[len(batch["id"]) for batch in rank] for rank in ranks] == [[3, 1], [3, 1], [2, 0]]
    empty = list(ranks[2])[-1]
    assert empty["id"].dtype == np.int64
    assert empty["words"].shape[0] == 0
    assert [len(rank) for rank in ranks] == [2, 2, 2]
    assert ranks[1][1]["id"].tolist() == [9]


def test_padding_is_marked_when_there_are_fewer_shards_than_ranks(tmp_path):
    ids = ids_in(write_shards(tmp_path, [10, 3, 0]))
    ranks = [ids.distribute(8, rank, 4, "pad") for rank in range(4)]
    steps = [step for rank in ranks for step in rank]
    assert [(batch.shape, mask.shape) for batch, mask in steps] == [((2,), (2,))] * 8
    assert sorted(np.concatenate([batch[mask] for batch, mask in steps])) == list(range(13))
    assert ranks[0].element_spec == (fl.TensorSpec((2,), np.int64), fl.TensorSpec((2,), np.bool_))


@EVERY_PIPELINE
@pytest.mark.parametrize("size", [2, 6])
def test_any_rank_s_state_restores_on_any_number_of_ranks(paths, build, size):
    whole = build(paths).batch(12)
    _, second_epoch, third_epoch = (plain(whole) for _ in range(3))
    for saver in (0, 3):
        dataset = build(paths).distribute(12, saver, 4).prefetch(2)
        list(dataset)
        with iter(dataset) as iterator:
            for _ in range(3):
                next(iterator)
            state = iterator.state_dict()
        ranks = [build(paths).distribute(12, rank, size) for rank in range(size)]
        resumed = [iter(rank) for rank in ranks]
        for iterator in resumed:
            iterator.load_state_dict(state)
        assert joined(resumed) == second_epoch[3:]
        assert joined(ranks) == third_epoch


@pytest.mark.parametrize("remainder", ["short", "drop", "pad"])
def test_a_rank_resumes_at_every_position(paths, remainder):
    fl.testing.assert_resumable(
        lambda: PIPELINES["augmented"](paths).distribute(23, 4, 5, remainder).prefetch()
    )


def test_a_state_that_is_tied_to_a_shard_count_refuses_another():
    def sharded(count, index):
        return iter(Dataset.range(40).shard(count, index).filter(lambda x: x % 3 > 0).batch(2))

    state = sharded(4, 1).state_dict()
    with pytest.raises(fl.CheckpointError, match=r"num_shards=4.*num_shards=2"):
        sharded(2, 1).load_state_dict(state)
    with pytest.raises(fl.CheckpointError, match=r"index=1.*index=0"):
        sharded(4, 0).load_state_dict(state)


def test_a_rank_reads_only_its_own_records_where_they_are_indexed(paths, monkeypatch):
    asked, read = [], RecordTable._split
    monkeypatch.setattr(RecordTable, "_split", lambda *args: asked.extend(args[1]) or read(*args))
    own = plain(PIPELINES["indexed"](paths).distribute(12, 1, 4).unbatch())
    assert len(own) == 24
    assert sorted(asked) == sorted(own)


def test_a_rank_computes_only_its_own_elements_after_the_last_stage_that_looks_at_them():
    before, after = [], []
    dataset = Dataset.range(96).map(lambda x: before.append(x) or x).filter(lambda x: x < 48)
    dataset = dataset.map(lambda x: after.append(x) or x).shuffle(10, seed=0).prefetch().take(48)
    own = plain(dataset.distribute(12, 1, 4).unbatch())
    assert len(before) >= 48
    assert after == own


def test_a_bad_element_costs_its_rank_one_step_and_stops_no_restore():
    def rank(number):
        return Dataset.range(12).map(failing_at(3)).distribute(4, number, 2)

    assert events(rank(0)) == [[0, 1], [4, 5], [8, 9]]
    assert events(rank(1)) == [KeyError, [6, 7], [10, 11]]
    assert events(rank(1).skip(1)) == [[6, 7], [10, 11]]


def test_an_order_that_ranks_would_not_share_is_refused():
    for unseeded in (Dataset.range(9).shuffle(3), Dataset.range(9).global_shuffle()):
        with pytest.raises(ValueError, match="pass the same seed"):
            unseeded.distribute(4, 0, 2)
    nested = Dataset.range(3).flat_map(lambda _: Dataset.range(3).shuffle(3))
    with pytest.raises(ValueError, match="pass the same seed"):
        list(nested.distribute(4, 0, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank": 2, "world_size": 2}, "rank must be below world_size"),
        ({"rank": 1}, "rank must be below world_size"),
        ({"world_size": 2}, "rank must be given too"),
        ({"remainder": "wrap"}, "remainder must be one of"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        Dataset.range(9).distribute(4, **arguments)


def test_an_included_pipeline_runs_as_the_rank_that_torchrun_gives_its_loader(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    iterator = iter(Dataset.range(12).distribute(6))
    assert next(iterator).tolist() == [3, 4, 5]
    iterator.save(tmp_path / "state", include_pipeline=True)
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert plain(fl.restore(tmp_path / "state", trust=True)) == [[8, 9]]


def test_a_pipeline_built_before_its_process_group_does_not_give_every_rank_everything(monkeypatch):
    early = Dataset.range(8).distribute(4)
    answers = {"is_available": True, "is_initialized": True, "get_rank": 1, "get_world_size": 2}
    group = types.SimpleNamespace(**{name: lambda x=x: x for name, x in answers.items()})
    monkeypatch.setitem(sys.modules, "torch.distributed", group)
    with pytest.raises(RuntimeError, match="after init_process_group"):
        list(early)
    with pytest.raises(RuntimeError, match="after init_process_group"):
        multiprocessing.get_context("spawn").Process(target=len, args=(early,)).start()
    assert plain(Dataset.range(8).distribute(4)) == [[2, 3], [6, 7]]


def join_jax(monkeypatch):
    """As process 1 of 2, with a backend that must not be asked."""
    state = types.SimpleNamespace(client=object(), process_id=1, num_processes=2)
    modules = {
        "jax": object(),
        "jax._src.xla_bridge": types.SimpleNamespace(_backends={}),
        "jax._src.distributed": types.SimpleNamespace(global_state=state),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)


def test_nor_does_a_split_made_before_jax_s_processes_join(monkeypatch, tmp_path):
    monkeypatch.setattr("feedline.machine.ranks._split_alone", False)
    fl.build(tmp_path, {"n": np.int64}, {"train": [{"n": n} for n in range(4)]})
    early = fl.load(tmp_path, split=fl.split_for_jax_process("train"))
    assert len(list(early)) == 4
    join_jax(monkeypatch)
    with pytest.raises(RuntimeError, match=r"jax\.distributed\.initialize"):
        list(early)
    assert plain(fl.load(tmp_path, split=fl.split_for_jax_process("train"))) == [{"n": 2}, {"n": 3}]


def test_nor_does_one_built_before_jax_s_processes_join(monkeypatch):
    early = Dataset.range(8).distribute(4)
    join_jax(monkeypatch)
    with pytest.raises(RuntimeError, match=r"jax\.distributed\.initialize"):
        list(early)
    assert plain(Dataset.range(8).distribute(4)) == [[2, 3], [6, 7]]


def test_a_world_size_without_a_rank_does_not_make_every_process_the_first(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="RANK is not set"):
        Dataset.range(8).distribute(4)


def test_given_ranks_do_not_start_jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", object())
    assert plain(Dataset.range(4).distribute(4, 0, 2)) == [[0, 1]]


def slowly(value):
    time.sleep(0.002)
    return value


@pytest.mark.parametrize(
    "finish",
    [
        lambda ds: ds.unbatch(),
        lambda ds: ds.filter(lambda rows: rows[0] % 3 > 0),
        lambda ds: ds.shuffle(3, seed=0),
        lambda ds: ds.unbatch().distribute(2, 0, 1),
        # Its last, short group waits in the state by value, as a generator's has no addresses.
        lambda ds: ds.batch(4, num_parallel_calls=2, collate=slowly),
    ],
)
def test_a_state_that_keeps_something_of_one_rank_s_slices_refuses_another(finish):
    def build(rank, size):
        return iter(finish(Dataset.from_generator(lambda: range(44)).distribute(4, rank, size)))

    saver, same = build(1, 4), build(1, 4)
    next(saver), next(saver)
    for rank, size in [(0, 4), (1, 2)]:
        with pytest.raises(fl.CheckpointError, match=f"rank 1 of 4.*rank {rank} of {size}"):
            build(rank, size).load_state_dict(saver.state_dict())
    same.load_state_dict(saver.state_dict())
    assert plain(same) == plain(saver)


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_ranks_draw_differently_after_distribute_and_still_share_a_state(executor):
    def draws(batches):
        return batches.random_map(lambda _, rng: rng.random(), 0, 1, executor=executor)

    def rank(number, size):
        return iter(draws(Dataset.range(18).distribute(6, number, size).prefetch()))

    ranks = [plain(rank(number, 3)) for number in range(3)]
    assert len({draw for each in ranks for draw in each}) == 9
    assert ranks[0] == plain(draws(Dataset.range(18).batch(6)))
    saver, resumed = rank(0, 2), rank(2, 3)
    next(saver)
    resumed.load_state_dict(saver.state_dict())
    assert plain(resumed) == ranks[2][1:]


def test_shards_and_the_ranks_within_them_draw_differently():
    def draws(shard, rank):
        batches = Dataset.range(12).shard(2, shard).distribute(2, rank, 2)
        return plain(batches.random_map(lambda _, rng: rng.random(), seed=0))

    assert len({draw for shard in (0, 1) for rank in (0, 1) for draw in draws(shard, rank)}) == 12


def test_a_collated_batch_may_have_leaves_without_rows():
    def last_steps(remainder, collate):
        ds = Dataset.range(1, 6)
        ranks = [ds.distribute(4, rank, 2, remainder, collate=collate) for rank in (0, 1)]
        return [list(rank)[-1] for rank in ranks]

    def collate(ids):
        return np.stack(ids), max(ids), None

    short = [(ids.tolist(), most, none) for ids, most, none in last_steps("short", collate)]
    assert short == [([5], 5, None), ([], 0, None)]
    padded = [(ids.tolist(), mask.tolist()) for (ids, _, _), mask in last_steps("pad", collate)]
    assert padded == [([5, 5], [True, False]), ([5, 5], [False, False])]
    with pytest.raises(ValueError, match=r'empty slice.*remainder="pad"'):
        last_steps("short", lambda ids: types.SimpleNamespace(ids=ids))


def test_ranks_that_lightning_starts_on_its_first_machine_are_found(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    for name, value in {"WORLD_SIZE": "4", "LOCAL_RANK": "1", "NODE_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    assert fl.Dataset.range(4).distribute(4).get_single_element().tolist() == [1]
    monkeypatch.setenv("NODE_RANK", "1")
    with pytest.raises(RuntimeError, match="RANK is not set"):
        fl.Dataset.range(4).distribute(4)
