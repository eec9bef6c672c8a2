import io
import pickle
import tarfile

import numpy as np
import pytest
from support import tfds_sample

import feedline as fl
from feedline import tf, tfds

OVERWRITE = tfds.download.DownloadConfig(download_mode=tfds.GenerateMode.REUSE_CACHE_IF_EXISTS)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return tfds_sample.prepare(tf, tfds, tmp_path_factory.mktemp("sample"))


def builder_of(data_dir, features, splits, **about):
    class Small(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = "1.0.0"
        MANUAL_DOWNLOAD_INSTRUCTIONS = "Ask the lab."

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features, **about)

        def _split_generators(self, dl_manager):
            return splits(dl_manager) if callable(splits) else splits

        def _generate_examples(self):
            raise AssertionError

    return Small(data_dir=data_dir)


def prepared(*args, **kwargs):
    builder = builder_of(*args, **kwargs)
    builder.download_and_prepare()
    return builder


def numbers(count):
    return [(n, {"n": n}) for n in range(count)]


def column(dataset, key="n"):
    return [example[key] for example in tfds.as_numpy(dataset)]


def test_every_reading_has_the_types_that_it_declares(sample):
    for name, read in tfds_sample.readings(tf, tfds, sample).items():
        dataset = read()
        pairs = zip(*map(tf.nest.flatten, [dataset.element_spec, next(iter(dataset))]), strict=True)
        assert all(spec.is_compatible_with(value) for spec, value in pairs), name


def test_load_finds_a_folder_by_its_name(sample, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(sample.data_dir_root))
    splits, info = tfds.load("SampleRuns:1.*.*", with_info=True, try_gcs=True)
    assert {name: len(each) for name, each in splits.items()} == {"train": 11, "test": 3}
    assert info.metadata == {"rate": 5, "last_count": 3}
    assert info.version == "1.2.0"
    assert info.features["label"].int2str(tf.constant(1)) == "right"
    assert str(pickle.loads(pickle.dumps(info))) == str(sample.info)
    names = tfds.decode.PartialDecoding({"score"})
    whole = tfds.load("sample_runs", split="test", batch_size=-1, decoders=names)
    assert sorted(whole["score"].numpy()) == [-(2**31), -(2**31), 1]
    with pytest.raises(tfds.core.DatasetNotFoundError, match="downloads nothing"):
        tfds.load("mnist", try_gcs=True)


def test_a_data_source_gives_arrays_in_shard_order(sample):
    first = tfds.decode.make_decoder()(lambda stored, feature: feature.decode_example(stored)[0])
    source = sample.as_data_source("train", decoders={"cover": first()})
    in_order = sample.as_dataset("train", read_config=tfds.ReadConfig(interleave_cycle_length=1))
    assert [source[n]["label"] for n in range(len(source))] == column(in_order, "label")
    assert type(source[0]["cover"]) is np.ndarray
    assert source[0]["cover"].shape == (6, 3)
    raw = sample.as_data_source("train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
    assert sample.info.features.deserialize_example_np(raw[4])["label"] == source[4]["label"]


def test_a_decoder_may_branch_and_draw_and_still_resumes(tmp_path):
    @tfds.decode.make_decoder()
    def noisy(stored, feature):
        if stored % 2 == 0:
            stored = -stored
        return stored * 1000 + tf.random.uniform((), 0, 500, tf.int64)

    builder = prepared(tmp_path, {"n": np.int64}, {"train": numbers(8)})
    dataset = builder.as_dataset("train", decoders={"n": noisy()})
    elements, resumed = iter(dataset), iter(dataset)
    next(elements)
    resumed.load_state_dict(elements.state_dict())
    assert [int(each["n"]) for each in resumed] == [int(each["n"]) for each in elements]
    assert sorted(n // 1000 for n in column(dataset)) == [-6, -4, -2, 0, 1, 3, 5, 7]


class Percent(tfds.features.FeatureConnector):
    def get_tensor_info(self):
        return tfds.features.TensorInfo((), tf.float32)

    def get_serialized_info(self):
        return tfds.features.TensorInfo((), tf.uint8)

    def encode_example(self, fraction):
        return round(fraction * 100)

    def decode_example(self, stored):
        return tf.cast(stored, tf.float32) / 100


class Point(tfds.features.FeaturesDict):
    def encode_example(self, pair):
        return super().encode_example({"x": pair[0], "share": pair[1]})


def test_connectors_of_ones_own(tmp_path):
    f = tfds.features
    point = Point({"x": np.int32, "share": Percent()})
    features = {
        "one": Percent(),
        "rows": f.Sequence(f.Sequence(Percent())),
        "path": f.Dataset(point),
    }
    example = {"one": 0.251, "rows": [[0.5], [], [0.25, 1]], "path": [(1, 0.5), (2, 0.75)]}
    folder = prepared(tmp_path, features, {"train": [(0, example)]}).data_dir
    builder = tfds.builder_from_directory(folder)
    assert type(builder.info.features["path"].feature) is Point
    (found,) = tfds.as_numpy(builder.as_dataset("train"))
    assert found["one"] == 0.25
    assert found["rows"].to_list() == example["rows"]
    assert list(found["path"]) == [{"x": 1, "share": 0.5}, {"x": 2, "share": 0.75}]


def test_features_decode_tensors_at_once():
    image, pixels = tfds.features.Image(shape=(None, 2, 3)), np.ones((1, 2, 3), np.uint8)
    decoded = image.decode_example(tf.constant(image.encode_example(pixels)))
    assert decoded.dtype is image.dtype is tf.uint8
    assert (decoded.numpy() == pixels).all()
    with pytest.raises(tf.errors.InvalidArgumentError):
        image.decode_example(b"no image")
    with pytest.raises(ValueError, match="is stored as"):
        image.decode_example(decoded)


def test_a_class_is_registered_and_load_builds_it(tmp_path):
    class CountingUp(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("2.0.0")
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name) for name in ("x", "xxx")]  # noqa: RUF012

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features={"n": tf.int8}, disable_shuffling=True
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from reversed(numbers(len(self.builder_config.name)))

    assert tfds.builder_cls("counting_up") is CountingUp
    with pytest.raises(ValueError, match="download_and_prepare"):
        tfds.load("counting_up", data_dir=tmp_path, download=False)
    assert column(tfds.load("counting_up/xxx", split="train", data_dir=tmp_path)) == [0, 1, 2]
    assert column(tfds.load("counting_up", split="train", data_dir=tmp_path)) == [0]
    assert fl.info("counting_up", data_dir=tmp_path).config_name == "x"
    both = tfds.builder_from_directories(
        [tmp_path / f"counting_up/{c}/2.0.0" for c in ("xxx", "x")]
    )
    assert column(both.as_dataset("train[1:]")) == [1, 2, 0]


def test_a_failed_overwrite_leaves_the_old_dataset(tmp_path):
    prepared(tmp_path, {"n": np.int64}, {"train": numbers(2)})
    builder = builder_of(tmp_path, {"n": np.int64}, {"train": [*numbers(3), (0, {"n": 9})]})
    with pytest.raises(ValueError, match="same key"):
        builder.download_and_prepare(download_config=OVERWRITE)
    assert sorted(column(builder.as_dataset("train"))) == [0, 1]
    builder.download_and_prepare(download_config=OVERWRITE.replace(ignore_duplicates=True))
    assert sorted(column(builder.as_dataset("train"))) == [0, 1, 2]
    assert len(list(builder.data_path.iterdir())) == 3


def test_sources_come_from_this_machine(tmp_path):
    def splits(manager):
        archive = manager.manual_dir / "raw.tar.gz"
        assert [name for name, _ in manager.iter_archive(archive)] == ["a/1.txt"]
        folder = manager.download_and_extract({"raw": archive})["raw"]
        return {"train": [(path.stem, {"n": path.read_text()}) for path in folder.glob("*/*")]}

    builder = builder_of(tmp_path, {"n": tf.string}, splits)
    with pytest.raises(tfds.download.DownloadError, match="Ask the lab"):
        builder.download_and_prepare()
    (manual := tmp_path / "downloads" / "manual").mkdir(parents=True)
    with tarfile.open(manual / "raw.tar.gz", "w:gz") as tar:
        for name in "./a/1.txt", "../outside", ".hidden":
            (member := tarfile.TarInfo(name)).size = 3
            tar.addfile(member, io.BytesIO(b"one"))
    builder.download_and_prepare()
    assert column(builder.as_dataset("train")) == [b"one"]
    with pytest.raises(
        tfds.download.DownloadError, match=r"a\.zip, and feedline downloads nothing"
    ):
        prepared(tmp_path / "b", {"n": tf.string}, lambda it: it.download("http://127.0.0.1/a.zip"))


def test_a_path_may_be_a_url():
    path = tfds.core.Path("memory://tfds-path") / "a" / "b.txt"
    path.write_text("é")
    assert list(path.parent.glob("*.txt")) == [path]
    assert path.read_text() == "é"
    assert str(path.with_suffix(".md")) == "memory://tfds-path/a/b.md"
    path.unlink()


@pytest.mark.parametrize("owner", [tfds, tfds.core, tfds.features, tfds.decode, tfds.download])
def test_a_missing_name_is_named(owner):
    with pytest.raises(AttributeError, match=r"feedline\.tfds does not have tfds\.(.*\.)?nonsense"):
        _ = owner.nonsense


def test_a_split_can_be_turned_into_positions():
    infos = {"train": tfds.core.SplitInfo("train", [6, 4], 0)}
    parts = tfds.core.ReadInstruction.from_spec("train[:20%]+train[7:]").to_absolute(infos)
    assert [(each.splitname, each.from_, each.to) for each in parts] == [
        ("train", 0, 2),
        ("train", 7, 10),
    ]
