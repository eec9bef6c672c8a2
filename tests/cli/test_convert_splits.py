"""`convert` keeps splits apart and alike, and stores no picture that cannot be decoded."""

import json

import numpy as np
import pytest
from support.command import examples_file, failure, feedline, numbered_file, printed_records

import feedline as fl


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content):
    fl.io.gfile.makedirs(name.rpartition("/")[0] or ".")
    with fl.io.gfile.GFile(name, "wb") as file:
        file.write(content)


def loaded(folder, key):
    return {split: [each[key] for each in rows] for split, rows in fl.load(folder).items()}


@pytest.mark.parametrize("name", ["in/{}.csv", "in/{}/part.csv", "in/dev_posts-{}.csv"])
@pytest.mark.parametrize("source", ["in", "in/**/*.csv"])
def test_tables_stay_in_their_splits_and_share_their_types(name, source):
    put(name.format("train"), "zip\n01234\n")
    put(name.format("test"), "zip\n10115\n")
    feedline("convert", source, "out", "--to", "tfds")
    assert loaded("out", "zip") == {"train": [b"01234"], "test": [b"10115"]}
    assert "choose one with --split" in failure("convert", source, "all.tfrecord")
    feedline("convert", source, "test.tfrecord", "--split", "test")
    assert printed_records("test.tfrecord") == [{"zip": ["10115"]}]


def test_records_stay_in_their_splits(tmp_path):
    (tmp_path / "in").mkdir()
    numbered_file(tmp_path / "in/train-00000-of-00001", [1, 2])
    numbered_file(tmp_path / "in/validation-00000-of-00001", [3])
    feedline("convert", "in", "out", "--to", "tfds")
    assert loaded("out", "id") == {"train": [1, 2], "validation": [3]}
    assert "choose one with --split" in failure("convert", "in", "all@2")
    feedline("convert", *sorted(tmp_path.glob("in/*")), "all.tfrecord")
    numbered_file(tmp_path / "in/extra-00000-of-00001", [4])
    assert "is of none" in failure("convert", "in", "more", "--to", "tfds")


@pytest.mark.parametrize(
    ("suffix", "train", "test"),
    [("csv", "x,label\n1.5,1\n", "x\n2\n"), ("jsonl", '{"x": 1.5, "label": 1}', '{"x": 2}')],
)
def test_a_split_that_is_converted_alone_has_the_types_of_the_others(suffix, train, test):
    for name, content in {"train": train, "test": test, "new": test}.items():
        put(f"{name}.{suffix}", content)
    feedline("convert", f"test.{suffix}", "a", "--to", "tfds")
    feedline("convert", f"new.{suffix}", "b", "--to", "tfds", "--like", f"train.{suffix}")
    for folder in "ab":
        assert fl.load(folder, "train").element_spec == {"x": fl.TensorSpec((), np.float64)}


def test_a_split_of_pictures_has_the_labels_of_the_others():
    for name in "train/a", "train/b", "val/b":
        put(f"photos/{name}/1.png", fl.io.encode_png(np.zeros((2, 2, 3), np.uint8)))
    feedline("convert", "photos/val", "val.tfrecord")
    assert printed_records("val.tfrecord")[0]["label"] == [1]


def test_pictures_of_16_bits_keep_their_values():
    put("scans/ill/1.png", fl.io.encode_png(np.full((2, 2, 1), 4000, np.uint16)))
    feedline("convert", "scans", "out", "--to", "tfds")
    assert loaded("out", "image")["train"][0].tolist() == [[[4000]] * 2] * 2


@pytest.mark.parametrize("encode", [fl.io.encode_jpeg, fl.io.encode_png])
def test_a_cut_picture_is_found(encode, tmp_path):
    whole = encode(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    put("photos/cat/cut.jpg", whole[: len(whole) // 2])
    assert "cut.jpg" in failure("convert", "photos", "out.tfrecord")
    pictures = [whole + b"trailer", whole[: len(whole) // 2], whole]
    path = examples_file(tmp_path / "stored", [{"image": each} for each in pictures])
    assert "record 1: 'image'" in feedline("verify", path, "--salvage", "rest", status=1).output
    assert len(fl.TFRecordDataset("rest")) == 2


def test_quotes_in_a_tsv_merge_no_rows(tmp_path):
    put("s.tsv", 'text\tlabel\n"Great\t1\nbad\t0\nso"\t0\nfine\t1\n')
    assert "line 2" in failure("convert", "s.tsv", "s.jsonl")
    for option, rows in ("--no-quotes", 4), ("--quotes", 2):
        feedline("convert", "s.tsv", "s.jsonl", option, "--overwrite")
        assert len(list(map(json.loads, (tmp_path / "s.jsonl").read_text().splitlines()))) == rows


def test_partition_folders_of_records_are_not_dropped(tmp_path):
    (tmp_path / "in/label=0").mkdir(parents=True)
    numbered_file(tmp_path / "in/label=0/part.tfrecord", [1])
    assert "label=0" in failure("convert", "in", "out.jsonl")


@pytest.mark.parametrize("name", ["seg_{}", "{}set", "{}2017", "{}Data", "{}_set"])
def test_a_split_is_found_within_a_name(name):
    picture = fl.io.encode_png(np.zeros((2, 2, 3), np.uint8))
    for split, label in [("train", "cat"), ("train", "dog"), ("test", "dog")]:
        put(f"pictures/{name.format(split)}/{label}/0.png", picture)
        put(f"tables/{name.format(split)}.csv", f"of\n{split}\n")
    feedline("convert", "pictures", "a", "--to", "tfds")
    assert {k: sorted(v) for k, v in loaded("a", "label").items()} == {"train": [0, 1], "test": [1]}
    feedline("convert", "tables", "b", "--to", "tfds")
    assert loaded("b", "of") == {"train": [b"train"], "test": [b"test"]}
