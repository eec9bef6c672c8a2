import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import feedline
from support.pipelines import plain

import feedline as fl
from feedline.io import gfile
from feedline.testing import assert_resumable

ROWS = [
    {"x": 0, "year": 2020, "city": b"a/b c", "code": b"007"},
    {"x": 1, "year": 2020, "city": None, "code": b"7"},
    {"x": 2, "year": 2021, "city": b"k=v", "code": b"7"},
]


def by_x(rows):
    return sorted(plain(rows), key=lambda row: row["x"])


@pytest.fixture
def table(tmp_path):
    rows = [{k: v.decode() if type(v) is bytes else v for k, v in row.items()} for row in ROWS]
    folder = tmp_path / "run=1" / "table[1]"
    pq.write_to_dataset(pa.Table.from_pylist(rows), folder, partition_cols=["year", "city", "code"])
    (folder / "_SUCCESS").touch()
    (folder / "README.md").touch()
    return folder


def test_the_folders_below_a_table_are_columns(table, tmp_path):
    rows = fl.ParquetDataset(table)
    assert by_x(rows) == by_x(rows.global_shuffle(0)) == ROWS
    assert rows.element_spec["year"] == fl.TensorSpec((), "int64")
    assert_resumable(lambda: fl.ParquetDataset(table).shuffle(2, seed=0))
    cities = fl.ParquetDataset(table, ["city"], {"city": ""})
    assert sorted(row["city"] for row in cities) == [b"", b"a/b c", b"k=v"]
    assert by_x(fl.ParquetDataset(tmp_path / "run=1" / "*" / "**" / "*.parquet")) == ROWS
    assert list(next(iter(fl.ParquetDataset(next(table.rglob("*.parquet")))))) == ["x"]
    feedline("convert", table.rename(tmp_path / "plain"), out := tmp_path / "out.jsonl")
    found = sorted(map(json.loads, out.read_text().splitlines()), key=lambda row: row["x"])
    assert [(row["year"], row.get("city")) for row in found] == [
        (2020, "a/b c"),
        (2020, None),
        (2021, "k=v"),
    ]


def test_a_remote_folder(table, tmp_path):
    url = f"memory://{tmp_path.name}/table"
    for path in table.rglob("*.parquet"):
        gfile.copy(path, f"{url}/{path.relative_to(table)}")
    assert by_x(fl.ParquetDataset(url)) == ROWS


def test_columns_and_fields_that_some_files_lack(tmp_path):
    files = [
        {"x": [0], "y": [None], "m": [{"a": 1}]},
        {"x": [1], "m": [None]},
        {"x": [2], "y": [5], "m": [{"a": 2, "b": [1.5]}]},
    ]
    for number, columns in enumerate(files):
        pq.write_table(pa.table(columns), tmp_path / f"{number}.parquet")
    assert plain(fl.ParquetDataset(tmp_path)) == [
        {"x": 0, "y": None, "m": {"a": 1, "b": None}},
        {"x": 1, "y": None, "m": {"a": None, "b": None}},
        {"x": 2, "y": 5, "m": {"a": 2, "b": [1.5]}},
    ]
    (batch,) = fl.ParquetDataset(tmp_path, ["y"], {"y": -1}).batch(3)
    assert (batch["y"].tolist(), batch["y"].dtype) == ([-1, -1, 5], "int64")


def test_a_named_column_is_found_among_any_number_of_files(tmp_path):
    for number in range(40):
        columns = {"x": [number]} | ({"y": [7]} if number == 1 else {})
        pq.write_table(pa.table(columns), tmp_path / f"{number:02}.parquet")
    rows = fl.ParquetDataset(tmp_path, defaults={"y": 0})
    assert [row["y"] for row in rows] == [0, 7] + [0] * 38


def test_a_null_at_any_depth_is_none(tmp_path):
    columns = {
        "n": [1, None, 3],
        "list": [[1, None], None, []],
        "deep": [[[1], None], [[None]], None],
        "image": [{"bytes": b"a", "path": None}] * 3,
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    rows = fl.ParquetDataset(tmp_path / "a.parquet")
    assert {name: [row[name] for row in plain(rows)] for name in columns} == columns
    assert_resumable(lambda: rows.shuffle(2, seed=0))
    (batch,) = fl.ParquetDataset(tmp_path / "a.parquet", ["n", "image"]).batch(3)
    assert (batch["n"].tolist(), batch["image"]["bytes"].tolist()) == ([1, None, 3], [b"a"] * 3)


def test_a_folder_is_its_parquet_files_by_any_name_without_hidden_ones_or_copies(tmp_path):
    def write(name, number):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"x": [number]}), tmp_path / name)

    names = ["part-0.parquet", "stream-1-2024", "0_0.snappy", "_tmp/part-0.parquet", "_old.parquet"]
    for number, name in enumerate(names):
        write(name, number)
    assert sorted(row["x"] for row in fl.ParquetDataset(tmp_path)) == [0, 1, 2]
    write("part-0.parquet.bak", 0)
    with pytest.raises(ValueError, match=r"part-0\.parquet\.bak may be a copy"):
        fl.ParquetDataset(tmp_path)


def test_a_state_is_tied_to_the_values_that_folders_name(table):
    state = iter(fl.ParquetDataset(table)).state_dict()
    (table / "year=2021").rename(table / "year=2022")
    with pytest.raises(fl.CheckpointError, match="folders="):
        iter(fl.ParquetDataset(table)).load_state_dict(state)
