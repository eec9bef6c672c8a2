"""A keyed `build` stores what TFDS's own writer stores."""

import random

import numpy as np
import pytest
import tensorflow_datasets as tfds
from support.folders import NUMBERED, ids
from tensorflow_datasets.core import example_serializer, shuffle, writer
from tensorflow_datasets.core.utils.shard_utils import ShardConfig

import feedline as fl
from feedline.catalog import ordering, sorting

KEYS = {
    "integers": lambda n: n * 37 % 1009,
    "paths": lambda n: f"é\\{n % 7}/{n}.png",
    "bytes": lambda n: b"\xff\\%d" % n,
}


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("kind", KEYS)
def test_the_same_shards_as_tfds(tmp_path, monkeypatch, kind, is_ordered):
    monkeypatch.setattr(ShardConfig, "min_shard_size", 3000)
    monkeypatch.setattr(ordering, "_LEAST_SHARD_BYTES", 3000)
    monkeypatch.setattr(sorting, "_HELD_BYTES", 20_000)
    pairs = [(KEYS[kind](n), {"id": n}) for n in range(1003)]
    features = tfds.features.FeaturesDict({"id": np.int64})
    theirs = writer.Writer(
        serializer=example_serializer.ExampleSerializer(features.get_serialized_info()),
        filename_template=tfds.core.ShardedFileTemplate(
            data_dir=tmp_path, dataset_name="theirs", split="dev", filetype_suffix="tfrecord"
        ),
        hash_salt="dev",
        disable_shuffling=is_ordered,
        example_writer=writer.ExampleWriter(tfds.core.FileFormat.TFRECORD),
    )
    for key, example in pairs:
        theirs.write(key, features.encode_example(example))
    theirs.finalize()
    info = fl.build(tmp_path / "ours", NUMBERED, {"dev": pairs}, disable_shuffling=is_ordered)
    expected = [path.read_bytes() for path in sorted(tmp_path.glob("theirs-*"))]
    assert len(expected) == 8
    assert [fl.io.read_file(shard.path) for shard in info.shards] == expected


def test_the_same_number_of_shards_at_any_size():
    rng = random.Random(0)
    for _ in range(3000):
        size = int(2 ** rng.uniform(10, 45))
        count = max(int(2 ** rng.uniform(0, 24)), size >> 28)
        for fill, is_precise in (1, True), (0.9, False):
            expected = ShardConfig.calculate_number_shards(size, count, is_precise)
            assert ordering.shard_count(count, size, fill) == expected


def test_the_rank_that_picks_a_shard_on_beam():
    hasher, order = shuffle.hashing.Hasher("train"), ordering.KeyOrder("train", False)
    for key in 0, "a\\b", b"\0":
        assert order.rank(order.sort_key(key)) == hasher.hash_key(key)


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_every_format_shuffles_sorted_classes(tmp_path, file_format):
    features = NUMBERED | {"label": fl.features.ClassLabel(num_classes=2)}
    examples = [{"id": n, "label": n // 20} for n in range(40)]
    fl.build(tmp_path / "a", features, {"train": examples}, file_format=file_format)
    fl.build(tmp_path / "b", features, {"train": enumerate(examples)})
    assert ids(fl.load(tmp_path / "a", "train")) == ids(fl.load(tmp_path / "b", "train"))
