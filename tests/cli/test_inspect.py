import struct
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import examples_file, facts, failure, feedline, numbered_file, tfds_folder
from support.images import photo, saved
from support.records import written

import feedline as fl
from feedline.cli import sampling
from feedline.cli.statistics import MOST_DISTINCT, Numbers


def pasted(*arguments):
    names = {}
    exec(feedline("inspect", "--spec", *arguments).stdout, names)
    return names


def test_it_describes_the_keys_of_json_objects(tmp_path):
    lines = [
        '{"score": 1, "tags": ["a", "b"], "by": {"id": 7}, "ok": true, "none": null}',
        '{"score": 0.5, "tags": [], "by": null, "turns": [{"n": [1, 2]}, {"n": [3]}]}',
        '{"score": 3, "tags": ["\\ud800", 1], "big": 1%s, "\\ud800": {}}' % ("0" * 400),
        "[1]",
    ]
    (path := tmp_path / "a.jsonl").write_text("\n".join(lines))
    found = facts("inspect", path)
    assert (found["record_types"], found["spec"]) == ({"json_object": 3, "other": 1}, None)
    features = found["features"]
    assert (features["score"]["kinds"], features["score"]["range"]) == (
        ["float", "int64"],
        [0.5, 3],
    )
    assert (features["tags"]["kinds"], features["tags"]["length"]) == (["bytes", "int64"], [0, 2])
    assert (features["by/id"]["samples"], features["turns/n"]["samples"]) == (["7"], ["[1, 2, 3]"])
    assert (features["ok"]["kinds"], features["none"]["missing_share"]) == (["bool"], 1)
    assert "3 JSON objects, 1 other" in feedline("inspect", path).stdout
    assert "nothing for a spec" in failure("inspect", "--spec", path)
    feedline("view", path, "-o", tmp_path / "page.html")


def test_it_describes_the_files_of_webdataset_samples(tmp_path):
    with tarfile.open(path := tmp_path / "a.tar", "w") as tar:
        for name, data in {"0.png": saved(photo(), "PNG"), "0.cls": b"3", "1.cls": b"4"}.items():
            (tmp_path / name).write_bytes(data)
            tar.add(tmp_path / name, name)
    key, label, picture = facts("inspect", path)["features"].values()
    assert (key["samples"], label["content"]) == (['"0"', '"1"'], "text")
    assert (picture["content"], picture["missing_share"]) == ("png", 0.5)
    feedline("view", path, "-o", page := tmp_path / "page.html")
    assert "Gallery" in page.read_text()


def test_it_describes_each_feature(tmp_path):
    rows = [
        {"fare": 1.5, "tags": ["a"], "photo": saved(photo(), "PNG")},
        {"fare": float("nan"), "tags": ["b", "c", "d"]},
        {"fare": -2.0, "tags": ["a"], "photo": None},
        {"fare": 7.0, "tags": ["a"]},
    ]
    path = examples_file(tmp_path / "a", rows, "GZIP")
    found = facts("inspect", path)
    assert (found["formats"], found["compressions"]) == (["tfrecord"], ["GZIP"])
    assert (found["records"], found["sampled"]) == (4, False)
    fare, picture, tags = found["features"].values()
    assert (fare["kinds"], fare["range"], fare["not_finite"]) == (["float"], [-2, 7], 1)
    assert (picture["content"], picture["missing_share"]) == ("png", 0.75)
    assert (tags["length"], tags["samples"]) == ([1, 3], ['"a"', '["b", "c", "d"]'])
    text = feedline("inspect", path).stdout
    assert all(part in text for part in ("TFRecord, GZIP", "1 to 3", "75.0%", "<png 75x61"))
    assert "Every record was read" in text


@settings(max_examples=30)
@given(
    st.sets(st.text(min_size=1) | st.sampled_from(['"', "'", "\\", "a\nb", "\"'\\"]), min_size=1)
)
def test_the_spec_can_be_pasted_whatever_the_keys(tmp_path_factory, keys):
    path = examples_file(tmp_path_factory.mktemp("keys") / "a", [dict.fromkeys(keys, 1)])
    assert set(pasted(path)["spec"]) == keys


VALUES = st.sampled_from([None, [1], [1, 2], np.zeros(0, np.int64), [1.5], ["a"]])
KEYS = st.sampled_from(["a", "b"])
STEPS = st.lists(st.sampled_from([None, [1], [2], [1, 2], np.zeros(0, np.int64)]), max_size=2)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, STEPS)), max_size=3))
def test_a_spec_that_is_promised_parses(tmp_path_factory, contents):
    records = [fl.io.serialize_sequence_example(*each) for each in contents]
    found = facts("inspect", written(tmp_path_factory.mktemp("any") / "a", records))
    if found["spec_parses_every_record"]:
        names = {}
        exec(found["spec"], names)
        if "spec" in names:
            assert fl.io.parse_example(records, names["spec"]).keys() == names["spec"].keys()
        else:
            specs = names["context_spec"], names["sequence_spec"]
            assert fl.io.parse_sequence_example(records, *specs)[1].keys() == specs[1].keys()


def test_a_key_of_two_kinds_is_left_out_of_the_spec(tmp_path):
    key = "x\nraise SystemExit"
    path = examples_file(tmp_path / "a", [{key: 1, "y": 1}, {key: "one", "y": 2}])
    assert list(pasted(path)["spec"]) == ["y"]
    assert "stored as bytes and as int64" in feedline("inspect", path).stdout


def test_sequence_examples_get_two_specs(tmp_path):
    records = [
        fl.io.serialize_sequence_example({"id": 1}, {"steps": [[1, 2], [3, 4]]}),
        fl.io.serialize_example({"id": 2}),
    ]
    names = pasted(written(tmp_path / "a", records))
    _, lists, _ = fl.io.parse_sequence_example(
        records, names["context_spec"], names["sequence_spec"]
    )
    assert lists["steps"].tolist() == [[[1, 2], [3, 4]], [[0, 0], [0, 0]]]


@pytest.mark.parametrize(
    ("record", "name"),
    [
        (b"\x09" + struct.pack("<d", 1.6e9) + b"\x1a\x0dbrain.Event:2", "TensorBoard events"),
        (b"\x08\x05\x22\x01x", "fields numbered 1, 4"),
        (b"one line of text", "text"),
        (saved(photo(), "JPEG"), "image files"),
        (b"\xff\xff\xff", "unknown bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_records_are_not_taken_for_examples(tmp_path, record, name):
    path = written(tmp_path / "a", [record] * 3)
    found = facts("inspect", path)
    assert (found["record_types"], found["spec"]) == ({"other": 3}, None)
    assert name in found["other_records"]
    assert name in failure("inspect", "--spec", path)


def test_a_spec_is_not_promised_for_a_file_with_other_records(tmp_path):
    found = facts("inspect", written(tmp_path / "a", [fl.io.serialize_example({"a": 1}), b"\xff"]))
    assert not found["spec_parses_every_record"]
    assert "for the Examples only" in found["spec"]


@pytest.mark.parametrize(("compression", "words"), [("", "at random"), ("GZIP", "from the start")])
def test_it_says_when_it_only_sampled(tmp_path, monkeypatch, compression, words):
    monkeypatch.setattr(sampling, "SAMPLE_RECORDS", 50)
    path = numbered_file(tmp_path / "a", range(500), compression)
    found = facts("inspect", path)
    assert (found["records"], found["records_read"], found["sampled"]) == (500, 50, True)
    assert not found["spec_parses_every_record"]
    assert (found["features"]["id"]["range"][1] > 400) == (not compression)
    text = feedline("inspect", path).stdout
    assert words in text
    assert "Others may not fit" in text
    assert facts("inspect", path, "--all")["spec_parses_every_record"]
    assert not facts("inspect", path, "--sample", 500)["sampled"]
    assert facts("inspect", path, "--sample", 499)["sampled"]


def test_a_source_too_large_to_count_is_estimated_from_files_far_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_COUNTED_BYTES", 0)
    for shard in range(40):
        numbered_file(tmp_path / f"part-{shard:02}", [shard] * 100)
    found = facts("inspect", tmp_path, "--sample", 200)
    assert (found["records"], found["records_counted_by"]) == (4000, "estimate")
    assert found["features"]["id"]["range"] == [0, 39]
    assert facts("inspect", tmp_path, "--all")["records_read"] == 4000


def test_large_records_are_sampled_by_size(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 100_000)
    path = examples_file(tmp_path / "a", [{"blob": bytes(10_000)}] * 100)
    assert facts("inspect", path)["records_read"] == 10


def test_a_partly_fetched_tfds_folder_is_described_as_such(tmp_path):
    folder = tfds_folder(tmp_path)
    assert facts("inspect", tmp_path)["splits"] == {"train": 30, "test": 5}
    assert facts("inspect", folder, "--split", "test")["records"] == 5
    next(folder.glob("*train*")).unlink()
    found = facts("inspect", folder)
    assert (found["missing_shards"], found["spec_parses_every_record"]) == (1, False)
    assert "shards found" in feedline("inspect", folder).stdout
    for shard in folder.glob("*-of-*"):
        shard.unlink()
    assert "none of its shards" in failure("inspect", folder)


def test_an_empty_file_has_no_records(tmp_path):
    assert facts("inspect", written(tmp_path / "a", []))["records"] == 0
    assert "no records" in feedline("inspect", tmp_path / "a").stdout


def test_statistics_stay_small_and_close():
    values = np.random.default_rng(0).lognormal(size=200_000).astype(np.float32)
    numbers = Numbers(values.dtype)
    for piece in np.split(values, 20):
        numbers.add(piece)
    assert len(numbers.values) <= MOST_DISTINCT
    assert (numbers.total, numbers.bounds) == (len(values), (values.min(), values.max()))
    assert numbers.mean == pytest.approx(values.mean(dtype=np.float64))
    for share in (0.01, 0.5, 0.99):
        assert numbers.quantile(share) == pytest.approx(np.quantile(values, share), rel=0.03)
