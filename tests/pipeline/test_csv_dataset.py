import gzip
import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.testing import assert_equal, assert_resumable

ROWS = [(n, b"line\nbreak" if n % 3 == 0 else b'say "%d"' % n) for n in range(40)]
TEXT = b"n,text\n" + b"".join(b'%d,"%b"\n' % (n, s.replace(b'"', b'""')) for n, s in ROWS)


def dataset(tmp_path, content=TEXT, **options):
    (tmp_path / "t.csv").write_bytes(content)
    return fl.CsvDataset(tmp_path / "t.csv", [np.int64, ""], header=True, **options)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT,
        TEXT.rstrip(),
        b"\xef\xbb\xbf" + TEXT.replace(b"n,text", b'"n","te\nxt"'),
        TEXT.replace(b'"\n', b'"\r\n'),
        TEXT.replace(b'"\n', b'"\r'),
        b"\n" + TEXT.replace(b'"\n', b'"\n\n'),
        gzip.compress(TEXT),
    ],
    ids=["clean", "no last line end", "bom", "crlf", "cr", "blank lines", "gzip"],
)
def test_files_as_they_are_saved(tmp_path, saved):
    rows = dataset(tmp_path, saved)
    assert list(rows) == ROWS
    assert sorted(rows.shuffle(7, seed=0)) == ROWS
    if not saved.startswith(b"\x1f"):
        assert (len(rows), rows[0], rows[39]) == (40, ROWS[0], ROWS[39])
        assert sorted(rows.global_shuffle(seed=0)) == ROWS


def test_batches_and_types(tmp_path):
    rows = dataset(tmp_path)
    assert rows.element_spec == (fl.TensorSpec([], np.int64), fl.TensorSpec([], bytes))
    expected = (np.arange(2), np.array([ROWS[0][1], ROWS[1][1]], object))
    assert_equal(next(iter(rows.batch(2))), expected)


def test_wide_rows_are_batched_alike_after_an_interleave(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "".join(f"{n},{n}.5,x{n}," * 4 + "\n" for n in range(9))
    )
    columns = [0, 0.0, ""] * 4 + ["none"]
    rows = fl.Dataset.list_files(path).interleave(lambda name: fl.CsvDataset(name, columns))
    assert_equal(list(rows.batch(4)), list(fl.CsvDataset(path, columns).batch(4)))


def test_rows_that_span_many_blocks(tmp_path):
    rows = [(n, b"x\r\n" * (n * 7919 % 50_000 + 1)) for n in range(30)]
    content = b"n,text\r\n" + b"".join(b'%d,"%b"\r\n' % row for row in rows)
    assert list(dataset(tmp_path, content)) == rows


@pytest.mark.parametrize("content", [b"", b"n,text", b"n,text\n\n"])
def test_a_file_without_rows(tmp_path, content):
    rows = dataset(tmp_path, content)
    assert (list(rows), len(rows)) == ([], 0)


def test_an_empty_line_is_a_missing_value_in_a_single_column(tmp_path):
    (tmp_path / "t.csv").write_text("1\n\n3\n")
    assert list(fl.CsvDataset(tmp_path / "t.csv", [-1])) == [(1,), (-1,), (3,)]


@pytest.mark.parametrize("batched", [False, True])
def test_an_error_names_file_line_column_and_cause(tmp_path, batched):
    good = TEXT + b"\n" + b"1,a\n" * 200_000
    rows = dataset(tmp_path, good + b"seven,b\n2,c\n")
    with pytest.raises(fl.ParseError, match="Column 0: 'seven' is not a valid int64") as caught:
        list(rows.batch(1000) if batched else rows)
    line = good.count(b"\n") + 1
    assert f"line {line} of {tmp_path / 't.csv'}" in caught.value.__notes__[0]


def test_bad_rows_can_be_skipped(tmp_path):
    rows = dataset(tmp_path, b'n,text\n1,a\n2\n3,5" nail\n4,d\n')
    assert list(rows.ignore_errors()) == [(1, b"a"), (4, b"d")]


def test_damage_is_not_taken_for_the_end(tmp_path):
    with pytest.raises(fl.DataLossError, match="cut short"):
        list(dataset(tmp_path, gzip.compress(TEXT)[:-30]))
    with pytest.raises(fl.DataLossError, match="header has a quote"):
        list(dataset(tmp_path, b'"n,text\n1,a\n'))
    with pytest.raises(fl.ParseError, match="never closed"):
        list(dataset(tmp_path, b'n,text\n1,"a\n2,b\n'))


def test_a_row_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(fl.limits, "max_record_bytes", 20_000)
    with pytest.raises(fl.DataLossError, match="max_record_bytes"):
        list(dataset(tmp_path, b'n,text\n1,"' + b"a\n" * 50_000))


@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT)], ids=["plain", "gzip"])
def test_resumes_everywhere(tmp_path, content):
    rows = dataset(tmp_path, content)
    assert_resumable(lambda: rows.shuffle(9, seed=1).batch(3).prefetch(2))


def test_a_state_is_tied_to_the_settings(tmp_path):
    state = iter(dataset(tmp_path)).state_dict()
    with pytest.raises(fl.CheckpointError, match="decode_csv"):
        iter(dataset(tmp_path, na_value="NA")).load_state_dict(state)


def files(tmp_path, *contents):
    for number, content in enumerate(contents):
        (tmp_path / f"{number}.csv").write_bytes(content)
    return f"{tmp_path}/*.csv"


def assert_read_every_way(rows, expected):
    assert list(rows) == [rows[n] for n in range(len(rows))] == expected
    assert sorted(rows.global_shuffle(seed=0).batch(3).unbatch()) == sorted(expected)
    assert list(pickle.loads(pickle.dumps(rows))) == expected
    assert_resumable(lambda: rows.take(12).shuffle(3, seed=1).batch(2))


def test_headers_are_matched_by_name(tmp_path):
    pattern = files(
        tmp_path,
        b"",
        b"price,label\n70,a\n",
        b'label,price\n"b,\n",71\n',
        b'\xef\xbb\xbf"Label", PRICE\r\nc,72\r\n',
        b"id,price,label,,\n0,73,d,,\n",
        b"\n",
        b"other\n",
    )
    rows = fl.CsvDataset(pattern, [0, ""], header=True)
    assert_read_every_way(rows, [(70, b"a"), (71, b"b,\n"), (72, b"c"), (73, b"d")])


def test_selected_columns_are_those_of_the_first_file(tmp_path):
    pattern = files(tmp_path, b"a,A,c\n1,2,3\n", b"A,a\n5,4\n", b"A,a,c\n7,6,0\n")
    for choice in {"select_cols": [0, 1]}, {"exclude_cols": [2]}:
        rows = fl.CsvDataset(pattern, [0, 0], header=True, **choice)
        assert list(rows) == [(1, 2), (4, 5), (6, 7)]


@pytest.mark.parametrize("second", [b"a,c\n1,2\n", b"a\n1\n", b"1,2\n3,4\n", b"b,b,a\n1,2,3\n"])
def test_a_file_that_lacks_a_column_is_refused(tmp_path, second):
    rows = fl.CsvDataset(files(tmp_path, b"a,b\n1,2\n", second), [0, 0], header=True)
    with pytest.raises(ValueError, match=r"1\.csv lacks the columns .*'b' of .*0\.csv"):
        list(rows.ignore_errors())


def test_a_row_that_does_not_fit_its_own_header_is_an_error(tmp_path):
    pattern = files(tmp_path, b"a,b\n1,2\n", b"c,b,a\n1,2\n0,4,3\n")
    rows = fl.CsvDataset(pattern, ["", ""], header=True)
    with pytest.raises(fl.ParseError, match="Expected 3 fields, found 2: '1,2'"):
        list(rows)
    assert list(rows.ignore_errors()) == [(b"1", b"2"), (b"3", b"4")]


def test_titles_are_not_compared(tmp_path):
    pattern = files(tmp_path, b"# Monday\n1,2\n", b"# Tuesday\n3,4\n")
    assert list(fl.CsvDataset(pattern, [0, 0], header=True)) == [(1, 2), (3, 4)]


def test_interleaved_files_in_two_orders_are_refused(tmp_path):
    names = fl.Dataset.list_files(files(tmp_path, b"a,b\n1,2\n", b"b,a\n2,1\n"), shuffle=False)
    rows = names.interleave(lambda name: fl.CsvDataset(name, [0, 0], header=True))
    with pytest.raises(ValueError, match="pass all the files to one CsvDataset"):
        list(rows.ignore_errors())


@pytest.mark.parametrize("count", [3, 50])
def test_bare_delimiters_and_repeated_headers_are_no_rows(tmp_path, count):
    body = b"".join(b"%d,\r\n,\r\n\r\n,x\r\nn,text\r\n" % n for n in range(count))
    pattern = files(tmp_path, b",\r\nn,text\r\n,\r\n" + body + b",\r\n" * 9000 + b'"",""\n,')
    expected = [row for n in range(count) for row in [(n, b""), (-1, b"x")]] + [(-1, b"")]
    assert_read_every_way(fl.CsvDataset(pattern, [-1, ""], header=True), expected)
    first = fl.CsvDataset(pattern, [-1], header=True, select_cols=[0])
    assert list(first) == [row[:1] for row in expected]
    with pytest.raises(fl.ParseError) as caught:
        fl.CsvDataset(pattern, [-1, bytes], header=True)[2 * count]
    assert f"line {5 * count + 9004} of" in caught.value.__notes__[0]


@pytest.mark.parametrize("closing", [b'said so"', b"said so", b'said "so" twice'])
def test_a_stray_quote_in_a_tsv_merges_no_rows(tmp_path, closing):
    pattern = files(tmp_path, b'label\ttext\n0\tok\n1\t"Great\n2\tbad\n3\t%b\n4\tfine\n' % closing)
    rows = fl.CsvDataset(pattern, [0, ""], header=True, field_delim="\t")
    with pytest.raises(fl.ParseError, match="use_quote_delim=False") as caught:
        list(rows)
    assert "line 3 of" in caught.value.__notes__[0]
    assert (len(rows), rows[2]) == (5, (2, b"bad"))
    assert {0, 2, 4} <= {label for label, _ in rows.ignore_errors()}
    labels = fl.CsvDataset(pattern, [0], header=True, field_delim="\t", select_cols=[0])
    assert_read_every_way(labels, [(n,) for n in range(5)])


def test_a_tsv_may_still_quote_a_line_break(tmp_path):
    pattern = files(tmp_path, b'1\t"two\nlines"\n2\t"if a:\n\tb"\n')
    rows = fl.CsvDataset(pattern, [0, ""], field_delim="\t")
    assert list(rows) == [(1, b"two\nlines"), (2, b"if a:\n\tb")]
