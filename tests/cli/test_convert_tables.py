import datetime
import decimal
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import facts, failure
from support.conversion import json_lines, saved, there_and_back
from support.parquet import skip_unless_kept
from support.records import written

import feedline as fl
from feedline.io.tabular.arrow import JSON

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

FIXTURES = Path(__file__).parent / "fixtures"


def every_type():
    return pa.table(
        {
            "small": pa.array([-128, None, 0], pa.int8()),
            "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
            "half": np.array([0.1, 1, np.inf], np.float16),
            "single": pa.array([0.1, None, -0.0], pa.float32()),
            "double": [0.1, 1e300, None],
            "flag": [True, None, False],
            "text": ["", None, "é\0"],
            "bytes": [b"\xff", b"", None],
            "id": pa.array([b"ab", None, b"cd"], pa.binary(2)),
            "price": [decimal.Decimal("1.10"), None, decimal.Decimal("-2.00")],
            "day": [datetime.date(1, 1, 1), datetime.date(2024, 2, 29), None],
            "moment": pa.array([1, None, 2**60], pa.timestamp("ns", "UTC")),
            "clock": pa.array([1, None, 2], pa.time32("ms")),
            "wait": pa.array([1, None, -2], pa.duration("us")),
            "nothing": [None, None, None],
            "one": [[1], [2], [3]],
            "pair": pa.array([[1, 2], None, [3, None]], pa.list_(pa.float64(), 2)),
            "lists": [[[1, None], None, []], [], None],
            "point": [{"x": None, "tags": ["a"]}, None, {"x": 1, "tags": None}],
            "boxes": [[{"size": 0.1, "at": [1]}, None, {"size": None, "at": None}], None, []],
        }
    )


def test_parquet_comes_back_with_its_types_also_after_resharding(tmp_path):
    skip_unless_kept(every_type()["pair"])
    pq.write_table(every_type(), tmp_path / "t.parquet", row_group_size=2)
    notes = "\n".join(facts("convert", tmp_path / "t.parquet", tmp_path / "a@2")["notes"])
    facts("convert", tmp_path / "a@2", tmp_path / "b.tfrecord.gz")
    facts("convert", tmp_path / "b.tfrecord.gz", tmp_path / "back.parquet")
    assert pq.read_table(tmp_path / "back.parquet") == pq.read_table(tmp_path / "t.parquet")
    for remark in ["'day' is stored as int64, in days", "'huge': stored as", "'lists.lengths1'"]:
        assert remark in notes


def test_records_written_by_the_first_release_open(tmp_path):
    skip_unless_kept(every_type()["pair"])
    facts("convert", FIXTURES / "columns-v1.tfrecord", tmp_path / "back.parquet")
    pq.write_table(every_type(), tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "back.parquet") == pq.read_table(tmp_path / "t.parquet")


def test_records_are_complete_without_their_hidden_file(tmp_path):
    shutil.copy(FIXTURES / "columns-v1.tfrecord", tmp_path / "t.tfrecord")
    facts("convert", tmp_path / "t.tfrecord", tmp_path / "back.parquet")
    back = pq.read_table(tmp_path / "back.parquet").to_pydict()
    assert (back["double"], back["flag"]) == ([0.1, 1e300, None], [1, None, 0])
    assert back["pair"] == [[1.0, 2.0], None, [3.0, None]]


def test_a_stale_hidden_file_is_ignored(tmp_path):
    facts("convert", saved(tmp_path, "t.csv", "a,b\ntrue,x\n"), tmp_path / "t.tfrecord")
    written(tmp_path / "t.tfrecord", [fl.io.serialize_example({"a": 7})])
    facts("convert", tmp_path / "t.tfrecord", tmp_path / "t.jsonl")
    assert json_lines(tmp_path / "t.jsonl") == [{"a": 7}]


def test_parquet_as_json_lines(tmp_path):
    skip_unless_kept(every_type()["pair"])
    pq.write_table(every_type(), tmp_path / "t.parquet")
    facts("convert", tmp_path / "t.parquet", tmp_path / "t.jsonl")
    first, second, third = json_lines(tmp_path / "t.jsonl")
    assert (first["huge"], first["single"], first["price"]) == (2**64 - 1, 0.1, "1.10")
    assert (first["bytes"], third["half"]) == ({"base64": "/w=="}, {"float": "inf"})
    assert (first["moment"], second["day"]) == ("1970-01-01 00:00:00.000000001Z", "2024-02-29")
    assert [row["boxes"] for row in (first, second, third)] == every_type()["boxes"].to_pylist()


def test_dictionaries_and_maps_keep_their_values(tmp_path):
    pairs = pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))
    pq.write_table(pa.table({"d": pa.array(["x"]).dictionary_encode(), "m": pairs}), tmp_path / "t")
    assert there_and_back(tmp_path / "t")[0] == [{"d": "x", "m": [{"key": "k", "value": 1}]}]


def test_list_views_are_lists_and_large_strings_are_strings(tmp_path):
    view = pa.list_view(pa.struct({"x": pa.large_list_view(pa.int8())}))
    skip_unless_kept(pa.array([[]], view))
    rows = [{"a": [{"x": [1, 2]}, None], "b": "x"}, {"a": None, "b": None}, {"a": [], "b": ""}]
    (tmp_path / "in").mkdir()
    for number, text in enumerate([pa.string(), pa.large_string()]):
        table = pa.Table.from_pylist(rows, pa.schema({"a": view, "b": text}))
        pq.write_table(table, tmp_path / "in" / f"{number}.parquet")
    assert there_and_back(tmp_path / "in")[0] == rows * 2


def test_int96_times_neither_wrap_around_nor_lose_digits(tmp_path):
    def written(name, time):
        table = pa.table({"at": pa.ListArray.from_arrays([0, 1], time)})
        pq.write_table(table, tmp_path / name, use_deprecated_int96_timestamps=True)
        return tmp_path / name

    far = written("far", pa.array([datetime.datetime(9999, 12, 31)]))
    fine = written("fine", pa.array([1], pa.timestamp("ns")))
    assert there_and_back(far)[0] == [{"at": ["9999-12-31 00:00:00.000000"]}]
    assert there_and_back(fine)[0] == [{"at": ["1970-01-01 00:00:00.000000001"]}]
    assert "no type holds both" in failure("convert", far, fine, tmp_path / "both@1")
    assert next(iter(fl.ParquetDataset(far)))["at"][0] == np.datetime64("9999-12-31")


def test_values_that_pyarrow_would_print_wrongly_are_refused(tmp_path):
    path, out = tmp_path / "t.parquet", tmp_path / "t.jsonl"
    pq.write_table(pa.table({"a": pa.array([2**62], pa.timestamp("ms"))}), path)
    assert "too far off for JSON Lines" in failure("convert", path, out)
    pq.write_table(pa.table({"a": pa.array([b"\xff"]).view(pa.string())}), path)
    assert "t.parquet: column 'a' is not valid" in failure("convert", path, out)


def test_a_table_is_not_mistaken_for_damaged_records(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "t.parquet")
    for path in tmp_path / "t.parquet", saved(tmp_path, "t.csv", "a\n1\n"):
        for command in "inspect", "verify":
            assert "is a table; `feedline convert`" in failure(command, path)
    written(tmp_path / "t.tfrecord", [b"x"])
    assert len(facts("verify", tmp_path)["skipped_files"]) == 2


def test_parquet_shards_of_records_are_read_as_records(tmp_path):
    shard = tmp_path / "a-train.parquet-00000-of-00001"
    pq.write_table(pa.table({"data": [fl.io.serialize_example({"a": 7})]}), shard)
    facts("convert", shard, tmp_path / "t.jsonl")
    assert json_lines(tmp_path / "t.jsonl") == [{"a": 7}]


def test_a_json_column_cannot_break_its_line(tmp_path):
    texts = pa.array(["[1,\n2]", '1, "b": 2', None]).cast(JSON)
    pq.write_table(pa.table({"a": texts}), tmp_path / "t")
    assert there_and_back(tmp_path / "t")[0] == [{"a": [1, 2]}, {"a": '1, "b": 2'}, {"a": None}]


def without_null_keys(value):
    if isinstance(value, dict):
        return {key: without_null_keys(each) for key, each in value.items() if each is not None}
    return [without_null_keys(each) for each in value] if isinstance(value, list) else value


SCALARS = [st.booleans(), st.integers(), st.floats(-1e308, 1e308), st.text(max_size=3)]
SHAPES = st.recursive(
    st.sampled_from([*SCALARS, st.one_of(SCALARS)]),
    lambda inner: st.one_of(
        inner.map(lambda item: st.lists(st.none() | item, max_size=3)),
        st.tuples(inner, inner).map(
            lambda pair: st.fixed_dictionaries({"x": st.none() | pair[0]}, optional={"y": pair[1]})
        ),
    ),
    max_leaves=5,
)


@settings(max_examples=60)
@given(SHAPES.flatmap(lambda shape: st.lists(st.none() | shape, min_size=1, max_size=4)))
def test_any_json_comes_back_equal(tmp_path_factory, values):
    rows = [{"a": value} for value in values]
    path = saved(tmp_path_factory.mktemp("json"), "t.jsonl", "\n".join(map(json.dumps, rows)))
    assert without_null_keys(there_and_back(path)[0]) == without_null_keys(rows)


def test_json_that_no_column_holds_stays_json(tmp_path):
    content = (
        '{"id": 18446744073709551616, "pi": 3.14159265358979323846264, "mixed": 1, '
        '"day": "2024-02-29", "raw": {"base64": "/w=="}, "gap": {"float": "nan"}}\n'
        '{"id": 1, "pi": 3.0, "mixed": "1", "day": "2024-03-01", "raw": "a", "gap": 1.0}\n'
    )
    _, notes = there_and_back(saved(tmp_path, "t.jsonl", "\ufeff" + content + "\r\n"))
    assert (tmp_path / "back.jsonl").read_text() == content
    assert notes.count("is kept as JSON text") == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1', "line 3: Expecting ',' delimiter"),
        ("[1]", "line 3: '[1]' is not an object"),
        ('{"a": 1, "a": 2}', "line 3: the key 'a' comes twice"),
        ('{"a": "\\ud800"}', "line 3: a string has half of a surrogate"),
        ('{"b": ' + "[" * 70 + "]" * 70 + "}", "max_nesting"),
        ('{"b": ' + "[" * 9000 + "]" * 9000 + "}", "max_nesting"),
    ],
    ids=range(6),
)
def test_bad_json_names_its_line(tmp_path, line, message):
    path = saved(tmp_path, "t.jsonl", '{"a": 1}\n\n' + line)
    assert message in failure("convert", path, tmp_path / "t.tfrecord")


def test_other_writers_records(tmp_path):
    serialize = fl.io.serialize_sequence_example
    records = [
        serialize({"n": 1, "tags": ["a", "b"], "raw": b"\xff"}, {"n": [1.5], "xy": [[1, 2], [3]]}),
        serialize({"tags": np.array([], object), "raw": b"a"}, {"n": []}),
        serialize({"n": 3}),
    ]
    facts("convert", written(tmp_path / "t", records), tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet").to_pydict() == {
        "n": [1, None, 3],
        "raw": [b"\xff", b"a", None],
        "tags": [["a", "b"], [], None],
        "n.steps": [[1.5], [], None],
        "xy": [[[1, 2], [3]], None, None],
    }


def test_records_that_make_no_table(tmp_path):
    mixed = [fl.io.serialize_example({"a": value}) for value in (1, "x")]
    out = tmp_path / "t.parquet"
    assert "'a' is stored as" in failure("convert", written(tmp_path / "t", mixed), out)
    other = written(tmp_path / "t", [mixed[0], b"\xff\xff"])
    assert "record 1: it is neither an Example" in failure("convert", other, out)


@pytest.mark.parametrize(
    "name",
    ["tfx-taxi", "tfx-sequence", "torchdata-sequence", "nncf-coco", "ydf-toy", "airio-arrayrecord"],
)
def test_real_records_keep_their_values(corpus, tmp_path, name):
    if "arrayrecord" in name:
        pytest.importorskip("array_record")
    facts("convert", corpus / name, tmp_path / "t.tfrecord")
    facts("convert", corpus / name, tmp_path / "t.parquet")
    records = fl.TFRecordDataset(tmp_path / "t.tfrecord").take(200)
    rows = pq.read_table(tmp_path / "t.parquet")[:200].to_pylist()
    for record, row in zip(records, rows, strict=True):
        context, lists = fl.io.decode_sequence_example(record)
        for key, steps in [*((key, [each]) for key, each in context.items()), *lists.items()]:
            expected = [value for step in steps if step is not None for value in step.tolist()]
            assert flat(row[key]) == expected


def flat(value):
    if isinstance(value, list):
        return [leaf for item in value for leaf in flat(item)]
    return [] if value is None else [value.encode() if isinstance(value, str) else value]
