"""The same builder and the same reading code, on TFDS and on feedline.tfds."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as real_tf
import tensorflow_datasets as real_tfds
from support import tfds_sample
from tensorflow_datasets.core.utils import gcs_utils

import feedline as fl
from feedline import tf, tfds

OURS, THEIRS = (tf, tfds), (real_tf, real_tfds)


@pytest.fixture(scope="module", autouse=True)
def no_bucket():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gcs_utils, "_is_gcs_disabled", True)
        yield


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return tfds_sample.prepare(*OURS, tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return tfds_sample.prepare(*THEIRS, tmp_path_factory.mktemp("theirs"))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if hasattr(value, "element_spec"):
        return plain(value.element_spec), list(map(plain, value)) if hasattr(value, "take") else 0
    numbers = np.asarray(value.numpy()).tolist() if hasattr(value, "numpy") else None
    return value.dtype.name, value.shape.as_list(), numbers


def test_every_reading_gives_the_same_types_and_values(theirs):
    found = tfds_sample.readings(*OURS, tfds.builder_from_directory(theirs.data_dir))
    for name, read in tfds_sample.readings(*THEIRS, theirs).items():
        assert plain(found[name]()) == plain(read()), name


def test_tfds_reads_our_folder_as_it_reads_its_own(ours, theirs):
    opened = real_tfds.builder_from_directory(ours.data_dir)
    for split in "train", "test":
        assert plain(opened.as_dataset(split)) == plain(theirs.as_dataset(split))
    assert opened.info.features["label"].names == ["left", "right", "stop"]
    assert opened.info.metadata == {"rate": 5, "last_count": 3}
    by_name = real_tfds.builder("sample_runs", data_dir=ours.data_dir_root)
    assert by_name.info.full_name == "sample_runs/small/1.2.0"


def test_the_same_files_and_metadata(ours, theirs):
    def contents(builder):
        folder = Path(builder.data_dir)
        info = json.loads((folder / "dataset_info.json").read_text())
        for split in info["splits"]:
            del split["numBytes"]  # The encoders of PNG differ.
        return sorted(path.name for path in folder.iterdir()), info

    assert contents(ours) == contents(theirs)


def test_the_same_info(theirs):
    found, expected = (
        each.builder_from_directory(theirs.data_dir).info for each in (tfds, real_tfds)
    )
    assert str(found) == str(expected)
    assert plain(found.features.get_tensor_spec()) == plain(expected.features.get_tensor_spec())
    assert found.features.shape == expected.features.shape
    assert str(found.features["cover"].dtype) == str(expected.features["cover"].dtype)
    for split in "train", "train[2:9]", "test[:50%]+train[1shard]":
        parts = [
            [(each.filename, each.skip, each.take) for each in info.splits[split].file_instructions]
            for info in (found, expected)
        ]
        assert parts[0] == parts[1]


@pytest.mark.parametrize(
    "name", ["a", "MyHTTPSet2D", "a/b.c", "x:a:1.*.*", "a/b:1.2.3/on=True,rate=1.5,n=2,s=t"]
)
def test_the_same_names(name):
    found, expected = (
        each.core.naming.parse_builder_name_kwargs(name) for each in (tfds, real_tfds)
    )
    assert repr(found) == repr(expected)


def test_the_same_image_folder(tmp_path):
    for n in range(7):
        (folder := tmp_path / "train" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.png").write_bytes(fl.image.encode_png(np.full((2, 2, 3), n, np.uint8)))
    found, expected = (each.ImageFolder(tmp_path).as_dataset("train") for each in (tfds, real_tfds))
    assert plain(found) == plain(expected)
