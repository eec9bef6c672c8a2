import numpy as np
import pytest
import tensorflow_datasets as tfds
from support.command import feedline
from support.episodes import build

import feedline as fl


def assert_as_tfds(folder):
    config = tfds.ReadConfig(interleave_cycle_length=1)
    episodes = tfds.builder_from_directory(str(folder)).as_dataset("train[:2]", read_config=config)
    expected = [each for episode in tfds.as_numpy(episodes) for each in episode["steps"]]
    for ours, theirs in zip(fl.episodes.steps(folder, "train[:2]"), expected, strict=True):
        found = dict(fl.nest.flatten_with_paths(ours))
        for path, value in fl.nest.flatten_with_paths(theirs):
            np.testing.assert_array_equal(found[path], value, str(path), strict=True)


@pytest.mark.parametrize("name", ["octo-bridge/bridge_dataset", "made-by-tfds/episodes"])
def test_real_folders(corpus, name):
    assert_as_tfds(corpus / name / "1.0.0")


def test_tfds_opens_a_converted_folder(tmp_path):
    options = "--to=lerobot", "--fps=5", "--split=train", "--video"
    feedline("convert", build(tmp_path / "robot"), tmp_path / "lerobot", *options)
    feedline("convert", tmp_path / "lerobot", tmp_path / "back/1.0.0", "--to=rlds")
    assert_as_tfds(tmp_path / "back/1.0.0")
