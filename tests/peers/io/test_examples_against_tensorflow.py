"""TensorFlow's parsers and messages are the reference."""

import csv
import random
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pb2, text_format
from support.examples import (
    DTYPES,
    Encoder,
    plain,
    random_examples,
    random_sequence_examples,
    random_values,
    read_with_protobuf,
)
from tensorflow.core.example import example_parser_configuration_pb2 as configuration_pb2

from feedline.errors import ParseError
from feedline.io import examples as io
from feedline.io.examples.protos import message_classes

TF_DTYPES = {bytes: tf.string, np.float32: tf.float32, np.int64: tf.int64}


def to_tf(spec):
    converted = {}
    for key, feature in spec.items():
        fields = feature._asdict() | {"dtype": TF_DTYPES[feature.dtype]}
        if "partitions" in fields:
            fields["partitions"] = [
                getattr(tf.io.RaggedFeature, type(each).__name__)(*each)
                for each in feature.partitions
            ]
        converted[key] = getattr(tf.io, type(feature).__name__)(**fields)
    return converted


def test_random_examples():
    rng = random.Random(11)
    for _ in range(400):
        spec, contents = random_examples(rng)
        records = [Encoder(rng).record(each) for each in contents]
        for given in (records, records[0]):
            expected = tf.io.parse_example(given, to_tf(spec))
            assert plain(io.parse_example(given, spec)) == plain(expected), spec


def test_random_sequence_examples():
    rng = random.Random(12)
    for _ in range(250):
        specs, contents = random_sequence_examples(rng)
        # TensorFlow refuses a context Feature with no kind, even where there is a default.
        contents = [({k: v for k, v in c.items() if v[0]}, lists) for c, lists in contents]
        records = [Encoder(rng).record(*each) for each in contents]
        theirs = [to_tf(spec) for spec in specs]
        for name, given in [
            ("parse_sequence_example", records),
            ("parse_sequence_example", records[0]),
            ("parse_single_sequence_example", records[0]),
        ]:
            expected = getattr(tf.io, name)(given, *theirs)
            assert plain(getattr(io, name)(given, *specs)) == plain(expected), specs


def test_empty_batches():
    rng = random.Random(13)
    empty = tf.constant([], tf.string)
    for _ in range(60):
        spec, _ = random_examples(rng)
        assert plain(io.parse_example([], spec)) == plain(tf.io.parse_example(empty, to_tf(spec)))
        # TensorFlow fails on an empty batch if the context has a FixedLenFeature.
        specs = {}, random_sequence_examples(rng)[0][1]
        expected = tf.io.parse_sequence_example(empty, *map(to_tf, specs))
        assert plain(io.parse_sequence_example([], *specs)) == plain(expected)


def test_both_refuse_the_same_records_that_do_not_suit_the_spec():
    rng = random.Random(14)
    refusals = 0
    for _ in range(700):
        spec, contents = random_examples(rng)
        key = rng.choice(list(contents[0]) or ["other"])
        dtype = rng.choice(DTYPES)
        stored = (dtype, random_values(rng, dtype, rng.randint(0, 4)))
        record = Encoder(rng).record(contents[0] | {key: rng.choice([stored, (None, [])])})
        spec = {
            k: f._replace(validate=True) if "validate" in f._fields else f for k, f in spec.items()
        }
        try:
            expected = tf.io.parse_single_example(record, to_tf(spec))
        except (tf.errors.InvalidArgumentError, ValueError):
            expected = None
        try:
            found = io.parse_single_example(record, spec)
        except ParseError as error:
            refusals += 1
            # Where RowStarts is empty, TensorFlow drops the values even when it validates.
            dropped = re.search(r"RowStarts .* found \[\]", str(error))
            assert expected is None or dropped, spec
            continue
        if expected is None:
            # Absent row splits over no values are no rows here, as in TensorFlow's batches.
            assert "RowSplits" in repr(spec)
        else:
            assert plain(found) == plain(expected), spec
    assert refusals > 200


def test_sparse_indices_pass_unchecked_as_in_tensorflow():
    record = io.serialize_example({"i": [7, -2, 1], "v": [1.0, 2.0, 3.0]})
    spec = {"x": io.SparseFeature("i", "v", np.float32, 3)}
    for given in (record, [record, record]):
        assert plain(io.parse_example(given, spec)) == plain(
            tf.io.parse_example(given, to_tf(spec))
        )


def corpus_files(corpus):
    with open(corpus / "SOURCES.tsv", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["kind"] in ("example", "sequence_example", "other_records"):
                yield corpus / row["path"], row["compression"].replace("none", ""), row["kind"]
    for folder in ("made-by-tfds", "octo-bridge"):
        yield from ((path, "", "example") for path in (corpus / folder).rglob("*.tfrecord-*"))


def test_every_corpus_file(corpus):
    files = list(corpus_files(corpus))
    assert len(files) > 60
    for path, compression, kind in files:
        dataset = tf.data.TFRecordDataset(str(path), compression).batch(10**5)
        records = next(dataset.as_numpy_iterator()).tolist()
        if kind == "other_records":
            assert set(map(io.record_type, records)) == {"other"}, path
            with pytest.raises(ParseError, match="neither an Example"):
                io.infer_spec(records)
            continue
        assert set(map(io.record_type, records)) == {kind}, path
        for record in records[:20]:
            expected = read_with_protobuf(record, tf.train)
            assert plain(io.decode_sequence_example(record)) == plain(expected), path
        inferred = io.infer_spec(records)
        name = f"parse_{kind}"
        specs = [inferred] if kind == "example" else inferred
        ragged = [{key: io.RaggedFeature(f.dtype) for key, f in spec.items()} for spec in specs]
        for each in (specs, ragged):
            for given in (records, records[-1]):
                expected = getattr(tf.io, name)(given, *map(to_tf, each))
                assert plain(getattr(io, name)(given, *each)) == plain(expected), path


def test_tensorflow_reads_what_is_written():
    columns = {"id": np.arange(-2, 3), "x": np.ones((5, 2), np.float32), "s": list("abcde")}
    records = io.serialize_examples(columns)
    parsed = tf.io.parse_example(records, to_tf(io.infer_spec(records)))
    assert plain(parsed) == plain(columns | {"s": np.array([*map(str.encode, "abcde")], object)})
    record = io.serialize_sequence_example(
        {"n": 2}, {"x": columns["x"], "w": [["a"], [], ["b"] * 2]}
    )
    context, lists = tf.io.parse_single_sequence_example(
        record, *map(to_tf, io.infer_spec([record]))
    )
    assert context["n"] == 2
    assert plain(lists["x"]) == plain(columns["x"])
    assert lists["w"].indices.numpy().tolist() == [[0, 0], [2, 0], [2, 1]]


def test_the_schema_is_tensorflows():
    pool = configuration_pb2.DESCRIPTOR.pool

    def fields(descriptor):
        described = descriptor_pb2.DescriptorProto()
        descriptor.CopyToProto(described)
        return {
            (f.name, f.number, f.type, f.label, f.type_name, f.HasField("oneof_index"))
            for f in described.field
        }

    for name, ours in message_classes().items():
        theirs = fields(pool.FindMessageTypeByName(ours.DESCRIPTOR.full_name))
        assert fields(ours.DESCRIPTOR) == theirs or name == "TensorProto"
        assert fields(ours.DESCRIPTOR) <= theirs


def test_configuration_describes_tensorflows_op():
    rng = random.Random(15)
    for _ in range(60):
        spec = {
            key: feature
            for key, feature in random_examples(rng)[0].items()
            if not isinstance(feature, io.RaggedFeature | io.SparseFeature)
        } | {"x": io.FixedLenFeature([1], np.float32, 33.0)}
        with tf.Graph().as_default() as graph:
            tensors = tf.io.parse_example(tf.compat.v1.placeholder(tf.string, [None]), to_tf(spec))
        op = tensors["x"].op
        with tf.compat.v1.Session(graph=graph) as session:
            keys, *defaults = session.run([op.inputs[3], *op.inputs[5:]])

        def name(tensor):
            return tensor.name.replace("ParseExampleV2", "ParseExample")

        expected = configuration_pb2.ExampleParserConfiguration()
        for key, default in zip(keys, defaults, strict=True):
            tensor = tensors.pop(key.decode())
            entry = expected.feature_map[key.decode()].fixed_len_feature
            entry.dtype = tensor.dtype.as_datatype_enum
            entry.shape.CopyFrom(tensor.shape[1:].as_proto())
            entry.default_value.CopyFrom(tf.make_tensor_proto(default, tensor.dtype))
            entry.values_output_tensor_name = name(tensor)
        for key, tensor in tensors.items():
            entry = expected.feature_map[key].var_len_feature
            entry.dtype = tensor.dtype.as_datatype_enum
            entry.indices_output_tensor_name = name(tensor.indices)
            entry.values_output_tensor_name = name(tensor.values)
            entry.shapes_output_tensor_name = name(tensor.dense_shape)

        ours = io.extract_example_parser_configuration(spec)
        assert expected.FromString(ours.SerializeToString()) == expected
        assert text_format.MessageToString(ours) == text_format.MessageToString(expected)
        assert io.features_from_configuration(expected) == io.features_from_configuration(ours)


def test_messages_can_be_built_before_tensorflow_is_imported():
    program = """
from feedline import train
ours = train.Example(features={"feature": {"a": {"int64_list": {"value": [1]}}}})
import tensorflow as tf
assert str(tf.train.Example.FromString(ours.SerializeToString())) == str(ours)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
