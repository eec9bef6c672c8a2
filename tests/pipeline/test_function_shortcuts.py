"""A function that only parses runs on many records at once, and unused entries are not made."""

import functools
import types

import numpy as np
import pytest
from support.pipelines import SPEC, events, plain, record, write_shards

import feedline as fl
from feedline.io import parse_single_example
from feedline.ops.only_parsing import only_parses
from feedline.ops.used_entries import used_keys
from feedline.testing import assert_equal

PARSER, CALLS, SPECS = fl.io.ExampleParser(SPEC), [], [SPEC, SPEC]


def with_a_local_spec(data):
    """As TensorFlow's tutorials write it."""
    features = {"id": fl.io.FixedLenFeature([], np.int64), "words": fl.io.VarLenFeature(bytes)}
    return fl.io.parse_single_example(data, features)


def with_a_label(data):
    example = parse_single_example(data, SPEC)
    label = example.pop("id")
    return example, label


class Reader:
    def __init__(self):
        self.features = SPEC

    def parse(self, data):
        return fl.io.parse_single_example(data, self.features)

    @property
    def counted(self):
        CALLS.append(1)
        return SPEC

    def parse_and_count(self, data):
        return fl.io.parse_single_example(data, self.counted)


class Watched:
    def __getattr__(self, name):
        CALLS.append(1)
        return SPEC


def noting(data):
    CALLS.append(1)
    return parse_single_example(data, SPEC)


def storing(data):
    Reader.latest = data
    return parse_single_example(data, SPEC)


def editing_its_spec(data):
    specs = SPECS
    return parse_single_example(data, specs.pop())


def keyed(example):
    return {str(example["id"]): example["words"]}


def catching(data):
    try:
        return parse_single_example(data, SPEC)
    except fl.ParseError:
        return None


WATCHED, SETTINGS = Watched(), types.SimpleNamespace(spec=SPEC)
PARSING = {
    "a lambda": lambda data: fl.io.parse_single_example(data, SPEC),
    "keywords": lambda data: fl.io.parse_example(serialized=data, features=SPEC),
    "a partial": functools.partial(parse_single_example, features=SPEC),
    "a parser": PARSER,
    "its method": PARSER.parse_one,
    "a default": lambda data, spec=SPEC: parse_single_example(data, spec),
    "one entry": lambda data: PARSER(data)["id"],
    "a local spec": with_a_local_spec,
    "a label": with_a_label,
    "str as a dtype": lambda data: parse_single_example(data, {"words": fl.io.VarLenFeature(str)}),
    "a helper": lambda data: with_a_label(data)[1],
    "a method": Reader().parse,
    "settings": lambda data: parse_single_example(data, SETTINGS.spec),
}
DOING_MORE = {
    "a call": noting,
    "a helper with a call": lambda data: noting(data),
    "a store": storing,
    "an edit": editing_its_spec,
    "a handler": catching,
    "a property": Reader().parse_and_count,
    "__getattr__": lambda data: parse_single_example(data, WATCHED.spec),
    "arithmetic": lambda data: PARSER(data)["id"] + 1,
    "a slice of the record": lambda data: PARSER(data[:]),
    "an item of a feature": lambda data: PARSER(data)["words"][0],
    "the record too": lambda data: (data, PARSER(data)),
    "two parses": lambda data: (PARSER(data), PARSER(data)),
    "a constant": lambda data: (PARSER(data), 1),
    "a value as a key": lambda data: {PARSER(data)["id"]: 1},
    "the text of a value": lambda data: keyed(PARSER(data)),
    "the text of a list": lambda data: {str(CALLS): PARSER(data)["id"]},
    "print": lambda data: (print(data), PARSER(data))[1],
}


@pytest.fixture
def records(tmp_path):
    make = lambda number: b"\xff" if number == 70 else record(number)  # noqa: E731
    return fl.TFRecordDataset(write_shards(tmp_path, [100], make=make))


@pytest.mark.parametrize("name", PARSING)
def test_a_function_that_only_parses_gives_what_its_calls_would(records, name):
    function = PARSING[name]
    assert only_parses(function)
    ds, called = records.map(function), records.map(lambda data: function(data) if data else None)
    assert events(ds) == events(called)
    assert_equal(list(ds.ignore_errors().batch(30)), list(called.ignore_errors().batch(30)))


DEFAULTS, NAMES = [[0], [0.5], [""], np.float64], ["id", "share", "word", "size"]
STEPS = {"step": fl.io.FixedLenSequenceFeature([2], np.int64)}


def named_cells(line):
    cells = dict(zip(NAMES, fl.io.decode_csv(line, DEFAULTS), strict=True))
    label = cells.pop("id")
    return cells, label


def both_parts(data):
    context, lists = fl.io.parse_single_sequence_example(data, SPEC, sequence_features=STEPS)
    return lists["step"], context


def line(number):
    return b"bad" if number == 70 else b'%d.0,,"w,%d",%d' % (number, number, number)


def sequence(number):
    context, steps = {"id": number, "words": [b"w"] * (number % 3)}, np.ones((number % 4, 2), int)
    return b"\xff" if number == 70 else fl.io.serialize_sequence_example(context, {"step": steps})


OTHER_PARSERS = {
    "cells": (line, lambda data: tuple(fl.io.decode_csv(data, DEFAULTS))),
    "some cells": (line, lambda data: tuple(fl.io.decode_csv(data, DEFAULTS, na_value="2")[1:])),
    "named cells": (line, named_cells),
    "both parts": (sequence, both_parts),
    "with lengths": (sequence, lambda data: fl.io.parse_sequence_example(data, SPEC, STEPS)),
    "sparse steps": (
        sequence,
        lambda data: fl.io.parse_sequence_example(
            data, None, {"step": fl.io.VarLenFeature(np.int64)}
        ),
    ),
}


@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize("name", OTHER_PARSERS)
def test_lines_and_sequences_are_parsed_at_once_too(tmp_path, name, is_batched):
    make, function = OTHER_PARSERS[name]
    records = fl.TFRecordDataset(write_shards(tmp_path, [100], make=make))
    records = records.batch(8) if is_batched else records
    assert only_parses(function)
    ds = records.map(function)
    called = records.map(lambda data: function(data) if len(data) else None)
    assert events(ds) == events(called)
    if not (is_batched and name == "both parts"):  # That function refuses a batch.
        assert_equal(*[list(each.ignore_errors()) for each in (ds, called)])


def test_a_list_of_cells_is_left_to_be_converted():
    assert not only_parses(lambda data: fl.io.decode_csv(data, DEFAULTS))


@pytest.mark.parametrize("name", DOING_MORE)
def test_any_other_function_is_left_alone(name):
    CALLS.clear()
    assert not only_parses(DOING_MORE[name])
    assert not CALLS
    assert len(SPECS) == 2


def test_such_a_function_is_not_called_for_each_record(records, monkeypatch):
    monkeypatch.setattr(fl.io.ExampleParser, "parse_one", None)
    assert len(list(records.take(60).map(with_a_label).batch(30))) == 2


def test_a_name_that_is_rebound_takes_effect(records):
    parse = parse_single_example
    ds = records.take(60).map(lambda data: parse(data, SPEC)).batch(30)
    first = plain(ds)
    CALLS.clear()
    parse = lambda data, _: noting(data)  # noqa: E731
    assert plain(ds) == first
    assert len(CALLS) == 60


def assigning(x):
    x["a"] = 1
    return 1


def rebinding(x):
    x = {"b": x["a"]}
    return x["b"]


@pytest.mark.parametrize(
    ("function", "keys"),
    [
        (lambda x: x["a"] + x["b"][0], {"a", "b"}),
        (lambda x, scale=2: scale * x["a"], {"a"}),
        (lambda x: x["a"] if x["b"] else x["c"], {"a", "b", "c"}),
        (lambda x: x, None),
        (lambda x: len(x) + x["a"], None),
        (lambda x: x.get("a"), None),
        (lambda x: x[CALLS[0]], None),
        (lambda x: (CALLS if CALLS else x)["a"] + len(CALLS) + 1, None),
        (lambda x: x["a" if CALLS else "b"], None),
        (lambda x: [x[key] for key in "ab"], None),
        (lambda x: locals()["x"]["a"], None),
        (lambda *x: x[0], None),
        (assigning, None),
        (rebinding, None),
    ],
)
def test_the_keys_that_a_function_uses(function, keys):
    assert used_keys(function) == keys


def test_a_function_of_some_entries_gives_the_same_and_a_missing_one_fails(records):
    ds = records.take(60).parse_example(SPEC)
    assert plain(ds.filter(lambda x: x["id"] % 2 == 1).batch(99)) == plain(ds.shard(2, 1).batch(99))
    assert plain(ds.map(lambda x: x["id"] + 1).batch(60)) == [[*range(1, 61)]]
    with pytest.raises(KeyError, match="absent"):
        list(ds.map(lambda x: x["absent"]).batch(60))
