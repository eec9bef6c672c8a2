import random
from collections import Counter

import numpy as np
import pytest
from support.programs import assert_resumes_at, import_example, run_example

import feedline as fl

example = import_example("click_logs")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return example.make_up_logs(tmp_path_factory.mktemp("data"))


def buckets_of(paths):
    """Of each line, worked out without the CSV parser."""
    lines = [line for path in paths for line in path.read_text().splitlines()]
    named = [[f"{n}:{value}" for n, value in enumerate(line.split("\t")[14:])] for line in lines]
    return fl.strings.to_hash_bucket_fast(named, example.BUCKETS).tolist()


def test_the_program_makes_its_own_data_and_learns():
    *_, loss, _, count, _ = run_example("click_logs")[-1].split()
    assert float(loss) < 0.4  # Knowing only the click rate gives 0.61.
    assert count == "3001"


def test_empty_and_negative_counts_are_zero():
    batch = example.parse(["\t".join(["1", "", "-2", *["7"] * 11, *[""] * 26])])
    assert batch["click"].tolist() == [1]
    np.testing.assert_allclose(batch["counts"], [[0, 0, *[np.log(8)] * 11]], rtol=1e-6)
    assert len(set(batch["buckets"][0])) == 26


@pytest.mark.parametrize("ranks", [1, 2, 8])
def test_evaluation_sees_each_line_once_in_equal_steps(data, ranks):
    shares = [example.evaluation_batches(data, 1000, rank, ranks) for rank in range(ranks)]
    steps = [step for together in zip(*shares, strict=True) for step in together]
    assert {batch["counts"].shape for batch, _ in steps} == {(1000 // ranks, 13)}
    seen = np.concatenate([batch["buckets"][mask] for batch, mask in steps])
    assert seen.tolist() == buckets_of([data / "test_0"])


def test_ranks_train_on_each_line_once_but_for_the_last_batch(data):
    shares = [example.training_batches(data, 1000, 500, 0, rank, 2) for rank in range(2)]
    seen = Counter(tuple(row) for share in shares for b in share for row in b["buckets"].tolist())
    assert seen.total() == 9000
    assert seen <= Counter(map(tuple, buckets_of(data.glob("train*"))))


@pytest.mark.parametrize("step", random.Random(0).sample(range(70), 3))
def test_training_resumes_exactly(data, step):
    assert_resumes_at(step, lambda: example.training_batches(data, 120, 500, 0, 1, 3))
