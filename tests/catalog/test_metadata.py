import json
import os
import pickle
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from support.folders import NUMBERED, edit_info, ids, numbered, with_shards

import feedline as fl


def test_every_folder_of_the_corpus_opens(corpus):
    paths = list(corpus.rglob("dataset_info.json"))
    assert len(paths) > 60
    for path in paths:
        stated, info = json.loads(path.read_text()), fl.info(path.parent)
        for split in stated["splits"]:
            assert info.splits[split["name"]].shard_lengths == list(map(int, split["shardLengths"]))
        assert info.name in repr(info)
        assert info.has_features == path.with_name("features.json").exists()
        if info.has_features:
            assert set(fl.load(path.parent, "all").element_spec) == set(info.features.keys())


def test_fields(corpus):
    info = fl.info("text_and_labels", data_dir=corpus / "made-by-tfds")
    assert (info.full_name, info.license) == ("text_and_labels/small/1.0.0", "CC0")
    assert (info.supervised_keys, info.dataset_size) == (("text", "label"), 3238)
    assert info.homepage == "https://example.invalid/goldens"
    assert info.metadata
    assert repr(pickle.loads(pickle.dumps(info))) == repr(info)
    assert [info.record_format.count(shard.path) for shard in info.shards] == [
        shard.length for shard in info.shards
    ]


def test_a_folder_without_features(tmp_path):
    (with_shards(tmp_path, train=[3]) / "features.json").unlink()
    assert fl.info(tmp_path).splits["train"].num_examples == 3
    with pytest.raises(FileNotFoundError, match=r"no features\.json.*features="):
        fl.load(tmp_path, "train")
    assert ids(fl.load(tmp_path, "train", features=NUMBERED)) == [0, 1, 2]


def test_features_inside_the_metadata_come_first(tmp_path):
    inline = fl.features.FeaturesDict({"id": fl.features.ClassLabel(num_classes=3)})
    edit_info(with_shards(tmp_path, train=[3]), features=inline.to_json())
    (tmp_path / "id.labels.txt").write_text("a\nb\nc\n")
    assert fl.info(tmp_path).features["id"].names == ["a", "b", "c"]


def test_other_spellings(tmp_path):
    info = {
        "name": "numbers",
        "splits": [{"name": "train", "shard_lengths": [3], "num_bytes": 9.0, "numShards": "7"}],
        "supervised_keys": {"input": "id", "output": "id"},
        "fromALaterRelease": {},
    }
    path = with_shards(tmp_path, train=[3]) / "dataset_info.json"
    path.write_text(json.dumps(info), encoding="utf-8-sig")
    assert list(fl.load(tmp_path, "train", as_supervised=True)) == [(0, 0), (1, 1), (2, 2)]


def one_split(**fields):
    return json.dumps({"name": "a", "splits": [{"name": "b", "shardLengths": [1, 1], **fields}]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("[]", "not a JSON object"),
        ('{"splits": {"train": {}}}', "gives no name"),
        ('{"name": "a", "splits": {"train": {}}}', "splits is not a list"),
        (one_split(shardLengths=["-1"]), r"splits\[0\].shardLengths holds '-1'"),
        (one_split(filepathTemplate="{DATASET.upper}"), "unknown variable"),
        (one_split(filepathTemplate="{SPLIT}"), "the same name"),
        (one_split(filepathTemplate="../{SHARD_INDEX}"), "outside the folder"),
        (one_split(filepathTemplate="/{SHARD_INDEX}"), "outside the folder"),
    ],
    ids=lambda value: value[:20],
)
def test_damaged_metadata(tmp_path, content, message):
    (tmp_path / "dataset_info.json").write_text(content)
    with pytest.raises(fl.DataLossError, match=rf"dataset_info\.json.*{message}"):
        fl.info(tmp_path)


def test_formats(tmp_path):
    edit_info(with_shards(tmp_path, train=[3]), fileFormat="riegeli")
    with pytest.raises(ValueError, match="stored as 'riegeli'"):
        fl.load(tmp_path, "train")
    edit_info(tmp_path, alternativeFileFormats=["tfrecord"])
    assert ids(fl.load(tmp_path, "train")) == [0, 1, 2]
    with pytest.raises(ValueError, match="no 'parquet' files"):
        fl.load(tmp_path, "train", read_config=fl.ReadConfig(file_format="parquet"))
    edit_info(tmp_path, isBlocked="the labels are wrong")
    with pytest.raises(ValueError, match="the labels are wrong"):
        fl.load(tmp_path, "train")


def test_descriptions_stay_text(tmp_path):
    text = "</pre><script>alert(1)</script>&amp;\x1b[2J"
    features = {"<img src=x>": np.int64}
    info = fl.build(tmp_path, features, {"train": [{"<img src=x>": 1}]}, description=text)
    page, tags, shown = HTMLParser(), set(), []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.add(tag), shown.append
    page.feed(info._repr_html_())
    assert tags == {"table", "tr", "th", "td", "pre"}
    assert text in shown
    assert "\x1b" not in repr(info)


@pytest.fixture
def root(tmp_path):
    places = ["plain/1.2.0", "plain/1.10.0", "plain/2.0.0", "two/a/1.0.0", "two/b/1.0.0"]
    for place in [*places, "one/only/1.0.0"]:
        fl.build(tmp_path / place, NUMBERED, {"train": numbered([1])})
    (tmp_path / "plain/3.0.0").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("plain", "plain/2.0.0"),
        ("plain:1.2.0", "plain/1.2.0"),
        ("plain:1.*.*", "plain/1.10.0"),
        ("two/b", "two/b/1.0.0"),
        ("two/a:1.0.0", "two/a/1.0.0"),
        ("one", "one/only/1.0.0"),
    ],
)
def test_names(root, name, place, monkeypatch):
    assert fl.builder(name, data_dir=root).data_dir == str(root / place)
    assert fl.info(name, data_dir=[root / "elsewhere", root]).data_dir == str(root / place)
    monkeypatch.setenv("TFDS_DATA_DIR", str(root))
    assert fl.info(name).data_dir == str(root / place)


def test_choosing_a_config_and_version(root):
    assert fl.builder_from_directory(root / "plain").version == "2.0.0"
    _, info = fl.load("plain", data_dir=root, builder_kwargs={"version": "1.2.0"}, with_info=True)
    assert info.version == "1.2.0"
    with pytest.raises(ValueError, match=r"name one of \['a', 'b'\]"):
        fl.info("two", data_dir=root)
    (root / "two/.config").mkdir()
    (root / "two/.config/metadata.json").write_text('{"default_config_name": "b"}')
    assert fl.info("two:1.0.0", data_dir=root).data_dir == str(root / "two/b/1.0.0")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "downloads nothing.*absent: No such folder"),
        ("plain:4.0.0", r"only \['2.0.0', '1.10.0', '1.2.0'\]"),
        ("two/c", r"only \['a', 'b'\]"),
    ],
)
def test_names_that_are_not_there(root, name, message):
    with pytest.raises(FileNotFoundError, match=message):
        fl.info(name, data_dir=root)


def test_an_unknown_connector_is_never_imported(tmp_path, monkeypatch):
    folder = tmp_path / "data"
    fl.build(folder, {"id": np.int64, "odd": np.int64}, {"train": [{"id": 1, "odd": 2}]})
    tree = json.loads((folder / "features.json").read_text())
    node = {"pythonClassName": "their_module.Odd", "jsonFeature": {"json": "{}"}}
    tree["featuresDict"]["features"]["odd"] = node
    (folder / "features.json").write_text(json.dumps(tree))
    (tmp_path / "their_module.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)

    assert "their_module.Odd" in repr(fl.info(folder))
    with pytest.raises(Exception, match=r"their_module\.Odd"):
        list(fl.load(folder, "train"))
    without = fl.decode.PartialDecoding({"id"})
    assert list(fl.load(folder, "train", decoders=without)) == [{"id": 1}]
    connectors = {"their_module.Odd": fl.features.Scalar(np.int64)}
    assert list(fl.load(folder, "train", connectors=connectors)) == [{"id": 1, "odd": 2}]
    assert "their_module" not in sys.modules


@pytest.mark.parametrize(
    "name", ["dataset_info.json", "features.json", "metadata.json", "label.labels.txt"]
)
def test_metadata_files_that_are_too_large_or_not_fetched(tmp_path, name):
    features = {"label": fl.features.ClassLabel(names=["only"])}
    fl.build(tmp_path, features, {"train": [{"label": 0}]}, metadata={})

    def read():
        info = fl.info(tmp_path)
        return info.features["label"].names, info.metadata

    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(fl.DataLossError, match=f"{name} is a Git LFS pointer"):
        read()
    os.truncate(tmp_path / name, fl.limits.max_metadata_bytes + 1)
    with pytest.raises(fl.DataLossError, match=f"{name} has .* feedline.limits.max_metadata_bytes"):
        read()


def test_small_metadata_cannot_ask_for_huge_shard_names(tmp_path):
    template = "{DATASET}" * 1000 + "{SHARD_INDEX}"
    split = {"name": "train", "shardLengths": [1] * 1000, "filepathTemplate": template}
    edit_info(with_shards(tmp_path, train=[1]), name="n" * 1000, splits=[split])
    with pytest.raises(fl.DataLossError, match="max_metadata_bytes"):
        fl.info(tmp_path)
