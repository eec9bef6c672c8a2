import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import text_format
from support.examples import Encoder, plain, random_examples

from feedline import train
from feedline.errors import ParseError, SpecError
from feedline.io import examples as io
from feedline.values.dataset_value import DatasetValue

extract = io.extract_example_parser_configuration

SPEC = {"x": io.FixedLenFeature([1], np.float32, 33.0), "y": io.VarLenFeature(bytes)}
TEXT = """
feature_map { key: "x" value { fixed_len_feature {
  dtype: DT_FLOAT
  shape { dim { size: 1 } }
  default_value { dtype: DT_FLOAT tensor_shape { dim { size: 1 } } float_val: 33.0 }
  values_output_tensor_name: "ParseExample/ParseExample:3"
} } }
feature_map { key: "y" value { var_len_feature {
  dtype: DT_STRING
  values_output_tensor_name: "ParseExample/ParseExample:1"
  indices_output_tensor_name: "ParseExample/ParseExample:0"
  shapes_output_tensor_name: "ParseExample/ParseExample:2"
} } }
"""


class Parsed(DatasetValue):
    def infer_spec(self):
        return io.ExampleParser(SPEC).output_spec((None,))


@pytest.mark.parametrize(
    "source",
    [
        SPEC,
        io.ExampleParser(SPEC),
        io.ExampleParser(SPEC).parse_batch,
        lambda record: io.parse_single_example(record, SPEC)["x"] * 2,
        lambda records: io.parse_example(records, SPEC)["x"][:, 0],
        Parsed(),
    ],
)
def test_every_source_gives_the_message(source):
    assert extract(source) == text_format.Parse(TEXT, train.ExampleParserConfiguration())


def test_serving_parses_as_training_did():
    rng = random.Random(0)
    for _ in range(150):
        spec, contents = random_examples(rng)
        inexpressible = io.RaggedFeature | io.SparseFeature
        spec = {key: f for key, f in spec.items() if not isinstance(f, inexpressible)} | SPEC
        records = [Encoder(rng).record(each) for each in contents]
        message = extract(spec)
        for form in (message, message.SerializeToString(), text_format.MessageToString(message)):
            again = io.features_from_configuration(form)
            assert plain(io.parse_example(records, again)) == plain(io.parse_example(records, spec))


def test_a_default_may_leave_out_repeats():
    text = TEXT.replace("size: 1", "size: 3")
    assert io.features_from_configuration(text)["x"].default_value == [33.0] * 3


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"r": io.RaggedFeature(bytes)}, "'r' is a RaggedFeature"),
        ({"s": io.SparseFeature("i", "v", bytes, 2)}, "'s' is a SparseFeature"),
        (lambda record: io.parse_single_sequence_example(record, SPEC), "SequenceExample"),
        (len, "No Example is parsed"),
        (lambda r: [io.parse_example(r, {key: SPEC[key]}) for key in SPEC], "2 are in use"),
        (lambda record: record.missing, "failed on placeholder records"),
    ],
)
def test_what_the_message_cannot_express(source, words):
    with pytest.raises(SpecError, match=words):
        extract(source)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (b"\xff", "wire form"),
        ("nonsense", "text form"),
        ("", "no features"),
        ('feature_map { key: "a" value {} }', "'a'.*neither"),
        (TEXT.replace("DT_STRING", "3"), "'y'.*dtype 3"),
        (TEXT.replace("size: 1", "size: 2", 1), "'x'.*another dtype or size"),
        (TEXT.replace("size: 1", f"size: {2**50}"), "max_padded_bytes"),
        (TEXT.replace("float_val: 33.0", "float_val: [1, 2]"), "2 values, not 1"),
    ],
    ids=range(8),
)
def test_bad_configurations(form, words):
    with pytest.raises(ParseError, match=words):
        io.features_from_configuration(form)


def test_writer_code_ports():
    feature = {
        "i": train.Feature(int64_list=train.Int64List(value=[1, -2])),
        "f": train.Feature(float_list=train.FloatList(value=[0.5])),
        "s": train.Feature(bytes_list=train.BytesList(value=[b"a"])),
    }
    message = train.Example(features=train.Features(feature=feature))
    assert (
        train.Example.FromString(io.serialize_example({"i": [1, -2], "f": 0.5, "s": "a"}))
        == message
    )
    assert pickle.loads(pickle.dumps(message)) == message
    lists = train.FeatureLists(feature_list={"i": train.FeatureList(feature=[feature["i"]])})
    record = train.SequenceExample(feature_lists=lists).SerializeToString()
    assert io.decode_sequence_example(record)[1]["i"][0].tolist() == [1, -2]


def test_protobuf_is_imported_only_for_messages():
    program = """
import sys
from feedline import train
from feedline.io import examples as io
record = io.serialize_example({"a": 1})
io.parse_example(record, io.infer_spec([record]))
assert "google.protobuf" not in sys.modules
assert train.Example.FromString(record).features.feature["a"].int64_list.value == [1]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
