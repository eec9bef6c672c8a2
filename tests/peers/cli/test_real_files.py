"""Every command on every real file."""

import csv
from collections import Counter

import pytest
from support.command import facts, feedline, printed_records

import feedline as fl
from feedline.cli.sources import resolve

WITH_RECORDS = ("example", "sequence_example", "other_records", "tfds", "array_record")


def check(path, page):
    found = facts("inspect", path)
    assert facts("verify", path)["intact_records"] == found["records"] == found["records_read"]
    assert len(printed_records(path, "-n", 1)) == 1
    feedline("view", path, "-o", page)
    if found["spec"]:
        assert found["spec_parses_every_record"]
        names = {}
        exec(found["spec"], names)
        for file in resolve([str(path)]).files:
            for records in file.blocks():
                if "spec" in names:
                    assert set(fl.io.parse_example(records, names["spec"])) == set(
                        found["features"]
                    )
                else:
                    fl.io.parse_sequence_example(
                        records, names["context_spec"], names["sequence_spec"]
                    )
    return found


@pytest.fixture(autouse=True)
def containers():
    pytest.importorskip("array_record")
    pytest.importorskip("pyarrow")


def test_files_that_others_wrote(corpus, tmp_path):
    with open(corpus / "SOURCES.tsv", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = [row for row in rows if row["kind"].endswith(WITH_RECORDS)]
    assert len(rows) > 25
    types = {"sequence_example": "sequence_example", "other_records": "other"}
    for row in rows:
        found = check(corpus / row["path"], tmp_path / "report.html")
        assert found["records"] == int(row["records"]), row["name"]
        commonest = Counter(found["record_types"]).most_common(1)[0][0]
        assert commonest == types.get(row["kind"], "example"), row["name"]


def test_folders_that_tfds_wrote(corpus, tmp_path):
    folders = sorted((corpus / "made-by-tfds").iterdir())
    assert folders
    for folder in folders:
        found = check(folder, tmp_path / "report.html")
        assert found["records"] == sum(found["splits"].values())
