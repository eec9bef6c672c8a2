"""Every trainer on two real ranks. One launch runs the jobs of `support.trainer_ranks`."""

import pickle
import sys

import pytest
import torch
from support.launching import run_ranks
from support.trainer_ranks import RUNS
from support.trainers import STEPS, assert_goes_on, global_batches, joined, language_model_results

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning"),
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    run_ranks(2, "-m", "support.trainer_ranks", folder)
    ranks = [pickle.loads((folder / f"rank-{rank}").read_bytes()) for rank in range(2)]

    def of(job):
        for rank in ranks:
            if isinstance(rank[job], Exception):
                raise rank[job]
        return [rank[job] for rank in ranks]

    return of


@pytest.mark.parametrize("name", RUNS)
def test_two_ranks_divide_each_epoch_and_resume_on_two_or_one(results, name, tmp_path):
    kind = "unsized" if name.endswith("unsized") else "sized"
    unbroken, resumed = zip(*results(name), strict=True)
    assert_goes_on(unbroken, 0, kind)
    assert [len(batch) for batch in unbroken[1].batches[:5]] == [2, 2, 2, 2, 1]
    assert len(unbroken[0].checkpoints) >= STEPS - 1
    for path, seen in unbroken[0].checkpoints.items():
        assert_goes_on([rank[path] for rank in resumed], seen, kind)
        assert_goes_on([RUNS[name](tmp_path if name == "trainer" else None, path)], seen, kind)


def test_accelerate_s_settings_divide_no_loader_again(results):
    first, second = results("with_settings")
    assert len(first) == 3
    for setting in first:
        assert_goes_on([first[setting], second[setting]], 0)


def test_accelerate_divides_an_iterable_dataset_once_or_refuses(results):
    (first, refusal), (second, _) = results("through_data_loaders")
    for case in ("whole", None), ("whole", False), ("unseeded", None):
        assert sorted(first.pop(case) + second.pop(case)) == list(range(8))
    assert first == second
    assert "shuffle has no seed" in first.pop(("unseeded", False))
    assert len(first) == 4
    for message in *first.values(), refusal:
        assert "dispatch_batches" in message
        assert "pass fl.torch.Loader" in message


def test_a_pipeline_that_is_not_divided_as_the_trainer_s_ranks_is_refused(results):
    for rank, (undivided, mismatched) in enumerate(results("with_wrong_divisions")):
        assert ["each would get every example" in str(each) for each in undivided] == [True] * 4
        assert [f"share {rank} of 4" in str(each) for each in mismatched] == [True] * 4


def test_each_rank_gets_its_own_state_back(results):
    for rank, by_trainer in enumerate(results("with_states_of_their_own")):
        assert by_trainer == [[[n + rank, n + rank + 2] for n in (8, 12, 16)]] * 4


def test_rank_0_may_call_save_state_alone(results):
    assert joined(results("saved_by_rank_0_alone")) == global_batches()[2:5]


def test_metrics_are_gathered_from_slices_of_unequal_size(results):
    assert results("evaluated") == [global_batches()[:5]] * 2


def test_tensor_parallel_ranks_get_the_same_rows(results):
    before, after, under_lightning, prepared = zip(*results("on_meshes"), strict=True)
    assert joined(before) == global_batches()[:1]
    assert list(after) == [global_batches()[1:5]] * 2
    assert list(under_lightning) == [global_batches()] * 2
    assert list(prepared) == [global_batches()[:5]] * 2


def test_a_model_learns_the_same_from_uneven_and_empty_slices(results, tmp_path):
    alone = language_model_results(tmp_path)
    for rank in results("with_a_rank_left_empty"):
        torch.testing.assert_close(rank, alone, rtol=0, atol=1e-5)


def test_a_sharded_fabric_loads_the_loader(results):
    assert joined(results("with_a_sharded_fabric")) == global_batches()[2:5]


def test_a_trainer_on_one_device_gets_every_example(results):
    assert results("on_one_device") == [global_batches()[:5]] * 2


def test_a_divided_dataset_is_not_divided_again(results):
    for messages in results("without_a_loader"):
        assert ["pass fl.torch.Loader(dataset)" in str(each) for each in messages] == [True] * 3
