"""The fixtures were written by Spark 4.3.0, and by `seq 0 999 | zstd --long=31 -19`."""

import json
from pathlib import Path

import pytest
from support.command import feedline
from support.pipelines import plain

import feedline as fl

FIXTURES = Path(__file__).parent / "fixtures"
SPARK = FIXTURES / "spark"


def test_a_long_zstandard_window():
    assert list(map(int, fl.TextLineDataset(FIXTURES / "long-window.txt.zst"))) == [*range(1000)]


def test_sparks_snappy_text_with_a_line_of_several_chunks():
    lines = [b"y" * 600_000 if n == 500 else b"%d" % (n % 10) + b"x" * 300 for n in range(1000)]
    assert list(fl.TextLineDataset([SPARK / "empty" / "*", SPARK / "text" / "*"])) == lines


def test_sparks_json():
    rows = plain(fl.JsonLinesDataset(SPARK / "json" / "*"))
    assert [row["id"] for row in rows] == [0, 1, 2, 3]
    assert rows[2] == {
        "id": 2,
        "year": 2020,
        "city": b"a/b 0",
        "s": {"xs": [2, None], "m": {"k": 2}},
    }


def test_sparks_partitioned_table_that_gained_a_column():
    rows = sorted(plain(fl.ParquetDataset(SPARK / "table")), key=lambda row: row["id"])
    assert [(row["year"], row["city"], row["added"], row["s"]["xs"]) for row in rows] == [
        (2020, b"a/b 0", None, [0, None]),
        (2021, b"a/b 1", None, None),
        (2020, b"a/b 0", None, [2, None]),
        (2021, None, None, [3, None]),
        (2020, b"a/b 0", 1.5, [0, None]),
    ]
    assert rows[2]["s"]["m"] == {"key": [b"k"], "value": [2]}


@pytest.mark.parametrize(("name", "count"), [("json", 4), ("table", 5)])
def test_sparks_folders_convert(tmp_path, name, count):
    feedline("convert", SPARK / name, out := tmp_path / "out.jsonl")
    rows = map(json.loads, out.read_text().splitlines())
    assert sorted((row["id"], row["year"]) for row in rows) == [
        (n, 2020 + n % 2) for n in range(count)
    ]
