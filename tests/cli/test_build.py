"""`feedline build` runs in a process of its own, since it takes the name `tensorflow`."""

import subprocess
import sys

import numpy as np
import pytest
from support.command import failure, feedline, numbered_file

import feedline as fl
from feedline.io.records import TFRecordFormat

SCRIPT = """
import multiprocessing
import tensorflow as tf
import tensorflow_datasets.public_api as tfds
from tensorflow_datasets.core import example_serializer, naming, splits, writer


def encode(features, serializer, n):
    return n, serializer.serialize_example(features.encode_example({"n": n}))


class Builder(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name) for name in ("plain", "pooled", "remote")]

    def _info(self):
        return self.dataset_info_from_configs(features={"n": tf.int64})

    def _split_generators(self, dl_manager):
        if self.builder_config.name == "remote":
            dl_manager.download("http://127.0.0.1/counts.zip")
        return {"train": self._generate_examples(int((dl_manager.manual_dir / "n").read_text()))}

    def _generate_examples(self, count):
        return ((n, {"n": n}) for n in range(count))

    def _download_and_prepare(self, dl_manager, download_config):
        if self.builder_config.name != "pooled":
            return super()._download_and_prepare(dl_manager, download_config)
        features = self.info.features
        serializer = example_serializer.ExampleSerializer(features.get_serialized_info())
        template = naming.ShardedFileTemplate(
            self.data_path, dataset_name=self.name, split="train", filetype_suffix="tfrecord"
        )
        shards = writer.Writer(serializer, template, "train", False)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            work = pool.starmap_async(encode, [(features, serializer, n) for n in range(7)])
            for key, record in work.get(60):
                shards._shuffler.add(key, record)
        self.info.set_splits(splits.SplitDict([splits.SplitInfo("train", *shards.finalize())]))
"""


@pytest.fixture
def no_scans(monkeypatch):
    def refuse(*_):
        raise AssertionError("a file was scanned")

    return lambda: monkeypatch.setattr(TFRecordFormat, "scan", refuse)


def test_a_script_builds_each_config_until_one_fails(tmp_path, no_scans):
    (folder := tmp_path / "counts").mkdir()
    for name, text in {"counts_dataset_builder.py": SCRIPT, "README.md": "Few.", "n": "9"}.items():
        (folder / name).write_text(text)
    flags = ["--data_dir=../data", "--manual-dir", ".", "--max_examples_per_split=7", "--index"]
    command = [sys.executable, "-m", "feedline", "build", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout.count("  train: 7 examples in 1 shard") == 2, done.stderr
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "builder.py:21: the builder asks for" in line
    assert fl.info(tmp_path / "data/counts").description == "Few."
    pooled = list(fl.load(tmp_path / "data/counts/pooled", split="train"))
    no_scans()
    plain = fl.load(tmp_path / "data/counts", split="train")
    assert [plain[n] for n in range(7)] == pooled


def test_a_folder_without_a_script(tmp_path):
    assert "found no builder script" in failure("build", tmp_path)


def test_the_index_is_left_beside_the_data(tmp_path, no_scans):
    source = numbered_file(tmp_path / "in.tfrecord", range(9))
    feedline("convert", source, tmp_path / "out@2", "--index")
    feedline("convert", source, tmp_path / "folder", "--to", "tfds", "--index")
    for size in 3, 200:
        splits = {"train": [{"id": n} for n in range(size)]}
        fl.build(tmp_path / "built", {"id": np.int64}, splits, index=True, overwrite=True)
    assert len(list((tmp_path / ".feedline").iterdir())) == 2
    assert "--index is for" in failure("convert", source, tmp_path / "a.tfrecord.gz", "--index")
    no_scans()
    assert len(fl.TFRecordDataset(str(tmp_path / "out@2"))) == 9
    assert fl.load(tmp_path / "folder", split="train")[8]["id"] == 8
    assert fl.load(tmp_path / "built", split="train")[199]["id"] == 199
