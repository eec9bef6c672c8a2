import pickle
import zlib
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from google.protobuf import any_pb2, wrappers_pb2
from support.federated import KEY, record
from support.records import written

import feedline as fl
from feedline import federated
from feedline.federated import DataSpec, ExampleSelector, FolderStore, make_selector
from feedline.testing import assert_resumable

SELECTOR = ExampleSelector(collection_uri="app://fake_uri")


def parsed(dataset):
    def parse(serialized):
        features = {"key": fl.io.FixedLenFeature([1], np.int64)}
        return OrderedDict(key=fl.io.parse_example(serialized, features)["key"])

    return dataset.map(parse)


@pytest.fixture
def store(tmp_path):
    written(tmp_path / "fake_uri", map(record, range(10)))
    return FolderStore(tmp_path)


def test_selector_has_the_wire_format_of_federated_compute():
    selector = ExampleSelector(
        criteria=any_pb2.Any(type_url="t", value=b"c"),
        collection_uri="app:/x",
        resumption_token=any_pb2.Any(type_url="u", value=b"r"),
    )
    wire = b"\x0a\x06\x0a\x01t\x12\x01c" + b"\x12\x06app:/x" + b"\x1a\x06\x0a\x01u\x12\x01r"
    assert selector.SerializeToString() == wire
    for copy in ExampleSelector.FromString(wire), pickle.loads(pickle.dumps(selector)):
        assert copy.SerializeToString() == wire
    selector.criteria.Pack(wrappers_pb2.Int32Value(value=3))
    assert selector.criteria.Is(wrappers_pb2.Int32Value.DESCRIPTOR)


def test_arguments_come_back_by_identity():
    spec = DataSpec(SELECTOR, parsed)
    assert spec.example_selector_proto is SELECTOR
    assert spec.preprocessing_fn is parsed
    assert DataSpec(example_selector_proto=SELECTOR).preprocessing_fn is None


@pytest.mark.parametrize(
    "arguments", [("app:/x",), (None,), (any_pb2.Any(),), (SELECTOR, 10), (SELECTOR, "parse")]
)
def test_wrong_types_are_refused(arguments):
    with pytest.raises(TypeError):
        DataSpec(*arguments)


def test_the_type_is_found_with_no_data():
    signature = DataSpec(SELECTOR, parsed).type_signature
    assert signature == fl.DatasetSpec(OrderedDict(key=fl.TensorSpec((1,), np.int64)))
    assert type(signature.element_spec) is OrderedDict
    assert str(signature) == "<key=int64[1]>*"
    assert str(DataSpec(SELECTOR).type_signature) == "str*"
    with pytest.raises(TypeError, match="must be a Dataset"):
        _ = DataSpec(SELECTOR, lambda ds: 3).type_signature


@pytest.mark.parametrize(
    ("function", "printed"),
    [
        (lambda ds: ds.batch(len(ds), drop_remainder=True), "<key=int64[?]>*"),
        (lambda ds: ds.shuffle(ds.cardinality(), seed=0), "<key=int64>*"),
        (lambda ds: ds.global_shuffle(0).batch(2, drop_remainder=True), "<key=int64[2]>*"),
    ],
)
def test_a_function_may_ask_for_the_length(store, function, printed):
    spec = DataSpec(SELECTOR, lambda ds: function(ds).parse_example(KEY))
    assert str(spec.type_signature) == printed
    assert sorted(np.hstack([each["key"] for each in spec.run(store)])) == list(range(10))


def test_the_type_is_inferred_once_for_all_rounds(store):
    calls = []
    spec = DataSpec(SELECTOR, lambda ds: calls.append(1) or ds)
    for _ in range(3):
        spec.resumed(None).run(store)
    assert len(calls) == 1 + 3


def test_nests_of_specs():
    spec, other = DataSpec(SELECTOR), DataSpec(make_selector("app:/y"), parsed)
    pair, loop = namedtuple("Pair", "u v")(spec, other), []
    loop.append(loop)
    for good in spec, [spec, spec], {"a": spec}, {"a": [spec, pair]}:
        assert federated.is_data_spec_or_structure(good)
        federated.check_data_spec_or_structure(good)
    for bad in 10, {"a": 10}, None, "spec", [spec, None], loop:
        assert not federated.is_data_spec_or_structure(bad)
    with pytest.raises(TypeError, match=r"data\['a'\]\[1\] must be a DataSpec.*not int"):
        federated.check_data_spec_or_structure({"a": [spec, 10]}, "data")

    nest = {"z": other, "a": [spec, pair]}
    printed = federated.format_spec(federated.type_signature_of(nest))
    assert printed == "<z=<key=int64[1]>*,a=<str*,<u=str*,v=<key=int64[1]>*>>>"
    uris = [selector.collection_uri for selector in federated.example_selectors(nest)]
    assert uris == ["app:/y", "app://fake_uri", "app://fake_uri", "app:/y"]
    assert federated.example_selectors(spec)[0] is SELECTOR


def test_an_element_that_breaks_the_signature_fails_in_its_turn(store):
    odd = {zlib.crc32(record(2)): np.zeros(3, np.float32)}
    usual = np.zeros(2, np.float32)
    spec = DataSpec(SELECTOR, lambda ds: ds.map(lambda x: odd.get(zlib.crc32(x), usual)))
    assert str(spec.type_signature) == "float32[2]*"
    elements = spec.run(store)
    assert [next(elements).shape, next(elements).shape] == [(2,), (2,)]
    with pytest.raises(fl.SpecError, match=r"shape=\(3,\)") as caught:
        next(elements)
    assert "record 2 of" in caught.value.__notes__[0]
    assert len(list(elements)) == 7


def test_a_declared_signature_is_checked(store):
    declared = fl.DatasetSpec({"key": fl.TensorSpec((4,), np.int64)})
    spec = DataSpec(SELECTOR, lambda ds: ds.batch(4).parse_example(KEY), type_signature=declared)
    assert spec.type_signature is declared
    assert len(list(spec.dataset(store).take(2))) == 2
    with pytest.raises(fl.SpecError, match="key"):
        list(spec.dataset(store))


def test_a_specs_dataset_resumes(store):
    selector = make_selector("app://fake_uri", where=[("key", "!=", 4)], limit=8)
    spec = DataSpec(selector, lambda ds: parsed(ds.shuffle(4, seed=1)).batch(3))
    assert_resumable(lambda: spec.dataset(store))
