import csv
import gzip
import io
import re

import numpy as np
import pytest
from support.command import facts, failure, feedline
from support.conversion import saved, there_and_back

import feedline as fl

pq = pytest.importorskip("pyarrow.parquet")

CLEAN = "id,city,price\n1,Köln,2.5\n2,,10.25\n"
ROWS = [{"id": 1, "city": "Köln", "price": 2.5}, {"id": 2, "city": None, "price": 10.25}]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
TABLES = ["csv-adult/adult_test.csv", "csv-taxi/data.csv", "csv-penguins/penguins_processed.csv"]


def column(tmp_path, cells, *options, delimiter=","):
    content = "".join(f"{cell}{delimiter}x\n" for cell in ["a", *cells])
    rows, notes = there_and_back(saved(tmp_path, "t.csv", content), *options)
    return [row["a"] for row in rows], notes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CLEAN),
        ("T.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("t.csv", CLEAN.replace("\n", "\r").rstrip()),
        ("t.tsv", CLEAN.replace(",", "\t")),
        ("t.txt", CLEAN.replace(",", "|")),
        ("t.csv", GERMAN),
        ("t.csv", "sep=;\r\n" + GERMAN),
        ("t.csv", "Prices, May 2024\n\n" + CLEAN),
        ("t.csv", "Prices;;\n;;\n" + GERMAN),
        ("t.csv", "Prices\n" + CLEAN),
        ("t.csv", "\n" + CLEAN.replace("\n", "\n\n,,\n")),
        ("t.csv", CLEAN.replace("\n", ",,\n")),
        ("t.csv", '"id","city","price"\n"1","Köln","2.5"\n"2","","10.25"\n'),
        ("t.csv", "id, city ,price\n 1 ,Köln, 2.5\n2,,10.25 \n"),
        ("t.csv", CLEAN.replace(",", ", ")),
        ("t.csv", '"id", "city", "price"\n1, "Köln", 2.5\n2, , 10.25\n'),
        ("t.csv", CLEAN.replace("\n2,", "\nid,city,price\n2,")),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert there_and_back(saved(tmp_path, name, content))[0] == ROWS


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "line 2: the text is not utf-8", ["--encoding", "cp1252"]),
        (CLEAN.encode("utf-16"), "line 1: the text is not utf-8", ["--encoding", "utf-16"]),
        ("Made,today\n" + CLEAN, "pass --skip-rows 1", ["--skip-rows", "1"]),
        ("Key,,Sale\n" + CLEAN, "line 2: 'id,city,price' has words", ["--skip-rows", "1"]),
        (CLEAN.replace("\n", "\nno.,,EUR\n", 1), "line 2: 'no.,,EUR' has", ["--skip-line", "2"]),
        (CLEAN + ",Total,12.75\n\n", "line 4: the last row starts", ["--skip-line", "4"]),
        (CLEAN + "Source: a survey\n", "line 4: 'Source: a survey' has", ["--skip-line", "4"]),
        (CLEAN.replace("2.5", '"2,5"').replace("10.25", '"10,25"'), "'2,5'", ["--decimal", ","]),
    ],
)
def test_what_is_ambiguous_names_its_fix(tmp_path, content, message, options):
    path = saved(tmp_path, "t.csv", content)
    line = failure("convert", path, tmp_path / "t.tfrecord")
    assert message in line
    assert options[0] in line
    assert there_and_back(path, *options)[0] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "3,x\n", "line 4: '3,x' has 2 cells, but the table has 3"),
        (CLEAN + '3,"x\ny",1\n4,x,1,9\n', "line 6: '4,x,1,9' has 4 cells"),
        (CLEAN + '3,"x,1\n4,y,2\n', "line 4: a cell starts with a quote"),
        (CLEAN + '3,"x" y,1\n', "--no-quotes"),
        ('a, b\n1, "x\n2, y"\n3, z\n', "line 2: a cell starts with a quote"),
        ("1,2\n3,4\n", "--no-header"),
        ("a;b\n1.234;x\n", "line 2 holds '1.234'"),
        ("a;b\n1,234;x\n", "--decimal"),
        ("a,b;c\nd,e;f\n", "--delimiter"),
        ("price\n1,5\n2,5\n", "--delimiter"),
        ("", "holds no rows"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
        ("a,b\n", "holds no rows"),
        (b"PK\x03\x04 a workbook", "save the workbook as CSV"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("a,a.float64\n0.1,x\n", "under the key 'a.float64'"),
    ],
)
def test_bad_files_leave_nothing(tmp_path, content, message):
    path = saved(tmp_path, "t.csv", content)
    assert message in failure("convert", path, tmp_path / "t.tfrecord")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("cells", "values", "remark"),
    [
        (["1", "007"], ["1", "007"], "line 3 holds '007'"),
        (["+4930123"], ["+4930123"], "stays text"),
        (["-9223372036854775808", "9007199254740993"], [-(2**63), 2**53 + 1], ""),
        (["1", "9223372036854775808"], ["1", "9223372036854775808"], "int64 cannot keep"),
        (["0.5", "9007199254740993"], ["0.5", "9007199254740993"], "float64 cannot keep"),
        (["12345678901234567.89"], ["12345678901234567.89"], "float64 cannot keep"),
        (["1e400", "1e-400"], ["1e400", "1e-400"], "float64 cannot keep"),
        (["0.1", "1.000000000000000056e-01", "1e300", "2"], [0.1, 0.1, 1e300, 2.0], "float64"),
        ([".5", "5.", "+1.5", "-0", "1E3"], [0.5, 5.0, 1.5, -0.0, 1000.0], "float64"),
        (["1", "NaN", "-inf"], [1.0, {"float": "nan"}, {"float": "-inf"}], "float64"),
        (["1", "", '""', "NA"], [1, None, None, None], "line 5 holds 'NA'"),
        (["ZA", "", '""', "NA", " "], ["ZA", None, "", "NA", " "], ""),
        (["TRUE", "false", ""], [True, False, None], "0 and 1"),
        (["2024-02-29", "01/02/2024"], ["2024-02-29", "01/02/2024"], ""),
        (['"1,234.5"', "7"], [1234.5, 7.0], "thousands separators"),
        (["\u22120.5"], [-0.5], "float64"),
        (["192.168.100.200"], ["192.168.100.200"], "stays text"),
        (['"a\r\n""b"""', '5" nail', "=1+1"], ['a\r\n"b"', '5" nail', "=1+1"], ""),
        (["", ""], [None, None], ""),
    ],
)
def test_no_value_changes_silently(tmp_path, cells, values, remark):
    found, notes = column(tmp_path, cells)
    assert repr(found) == repr(values)
    assert remark in notes if remark else not notes


def test_options_settle_a_column(tmp_path):
    assert column(tmp_path, ["007", "?"], "--number", "a", "--missing", "?")[0] == [7, None]
    assert column(tmp_path, ["1", "NA"], "--text", "a")[0] == ["1", "NA"]
    assert column(tmp_path, ["1.234"], "--decimal", ",", delimiter=";")[0] == [1234]
    assert column(tmp_path, ["1.234", "1.234,5"], delimiter=";")[0] == [1234.0, 1234.5]
    assert column(tmp_path, ['"a" b'], "--no-quotes")[0] == ['"a" b']
    assert column(tmp_path, ["0.123456789012"], "--float32")[0] == [0.12345679]
    path, out = saved(tmp_path, "u.csv", "a,b\n1e39,x\n"), tmp_path / "u.tfrecord"
    assert "beyond the range of float32" in failure("convert", path, out, "--float32")
    assert "line 2 holds 'x'" in failure("convert", path, out, "--number", "b")
    assert "no column 'c'" in failure("convert", path, out, "--text", "c")


@pytest.mark.parametrize(("last", "first"), [("0.5", 100000.0), ("A1", "100000")])
def test_a_type_that_changes_late(tmp_path, last, first):
    content = "a,b\n" + f"100000,{'x' * 200}\n" * 15_000 + f"{last},y\n"
    rows, notes = there_and_back(saved(tmp_path, "t.csv", content))
    assert (len(rows), repr(rows[0]["a"]), str(rows[-1]["a"])) == (15_001, repr(first), last)
    assert ("line 15002 holds 'A1'" in notes) == (last == "A1")


def test_a_quote_in_a_skipped_title_cannot_swallow_rows(tmp_path):
    path = saved(tmp_path, "t.csv", '"Title\na,b\nx,"y"\nc,d\ne,f\n')
    assert "line 1: a cell starts" in failure("convert", path, tmp_path / "t@1", "--skip-rows", 1)


def test_what_only_looks_like_decoration_can_be_kept(tmp_path):
    def last_row(content, *options):
        return there_and_back(saved(tmp_path, "t.csv", content), *options)[0][-1]

    assert last_row("a,b\nmen,1\ntotal,3\n", "--text", "a") == {"a": "total", "b": 3}
    assert last_row("a,b\n?,?\n1,2\n", "--header") == {"a": "1", "b": "2"}
    assert last_row("a,b\n?,NA\n1,2\n", "--missing", "?") == {"a": 1, "b": 2}
    assert last_row("a, b\n1, x\n", "--delimiter", ",") == {"a": 1, "b": " x"}
    assert last_row("a,b\n1, x\n2, y\n") == {"a": 2, "b": " y"}
    assert last_row('a, b, c\n5" nail, "x, y",  z\n') == {"a": '5" nail', "b": "x, y", "c": " z"}


def test_names_that_repeat_or_are_empty(tmp_path):
    rows, notes = there_and_back(saved(tmp_path, "t.csv", ",a,a,a_3\n1,2,3,4\n"))
    assert rows == [{"column_1": 1, "a": 2, "a_3_": 3, "a_3": 4}]
    assert "repeats the name 'a'" in notes
    assert "'column_1'" in notes
    rows, _ = there_and_back(saved(tmp_path, "t.csv", "1,2\n"), "--no-header")
    assert rows == [{"column_1": 1, "column_2": 2}]


def test_one_column_settles_the_marks_of_the_others(tmp_path):
    rows, _ = there_and_back(saved(tmp_path, "t.csv", "a;b;c;d\n0,5;1.234;1,234;1\xa0234\n"))
    assert rows == [{"a": 0.5, "b": 1234, "c": 1.234, "d": 1234}]


def test_several_files_share_their_types(tmp_path):
    saved(tmp_path, "in/1.csv", "a,b\n1,x\n")
    saved(tmp_path, "in/2.csv", "b;a\ny;02\n")
    saved(tmp_path, "in/0.csv", "")
    assert there_and_back(tmp_path / "in")[0] == [{"a": "1", "b": "x"}, {"a": "02", "b": "y"}]
    saved(tmp_path, "in/3.csv", "a,c\n1,x\n")
    assert "differ in columns 'b', 'c'" in failure("convert", tmp_path / "in", tmp_path / "x@1")


def test_a_float_parses_as_float32_and_exactly(tmp_path):
    result = feedline("convert", saved(tmp_path, "t.csv", "a,b\n0.1,\n"), tmp_path / "t.tfrecord")
    assert "1 missing" in result.stdout
    (record,) = fl.TFRecordDataset(tmp_path / "t.tfrecord")
    found = fl.io.decode_example(record)
    assert (found["a"][0], found["b"]) == (np.float32(0.1), None)
    assert fl.io.decode_raw(found["a.float64"][0], np.float64)[0] == 0.1


@pytest.mark.parametrize("name", TABLES)
def test_real_tables_come_back_equal_however_they_were_saved(corpus, tmp_path, name):
    header, *rows = csv.reader(io.StringIO((corpus / name).read_text()))
    facts("convert", corpus / name, tmp_path / "clean@3.gz")
    facts("convert", tmp_path / "clean-*", tmp_path / "back.parquet")
    back = pq.read_table(tmp_path / "back.parquet")
    assert back.column_names == header
    for cells, values in zip(zip(*rows, strict=True), back.to_pydict().values(), strict=True):
        kind = next((type(value) for value in values if value is not None), str)
        assert values == [kind(cell) if cell else None for cell in cells]
        has_words = any(re.search("[A-Z]", cell) for cell in cells)
        assert (kind is str) == (has_words or not any(cells))

    text = io.StringIO()
    floats = [field.type == "double" for field in back.schema]
    rows = [[c.replace(".", ",") if floats[n] else c for n, c in enumerate(row)] for row in rows]
    csv.writer(text, delimiter=";").writerows([["Export"], [], header, *rows[:9], [], *rows[9:]])
    facts("convert", saved(tmp_path, "T.CSV", "\ufeff" + text.getvalue()), tmp_path / "saved@1")
    assert list(fl.TFRecordDataset(tmp_path / "saved@1")) == list(
        fl.TFRecordDataset(tmp_path / "clean@3.gz")
    )
