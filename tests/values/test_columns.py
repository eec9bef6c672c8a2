"""Every operation on a column gives the rows that the same operation on a list would."""

import collections
import random

import numpy as np
import pytest

import feedline as fl
from feedline.testing import assert_equal
from feedline.values import batching, collating, columns
from feedline.values.padding import Padding

Pair = collections.namedtuple("Pair", "left right")
FEATURES = {
    "number": fl.io.FixedLenFeature([], np.int64),
    "text": fl.io.FixedLenFeature([], bytes),
    "run": fl.io.FixedLenSequenceFeature([], np.float32, allow_missing=True),
    "words": fl.io.RaggedFeature(bytes),
}


def parsed(features, start, count):
    values = [
        {
            "number": n,
            "text": b"%d" % n,
            "run": np.ones(n % 3, "f") * n,
            "words": [b"w"] * (1 + n % 2),
        }
        for n in range(start, start + count)
    ]
    parser, records = fl.io.ExampleParser(features), list(map(fl.io.serialize_example, values))
    column = parser._parse_columns(records)
    assert_equal(columns.rows(column), parser.parse_each(records))
    return column


def sliced(make):
    return lambda start, count: columns.from_batch(make(np.arange(start, start + count)), count)


FORMS = {
    "array": sliced(lambda n: n),
    "large rows": sliced(lambda n: np.zeros((len(n), 600)) + n[:, None]),
    "nest": sliced(
        lambda n: {"a": Pair(n, n[:, None] * 0.5), "b": (n.astype("S").astype(object),)}
    ),
    "ragged": sliced(lambda n: fl.RaggedTensor.from_row_lengths(np.repeat(n, n % 3), n % 3)),
    "parsed": lambda start, count: parsed(FEATURES, start, count),
    "sparse": lambda start, count: parsed({"run": fl.io.VarLenFeature(np.float32)}, start, count),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_cutting_joining_and_exchanging(form, seed):
    rng = random.Random(seed)

    def make(start, count):
        column = FORMS[form](start, count)
        expected = columns.rows(column)
        return rng.choice(
            [column, column, columns.rows(column), columns.from_rows(columns.rows(column))]
        ), expected

    parts, rows = zip(*[make(10 * n, rng.randint(1, 9)) for n in range(3)], strict=True)
    whole, expected = columns.concat(parts), [row for part in rows for row in part]
    assert_equal(columns.rows(whole), expected)
    assert_equal(columns.rows(whole[1:-1:2]), expected[1:-1:2])
    indices = np.array(rng.choices(range(len(expected)), k=7))
    assert_equal(columns.rows(columns.take(whole, indices)), [expected[at] for at in indices])
    buffer = columns.for_keeping(whole)
    for number in range(30):
        passing, leaving = make(100 + 10 * number, rng.randint(1, 9))
        places = np.array(rng.choices(range(len(expected) + 1), k=len(leaving)))
        for at, place in enumerate(places):
            if place < len(expected):
                expected[place], leaving[at] = leaving[at], expected[place]
        buffer, passing = columns.exchange(places, buffer, columns.for_keeping(passing))
        assert_equal(columns.rows(passing), leaving)
    assert_equal(columns.rows(buffer), expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("collate", [collating.stack, collating.ragged_stack, Padding(None, None)])
def test_a_batch_is_that_of_the_rows(form, collate):
    column = columns.take(FORMS[form](0, 9), np.array([4, 1, 8, 1, 0]))
    try:
        expected = collate(columns.rows(column))
    except (ValueError, fl.SpecError) as error:
        with pytest.raises(type(error)):
            collate(column)
    else:
        assert_equal(collate(column), expected)


def test_a_stray_list_does_not_turn_columns_into_objects():
    joined = columns.concat([columns.rows(parsed(FEATURES, 0, 1)), parsed(FEATURES, 1, 5)])
    assert list not in map(type, joined.parts)
    assert_equal(batching.stack(columns.rows(joined)[::6]), collating.stack(joined[::6]))


def test_rows_keep_keys_that_are_equal_but_of_other_types(tmp_path):
    keys = [1, True, 1.0] * 10
    dataset = fl.Dataset.range(30).map(lambda number: {keys[number]: number})
    halves = [columns.from_rows([{key: np.int64(0)}] * 2) for key in keys[:2]]
    dataset.save(tmp_path / "saved")
    for rows in columns.rows(columns.from_rows(list(dataset))), fl.Dataset.load(tmp_path / "saved"):
        assert [type(*row) for row in rows] == list(map(type, keys))
    assert [type(*row) for row in columns.rows(columns.concat(halves))] == [int, int, bool, bool]
