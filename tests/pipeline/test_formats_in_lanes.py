import json
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.packing import hadoop_snappy, zstd

import feedline as fl
from feedline.testing import assert_resumable

ROWS = [{"id": number} for number in range(12)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def saved(content):
    Path("rows").write_bytes(content)
    return Path("rows").absolute()


def tar():
    with tarfile.open("rows.tar", "w") as archive:
        for number in range(12):
            archive.add(saved(b"%d" % number), f"{number}.id")
    return fl.WebDataset("rows.tar")


def table():
    pq.write_to_dataset(pa.table({"x": range(12), "id": range(12)}), "table", ["id"])
    return fl.ParquetDataset("table")


SOURCES = {
    "lines": lambda: fl.JsonLinesDataset(saved(LINES.encode())),
    "array": lambda: fl.JsonLinesDataset(saved(json.dumps(ROWS).encode())),
    "utf-16": lambda: fl.JsonLinesDataset(saved(LINES.encode("utf-16")), encoding="utf-16"),
    "zstd": lambda: fl.JsonLinesDataset(saved(zstd(LINES.encode()))),
    "snappy": lambda: fl.JsonLinesDataset(saved(hadoop_snappy(LINES.encode()))),
    "tar": tar,
    "partitions": table,
    "csv": lambda: fl.experimental.make_csv_dataset(
        saved(b"id\n" + b"".join(b"%d\n" % n for n in range(12))), 2, num_epochs=1, shuffle_seed=0
    ).unbatch(),
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_each_row_goes_to_one_lane(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = make()
    assert sorted(int(row["id"]) for row in rows.lanes(3)) == list(range(12))
    assert_resumable(lambda: rows.lanes(3), positions=[0, 4, 11])
