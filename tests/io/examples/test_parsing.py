import random
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.examples import Encoder, entry, example, field, int_feature, plain

from feedline import limits
from feedline.errors import ParseError
from feedline.io import examples as io
from feedline.io.examples import FixedLenFeature, FixedLenSequenceFeature, RaggedFeature
from feedline.values.inference import infer_output_spec
from feedline.values.specs import TensorSpec

write = io.serialize_example


def error_of(serialized, features):
    with pytest.raises(ParseError) as caught:
        io.parse_example(serialized, features)
    return caught.value


def test_single_values_are_scalars_and_bytes():
    spec = {k: FixedLenFeature([], t) for k, t in [("i", "int64"), ("f", np.float32), ("s", str)]}
    parsed = io.parse_single_example(write({"i": -3, "f": 0.5, "s": "é"}), spec)
    assert parsed == {"i": -3, "f": 0.5, "s": "é".encode()}
    assert [type(value) for value in parsed.values()] == [np.int64, np.float32, bytes]


def test_empty_kindless_and_absent_features_are_empty_lists():
    records = [write({"a": [1, 2]}), write({"a": np.zeros(0, int)}), write({"a": None}), b""]
    ragged = io.parse_example(records, {"a": RaggedFeature(np.int64)})["a"]
    assert (ragged.to_list(), ragged.dtype) == ([[1, 2], [], [], []], np.int64)
    sparse = io.parse_example(records, {"a": io.VarLenFeature(np.int64)})["a"]
    assert (sparse.shape, sparse.dtype) == ((4, 2), np.int64)


def test_strings_keep_every_byte():
    strings = [bytes(4096), b"ends in\0", b"\xff\xfe", b""]
    parsed = io.parse_example(
        io.serialize_examples({"s": strings}), {"s": FixedLenFeature([], bytes)}
    )
    assert (parsed["s"].dtype, parsed["s"].tolist()) == (object, strings)


def test_defaults_are_reshaped_and_converted():
    spec = {
        "f": FixedLenFeature([2, 2], np.float32, np.arange(4)),
        "s": FixedLenFeature([2], bytes, np.array(["é", "b"])),
        "i": FixedLenFeature([], np.int64, 7.0),
    }
    parsed = io.parse_example([b"", write({"f": None})], spec)
    assert plain(parsed["f"]) == plain(np.float32([[[0, 1], [2, 3]]] * 2))
    assert parsed["s"].tolist() == [["é".encode(), b"b"]] * 2
    assert plain(parsed["i"]) == plain(np.array([7, 7]))


def test_results_are_writable_and_own_their_memory():
    spec = {
        "a": FixedLenFeature([2], np.int64, [1, 2]),
        "b": FixedLenFeature([1], np.int64, [3]),
        "c": RaggedFeature(np.int64),
        "also_c": RaggedFeature(np.int64, "c"),
    }
    parser, records = io.ExampleParser(spec), [write({"c": [4]})] * 2
    expected = plain(parser.parse_one(records[0]))
    first, second = parser.parse_each(records)
    for key, array in first.items():
        assert array.base is None
        assert plain(array) == expected[key]
        array += 1
    assert plain(second) == plain(parser.parse_one(records[0])) == expected


def test_records_of_many_writers_in_one_batch():
    rng = random.Random(0)
    keys = [f"{'key-' * (i % 5)}{i}-x" for i in range(30)] + ["abcdAef", "abcdBef"]
    orders = [rng.sample(keys, len(keys)) for _ in range(5)] + [keys, [*keys[:-2], *keys[:-3:-1]]]
    rows, records = [], []
    for _ in range(500):
        order = list(rng.choice(orders))
        if rng.random() < 0.2:
            order.insert(rng.randrange(len(order)), rng.choice([*keys, "unwanted"]))
        if rng.random() < 0.2:
            del order[rng.randrange(len(order))]
        pairs = [(key, rng.getrandbits(rng.randint(1, 63))) for key in order]
        rows.append(dict(pairs))
        records.append(example(*(entry(key.encode(), int_feature(value)) for key, value in pairs)))
    parsed = io.parse_example(records, dict.fromkeys(keys, FixedLenFeature([], np.int64, -1)))
    for key in keys:
        assert parsed[key].tolist() == [row.get(key, -1) for row in rows]


def test_no_changed_byte_slips_past_the_expected_order():
    keys = ["a", "b", "c", "cc", "feature", "features", "long/key/of/a/feature"]
    spec = {k: FixedLenFeature([], [np.int64, np.float32][i % 2], 0) for i, k in enumerate(keys)}
    record = write({key: spec[key].dtype(300) for key in keys})
    parser = io.ExampleParser(spec)
    for at in range(len(record) * 8):
        changed = bytearray(record)
        changed[at // 8] ^= 1 << at % 8
        try:
            features = io.decode_example(changed)
            parsed = parser.parse_each([record, changed])[1]
        except ParseError:
            continue
        assert parsed == {key: 0 if features.get(key) is None else features[key][0] for key in keys}


def test_long_rows_are_padded():
    rows = [np.arange(n * 2).reshape(n, 2) for n in (300, 0, 7)]
    spec = {"a": FixedLenSequenceFeature([2], np.int64, True, -1)}
    padded = io.parse_example(io.serialize_examples({"a": rows}), spec)["a"]
    assert padded.tolist() == [row.tolist() + [[-1, -1]] * (300 - len(row)) for row in rows]


def test_threads_share_a_parser():
    ids = np.arange(20_000)
    records = io.serialize_examples({"id": ids, "pair": np.stack([ids, -ids], 1)})
    parser = io.ExampleParser(io.infer_spec(records[:1]))
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(parser, [records[start::8] for start in range(8)]))
    for start, batch in enumerate(batches):
        assert (batch["id"] == ids[start::8]).all()
        assert (batch["pair"][:, 1] == -ids[start::8]).all()


def test_forms_of_input():
    record, spec = write({"a": 0}), {"a": FixedLenFeature([], np.int64)}
    for one in (bytearray(record), memoryview(record), np.array(record, object)):
        assert io.parse_example(one, spec)["a"].shape == ()
    for batch in ((record,), [memoryview(record)], np.array([record], object)):
        assert io.parse_example(batch, spec)["a"].shape == (1,)
    for bad, message in [
        ("text", "bytes, not str"),
        ([record, None], "item 1 of the batch is NoneType"),
        (np.array([record]), "drops the zero bytes"),
        (np.array([[record]], object), r"shape \(1, 1\)"),
    ]:
        with pytest.raises(TypeError, match=message):
            io.parse_example(bad, spec)
    with pytest.raises(TypeError, match="bytes, not list"):
        io.parse_single_example([record], spec)


@pytest.mark.parametrize(
    ("stored", "feature", "words"),
    [
        ([1] * 5, FixedLenFeature([4], np.int64), "4 int64 values (shape [4]), found 5 int64"),
        ([1] * 5, FixedLenFeature([5], np.float32), "5 float32 values (shape [5]), found 5 int64"),
        (np.zeros(0, int), FixedLenFeature([], np.int64, 1), "found 0 int64 values"),
        (np.zeros(0, int), io.VarLenFeature(bytes), "expected bytes values, found 0 int64"),
        (None, FixedLenFeature([], bytes), "found a Feature with no values and no type"),
        ([1] * 5, FixedLenSequenceFeature([2], np.int64, True), "a multiple of 2 int64 values"),
    ],
)
def test_errors_say_what_was_expected_and_found(stored, feature, words):
    error = error_of(write({"x": stored}), {"x": feature})
    assert (error.key, error.index) == ("x", None)
    assert str(error).startswith("Feature 'x': expected")
    assert words in str(error)


def test_a_missing_key_names_the_ones_that_are_there():
    spec = {"lable": FixedLenFeature([], np.int64)}
    assert "no such key. The record has 'label'." in str(error_of(write({"label": 1}), spec))
    many = write(dict.fromkeys([*"abcdefghij", "label"], 1))
    assert "11 other keys, such as 'label'" in str(error_of(many, spec))
    sequence = io.serialize_sequence_example({}, {"lable": [1]})
    assert "parse_sequence_example" in str(error_of(sequence, spec))


def test_the_error_is_for_the_first_bad_record_whichever_check_finds_it():
    spec = {"v": RaggedFeature(np.int64, partitions=[RaggedFeature.RowLengths("n")])}
    good, uncovered = write({"v": [1], "n": [1]}), write({"v": [1], "n": [2]})
    overlong = example(entry(b"v", field(3, field(1, b"\x80" * 10 + b"\0"))))
    parser = io.ExampleParser(spec)
    for parse in (parser.parse_batch, parser.parse_each):
        with pytest.raises(ParseError, match=r"RowLengths 'n'.*\[2\].*Record 2 of") as caught:
            parse([good, good, uncovered, overlong, b"\xff"])
        assert (caught.value.key, caught.value.index) == ("v", 2)


@pytest.mark.parametrize(
    ("partition", "good", "bad"),
    [
        ("RowLengths", [2, 1], [[2], [2, 2], [4, -1], [], [2**63 - 1, 2**63 - 1, 5]]),
        ("RowSplits", [0, 2, 3], [[0, 2], [1, 3], [0, 4, 3], [0], []]),
        ("RowStarts", [0, 2], [[1], [0, 4], [0, 2, 1], []]),
        ("RowLimits", [2, 3], [[2], [-1, 3], [3, 2, 3], []]),
        ("ValueRowIds", [0, 0, 1], [[0, 0], [1, 0, 1], [-1, 0, 0], [0, 2, 1], [0, 0, 2**63 - 1]]),
    ],
)
def test_values_never_leak_between_records(partition, good, bad):
    spec = {"v": RaggedFeature(np.int64, partitions=[getattr(RaggedFeature, partition)("p")])}
    fine = write({"v": [1, 2, 3], "p": good})
    assert io.parse_example([fine, b""], spec)["v"].to_list() == [[[1, 2], [3]], []]
    for numbers in bad:
        record = write({"v": [1, 2, 3], "p": numbers})
        assert error_of(record, spec).key == "v"
        for index in range(4):
            assert error_of([fine] * index + [record, fine, record], spec).index == index


def test_counts_that_agree_only_over_the_batch_are_refused():
    records = [write({"v": [1], "i": [0, 1]}), write({"v": [1, 2, 3], "i": [0, 1]})]
    for feature in [
        RaggedFeature(np.int64, partitions=[RaggedFeature.UniformRowLength(2)]),
        io.SparseFeature("i", "v", np.int64, 5),
    ]:
        assert error_of(records, {"v": feature}).index == 0
        assert error_of(records[1], {"v": feature}).key == "v"


def test_padding_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "max_padded_bytes", 1000)
    spec = {"a": FixedLenSequenceFeature([], np.int64, True)}
    error = error_of([b"", write({"a": [1] * 100}), b""], spec)
    assert error.index == 1
    assert "max_padded_bytes" in str(error)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (dict, "empty"),
        (lambda: {"a": FixedLenFeature([], np.float64)}, "not float64. Parse it as np.float32"),
        (lambda: {"a": io.VarLenFeature("int32")}, "not int32. Parse it as np.int64"),
        (lambda: {"a": FixedLenFeature([None], np.int64)}, "'a'.*use RaggedFeature"),
        (lambda: {"a": FixedLenFeature([0], np.int64)}, "above 0"),
        (lambda: {"a": FixedLenFeature([2], np.int64, 0)}, "never repeated"),
        (lambda: {"a": FixedLenFeature([], np.int64, 0.5)}, "would change"),
        (lambda: {"a": FixedLenFeature([], bytes, 0)}, "does not suit bytes"),
        (lambda: {"a": FixedLenSequenceFeature([], np.int64)}, "allow_missing=True"),
        (lambda: {"a": RaggedFeature(np.int64, row_splits_dtype=np.int8)}, "row_splits_dtype"),
        (lambda: {"a": io.SparseFeature("i", "v", np.int64, [2, 2])}, "one index_key"),
        (lambda: {"a": io.VarLenFeature(bytes), "b": RaggedFeature(np.int64, "a")}, "two dtypes"),
        (lambda: {"a": np.int64}, "takes feedline's FixedLenFeature"),
    ],
)
def test_bad_specs(make, words):
    with pytest.raises(ValueError, match=words):
        io.parse_example(b"", make())


@pytest.mark.parametrize("mapping", [dict, OrderedDict])
@pytest.mark.parametrize("container", [list, np.array, lambda items: np.array(items, object)])
def test_an_edited_spec_is_not_served_from_the_cache(mapping, container):
    dtype, (one, two) = (
        (np.int64, [1, 2]) if container in (list, np.array) else (bytes, [b"1", b"2"])
    )
    shape, default = [2], container([one, one])
    spec = mapping(a=FixedLenFeature(shape, dtype, default))
    assert io.parse_example(b"", spec)["a"].tolist() == [one, one]
    default[1] = two
    assert io.parse_example(b"", spec)["a"].tolist() == [one, two]
    shape.append(1)
    assert io.parse_example(b"", spec)["a"].tolist() == [[one], [two]]
    spec["b"] = spec.pop("a")
    assert list(io.parse_example(b"", spec)) == ["b"]


def test_specs_that_are_equal_as_tuples_are_told_apart():
    record = write({"v": [5, 6], "p": [0, 2]})
    for partition, rows in [("RowSplits", [[5, 6]]), ("RowLengths", [[], [5, 6]])]:
        feature = RaggedFeature(np.int64, partitions=[getattr(RaggedFeature, partition)("p")])
        assert io.parse_example(record, {"v": feature})["v"].to_list() == rows
    for zero in (0.0, -0.0):
        parsed = io.parse_example(b"", {"z": FixedLenFeature([], np.float32, zero)})
        assert np.signbit(parsed["z"]) == np.signbit(zero)


def test_a_rebuilt_spec_is_compiled_once(monkeypatch):
    def parse():
        return io.parse_example(b"", {"once": FixedLenFeature((2,), "float32", np.ones(2))})

    parse()
    monkeypatch.setattr(io.ExampleParser, "__init__", None)
    assert parse()["once"].tolist() == [1, 1]


def test_the_description_never_changes():
    spec = {
        "é": io.VarLenFeature(str),
        "d": io.SparseFeature("i", "v", "float32", 9, already_sorted=True),
        "c": RaggedFeature(np.int64, "w", [RaggedFeature.RowSplits("p")]),
        "b": FixedLenSequenceFeature([2], np.int64, True),
        "a": FixedLenFeature([1], np.float32, 33),
    }
    assert io.ExampleParser(spec).describe() == (
        "{'a': FixedLenFeature(float32, shape=[1], default=#93a5d0aa9f27e262), "
        "'b': FixedLenSequenceFeature(int64, shape=[2], allow_missing), "
        "'c': RaggedFeature(int64, 'w', splits=int32, RowSplits('p')), "
        "'d': SparseFeature(float32, 'v', index=('i',), size=(9,), already_sorted), "
        "'\\xe9': VarLenFeature(bytes)}"
    )


@pytest.mark.parametrize("shape", [(), (None,), (8,)])
def test_types_are_inferred_through_the_parsers(shape):
    spec = {
        "a": FixedLenFeature([3], np.float32),
        "b": io.VarLenFeature(bytes),
        "c": RaggedFeature(int),
    }
    records = TensorSpec(shape, bytes)
    inferred = infer_output_spec(lambda record: io.parse_example(record, spec), records, None)
    assert inferred == io.ExampleParser(spec).output_spec(shape)
    lists = {"d": FixedLenSequenceFeature([2], np.int64)}
    inferred = infer_output_spec(lambda r: io.parse_sequence_example(r, spec, lists), records, None)
    assert inferred == io.SequenceExampleParser(spec, lists).output_spec(shape)


def test_sequences_of_0_2_and_5_steps():
    steps = [np.arange(n * 2).reshape(n, 2) for n in (0, 2, 5)]
    records = [io.serialize_sequence_example({"x": len(each)}, {"x": each}) for each in steps]
    specs = {"x": FixedLenFeature([], np.int64)}, {"x": FixedLenSequenceFeature([2], np.int64)}
    context, lists, lengths = io.parse_sequence_example(records, *specs)
    assert context["x"].tolist() == lengths["x"].tolist() == [0, 2, 5]
    for record, padded, expected in zip(records, lists["x"], steps, strict=True):
        assert padded.tolist() == expected.tolist() + [[0, 0]] * (5 - len(expected))
        assert plain(io.parse_single_sequence_example(record, *specs)[1]["x"]) == plain(expected)


@pytest.mark.parametrize(
    ("lists", "feature", "words"),
    [
        ({}, FixedLenSequenceFeature([], np.int64), "no such key.*allow_missing=True"),
        ({"x": [[1], [1, 2]]}, FixedLenSequenceFeature([], np.int64), "step 1: .* found 2 int64"),
        ({"x": [1, None]}, FixedLenSequenceFeature([], np.int64, True), "step 1: .* no type"),
        ({"x": [0.5]}, io.VarLenFeature(np.int64), "step 0: .* found 1 float32"),
        ({"x": [1, 1], "n": [1]}, None, "expected 2 steps of 'n'"),
        ({"x": [1, 1], "n": [1, 2]}, None, "at step 1, expected RowLengths"),
    ],
)
def test_errors_in_feature_lists(lists, feature, words):
    feature = feature or RaggedFeature(np.int64, partitions=[RaggedFeature.RowLengths("n")])
    good = Encoder(random.Random(0)).record({}, dict.fromkeys("xn", [(np.int64, [1])] * 3))
    with pytest.raises(ParseError, match=words) as caught:
        io.parse_sequence_example(
            [good, io.serialize_sequence_example({}, lists)], {}, {"x": feature}
        )
    assert (caught.value.key, caught.value.index) == ("x", 1)


@pytest.mark.parametrize(
    "specs",
    [
        (None, None),
        ({"a": FixedLenSequenceFeature([], bytes, True)}, None),
        (None, {"a": FixedLenFeature([], bytes)}),
        (None, {"a": FixedLenSequenceFeature([], bytes, default_value=b"")}),
    ],
)
def test_bad_sequence_specs(specs):
    with pytest.raises(ValueError, match=r"both empty|'a'"):
        io.parse_sequence_example(b"", *specs)
