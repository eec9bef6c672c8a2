import numpy as np
import pytest
from support.pipelines import plain

import feedline as fl
from feedline.experimental import make_csv_dataset
from feedline.testing import assert_resumable

TEXT = 'zip,fare,count,big,note\n01234,5.5,1,3000000000,"é, and"\n10115,,2,1,\n'
BATCH = {
    "zip": [b"01234", b"10115"],
    "fare": [5.5, 0],
    "count": [1, 2],
    "big": [3_000_000_000, 1],
    "note": ["é, and".encode(), b""],
}


def saved(tmp_path, text, encoding="utf-8", name="a.csv"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


def once(path, **options):
    return make_csv_dataset(path, 4, num_epochs=1, shuffle=False, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_names_and_types(tmp_path, encoding):
    path = saved(tmp_path, TEXT.replace("\n", "\r\n") + ",,,,\r\n", encoding)
    batches = once(path, encoding=encoding.removesuffix("-sig"))
    assert plain(batches) == [BATCH]
    dtypes = [batches.element_spec[name].dtype for name in BATCH]
    assert dtypes == [bytes, np.float32, np.int32, np.int64, bytes]


def test_later_files_are_matched_by_name_and_a_label_is_set_apart(tmp_path):
    saved(tmp_path, TEXT), saved(tmp_path, "note,big,Count,fare,zip\nx,1,7,2,9\n", name="b.csv")
    batches = once(tmp_path / "*", select_columns=["count", 1], label_name="count")
    assert plain(batches) == [({"fare": [5.5, 0, 2]}, [1, 2, 7])]
    assert_resumable(lambda: make_csv_dataset(tmp_path / "*", 2, shuffle_seed=0), max_elements=6)


def test_a_later_row_of_another_type_names_its_line(tmp_path):
    path = saved(tmp_path, "a,b\n1,1\n1.5,1\n")
    with pytest.raises(fl.ParseError, match="not a valid int32") as caught:
        list(once(path, num_rows_for_inference=1))
    assert "line 3" in caught.value.__notes__[0]
    assert plain(once(path, num_rows_for_inference=1, ignore_errors=True)) == [{"a": [1], "b": [1]}]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;b\n1;2\n", {}, "field_delim"),
        ("a,a\n1,2\n", {}, "several columns named 'a'"),
        ("a,b\n", {"label_name": "c"}, "label_name"),
        ("a,b\n", {"select_columns": ["c"]}, "no single column 'c'"),
        ("a,b\n", {"header": False}, "column_names"),
        ("a,b\n", {"encoding": "rot13"}, "text encoding"),
        ("", {}, "no header"),
        ("sep=,\na,b,c\n1,2,3\n", {}, "first line is a title"),
        ("a,b\nkg,m\n1,2\n3,4\n", {}, "'kg' in its first or last row"),
        ("a,b\n1,2\n3,4\nTotal,6\n", {}, "'Total' in its first or last row"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, options, message):
    with pytest.raises(ValueError, match=message):
        once(saved(tmp_path, text), **options)


def test_lines_in_another_encoding_stop_at_a_bad_byte(tmp_path):
    (tmp_path / "a").write_bytes(b"\xe9\n\x81\n")
    lines = iter(fl.TextLineDataset(tmp_path / "a", encoding="cp1252"))
    assert next(lines) == "é".encode()
    with pytest.raises(fl.DataLossError, match=r"record 1 .*not cp1252"):
        next(lines)
