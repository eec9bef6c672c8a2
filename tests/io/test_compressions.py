import random

import pytest
from support.command import feedline
from support.counting_store import bytes_read, put
from support.packing import gzip_members, hadoop_snappy, zstd
from support.records import framed_quickly

import feedline as fl
from feedline import limits
from feedline.io.records import access_points

LINES = [b"line %d" % number for number in range(30_000)]
TEXT = b"\n".join(LINES)
PACKERS = {"ZSTD": zstd, "SNAPPY": hadoop_snappy}
each_packer = pytest.mark.parametrize("name", PACKERS)


def saved(tmp_path, data, name="data"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


@each_packer
@pytest.mark.parametrize("part_bytes", [7001, 1 << 20])
def test_lines_and_records(tmp_path, name, part_bytes):
    path = saved(tmp_path, PACKERS[name](TEXT, part_bytes))
    assert list(fl.TextLineDataset(path)) == list(fl.TextLineDataset(path, name.lower())) == LINES
    path = saved(tmp_path, PACKERS[name](framed_quickly(LINES), part_bytes))
    assert list(fl.TFRecordDataset(path)) == LINES
    assert "No damage: 30,000 records" in feedline("verify", tmp_path).output
    assert list(fl.TFRecordDataset(saved(tmp_path, PACKERS[name](b"")))) == []


def test_a_skippable_frame_and_a_long_window(tmp_path, monkeypatch):
    skippable = b"\x50\x2a\x4d\x18\4\0\0\0size"
    assert list(fl.TextLineDataset(saved(tmp_path, skippable + zstd(TEXT)))) == LINES
    # The header of `zstd --long=31`, and one block that is stored as it is.
    path = saved(tmp_path, b"\x28\xb5\x2f\xfd\x00\xa8" + b"\x11\0\0a\n")
    assert list(fl.TextLineDataset(path)) == [b"a"]
    monkeypatch.setattr(limits, "max_inflated_bytes", 1 << 20)
    with pytest.raises(fl.DataLossError, match="max_inflated_bytes"):
        list(fl.TextLineDataset(path))


@each_packer
def test_damage_comes_after_the_whole_lines_before_it(tmp_path, name):
    packed = PACKERS[name](TEXT, 50_000)
    for data, cause in (packed[:-3], "cut short"), (packed + b"junk" * 9, "follow|damaged"):
        lines = []
        with pytest.raises(fl.DataLossError, match=f"data: record .*({cause})"):
            lines.extend(fl.TextLineDataset(saved(tmp_path, data)))
        assert len(lines) > 20_000
        assert lines == LINES[: len(lines)]
    with pytest.raises(fl.DataLossError, match=f"not {name}-compressed"):
        list(fl.TextLineDataset(saved(tmp_path, TEXT), name))
    with pytest.raises(ValueError, match="can only be read"):
        fl.io.TFRecordWriter(tmp_path / "out", name)


@pytest.mark.parametrize(
    ("pack", "part_bytes"),
    [
        (gzip_members, 1 << 40),
        (zstd, 1 << 40),
        (gzip_members, 1 << 19),
        (zstd, 1 << 19),
        (hadoop_snappy, 1 << 18),
    ],
)
def test_a_restore_inflates_once_and_from_an_access_point(pack, part_bytes):
    noise = random.Random(0)
    data = pack(framed_quickly([noise.randbytes(10_000) for _ in range(1200)]), part_bytes)
    url = put(data)
    records = iter(fl.TFRecordDataset(url).shuffle(16, seed=0))
    for _ in range(1100):
        next(records)
    state, rest = records.state_dict(), list(records)
    access_points._of.cache_clear()  # As in another process.
    bytes_read()
    restored = iter(fl.TFRecordDataset(url).shuffle(16, seed=0))
    restored.load_state_dict(state)
    assert list(restored) == rest
    assert bytes_read() < len(data) * (1.05 if part_bytes > len(data) else 0.5)
