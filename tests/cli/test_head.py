import base64

import numpy as np
import pytest
from support.command import (
    examples_file,
    failure,
    feedline,
    numbered_file,
    printed_ids,
    printed_records,
    tfds_folder,
)
from support.records import flipped, written

import feedline as fl


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    numbered_file(folder / "a-0", range(3000))
    numbered_file(folder / "a-1", [])
    numbered_file(folder / "a-2", range(3000, 6000), "GZIP")
    numbered_file(folder / "a-3", range(6000, 9000))
    return folder


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], range(10)),
        (["-n", 0], []),
        (["--at", 7], [7]),
        (["--at", 2500, "-n", 2], [2500, 2501]),
        (["--at", "2998:3002"], range(2998, 3002)),
        (["--at", "5999:6001"], [5999, 6000]),
        (["--at", ":3"], range(3)),
        (["--at", "8998:"], [8998, 8999]),
        (["--at", "-1"], [8999]),
        (["--at", "-3:-1"], [8997, 8998]),
        (["--at", "9:3"], []),
        (["--at", ":"], range(9000)),
    ],
)
def test_positions_run_across_files(shards, options, expected):
    assert printed_ids(shards, *options) == list(expected)


def test_positions_that_are_not_there(shards):
    for position in (9000, -9001):
        assert "there are 9,000 records" in failure("head", shards, "--at", position)
    assert "100:110" in failure("head", shards, "--at", "1-5")


def test_a_split_is_read_through_its_metadata(tmp_path):
    folder = tfds_folder(tmp_path)
    assert printed_ids(folder, "--split", "train", "--at", "25:") == list(range(25, 30))
    assert printed_ids(folder, "--split", "test", "--at", -1) == [104]


def test_nothing_is_lost(tmp_path):
    floats = np.random.default_rng(0).integers(2**32, size=2000, dtype=np.uint32).view(np.float32)
    floats = np.append(floats[np.isfinite(floats)], np.float32([-0.0, 1e-45, 3.4028235e38]))
    text = "é\n\x1b\x7f\x9b\u202e\u2028\U000e0041"
    row = {
        "floats": floats,
        "odd": [float("nan"), float("inf"), -float("inf")],
        "integers": [-(2**63), 2**63 - 1],
        "strings": [text, b"\xff\x00"],
        "kindless": None,
    }
    path = examples_file(tmp_path / "a", [row])
    (record,) = printed_records(path)
    assert np.float32(record.pop("floats")).tobytes() == floats.tobytes()
    assert record == {
        "odd": [{"float": "nan"}, {"float": "inf"}, {"float": "-inf"}],
        "integers": row["integers"],
        "strings": [text, {"base64": "/wA="}],
        "kindless": None,
    }
    (raw,) = printed_records(path, "--raw")
    assert base64.b64decode(raw["record"]["base64"]) == fl.io.serialize_example(row)


def test_each_type_of_record_has_its_form(tmp_path):
    sequence = fl.io.serialize_sequence_example({"id": 1}, {"steps": [[1], [2, 3]]})
    assert printed_records(written(tmp_path / "a", [sequence, b"some text"])) == [
        {"context": {"id": [1]}, "feature_lists": {"steps": [[1], [2, 3]]}},
        {"record": "some text"},
    ]


def test_keys_and_abbreviation(tmp_path):
    path = examples_file(tmp_path / "a", [{"a": list(range(100)), "b": b"\xff" * 999, "c": 1}])
    assert printed_records(path, "-k", "c") == [{"c": [1]}]
    assert "'d'" in failure("head", path, "-k", "d")
    assert printed_records(path, "--short") == [
        {"a": [*range(8), "<92 more>"], "b": ["<999 bytes>"], "c": [1]}
    ]
    assert "--full" in feedline("head", path, "--short").stderr


def test_records_before_damage_are_printed(tmp_path):
    path = tmp_path / "a"
    numbered_file(path, range(5))
    path.write_bytes(flipped(path.read_bytes(), path.stat().st_size - 6))
    assert printed_ids(path, "-n", 4) == [0, 1, 2, 3]
    result = feedline("head", path, status=1)
    assert len(result.stdout.splitlines()) == 4
    assert "record 4" in result.stderr
