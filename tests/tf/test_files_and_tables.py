import pickle

import numpy as np
import pytest

import feedline as fl
import feedline.tf as tf
from feedline._native.records import PackedRecords
from feedline.tf.core import tracing
from feedline.tf.io import gfile
from feedline.values.specs import TensorSpec

FEATURES = {"n": tf.io.FixedLenFeature([], tf.int64)}
RECORDS = [fl.io.serialize_example({"n": n}) for n in range(3)]


def program(function, *shape):
    spec = TensorSpec(shape, bytes)
    traced = tracing.trace(function, [spec], lambda function, values: function(*values))
    return pickle.loads(pickle.dumps(traced.program))


def test_packed_records_are_parsed_as_they_are():
    single = program(lambda x: tf.io.parse_single_example(x, FEATURES))
    batch = program(lambda x: tf.io.parse_example(x, FEATURES), None)
    packed = PackedRecords(RECORDS)
    assert single.run_block(3, [packed])[0].tolist() == batch.run([packed])[0].tolist() == [0, 1, 2]


def test_a_parse_error_keeps_its_message():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Feature 'm'.*The record has 'n'"):
        tf.io.parse_single_example(RECORDS[0], {"m": FEATURES["n"]})


def test_files_by_tensor_paths(tmp_path):
    path = tf.strings.join([str(tmp_path), "new", "a.txt"], "/")
    tf.io.write_file(path, "text")
    assert program(tf.io.read_file).run([np.array(path.numpy(), object)])[0] == b"text"
    assert tf.io.matching_files(f"{tmp_path}/*/*.txt").numpy().tolist() == [path.numpy()]
    assert gfile.glob([path]) == [path.numpy().decode()]
    with gfile.GFile(path) as file:
        assert file.read() == "text"
    gfile.remove(path=path)
    with pytest.raises(tf.errors.NotFoundError):
        tf.io.read_file(path)


def test_a_file_is_written_for_each_element_and_not_while_tracing(tmp_path):
    write = program(lambda x: (tf.io.write_file(tmp_path / "a", "text"), x)[1])
    assert not (tmp_path / "a").exists()
    write.run([np.array(b"", object)])
    assert (tmp_path / "a").read_text() == "text"


def test_a_dropped_writer_completes_its_file(tmp_path):
    writer = tf.io.TFRecordWriter(tf.constant(str(tmp_path / "a")), tf.io.TFRecordOptions("GZIP"))
    writer.write(tf.constant("one"))
    del writer
    assert list(fl.TFRecordDataset(tmp_path / "a", "GZIP")) == [b"one"]


def test_every_name_of_tf_io_exists():
    assert all(hasattr(tf.io, name) for name in tf.io.__all__)


def test_a_table_travels_with_its_program():
    def ids(line):
        words = tf.lookup.KeyValueTensorInitializer(["a", "b"], [5, 6])
        return tf.lookup.StaticHashTable(words, 0)[tf.strings.split(line)]

    assert program(ids).run([np.array(b"b c", object)])[0].tolist() == [6, 0]


def test_a_key_has_one_value():
    with pytest.raises(tf.errors.FailedPreconditionError, match="b'a'"):
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "a"], [1, 2]), 0)


def test_an_encoding_that_might_differ_is_refused():
    with pytest.raises(NotImplementedError, match="input_encoding"):
        tf.strings.unicode_decode("a", "UTF-16")
