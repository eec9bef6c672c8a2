import itertools
import random

import numpy as np
import pytest
from support.examples import Encoder, example, field, random_examples, random_sequence_examples

from feedline.errors import ParseError
from feedline.io import examples as io

write = io.serialize_example


def test_only_what_never_varies_is_fixed():
    records = [
        write({"id": 1, "box": [0.5] * 4, "words": ["a"], "maybe": 1, "late": None, "never": None}),
        write({"id": 2, "box": [0.5] * 4, "words": ["a", "b"], "late": 0.5}),
    ]
    expected = {
        "box": io.FixedLenFeature([4], np.float32),
        "id": io.FixedLenFeature([], np.int64),
        "late": io.VarLenFeature(np.float32),
        "maybe": io.VarLenFeature(np.int64),
        "never": io.VarLenFeature(bytes),
        "words": io.VarLenFeature(bytes),
    }
    assert io.infer_spec(iter(records)) == expected
    assert io.infer_spec([np.array(records, object)]) == expected
    assert io.infer_spec(itertools.cycle(records), max_records=2) == expected
    assert io.Survey(records).features()["words"] == ((bytes,), 2, (1, 2), None)


def test_sequence_examples_give_two_specs():
    records = [
        io.serialize_sequence_example({"id": 1}, {"xy": np.ones((3, 2)), "w": [[1], []], "o": [1]}),
        io.serialize_sequence_example({"id": 2}, {"xy": [], "w": [[1]]}),
    ]
    context, lists = io.infer_spec(records)
    assert context == {"id": io.FixedLenFeature([], np.int64)}
    assert lists == {
        "o": io.FixedLenSequenceFeature([], np.int64, allow_missing=True),
        "w": io.VarLenFeature(np.int64),
        "xy": io.FixedLenSequenceFeature([2], np.float32),
    }
    assert io.Survey(records).feature_lists()["xy"] == ((np.float32,), 2, (2, 2), (0, 3))


def test_the_spec_parses_its_records():
    rng = random.Random(0)
    for _ in range(150):
        records = [
            Encoder(rng).record(each | {"id": (np.int64, [1])}) for each in random_examples(rng)[1]
        ]
        assert io.parse_example(records, io.infer_spec(records))["id"].shape == (len(records),)
        contents = random_sequence_examples(rng)[1]
        records = [Encoder(rng).record(*each) for each in contents]
        lists = io.parse_sequence_example(records, *io.infer_spec(records))[1]
        assert lists.keys() == contents[0][1].keys()


def test_what_no_spec_could_parse():
    with pytest.raises(ParseError, match="'a' is stored as float32 and as int64"):
        io.infer_spec([write({"a": 1}), write({"a": 0.5})])
    with pytest.raises(ParseError, match="Record 1 is neither"):
        io.infer_spec([write({"a": 1}), b"plain text"])
    with pytest.raises(ValueError, match="no feature in the 0 records"):
        io.infer_spec([])
    with pytest.raises(TypeError, match="not a path"):
        io.infer_spec("train.tfrecord")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (b"", "example"),
        (write({"a": None}), "example"),
        (write({"a": 1}) + field(9, b"unknown"), "example"),
        (io.serialize_sequence_example({}, {"a": []}), "sequence_example"),
        (b"\x09" + bytes(8) + field(3, b"brain.Event:2"), "other"),
        (example(write({"a": 1})), "other"),
        (write({"a": 1})[:-1], "other"),
    ],
)
def test_record_types(record, expected):
    assert io.record_type(record) == expected
