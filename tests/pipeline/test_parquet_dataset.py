import datetime
import decimal
import subprocess
import sys

import numpy as np
import pytest
from support.parquet import skip_unless_kept

import feedline as fl
from feedline.io.tabular.arrow import JSON
from feedline.testing import assert_equal, assert_resumable

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def written(tmp_path, columns, name="t.parquet"):
    pq.write_table(pa.table(columns), tmp_path / name, row_group_size=7)
    return tmp_path / name


def texts(*values):
    return np.array(values, object)


def test_every_kind_of_column(tmp_path):
    columns = {
        "small": pa.array([1, 2], pa.int8()),
        "huge": pa.array([2**64 - 1, 0], pa.uint64()),
        "float": [0.1, 0.2],
        "half": np.array([0.5, 1], np.float16),
        "flag": [True, False],
        "text": pa.array(["é", "b"]).dictionary_encode(),
        "price": [decimal.Decimal("1.10"), decimal.Decimal("2.00")],
        "day": [datetime.date(2024, 2, 29)] * 2,
        "time": pa.array([1, 2], pa.timestamp("ns", "UTC")),
        "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "words": [["a"], ["b", "c"]],
        "lists": [[[1], [2, 3]], []],
        "point": [{"x": 1, "tags": {"a": b"\0"}}] * 2,
        "boxes": [[{"size": 1.5}, {"size": 2.5}], []],
        "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
    }
    rows = fl.ParquetDataset(written(tmp_path, columns))
    first, second = rows
    expected = {
        "small": np.int8(1),
        "huge": np.uint64(2**64 - 1),
        "float": np.float64(0.1),
        "half": np.float16(0.5),
        "flag": np.True_,
        "text": "é".encode(),
        "price": b"1.10",
        "day": np.datetime64("2024-02-29"),
        "time": np.datetime64(1, "ns"),
        "pair": np.array([1, 2], np.float32),
        "words": texts(b"a"),
        "lists": fl.RaggedTensor(np.array([1, 2, 3]), np.array([0, 1, 3])),
        "point": {"x": np.int64(1), "tags": {"a": b"\0"}},
        "boxes": {"size": np.array([1.5, 2.5])},
        "map": {"key": texts(b"k"), "value": np.array([1], np.int32)},
    }
    assert_equal(first, expected)
    assert_equal(second["words"], texts(b"b", b"c"))
    for element in first, second:
        for spec, value in zip(*map(fl.nest.flatten, (rows.element_spec, element)), strict=True):
            assert spec.is_compatible_with(value)
    assert next(iter(rows.ragged_batch(2)))["words"].to_list() == [[b"a"], [b"b", b"c"]]
    assert_resumable(lambda: rows.cache().shuffle(2, seed=0))


def numbered(tmp_path, start=0, name="t.parquet"):
    numbers = np.arange(start, start + 30)
    pairs = pa.FixedSizeListArray.from_arrays(np.repeat(numbers, 2), 2)
    return written(tmp_path, {"n": numbers, "s": numbers.astype(str), "pair": pairs}, name)


def test_batches_of_chosen_columns_over_several_files(tmp_path):
    paths = [numbered(tmp_path, start, f"{start}.parquet") for start in (0, 30)]
    (batch,) = fl.ParquetDataset(paths, columns=["pair", "s"]).batch(100)
    numbers = np.arange(60)
    expected = {"pair": np.stack([numbers] * 2, 1), "s": texts(*(b"%d" % n for n in numbers))}
    assert_equal(batch, expected)
    assert batch["pair"].flags.writeable


def test_reads_by_position_and_resumes(tmp_path):
    rows = fl.ParquetDataset(numbered(tmp_path))
    assert (len(rows), rows[17]["s"]) == (30, b"17")
    assert sorted(row["n"] for row in rows.global_shuffle(seed=0)) == list(range(30))
    assert_resumable(lambda: rows.shuffle(9, seed=0).batch(4).prefetch(2))
    assert_resumable(lambda: rows.global_shuffle(seed=0).batch(4))


@pytest.mark.parametrize(
    ("column", "default", "filled"),
    [
        ([1, None, 3], -1, -1),
        (["a", None, "c"], "?", b"?"),
        ([[1], [2, None], []], 0, [2, 0]),
        ([[1], None, []], 0, []),
        (pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)), 9, [9, 9]),
    ],
)
def test_a_null_can_be_an_error_unless_it_has_a_default(tmp_path, column, default, filled):
    skip_unless_kept(column)
    path = written(tmp_path, {"x": column})
    with pytest.raises(fl.ParseError, match="Column 'x' is null") as caught:
        list(fl.ParquetDataset(path, nulls="error"))
    assert f"record 1 of {path}" in caught.value.__notes__[0]
    assert len(list(fl.ParquetDataset(path, nulls="error").ignore_errors())) == 2
    value = list(fl.ParquetDataset(path, defaults={"x": default}))[1]["x"]
    assert np.array_equal(value, filled)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["m"]}, "no columns 'm'"),
        ({"columns": "n"}, "list of names"),
        ({"defaults": {"m": 0}}, "defaults has 'm'"),
        ({"defaults": {"n": 0.5}}, "not one value of column 'n'"),
        ({"defaults": {"s": 0}}, "not one value of column 's'"),
    ],
)
def test_bad_arguments(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        list(fl.ParquetDataset(numbered(tmp_path), **options))


def test_another_format_is_named(tmp_path):
    (tmp_path / "t.parquet").write_text("a,b\n1,2\n" * 5)
    with pytest.raises(fl.DataLossError, match=r"t\.parquet.*another format"):
        list(fl.ParquetDataset(tmp_path / "t.parquet"))


def test_without_pyarrow_only_parquet_is_missing():
    program = """if True:
        import sys
        sys.modules["pyarrow"] = None
        from feedline import *
        print(io.decode_csv("7", [0])[0])
        ParquetDataset("t.parquet")
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "7\n"
    assert "feedline[parquet]" in result.stderr.splitlines()[-1]


def test_building_and_showing_a_pipeline_opens_no_file(tmp_path):
    rows = fl.ParquetDataset(tmp_path / "t.parquet")
    ragged = rows.ragged_batch(2)
    padded = rows.bucket_by_sequence_length(
        lambda row: len(row["ids"]), [4], [2, 2], pad_to_bucket_boundary=True
    )
    assert "element_spec" in ragged._repr_html_()
    written(tmp_path, {"ids": [[1, 2], [3, 4]]})
    assert next(iter(ragged))["ids"].to_list() == [[1, 2], [3, 4]]
    assert next(iter(padded))["ids"].tolist() == [[1, 2, 0], [3, 4, 0]]


def test_extension_types_and_list_views(tmp_path):
    skip_unless_kept(view := pa.array([[1, 2]], pa.list_view(pa.int64())))
    path = written(
        tmp_path,
        {
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4).reshape(1, 2, 2)),
            "notes": pa.ListArray.from_arrays([0, 1], pa.array(["{}"], JSON)),
            "view": view,
        },
    )
    (row,) = fl.ParquetDataset(path)
    assert_equal(row, {"tensor": np.arange(4), "notes": texts(b"{}"), "view": np.array([1, 2])})


def test_a_long_value_that_repeats_does_not_swell_a_batch(tmp_path):
    from feedline.io.records.parquet import group_batches

    pq.write_table(pa.table({"a": [bytes(100_000)] * 200}), tmp_path / "t.parquet")
    batches = list(group_batches(pq.ParquetFile(tmp_path / "t.parquet"), 0))
    assert sum(map(len, batches)) == 200
    assert max(batch.nbytes for batch in batches) < 2 << 20


def test_a_wrong_count_in_the_footer_loses_no_row_unseen(tmp_path):
    path = written(tmp_path, {"a": [100] * 10})
    content = path.read_bytes()
    at = content.rindex(b"\x16\x06")  # Thrift for the 3 rows of the last group.
    path.write_bytes(content[:at] + b"\x16\x04" + content[at + 2 :])
    with pytest.raises(fl.DataLossError, match="states 10 rows, and 9"):
        list(fl.ParquetDataset(path))


def test_a_missing_column_is_not_bad_data_to_skip(tmp_path):
    rows = fl.ParquetDataset(written(tmp_path, {"a": [1]}), columns=["b"]).ignore_errors()
    with pytest.raises(ValueError, match="has no columns 'b'"):
        list(rows)
