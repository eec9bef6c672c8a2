import random

import numpy as np
import pytest
from support.programs import assert_resumes_at, import_example, run_example

import feedline as fl

example = import_example("imagenet")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return example.make_up_pictures(tmp_path_factory.mktemp("data") / "colours")


def test_the_program_makes_its_own_data():
    lines = run_example("imagenet", "--steps", 1)
    assert lines == [
        "step 0: images (32, 224, 224, 3), labels (32, 3)",
        "evaluation: 67 right of 67",
    ]


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_evaluation_sees_each_example_once_in_equal_steps(data, ranks):
    shares = [list(example.evaluation_batches(data, 24, 8, rank, ranks)) for rank in range(ranks)]
    steps = [step for together in zip(*shares, strict=True) for step in together]
    assert {batch["image"].shape for batch, _ in steps} == {(24 // ranks, 8, 8, 3)}
    assert sum(mask.sum() for _, mask in steps) == 67
    labels = np.concatenate([batch["label"][mask] for batch, mask in steps])
    assert labels.tolist() == [x["label"] for x in fl.load(data, split="validation")]


def test_an_epoch_has_every_label_and_mixup_blends_labels_as_it_does_images(data):
    shares = [example.training_batches(data, 20, 8, 0, rank, 2).take(10) for rank in range(2)]
    batches = [batch for share in shares for batch in share]
    images, labels = (np.concatenate([b[key] for b in batches]) for key in ("image", "label"))
    assert images.dtype == labels.dtype == np.float32
    counts = np.bincount([x["label"] for x in fl.load(data, split="train")])
    np.testing.assert_allclose(labels.sum(axis=0), counts, rtol=1e-5)
    assert ((labels > 0.2) & (labels < 0.8)).any()
    brightness = (images * example.DEVIATION + example.MEAN).mean(axis=(1, 2))
    np.testing.assert_allclose(brightness, 63.5 + 100 * labels, atol=20)


@pytest.mark.parametrize("step", random.Random(0).sample(range(30), 3))
def test_training_resumes_exactly(data, step):
    assert_resumes_at(step, lambda: example.training_batches(data, 24, 8, rank=1, world_size=3))
