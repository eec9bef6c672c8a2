"""Empty and damaged text, and strings that stay packed from one op to the next."""

import random

import numpy as np
import pytest
import tensorflow as real

import feedline as fl
import feedline.tf as ours
from feedline.tf.core.program import Program

DAMAGED = [b"\xff", b"\xa9", b"\xe2\x82", b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80"]
PIECES = [b"a", b"B", b" ", b" ", b",", b"\0", "é".encode(), *DAMAGED]
_rng = random.Random(0)
TEXTS = [b"".join(_rng.choices(PIECES, k=n % 6)) for n in range(48)] + [b",,a,", b",", b" a b"]


def plain(value):
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    if hasattr(value, "dense_shape"):
        return plain([value.indices, value.values, value.dense_shape])
    if hasattr(value, "to_list"):
        return value.to_list()
    array = value.numpy()
    return array if isinstance(array, bytes) else array.tolist()


def agree(function):
    assert plain(function(ours)) == plain(function(real))


@pytest.mark.parametrize(
    "pattern", [".", "[^a]+", r"[^\x00-\x7f]", r"\PL", r"\pC", r"[^é]", r"\s?", r"(\W)(\W)"]
)
def test_patterns_on_damaged_text(pattern):
    agree(lambda tf: tf.strings.regex_replace(TEXTS, pattern, r"<\0>"))
    agree(lambda tf: tf.strings.regex_full_match(TEXTS + DAMAGED, pattern))


@pytest.mark.parametrize("maxsplit", [0, 1])
def test_few_splits_at_whitespace(maxsplit):
    agree(lambda tf: tf.strings.split(TEXTS, maxsplit=maxsplit))


@pytest.mark.parametrize("axis", [-1, [1, 2], None])
def test_joining_ragged_rows_that_start_with_empty_strings(axis):
    def joined(tf):
        words = tf.strings.split(tf.strings.split(TEXTS, " "), ",")
        pairs = words.values.with_values(tf.stack([words.flat_values] * 2, 1))
        narrow = words.with_row_splits_dtype(tf.int32)
        return [tf.strings.reduce_join(x, axis, separator="-") for x in (words, pairs, narrow)]

    agree(joined)


def test_a_sparse_cross_takes_dense_inputs_last():
    def crosses(tf):
        words = tf.sparse.from_dense([["a", "", "b"], ["", "c", ""]])
        inputs = [tf.constant([[1, 2], [3, 4]], tf.int64), words, tf.constant([["x"], ["y"]])]
        ragged = tf.ragged.cross(inputs)
        return tf.sparse.cross(inputs), tf.sparse.cross_hashed(inputs, 1000), ragged

    agree(crosses)


def test_hashed_crosses_and_buckets():
    inputs = [np.array(TEXTS, object)[:, None], np.arange(-9, 2 * len(TEXTS) - 9).reshape(-1, 2)]
    for settings in (0, None), (1000, 0), (2**62, -4):
        expected = real.ragged.cross_hashed(inputs, *settings).to_list()
        assert fl.strings.cross_hashed(inputs, *settings).to_list() == expected
    edges = [0.1, 0.1, 2**24 + 1]
    for values in np.float32([0.1, np.nan]), np.float64([0.1, 0.2]), np.int64([2**24, 2**24 - 1]):
        expected = real.raw_ops.Bucketize(input=values, boundaries=edges)
        assert fl.bucketize(values, edges).tolist() == plain(expected)


def chain(tf, line):
    words = tf.strings.split(tf.strings.lower(line), " ")
    pairs = tf.strings.ngrams(tf.strings.strip(words)[::-1], 2, pad_values="_")
    table = tf.strings.split(tf.reshape(pairs, [-1, 1]), ",").to_tensor("?")
    return (
        tf.gather(tf.strings.upper(words), [0, 0]),
        tf.where(tf.equal(words, ""), "-", words),
        tf.concat([tf.strings.bytes_split(line), pairs], 0),
        tf.transpose(table),
        tf.strings.reduce_join(tf.strings.split(words, ","), -1, separator="+"),
    )


def scalars_among_vectors(tf, line):
    letters = tf.strings.bytes_split(line)
    return tf.strings.length(tf.cond(tf.size(letters) == 3, lambda: line, lambda: letters))


@pytest.mark.parametrize("function", [chain, scalars_among_vectors])
def test_blocks_of_packed_strings(function, monkeypatch):
    run_block, failures = Program.run_block, []

    def watched(*arguments):
        # A block that fails is run again row by row, which would hide the failure.
        try:
            return run_block(*arguments)
        except Exception as error:
            failures.append(error)
            raise

    def elements(tf):
        mapped = real.autograph.experimental.do_not_convert(lambda line: function(tf, line))
        lines = tf.data.Dataset.from_tensor_slices(TEXTS)
        return list(lines.map(mapped if tf is real else lambda line: function(tf, line)))

    monkeypatch.setattr(Program, "run_block", watched)
    agree(elements)
    assert not failures
