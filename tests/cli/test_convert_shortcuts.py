"""`convert` judges one cell or row for many, and must find what judging each of them finds."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
from support.conversion import saved

pytest.importorskip("pyarrow")

from feedline.cli.convert import csv_columns, json_input, text_files
from feedline.cli.convert.csv_input import read_csv
from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.ending import CommandError

CELLS = [
    ["1", "20", "-3", "0", "-0", "007", "+4", " 5", "", '""', "NA", "-999", "-123", "\u22126"],
    [f"{sign}922337203685477580{last}" for sign in ("", "-", "+", " ") for last in "6789"],
    ["9,223,372,036,854,775,807", "9,223,372,036,854,775,808", "1,000", "1.000", "1 000,5"],
    ["9007199254740992", "9007199254740993", "2.5", "0.5", "00.5", ".5", "5.", "nan", "-inf"],
    ["0.30000000000000004", "0.30000000000000005", "0.10000000000000001", "0,30000000000000005"],
    ["1e300", "1e999", "1e-999", "5e-324", "4e-324", "1E5", "0e999", "0x10", "true", "False", "x1"],
]
VALUES = [
    ["1", "-0", "2.5", "null", "1e2", "1E400", "NaN", "0.30000000000000004", "0.30000000000000005"],
    ["9007199254740991", "9007199254740993", "-9223372036854775808", "9223372036854775808", "0.5"],
    ['"x"', '"2024-02-29"', r'"\ud83d\ude00\"\\"', r'"\udc00"', r'"\u0000"', '"\t"', '"1"', "true"],
    ["[]", "[null]", "[1]", "[1, 2.5]", "[[1], null]", "[[]]", '[{"b": 1}, null]', "[1,]", "null"],
    ["{}", '{"b": 1}', '{"b": null, "c": [1]}', '{"b": 1, "b": 1}', '{"b" 1}', "null"],
    ['{"float": "nan"}', '{"base64": "/w=="}', r'{"\u0066loat": "inf"}', '"x"', "1.5", "01", "-"],
]


def drawn(rng, families):
    few = rng.sample(rng.choice(families), 2) + rng.sample(rng.choice(families), rng.randrange(2))
    return rng.choices(few, k=12)


def outcome(read, path, options):
    report = Report()
    try:
        tables = read([str(path)], options, report)
        batches = [batch.to_pylist() for batch in tables.batches(str(path))]
    except CommandError as error:
        # Of several bad lines of JSON, either pass may meet one first.
        return str(error) if read is read_csv else "refused"
    return tables.schema, repr(batches), report.notes


def each_cell(text, bounds):
    filled = np.flatnonzero(np.diff(bounds))
    return {b"?%d" % place: place for place in filled}, filled.tobytes()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 100)


def test_cells_of_csv(tmp_path, monkeypatch):
    for rng in map(random.Random, range(120)):
        text = "".join(f"{cell};x\n" for cell in ["a", *drawn(rng, CELLS)])
        choices = [{}, {}, {"number": ("a",)}, {"decimal": "."}, {"missing": ("-999", "1")}]
        options = ReadOptions(delimiter=";", header=True, **rng.choice(choices))
        case = read_csv, saved(tmp_path, "t.csv", text), options
        found = outcome(*case)
        with monkeypatch.context() as patch:
            patch.setattr(csv_columns, "native", SimpleNamespace(cell_shapes=each_cell))
            patch.setattr(csv_columns, "_MOST_SHAPES", 0)
            assert found == outcome(*case), text


def test_rows_of_json(tmp_path, monkeypatch):
    each_row = SimpleNamespace(telling_rows=lambda rows: range(len(rows)))
    for rng in map(random.Random, range(200)):
        text = "".join(f'{{"a": {value}}}\n' for value in drawn(rng, VALUES))
        case = json_input.read_json_lines, saved(tmp_path, "t.jsonl", text), ReadOptions()
        found = outcome(*case)
        with monkeypatch.context() as patch:
            patch.setattr(json_input, "native", each_row)
            patch.setattr(json_input, "_read_by_pyarrow", lambda texts, schema: None)
            assert found == outcome(*case), text
