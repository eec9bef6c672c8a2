"""Every legal encoding reads as protobuf reads it, and damage is always a ParseError."""

import pickle
import random

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from support.examples import (
    Encoder,
    entry,
    example,
    field,
    int_feature,
    plain,
    random_examples,
    random_sequence_examples,
    random_values,
    read_with_protobuf,
    varint,
)
from support.platforms import needs_native_protobuf
from support.portable import portable_kernels

from feedline.errors import ParseError
from feedline.io import examples as io
from feedline.values.batching import stack
from feedline.values.specs import check_value

INTS = {"a": io.RaggedFeature(np.int64)}
SCALAR = {"a": io.FixedLenFeature([], np.int64)}


@pytest.mark.parametrize("oddness", [0.03, 0.25])
@needs_native_protobuf
def test_examples_read_the_same_in_any_encoding(oddness):
    rng = random.Random(1)
    for _ in range(250):
        spec, contents = random_examples(rng)
        usual = [Encoder(rng).record(each) for each in contents]
        odd = [Encoder(rng, oddness).record(each) for each in contents]
        assert plain(io.parse_example(odd, spec)) == plain(io.parse_example(usual, spec))
        assert plain(io.parse_example(odd[0], spec)) == plain(io.parse_example(usual[0], spec))
        for record in odd:
            assert plain(io.decode_example(record)) == plain(read_with_protobuf(record)[0])


@needs_native_protobuf
def test_sequence_examples_read_the_same_in_any_encoding():
    rng = random.Random(2)
    for _ in range(150):
        specs, contents = random_sequence_examples(rng)
        usual = [Encoder(rng).record(*each) for each in contents]
        odd = [Encoder(rng, 0.15).record(*each) for each in contents]
        parser = io.SequenceExampleParser(*specs)
        assert plain(parser.parse_batch(odd)) == plain(parser.parse_batch(usual))
        check_value(parser.output_spec((len(odd),)), parser.parse_batch(odd))
        check_value(parser.output_spec(), parser.parse_one(odd[0]))
        for record in odd:
            assert plain(io.decode_sequence_example(record)) == plain(read_with_protobuf(record))


def test_the_ways_to_parse_agree():
    rng = random.Random(3)
    stackable = 0
    for _ in range(400):
        spec, contents = random_examples(rng)
        records = [Encoder(rng, 0.02).record(each) for each in contents]
        parser = pickle.loads(pickle.dumps(io.ExampleParser(spec)))
        assert parser.describe() == io.ExampleParser(spec).describe()
        singles, batch = [parser.parse_one(r) for r in records], parser.parse_batch(records)
        assert list(batch) == list(singles[0]) == list(spec)
        assert plain(parser.parse_each(records)) == plain(singles)
        check_value(parser.output_spec(), singles[0])
        check_value(parser.output_spec((len(records),)), batch)
        check_value(parser.output_spec((0,)), parser.parse_batch([]))
        if parser.stackable:
            stackable += 1
            assert plain(stack(singles)) == plain(batch)
    assert stackable > 100


@needs_native_protobuf
def test_damaged_records_are_refused_or_read_as_protobuf_reads_them():
    rng = random.Random(4)
    refused = compared = 0
    for _ in range(150):
        spec, contents = random_examples(rng)
        parser, whole = io.ExampleParser(spec), Encoder(rng, 0.03).record(contents[0])
        for _ in range(40):
            damaged = bytearray(whole[: rng.choice([None, None, rng.randint(1, len(whole))])])
            damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
            try:
                parsed = parser.parse_one(damaged)
            except ParseError:
                refused += 1
                continue
            try:
                expected = read_with_protobuf(bytes(damaged))[0]
            except (DecodeError, UnicodeDecodeError):
                continue
            for key, feature in spec.items():
                if isinstance(feature, io.FixedLenFeature) and expected.get(key) is not None:
                    compared += 1
                    found = np.array(parsed[key], expected[key].dtype).ravel()
                    np.testing.assert_array_equal(found, expected[key])
    assert min(refused, compared) > 1000


def test_runs_of_varints_on_both_decoders():
    rng = random.Random(5)
    for count in [*range(140), 1000, 5000] * 3:
        values = random_values(rng, np.int64, count)
        run = b"".join(varint(value, rng.random() < 0.05) for value in values)
        record = example(entry(b"a", field(3, field(1, run))))
        assert io.parse_example(record, INTS)["a"].tolist() == values
        with portable_kernels():
            assert io.parse_example(record, INTS)["a"].tolist() == values


@pytest.mark.parametrize("size", [11, 63, 64, 65, 200])
@pytest.mark.parametrize("before", [0, 1, 60, 130])
def test_an_overlong_varint_is_refused(size, before):
    run = b"\x01" * before + b"\x80" * (size - 1) + b"\x01" + b"\x01" * before
    bad = example(entry(b"a", field(3, field(1, run))))
    with pytest.raises(ParseError, match="longer than 10 bytes") as caught:
        io.parse_example([b"", bad], INTS)
    assert (caught.value.key, caught.value.index) == ("a", 1)
    with portable_kernels(), pytest.raises(ParseError, match="longer than 10 bytes"):
        io.parse_example(bad, INTS)


def test_scalars_of_every_size_under_keys_of_every_size():
    values = [0, -1, -(2**63), *(2**bits - 1 for bits in range(64)), *(2**b for b in range(63))]
    for size in range(135):
        records = [example(entry(b"k" * size, int_feature(value))) for value in values]
        parsed = io.parse_example(records, {"k" * size: io.FixedLenFeature([], np.int64)})
        assert parsed["k" * size].tolist() == values


@pytest.mark.parametrize("portable", [False, True])
def test_tabular_records_that_keep_to_an_order_of_keys_or_depart_from_it(portable):
    rng = random.Random(6)
    for _ in range(120):
        size = rng.choice([1, 3, 12, 20, 40, 70, 98])
        keys = [str(n).center(size, "k").encode() for n in range(rng.randint(3, 24))]
        is_float = {key: rng.random() < 0.3 for key in keys}
        orders = [rng.sample(keys, len(keys)) for _ in range(rng.choice([1, 3]))]
        orders.append(orders[0][:2] + rng.sample(orders[0][2:], len(keys) - 2))
        oddness, records, expected = rng.choice([0, 0.01, 0.2]), [], {key: [] for key in keys}
        for _ in range(rng.choice([2, 30, 100])):
            entries, last = [], dict.fromkeys(keys, 7)
            for key in rng.choice(orders):
                # Left out, written twice, or swapped for a key that differs in one byte.
                written = [key]
                if rng.random() < oddness:
                    at = rng.randrange(len(key))
                    near = key[:at] + b"?" + key[at + 1 :]
                    written = rng.choice([[], [key, rng.choice(keys)], [near], [near, key]])
                for each in written:
                    last[each] = value = rng.getrandbits(64) - 2**63 >> rng.randrange(64)
                    feature = int_feature(value)
                    if is_float.get(each, is_float[key]):
                        last[each] = value = np.float32(value)
                        feature = field(2, field(1, value.tobytes()))
                    elif rng.random() < oddness:
                        feature = field(3, b"\x08" + varint(value))
                    entries.append(entry(each, feature))
            cut = rng.randrange(len(keys)) if rng.random() < oddness else len(entries)
            records.append(example(*entries[:cut]) + example(*entries[cut:]))
            for key in keys:
                expected[key].append(last[key])
        spec = {
            key.decode(): io.FixedLenFeature([], np.float32 if is_float[key] else np.int64, 7)
            for key in keys
        }
        with portable_kernels(portable):
            parsed = io.parse_example(records, spec)
        assert {key.encode(): column.tolist() for key, column in parsed.items()} == expected


def test_many_keys_that_nearly_match():
    keys = [f"{a}{i}{b}" for i in range(400) for a, b in [("", ""), ("steps/obs/", "/values")]]
    keys += ["\0", "\0\0", "a\0", "\0a", "a"]
    record = io.serialize_example({key: number for number, key in enumerate(keys)})
    parsed = io.parse_example(record, {key: io.FixedLenFeature([], np.int64) for key in keys[::3]})
    assert list(parsed.values()) == list(range(0, len(keys), 3))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (example(entry(b"a", field(3, field(1, b"\1") + field(1, b"\2") + b"\x08\3"))), [1, 2, 3]),
        (example(entry(b"a", int_feature(1) + int_feature(2))), [1, 2]),
        (example(entry(b"a", field(1, field(1, b"x")) + int_feature(2))), [2]),
        (example(entry(b"a", int_feature(1))) + example(entry(b"a", int_feature(2))), [2]),
        (example(entry(b"a", int_feature(1)), entry(b"a", b"")), []),
        (example(field(1, field(1, b"a"))), []),
        (example(field(1, field(1, b"a") + b"\x48\1" + field(2, int_feature(7)))), [7]),
        (example(entry(b"a", field(3, field(1, b"\xff\xff\xff\xff\x0f")))), [2**32 - 1]),
        (example(entry(b"\xff", b"\xff"), entry(b"a", int_feature(1))), [1]),
    ],
)
def test_encodings_that_tensorflow_misreads_or_refuses(record, expected):
    assert io.parse_example(record, INTS)["a"].tolist() == expected
    assert io.parse_example([record], INTS)["a"].to_list() == [expected]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (example(entry(b"a", int_feature(1)))[:-1], "ends in the middle"),
        (example(entry(b"a", int_feature(1))) + b"\0", "invalid number"),
        (example(entry(b"a", int_feature(1))) + b"\xff", "ends in the middle"),
        (example(entry(b"a", field(3, field(1, b"\x81")))), "ends in the middle"),
        (example(entry(b"a", field(3, b"\x0d" + bytes(4)))), "another type"),
        (example(entry(b"a", field(2, field(1, bytes(5))))), "middle of a value"),
        (b"\x0a" + varint(2**60), "ends in the middle"),
        (b"\x4b" * 100_000, "nested too deeply"),
        (b"\x4b\x54", "wire type"),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("spec", [INTS, SCALAR])
def test_malformed_records(record, cause, spec):
    with pytest.raises(ParseError, match=cause):
        io.parse_example(record, spec)
