import csv

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from support.command import facts
from support.conversion import saved

import feedline as fl

TABLES = ["csv-adult/adult_test.csv", "csv-taxi/data.csv", "csv-penguins/penguins_processed.csv"]
GAPS = {"int64": -1, "float64": -1.0, "text": b""}


def expected_columns(path, report):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    for column in report["columns"]:
        name, kind = column["name"], column["type"]
        read = {"int64": int, "float64": float, "text": str.encode}[kind]
        yield name, kind, [read(row[name]) if row[name] else GAPS[kind] for row in rows]


@pytest.mark.parametrize("table", TABLES)
def test_tensorflow_reads_the_records(corpus, tmp_path, table):
    report = facts("convert", corpus / table, tmp_path / "t@2.gz")
    (records,) = tf.data.TFRecordDataset(report["files"], "GZIP").batch(20_000)

    def parsed(key, dtype, default):
        return tf.io.parse_example(records, {key: tf.io.FixedLenFeature([], dtype, default)})[key]

    for name, kind, values in expected_columns(corpus / table, report):
        if kind == "float64":
            assert np.array_equal(parsed(name, tf.float32, -1.0), np.float32(values))
            exact = parsed(f"{name}.float64", tf.string, np.float64(-1).tobytes())
            found = tf.io.decode_raw(exact, tf.float64)[:, 0]
        else:
            found = parsed(name, tf.int64 if kind == "int64" else tf.string, GAPS[kind])
        assert found.numpy().tolist() == values


def test_tfds_reads_a_table_with_gaps(corpus, tmp_path):
    lines = (corpus / TABLES[1]).read_bytes().splitlines(keepends=True)
    path = saved(tmp_path, "t.csv", b"".join(lines[:1000]))
    report = facts("convert", path, tmp_path / "taxi", "--to", "tfds")
    dataset = tfds.builder_from_directory(tmp_path / "taxi").as_dataset(split="train")
    (batch,) = dataset.batch(1000).as_numpy_iterator()
    for name, kind, values in expected_columns(path, report):
        present = batch.get(f"{name}.present", [True] * len(values))
        pairs = zip(batch[name].tolist(), present, strict=True)
        assert [value if is_there else GAPS[kind] for value, is_there in pairs] == values


def test_tfds_reads_images_of_any_format(tmp_path):
    from PIL import Image

    (tmp_path / "in" / "a").mkdir(parents=True)
    for mode, suffix in [("L", "jpg"), ("RGBA", "png"), ("P", "gif"), ("RGB", "bmp")]:
        Image.new(mode, (3, 2)).save(tmp_path / "in" / "a" / f"{mode}.{suffix}")
    facts("convert", tmp_path / "in", tmp_path / "out", "--to", "tfds")
    theirs = tfds.builder_from_directory(tmp_path / "out").as_dataset("train", as_supervised=True)
    for dataset in theirs, fl.load(tmp_path / "out", split="train", as_supervised=True):
        assert [tuple(image.shape) for image, _ in dataset] == [(2, 3, 3)] * 4
