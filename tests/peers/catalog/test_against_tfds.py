import json
import random

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from support.folders import NUMBERED, ids, numbered, with_shards

import feedline as fl
from feedline.catalog import publishing

MADE_BY_TFDS = """
    audio_and_video bfloat16 encoded_tensors episodes image_files images in_array_record in_parquet
    nested_datasets optionals ordered ragged scalars sequences tensors text_and_labels/small
    translations
"""
FOLDERS = [
    *(f"made-by-tfds/{name}" for name in MADE_BY_TFDS.split()),
    "octo-bridge/bridge_dataset",
    "tunix-gsm8k/gsm8k",
]


def plain(value):
    """Either library's element, in one form that `==` compares exactly."""
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, fl.Dataset | tf.data.Dataset | tuple):
        return [plain(item) for item in value]
    if isinstance(value, fl.RaggedTensor | tf.RaggedTensor):
        return plain(value.values), np.asarray(value.row_splits).tolist()
    value = value.numpy() if isinstance(value, tf.Tensor) else value
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    content = array.tolist() if array.dtype == object else array.tobytes()
    return array.dtype.name, array.shape, content


def theirs(folder, split, **options):
    builder = tfds.builder_from_directory(folder)
    if builder.info.file_format.value == "array_record":
        return builder.as_data_source(split)
    return builder.as_dataset(split, **options)


def test_no_folder_of_the_corpus_is_left_out(corpus):
    with_data = {path.parent for path in corpus.rglob("*-00000-of-*")}
    folders = {path for path in with_data if (path / "dataset_info.json").exists()}
    assert folders == {corpus / name / "1.0.0" for name in FOLDERS}


@pytest.mark.parametrize("name", FOLDERS)
def test_the_corpus_reads_as_in_tfds(corpus, name):
    folder = corpus / name / "1.0.0"
    read = fl.data_source if fl.info(folder).file_format == "array_record" else fl.load
    for split in fl.info(folder).splits:
        expected = [plain(example) for example in theirs(folder, split)]
        if name.endswith("optionals"):
            # TFDS fills in for what a record lacks, and feedline gives None.
            records = fl.TFRecordDataset(fl.info(folder).splits[split].filepaths)
            for example, record in zip(expected, records, strict=True):
                stored = tf.train.Example.FromString(record).features.feature
                example.update({key: plain(None) for key in example if key not in stored})
        assert plain(read(folder, split)) == expected


def test_metadata_agrees(corpus):
    for path in corpus.rglob("features.json"):
        if not path.with_name("dataset_info.json").exists():
            continue
        ours = fl.info(path.parent)
        reference = tfds.core.dataset_info.read_proto_from_builder_dir(path.parent)
        assert (ours.name, ours.version) == (reference.name, reference.version)
        assert ours.disable_shuffling == reference.disable_shuffling
        assert list(ours.splits) == [split.name for split in reference.splits]
        assert bool(ours.supervised_keys) == reference.HasField("supervised_keys")


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    lengths = random.Random(0).choices([0, 1, 15, 16, 17, 32, 40], k=37)
    return with_shards(tmp_path_factory.mktemp("uneven"), train=lengths, test=[2, 3, 3, 2])


def test_random_split_expressions(uneven):
    rng, ours = random.Random(0), fl.info(uneven).splits
    reference = tfds.builder_from_directory(uneven).info.splits

    def part():
        name, unit = rng.choice(["train", "test"]), rng.choice(["", "%", "shard"])
        size = {"": ours[name].num_examples, "%": 100, "shard": ours[name].num_shards}[unit] + 1
        decimals = rng.choice(["", ".5"]) * (unit == "%")
        bounds = [f"{rng.randint(-size, size)}{decimals}{unit}" for _ in range(2)]
        return f"{name}[{rng.choice(['{}:{}', '{}:', ':{}', '{}']).format(*bounds)}]"

    def outcome(splits, split):
        try:
            parts = splits[split].file_instructions
        except ValueError:
            return None
        return [(each.filename, each.skip, each.take) for each in parts]

    compared = 0
    for _ in range(1500):
        parts = [part() for _ in range(rng.randint(1, 2))]
        if any(outcome(ours, each) == [] for each in parts):
            continue  # TFDS misreads a reversed slice that lies inside one shard.
        split = "+".join(parts)
        expected = outcome(reference, split)
        assert outcome(ours, split) == expected, split
        if expected:
            compared += 1
            count, drop = rng.randint(1, 7), rng.random() < 0.5
            shares = [
                each.even_splits(split, count, drop_remainder=drop)[-1] for each in (fl, tfds)
            ]
            assert outcome(ours, shares[0]) == outcome(reference, shares[1]), split
    assert compared > 400


@pytest.mark.parametrize(
    ("split", "settings"),
    [
        (lambda _: "train", {}),
        (lambda _: "all", {}),
        (lambda _: "train[7%:-13%] + test[1:] + train[:40]", {}),
        (lambda library: library.even_splits("train+test", 3)[1], {}),
        (lambda _: "train", {"interleave_cycle_length": 3, "interleave_block_length": None}),
        (lambda _: "train", {"input_context": fl.InputContext(3, 2)}),
    ],
)
def test_order_and_ids(uneven, split, settings):
    config = tfds.ReadConfig(add_tfds_id=True, **settings)
    expected = plain(theirs(uneven, split(tfds), read_config=config))
    dataset = fl.load(uneven, split(fl), read_config=fl.ReadConfig(add_tfds_id=True, **settings))
    assert plain(dataset) == expected
    assert [plain(dataset[index]) for index in range(len(dataset))] == expected


def test_supervised_batches(corpus):
    folder = corpus / "made-by-tfds/text_and_labels/small/1.0.0"
    for size in None, 3, -1:
        options = {"as_supervised": True, "batch_size": size}
        assert plain(fl.load(folder, "all", **options)) == plain(theirs(folder, "all", **options))


def test_tfds_reads_every_connector_that_build_wrote(tmp_path):
    rng, f = np.random.default_rng(0), fl.features

    def pixels(*shape, dtype=np.uint8):
        return rng.integers(0, 200, shape).astype(dtype)

    def table(n):
        box = f.BBox(0.1, 0.2, 0.5, 0.75)
        step = {"image": f.Image(shape=(4, 4, 3)), "words": f.Sequence(f.Text())}
        return {
            "tensor": (f.Tensor(shape=(2, None), dtype=np.int16), pixels(2, n, dtype=np.int16)),
            "exact": (f.Tensor(shape=(2,), dtype=np.float64), np.array([0.1, 1e300])),
            "zlib": (f.Tensor(shape=(None, None), dtype=np.uint8, encoding="zlib"), pixels(n, 3)),
            "scalar": (f.Scalar(np.uint64), np.uint64(2**64 - n)),
            "text": (f.Text(), "é" * n),
            "label": (f.ClassLabel(names=["a", "b", "c", "d"]), "abcd"[n]),
            "png": (f.Image(dtype=np.uint16), pixels(n, 5, 3, dtype=np.uint16)),
            "jpeg": (f.Image(encoding_format="jpeg"), pixels(20, 9 * n, 3)),
            "depth": (f.Image(shape=(3, 3, 1), dtype=np.float32), pixels(3, 3, 1, dtype="f4")),
            "mask": (f.LabeledImage(labels=["x", "y"]), pixels(4, 4, 1) % 2),
            "audio": (f.Audio(sample_rate=8000), pixels(9 * n, dtype=np.int64)),
            "video": (f.Video(shape=(None, 4, 4, 3)), pixels(n, 4, 4, 3)),
            "objects": (f.Sequence({"box": f.BBoxFeature()}), [{"box": box}] * (n - 1)),
            "ragged": (f.Sequence(f.Sequence(np.int32)), [[1] * k for k in range(n)]),
            "steps": (f.Dataset(step), [{"image": pixels(4, 4, 3), "words": ["go"] * n}] * n),
            "pair": (f.Translation(["de", "en"]), {"de": "ja", "en": "yes"}),
            "many": (f.TranslationVariableLanguages(["de", "en"]), {"en": ["a", "b"], "de": "c"}),
        }

    features = {key: feature for key, (feature, _) in table(1).items()}
    examples = [{key: value for key, (_, value) in table(n).items()} for n in (1, 2, 3)]
    about = {"description": "All of them.", "homepage": "h", "citation": "c", "license": "CC0"}
    keys = ({"x": "png"}, "label")
    folder = tmp_path / "AllKinds/small/2.1.0"
    options = {"name": "AllKinds", "supervised_keys": keys, "metadata": {"a": 1}, **about}
    fl.build(folder, features, {"train": examples}, max_shard_bytes=1, **options)

    found = list(theirs(folder, "train"))
    assert plain(tuple(found)) == plain(fl.load(folder, "train"))
    for key in "tensor", "exact", "zlib", "scalar", "png", "depth", "mask", "audio", "video":
        assert [plain(each[key]) for each in found] == [plain(each[key]) for each in examples]
    info = tfds.builder_from_directory(folder).info
    assert (info.config_name, info.version, info.supervised_keys) == ("small", "2.1.0", keys)
    assert (info.description, info.metadata) == ("All of them.", {"a": 1})
    assert info.features["label"].names == ["a", "b", "c", "d"]


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record", "parquet"])
def test_every_format_is_written_and_read(tmp_path, file_format):
    options = {"file_format": file_format, "max_shard_bytes": 5000, "disable_shuffling": True}
    info = fl.build(tmp_path, NUMBERED, {"train": numbered(range(700))}, **options)
    assert info.splits["train"].num_shards > 1
    assert ids(theirs(tmp_path, "train")) == ids(fl.load(tmp_path, "train")) == list(range(700))
    assert fl.load(tmp_path, "train[50%:]")[10] == {"id": 360}
    fl.testing.assert_resumable(
        lambda: fl.load(tmp_path, "train[9:-9]").shuffle(400, seed=0).batch(50), positions=[1, 7]
    )


def test_tfds_opens_a_folder_whose_replacement_was_cut_short(tmp_path, monkeypatch):
    fl.build(tmp_path, {"old": np.int64}, {"train": [{"old": 1}]})
    monkeypatch.setattr(publishing, "_finish_replacing", lambda *_: None)
    monkeypatch.setattr(publishing, "_clear", lambda *_: None)
    fl.build(tmp_path, NUMBERED, {"train": numbered([4, 5])}, overwrite=True)
    assert "features" in json.loads((tmp_path / "dataset_info.json").read_text())
    assert ids(theirs(tmp_path, "train")) == [4, 5]
