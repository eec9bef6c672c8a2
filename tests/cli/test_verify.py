import pytest
from support import images
from support.command import (
    examples_file,
    facts,
    failure,
    feedline,
    numbered_file,
    printed_ids,
    tfds_folder,
)
from support.records import flipped, framed, saved, written

import feedline as fl
from feedline.cli import intact
from feedline.cli.sources import resolve

RECORDS = [bytes([65 + number]) * 84 for number in range(10)]  # 100 bytes each, with their frames.


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def damaged(tmp_path):
    return saved(tmp_path / "bad.tfrecord", flipped(flipped(framed(RECORDS), 250), 502)[:-30])


def test_an_intact_file(tmp_path):
    path = written(tmp_path / "a", RECORDS, "ZLIB")
    assert feedline("verify", path).stdout == "No damage: 10 records in 1 file\n"
    assert facts("verify", path)["ok"]


@pytest.mark.parametrize("stretch", [37, 100, 250, 999])
def test_damage_is_found_wherever_the_stretches_meet(tmp_path, monkeypatch, stretch):
    def count(data):
        files = resolve([str(saved(tmp_path / "a.tfrecord", data))], None).files
        return intact.intact_counts(files, lambda size: None).get(files[0])

    monkeypatch.setattr(intact, "STRETCH_BYTES", stretch)
    data = framed(RECORDS)
    assert count(data) == 10
    for place in range(100, 1000, 49):
        assert count(flipped(data, place)) is None
        assert count(data[: place | 1]) is None
    assert count(data[:500] + bytes(stretch) + data[500:]) is None
    assert count(data + bytes(2 * stretch)) is None


def test_records_inside_a_record_are_not_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(intact, "STRETCH_BYTES", 250)
    path = written(tmp_path / "a", [framed(RECORDS), b"last"])
    assert facts("verify", path)["intact_records"] == 2


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("padding", [0, 120, 40_000])
def test_a_picture_that_was_stored_cut_is_damage(tmp_path, format, padding):
    whole = images.saved(images.photo(40, 40), format)
    pictures = [whole, whole + b"\0", whole[:-100]]
    path = examples_file(tmp_path / "a", [{"a": bytes(padding), "b": each} for each in pictures])
    (problem,) = facts("verify", path, status=1)["problems"]
    assert problem["record"] == 2
    assert "'b'" in problem["message"]


def test_all_damage_is_listed(damaged):
    found = facts("verify", damaged, status=1)
    assert [(each["record"], each["offset"]) for each in found["problems"]] == [
        (2, 200),
        (5, 500),
        (9, 900),
    ]
    result = feedline("verify", damaged, status=1)
    assert len(result.stdout.splitlines()) == 3
    assert result.stderr == "feedline: found 3 problems and 7 intact records in 1 file\n"


def test_salvage_copies_the_records_after_the_damage_too(tmp_path, damaged):
    before = contents(tmp_path)
    feedline("verify", damaged, "--salvage", tmp_path / "out", status=1)
    assert list(fl.TFRecordDataset(tmp_path / "out")) == [RECORDS[i] for i in (0, 1, 3, 4, 6, 7, 8)]
    assert before.items() < contents(tmp_path).items()


def test_salvage_writes_over_nothing(tmp_path, damaged):
    (tmp_path / "link").symlink_to(damaged)
    before = contents(tmp_path)
    for out in (damaged, tmp_path / "link", tmp_path):
        assert "exists already" in failure("verify", damaged, "--salvage", out)
    assert "No such file" in failure("verify", tmp_path / "absent", "--salvage", tmp_path / "new")
    assert "is inside" in failure("verify", tmp_path, "--salvage", tmp_path / "new")
    assert contents(tmp_path) == before


def test_several_files_keep_their_names_and_compression(tmp_path):
    first = numbered_file(tmp_path / "in/train/part", [1], "GZIP")
    second = numbered_file(tmp_path / "in/test/part", [2])
    feedline("verify", first, second, "--salvage", tmp_path / "out")
    assert facts("inspect", tmp_path / "out/train/part")["compressions"] == ["GZIP"]
    assert printed_ids(tmp_path / "out/test/part") == [2]


def test_a_plain_folder_shows_its_missing_and_ruined_shards(tmp_path):
    for name in ("a-00000-of-00003", "a-00002-of-00003", "b-1-of-2", "b-2-of-2", "c1.bin"):
        written(tmp_path / name, RECORDS)
    saved(tmp_path / "c2.bin", bytes(500))
    saved(tmp_path / "notes.txt", b"notes")
    found = facts("verify", tmp_path, status=1)
    assert [(each["kind"], each["path"]) for each in found["problems"]] == [
        ("missing", f"{tmp_path}/a-00001-of-00003"),
        ("damage", f"{tmp_path}/c2.bin"),
    ]
    assert found["skipped_files"] == [f"{tmp_path}/notes.txt"]


def test_a_tfds_folder_is_checked_against_its_metadata_and_salvaged(tmp_path):
    folder = tfds_folder(tmp_path)
    assert facts("verify", folder)["intact_records"] == 35
    first, second, *rest = sorted(folder.glob("*train*"))
    first.unlink()
    records = list(fl.TFRecordDataset(second))
    written(second, records[:-1])
    stray = written(folder / "numbers-dev.tfrecord-00000-of-00001", [])
    found = facts("verify", folder, "--salvage", tmp_path / "out", status=1)
    assert [each["kind"] for each in found["problems"]] == ["missing", "count"]
    assert found["skipped_files"] == [str(stray)]
    assert facts("verify", tmp_path / "out")["intact_records"] == found["intact_records"]
    loaded = sorted(int(each["id"]) for each in fl.load(tmp_path / "out", split="train"))
    assert loaded == printed_ids(second, *rest, "--at", ":")
    assert fl.info(tmp_path / "out").features["animal"].names == ["cat", "dog", "eel"]
