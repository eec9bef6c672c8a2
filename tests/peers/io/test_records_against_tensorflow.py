import csv
import random

import pytest
import tensorflow as tf
from support.records import PACKERS, drain, random_records, saved, written

from feedline.io.records import FixedLengthFormat, RecordTable, TextLineFormat, TFRecordFormat

each_compression = pytest.mark.parametrize("compression", PACKERS)


def listed(dataset):
    return [record for batch in dataset.batch(1024).as_numpy_iterator() for record in batch]


def test_every_tfrecord_file_of_the_corpus(corpus):
    with open(corpus / "SOURCES.tsv", newline="") as table:
        files = {
            corpus / row["path"]: row["compression"].replace("none", "")
            for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
            if row["kind"] in ("example", "sequence_example", "other_records")
        }
    files |= dict.fromkeys(corpus.rglob("*-*.tfrecord-?????-of-?????"), "")
    assert len(files) > 40
    for path, compression in files.items():
        expected = listed(tf.data.TFRecordDataset(str(path), compression))
        assert drain(TFRecordFormat().open(path)) == expected, path
        if not compression:
            assert RecordTable(TFRecordFormat(), [path]).read(range(len(expected))) == expected


@each_compression
@pytest.mark.parametrize("count", [0, 3000])
def test_each_reads_what_the_other_writes(tmp_path, compression, count):
    records = random_records(count, 1000)
    ours, theirs = written(tmp_path / "ours", records, compression), tmp_path / "theirs"
    with tf.io.TFRecordWriter(str(theirs), compression) as writer:
        for record in records:
            writer.write(record)
    assert listed(tf.data.TFRecordDataset(ours, compression)) == records
    assert drain(TFRecordFormat().open(theirs)) == records
    assert compression or theirs.read_bytes() == (tmp_path / "ours").read_bytes()


@each_compression
def test_text_lines(tmp_path, compression):
    rng = random.Random(0)
    for _ in range(40):
        parts = rng.choices([b"a", b"\xff\0", b" ", b"\n", b"\r\n", b"\r\r\n"], k=rng.randrange(9))
        data = b"".join(parts) + rng.choice([b"", b"\r"])
        path = saved(tmp_path / "a", PACKERS[compression](data))
        expected = listed(tf.data.TextLineDataset(path, compression))
        assert drain(TextLineFormat().open(path)) == expected, data


def test_text_lines_differ_only_on_a_byte_order_mark_and_an_inner_return(tmp_path):
    path = saved(tmp_path / "a", b"\xef\xbb\xbfa\nb\rc\n")
    assert listed(tf.data.TextLineDataset(path)) == [b"\xef\xbb\xbfa", b"bc"]
    assert drain(TextLineFormat().open(path)) == [b"a", b"b\rc"]


@each_compression
@pytest.mark.parametrize("sizes", [(3, 0, 0), (3, 2, 0), (3, 0, 7), (5, 9, 1)])
def test_fixed_length_records(tmp_path, compression, sizes):
    data = random.Random(0).randbytes(20 * sizes[0] + sum(sizes[1:]))
    path = saved(tmp_path / "a", PACKERS[compression](data))
    expected = listed(tf.data.FixedLengthRecordDataset(path, *sizes, compression_type=compression))
    assert drain(FixedLengthFormat(*sizes).open(path)) == expected
