import random

import numpy as np
import pytest
from support.examples import (
    DTYPES,
    LIST_FIELD,
    plain,
    random_examples,
    random_sequence_examples,
    random_values,
    read_with_protobuf,
)

from feedline import train
from feedline.io import examples as io
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor


def as_array(content):
    dtype, values = content
    return dtype and np.array(values, object if dtype is bytes else dtype)


def as_message(content):
    dtype, values = content
    if dtype is None:
        return train.Feature()
    name = train.Feature.DESCRIPTOR.fields_by_number[LIST_FIELD[dtype]].name
    return train.Feature(**{name: {"value": values}})


def test_known_bytes():
    assert io.serialize_example({"a": [1.0]}).hex() == "0a0f0a0d0a0161120812060a040000803f"
    assert io.serialize_example({"a": None}).hex() == "0a070a050a01611200"
    assert io.serialize_example({"a": np.zeros(0, int)}).endswith(bytes.fromhex("12021a00"))
    assert io.serialize_example({}) == b"\x0a\x00"


def test_examples_are_protobufs_bytes_with_sorted_keys():
    rng = random.Random(0)
    for _ in range(300):
        contents = random_examples(rng)[1][0]
        entries = [
            train.Features(feature={key: as_message(contents[key])}).SerializeToString()
            for key in sorted(contents, key=str.encode)
        ]
        record = io.serialize_example({key: as_array(each) for key, each in contents.items()})
        assert record.endswith(b"".join(entries))
        assert len(record) == train.Example.FromString(record).ByteSize()


def test_protobuf_reads_sequence_examples():
    rng = random.Random(1)
    for _ in range(200):
        context, lists = random_sequence_examples(rng)[1][0]
        context = {key: as_array(each) for key, each in context.items()}
        lists = {key: [as_array(step) for step in steps] for key, steps in lists.items()}
        record = io.serialize_sequence_example(context, lists)
        assert plain(read_with_protobuf(record)) == plain((context, lists))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [0, 1, 50])
def test_columns_give_the_bytes_of_their_rows(dtype, count):
    rng = random.Random(2)
    uneven = [random_values(rng, dtype, rng.randint(0, 3)) for _ in range(count)]
    flat = as_array((dtype, random_values(rng, dtype, count * 6)))
    columns = {
        "scalars": flat[:count],
        "k" * 200: flat[::6],
        "python": flat[:count].tolist(),
        "matrices": flat.reshape(count, 3, 2).transpose(0, 2, 1),
        "lists": uneven,
        "arrays": [as_array((dtype, row)) for row in uneven],
        "optional": [row[0] if row else None for row in uneven],
        "ragged": RaggedTensor.from_row_lengths(
            flat.reshape(-1, 2)[: sum(map(len, uneven))], [len(row) for row in uneven]
        ),
    }
    rows = [{key: columns[key][i] for key in reversed(columns)} for i in range(count)]
    assert io.serialize_examples(columns) == [io.serialize_example(row) for row in rows]


def test_lone_numbers_of_every_size_under_keys_of_every_length():
    integers = np.array([-1, 2**63 - 1, *(2**bits - less for bits in range(63) for less in (0, 1))])
    for dtype in np.int64, np.float32:
        numbers = integers.astype(dtype)[::-1]
        for key in ("k" * length for length in range(130)):
            features = ({key: as_message((dtype, [number]))} for number in numbers.tolist())
            expected = [train.Example(features={"feature": each}) for each in features]
            records = io.serialize_examples({key: numbers})
            assert records == [example.SerializeToString() for example in expected]


def test_a_parsed_batch_is_written_back_unchanged():
    ids = np.arange(30_000)
    lists = RaggedTensor.from_row_lengths(np.ones(30_000, np.float32), ids % 3)
    records = io.serialize_examples({"id": ids**3, "list": lists})
    batch = io.parse_example(records, io.infer_spec(records))
    assert isinstance(batch["list"], SparseTensor)
    assert (batch["id"] == ids**3).all()
    assert io.serialize_examples(batch) == records


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (True, np.array([1])),
        (-(2**63), np.array([-(2**63)])),
        (np.array([[1, 2]], ">i2"), np.array([1, 2])),
        (np.array([2**63 - 1], np.uint64), np.array([2**63 - 1])),
        (range(2), np.array([0, 1])),
        (0.1, np.float32([0.1])),
        (3.4028235e38, np.float32([3.4028235e38])),
        ([[0.1, 1], [True, 1e-60]], np.float32([0.1, 1, 1, 0])),
        ([np.float32(2), 0.1], np.float32([2, 0.1])),
        ([np.arange(2), [0.1, 0.2]], np.float32([0, 1, 0.1, 0.2])),
        ([float("nan"), -float("inf")], np.float32([np.nan, -np.inf])),
        (np.array([0.5, np.nan, np.inf]), np.float32([0.5, np.nan, np.inf])),
        (np.float16(0.1), np.float32([np.float16(0.1)])),
        (["é", b"\0", bytearray(b"a")], np.array(["é".encode(), b"\0", b"a"], object)),
        (np.array(["a", "bc"]), np.array([b"a", b"bc"], object)),
        ([], None),
    ],
)
def test_conversions(value, stored):
    assert plain(io.decode_example(io.serialize_example({"x": value}))["x"]) == plain(stored)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.array([0.1]), r"0\.1 would change.*astype\(np.float32\).*tobytes"),
        (np.array([1e300]), "would change"),
        (np.array([2.0**24 + 1]), "would change"),
        (np.float64(0.1), "would change"),
        ([np.array([0.5]), np.array([0.1])], "would change"),
        ([2**24 + 1, 0.5], "integer 16777217 would change"),
        ([np.int64(2**60 + 1), np.float32(1)], "would change"),
        (1e300, "beyond the range of float32"),
        ([0.1, -1e39], "beyond the range of float32"),
        (2**63, "beyond the range of int64"),
        ([-1, 2**64 - 1], "beyond the range of int64"),
        (np.array([2**64 - 1], np.uint64), r"view\(np.int64\)"),
        ([[1], [2, 3]], "differ in length"),
        ([np.ones(1), np.ones(2)], "differ in length"),
        ([1, "a"], "mixed"),
        ([1, None], "None"),
        (1j, "not complex128"),
        ({"y": 1}, "no nested dicts"),
        ({1}, "not set"),
        (RaggedTensor.constant([[1], []]), "separate keys"),
    ],
)
def test_what_would_be_lost_is_refused(value, words):
    for write in [
        lambda: io.serialize_example({"x": value}),
        lambda: io.serialize_examples({"x": [value]}),
        lambda: io.serialize_sequence_example({}, {"x": [value]}),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"feature 'x'.*{words}"):
            write()


def test_the_remedies_are_exact():
    wide, unsigned = np.array([0.1, 1e300, 2**24 + 1]), np.array([2**64 - 1], np.uint64)
    found = io.decode_example(io.serialize_example({"f": wide.tobytes(), "u": unsigned.view("i8")}))
    assert plain(np.frombuffer(found["f"][0])) == plain(wide)
    assert plain(found["u"].view(np.uint64)) == plain(unsigned)


def test_lists_that_hold_themselves_are_refused():
    direct, mixed = [], [np.ones(1)]
    direct.append(direct)
    mixed.append(mixed)
    for value in (direct, mixed):
        with pytest.raises(ValueError, match="max_nesting"):
            io.serialize_example({"x": value})


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({}, "at least one"),
        ({"a": [1, 2], "b": np.ones((1, 2))}, "'b' has 1 rows, but 'a' has 2"),
        ({"a": b"abc"}, "one value a row"),
        ({"a": 1}, "one value a row"),
        ({1: [1]}, "keys are str"),
        ([{"a": 1}], "Expected a dict"),
        ({"a": [[1], [2**70]]}, "in row 1"),
        ({"a": SparseTensor([[0, 1]], [1], [1, 2])}, "no gaps"),
        ({"a": RaggedTensor(np.arange(3), np.array([0, 9, 3]))}, "must ascend"),
    ],
)
def test_bad_columns(columns, words):
    with pytest.raises((TypeError, ValueError), match=words):
        io.serialize_examples(columns)
