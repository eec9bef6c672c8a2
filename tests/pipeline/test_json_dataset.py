import gzip
import json

import numpy as np
import pytest
from support.command import failure, feedline, printed_records
from support.packing import zstd
from support.pipelines import plain

import feedline as fl
from feedline import limits
from feedline.testing import assert_resumable

ROWS = [{"id": n, "text": 'é\u2028 ],{"\\' * (n % 4), "tags": [n, 1]} for n in range(12)]
EXPECTED = [{**row, "text": row["text"].encode()} for row in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
FORMS = {
    "lines": LINES,
    "windows": "\ufeff" + LINES.replace("\n", "\r\n"),
    "old mac": LINES.replace("\n", "\r"),
    "blank lines": "\n \n" + LINES.replace("\n", "\n \n\t\n\n") + " ",
    "no last line end": LINES.rstrip("\n"),
    "joined": "\ufeff" + LINES.replace("\n", "\n\ufeff", 1),
    "array": json.dumps(ROWS, separators=",:"),
    "indented array": "\ufeff\n" + json.dumps(ROWS, indent=2, ensure_ascii=False) + "\r\n",
}


def saved(tmp_path, content, name="rows.json"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_reads_resumes_and_converts(tmp_path, text):
    rows = fl.JsonLinesDataset(path := saved(tmp_path, text))
    assert plain(rows) == EXPECTED
    assert plain([rows[n] for n in range(len(rows))]) == EXPECTED
    assert_resumable(lambda: rows.shuffle(4, seed=0), positions=[0, 1, 5, 11, 12])
    assert printed_records(path, "-n", 20) == ROWS
    feedline("convert", path, tmp_path / "out.jsonl")
    assert plain(fl.JsonLinesDataset(tmp_path / "out.jsonl")) == EXPECTED


@pytest.mark.parametrize("form", ["lines", "indented array"])
@pytest.mark.parametrize(
    ("pack", "encoding"), [(zstd, "utf-8"), (gzip.compress, "utf-16"), (bytes, "utf-16")]
)
def test_compressions_and_encodings(tmp_path, form, pack, encoding):
    path = saved(tmp_path, pack(FORMS[form].encode(encoding)))
    rows = fl.JsonLinesDataset(path, encoding=encoding)
    assert plain(rows) == EXPECTED
    assert_resumable(lambda: rows.shuffle(4, seed=0), positions=[1, 7])


def test_an_array_is_cut_at_any_place_by_its_buffers(tmp_path):
    rows = [{"a": "x" * (n * 37 % 101), "b": [1.5e10, True, None, "\u20ac"]} for n in range(9000)]
    rows[5000]["a"] = "y" * 3_000_000
    found = fl.JsonLinesDataset(saved(tmp_path, json.dumps(rows)))
    assert [len(row["a"]) for row in found] == [len(row["a"]) for row in rows]
    assert list(fl.JsonLinesDataset([saved(tmp_path, " [ ]\n"), saved(tmp_path, "", "b")])) == []


def test_no_value_changes(tmp_path):
    row = {
        "big": 2**70,
        "mixed": [1, "a"],
        "wide": [2**60 + 1, 0.5],
        "ragged": [[1], []],
        "no": None,
    }
    (found,) = fl.JsonLinesDataset(saved(tmp_path, json.dumps(row)))
    assert [found[key] for key in ("big", "mixed", "wide", "no")] == [
        2**70,
        [1, b"a"],
        [2**60 + 1, 0.5],
        None,
    ]
    assert [each.tolist() for each in found["ragged"]] == [[1], []]


def test_columns_defaults_and_a_signature(tmp_path):
    path = saved(tmp_path, '{"a": 1, "b": "x", "c": 0}\n{"a": 0.5, "b": null}\n{"a": 2}\n')
    rows = fl.JsonLinesDataset(path, columns=["b"], defaults={"b": "none"})
    assert plain(rows) == [{"b": b"x"}, {"b": b"none"}, {"b": b"none"}]
    with pytest.raises(fl.SpecError, match="output_signature"):
        _ = rows.element_spec
    with pytest.raises(fl.ParseError, match="lacks 'c'") as caught:
        list(fl.JsonLinesDataset(path, columns=["c"]))
    assert f"record 1 of {path}" in caught.value.__notes__[0]
    typed = fl.JsonLinesDataset(path, output_signature={"a": fl.TensorSpec((), np.float32)})
    (batch,) = typed.batch(3)
    assert (batch["a"].tolist(), batch["a"].dtype) == ([1, 0.5, 2], np.float32)
    with pytest.raises(fl.ParseError, match="does not fit"):
        list(fl.JsonLinesDataset(path, output_signature={"a": fl.TensorSpec((), np.int64)}))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a": ', "Expecting value"),
        (b"7", "not an object"),
        (b'{"a": 1, "a": 2}', "comes twice"),
        (b'{"a": "\xe9"}', "not UTF-8"),
        (b'{"a": "\\ud800"}', "surrogate"),
        (b'{"a": ' + b"[" * 100 + b"]" * 100 + b"}", "max_nesting"),
        (b'{"a": ' + b"[" * 100_000, "max_nesting|Expecting value"),
    ],
    ids=range(7),
)
def test_a_bad_line_fails_alone(tmp_path, line, cause):
    rows = fl.JsonLinesDataset(path := saved(tmp_path, b'{"a": 1}\n%b\n{"a": 2}\n' % line))
    with pytest.raises(fl.ParseError, match=cause):
        list(rows)
    assert plain(rows.ignore_errors()) == [{"a": 1}, {"a": 2}]
    if cause != "surrogate":
        assert "record 1" in feedline("verify", path, status=1).output


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("", "not closed"),
        (', {"a": "x', "not closed"),
        (' {"a": 2}]', "where a comma should be"),
        (", ]", "Expecting value"),
        (']\n[{"a": 2}]', "more text follows"),
        (', {"a": "%s"}]' % ("x" * 50_000), "max_record_bytes"),
    ],
    ids=range(6),
)
def test_a_broken_array_is_never_a_shorter_one(tmp_path, monkeypatch, rest, cause):
    monkeypatch.setattr(limits, "max_record_bytes", 20_000)
    rows = iter(fl.JsonLinesDataset(path := saved(tmp_path, '[{"a": 1}' + rest)))
    assert next(rows) == {"a": 1}
    with pytest.raises(fl.DataLossError, match=f"rows.json: record 1 .*{cause}"):
        next(rows)
    assert cause in failure("convert", path, tmp_path / "out.jsonl")
