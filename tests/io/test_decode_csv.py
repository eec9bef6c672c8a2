import csv
import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.io.tabular.csv_rows import split_rows
from feedline.testing import assert_equal


def test_one_record_gives_scalars_of_the_defaults_types():
    defaults = [0, [0.0], "", np.int64, np.float64(0), np.array([7], np.int32), [], bytes]
    found = fl.io.decode_csv("1, 2.5 ,x,-9007199254740993,0.1,,1e-3,y", defaults)
    numbers = [np.int64(-9007199254740993), np.float64(0.1), np.int32(7), np.float32(1e-3)]
    assert_equal(found, [np.int32(1), np.float32(2.5), b"x", *numbers, b"y"])


def test_an_array_gives_writable_columns_of_its_shape():
    numbers, texts = fl.io.decode_csv([["1,a", "2,b\0"], ["NA,NA", ","]], [-1, "?"], na_value="NA")
    assert_equal(numbers, np.array([[1, 2], [-1, -1]], np.int32))
    assert texts.tolist() == [[b"a", b"b\0"], [b"?", b"?"]]
    assert numbers.flags.writeable
    assert [each.shape for each in fl.io.decode_csv([], [0, ""])] == [(0,), (0,)]


def test_defaults_that_are_equal_keep_their_own_type_and_sign():
    found = [fl.io.decode_csv("", [default])[0] for default in (0, 0.0, -0.0, 2**40)]
    assert [f"{each.dtype} {each}" for each in found] == [
        *("int32 0", "float32 0.0", "float32 -0.0", "int64 1099511627776")
    ]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1,2", "Expected 3 fields, found 2"),
        ("x,y,z,w", "Expected 3 fields, found 4"),
        ("1;2;c", "If the delimiter is ';'"),
        ("1.5,2,c", "Column 0: '1.5' is not a valid int32"),
        ("2147483648,2,c", "beyond the range of int32"),
        ("1,1e39,c", "Column 1: '1e39' is beyond the range of float32"),
        ("1,,c", "Column 1 is missing"),
        ('1,2,"c', "Column 2: '\"c' opens a quote"),
        ('1,2,"c"d', "goes on after its closing quote"),
        ('1,2,5" nail', "use_quote_delim=False"),
        ("1,2,c\n", "line break outside quotes"),
    ],
)
def test_errors_name_the_record_the_column_and_the_cause(record, message):
    with pytest.raises(fl.ParseError, match=message) as caught:
        fl.io.decode_csv(["1,2,c", record], [0, np.float32, ""])
    assert caught.value.index == 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"record_defaults": []},
        {"record_defaults": [True]},
        {"record_defaults": [None]},
        {"record_defaults": [[1, 2]]},
        {"record_defaults": [np.uint8]},
        {"field_delim": "::"},
        {"field_delim": '"'},
        {"select_cols": [0, 1]},
        {"select_cols": [-1]},
        {"records": [1]},
    ],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises((TypeError, ValueError)) as caught:
        fl.io.decode_csv(**{"records": "1", "record_defaults": [0], **arguments})
    assert not isinstance(caught.value, fl.ParseError)


def test_a_whole_number_written_as_a_float_is_an_integer():
    texts = ["7", "1.0", " -2.00 ", '"3."', "9007199254740993.0", "1.200e+02", "-9.0", ""]
    numbers, same = fl.io.decode_csv(
        [f"{each},1.0" for each in texts], [np.int64(5), ""], na_value="-9.0"
    )
    assert numbers.tolist() == [7, 1, -2, 3, 2**53 + 1, 120, 5, 5]
    assert set(same) == {b"1.0"}
    for text in ["1.01", "1.23457E+11", "1.25e1", "1e3", "2147483648.0"]:
        with pytest.raises(fl.ParseError) as caught:
            fl.io.decode_csv(["1.0", text], [0])
        assert caught.value.index == 1


def test_types_are_inferred_without_data():
    lines = fl.Dataset.from_tensor_slices([b"a\t1"]).batch(4)
    parsed = lines.map(lambda batch: tuple(fl.io.decode_csv(batch, [bytes, np.int64], "\t")))
    assert parsed.element_spec == (fl.TensorSpec([None], bytes), fl.TensorSpec([None], np.int64))


@given(st.lists(st.lists(st.text('a,"\r\n é', max_size=12), min_size=3, max_size=3)), st.data())
def test_rows_written_by_pythons_csv_module_come_back(rows, data):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    content = text.getvalue().encode()
    cut = data.draw(st.integers(0, len(content)))
    first = split_rows(content[:cut], ord(","), True, False)
    rest = split_rows(content[first.bounds[-1] :], ord(","), True, True)
    columns = fl.io.decode_csv(first.texts + rest.texts, [""] * 3)
    assert [[cell.decode() for cell in row] for row in zip(*columns, strict=True)] == rows
    assert first.lines[-1] + rest.lines[-1] == len(content.splitlines())


def test_a_dataset_can_be_pickled(tmp_path):
    (tmp_path / "a.csv").write_text("1,a\n")
    copy = pickle.loads(pickle.dumps(fl.CsvDataset(tmp_path / "a.csv", [0, ""])))
    assert list(copy) == [(1, b"a")]
