import random
from collections import Counter

import numpy as np
import pytest
from support.programs import assert_resumes_at, import_example, run_example

example = import_example("packed_text")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return example.make_up_text(tmp_path_factory.mktemp("data"))


def segments(batches):
    """The (inputs, targets) of each packed sequence."""
    for batch in batches:
        for row, ids in enumerate(batch["targets_segment_ids"]):
            for inside in (ids == number for number in range(1, ids.max() + 1)):
                assert batch["targets_positions"][row, inside].tolist() == [*range(inside.sum())]
                yield tuple(batch["inputs"][row, inside]), tuple(batch["targets"][row, inside])


def test_a_second_run_goes_on_from_the_checkpoint(tmp_path):
    unbroken = run_example("packed_text", "--steps", 5)
    first, second = (
        run_example("packed_text", "--steps", steps, "--checkpoint", tmp_path / "input.ckpt")
        for steps in (2, 3)
    )
    assert first[:2] + second == unbroken
    assert second[0].startswith("step 2:")


@pytest.mark.parametrize("ranks", [1, 2, 3, 6])
def test_every_token_is_evaluated_once_in_equal_steps(data, ranks):
    corpus, length = example.read_corpora(data, "validation")["prose"], 64
    expected = Counter()
    for document in corpus:
        inputs, targets = (example.START, *document["text"]), (*document["text"], example.END)
        for at in range(0, len(inputs), length):
            expected[inputs[at : at + length], targets[at : at + length]] += 1

    shares = [example.evaluation_batches(corpus, 12, length, rank, ranks) for rank in range(ranks)]
    batches = [batch for together in zip(*shares, strict=True) for batch, _ in together]
    assert {batch["inputs"].shape for batch in batches} == {(12 // ranks, length)}
    assert Counter(segments(batches)) == expected


def test_corpora_are_drawn_by_the_root_of_their_sizes(data):
    code = {tuple(x["text"]) for x in example.read_corpora(data, "train")["code"]}
    batches = example.training_batches(data, 16, 2048).take(6)
    is_code = [targets[:-1] in code for _, targets in segments(batches)]
    assert np.mean(is_code) == pytest.approx(10 / (10 + 30), abs=0.03)


@pytest.mark.parametrize("step", random.Random(0).sample(range(100), 3))
def test_training_resumes_exactly(data, step):
    assert_resumes_at(step, lambda: example.training_batches(data, 12, 128, rank=1, world_size=3))
