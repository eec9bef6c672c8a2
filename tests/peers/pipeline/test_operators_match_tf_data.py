from collections import OrderedDict, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from support.compositions import FEEDLINE, compose
from support.pipelines import plain, write_shards

import feedline as fl

TENSORFLOW = SimpleNamespace(
    Dataset=tf.data.Dataset,
    arange=tf.range,
    sum=tf.reduce_sum,
    size=tf.size,
    int64=lambda x: tf.cast(x, tf.int64),
)
Pair = namedtuple("Pair", "left right")


def from_tensorflow(value):
    if isinstance(value, tf.data.Dataset):
        return [from_tensorflow(element) for element in value]
    if isinstance(value, dict):
        return {key: from_tensorflow(child) for key, child in value.items()}
    if isinstance(value, tuple):
        return tuple(map(from_tensorflow, value))
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    return plain(
        (tf.sparse.to_dense(value) if isinstance(value, tf.SparseTensor) else value).numpy()
    )


def outline(spec):
    """A spec of either library in one form."""
    if isinstance(spec, dict):
        return {key: outline(child) for key, child in spec.items()}
    if isinstance(spec, tuple):
        return tuple(map(outline, spec))
    if hasattr(spec, "element_spec"):
        return [outline(spec.element_spec)]
    is_string = spec.dtype is bytes or spec.dtype is tf.string
    return type(spec).__name__, tuple(spec.shape), "string" if is_string else spec.dtype.name


@pytest.mark.parametrize("seed", range(300))
def test_random_composition(seed):
    ours, names = compose(FEEDLINE, seed)
    theirs, _ = compose(TENSORFLOW, seed)
    expected = from_tensorflow(theirs)
    assert plain(ours) == expected, names
    assert ours.cardinality() in (fl.UNKNOWN_CARDINALITY, len(expected)), names


def rows(lib):
    return lib.Dataset.range(7).map(lambda n: lib.arange(n % 4))


def table(lib):
    columns = OrderedDict(
        z=np.arange(10).reshape(5, 2), a=(np.float32([1, 2, 3, 4, 5]), [*"abcde"])
    )
    return lib.Dataset.from_tensor_slices(columns)


def labelled(lib):
    spec = fl.TensorSpec if lib is FEEDLINE else tf.TensorSpec
    shapes = {"x": [None], "label": [], "pair": [2]}
    return lib.Dataset.from_generator(
        lambda: ({"x": np.arange(n % 4), "label": n, "pair": [n, n]} for n in range(7)),
        output_signature={key: spec(shape, np.int64) for key, shape in shapes.items()},
    )


CASES = {
    "range": lambda lib: lib.Dataset.range(9, 0, -2, output_type=np.int32),
    "float_range": lambda lib: lib.Dataset.range(1, 5, output_type=np.float32),
    "counter": lambda lib: lib.Dataset.counter(10, -3).take(4),
    "from_tensors": lambda lib: lib.Dataset.from_tensors((np.eye(2), "text")),
    "nested_slices": table,
    "nested_batch": lambda lib: table(lib).batch(2),
    "dropped_remainder": lambda lib: table(lib).batch(2, drop_remainder=True),
    "nested_unbatch": lambda lib: table(lib).batch(2).unbatch(),
    "nested_window": lambda lib: table(lib).window(3, 1),
    "rebatch": lambda lib: table(lib).batch(2).rebatch(3, drop_remainder=True),
    "namedtuple": lambda lib: lib.Dataset.range(3).map(lambda n: Pair(n, n)).map(lambda p: p.left),
    "zip": lambda lib: lib.Dataset.zip({"n": lib.Dataset.counter(), "t": (table(lib), rows(lib))}),
    "zip_by_position": lambda lib: lib.Dataset.zip(lib.Dataset.range(3), lib.Dataset.range(9)),
    "enumerate": lambda lib: table(lib).enumerate(3),
    "rows": rows,
    "padded": lambda lib: rows(lib).padded_batch(3),
    "padded_to": lambda lib: rows(lib).padded_batch(3, 5, np.int64(-1), drop_remainder=True),
    "ragged": lambda lib: rows(lib).ragged_batch(3),
    "sparse": lambda lib: rows(lib).sparse_batch(3, [4]),
    "bucket": lambda lib: rows(lib).bucket_by_sequence_length(lib.size, [2], [2, 3]),
    "bucket_with_labels": lambda lib: labelled(lib).bucket_by_sequence_length(
        lambda e: lib.size(e["x"]), [2, 6], [2, 3, 1], pad_to_bucket_boundary=True
    ),
    "ragged_with_labels": lambda lib: labelled(lib).ragged_batch(3),
    "take_all": lambda lib: lib.Dataset.range(3).take(-1),
    "skip_all": lambda lib: lib.Dataset.range(3).skip(-1),
    "repeat_none": lambda lib: lib.Dataset.range(3).repeat(0),
    "repeat_nothing_for_ever": lambda lib: lib.Dataset.range(0).repeat(),
    "concatenate_shapes": lambda lib: (
        lib.Dataset.range(4).batch(2, True).concatenate(lib.Dataset.range(3).batch(3, True))
    ),
    "growing_scan": lambda lib: lib.Dataset.range(3).scan(
        np.zeros(2, np.int64), lambda state, n: (state + n, state)
    ),
    "one_weight": lambda lib: lib.Dataset.sample_from_datasets(
        [lib.Dataset.range(3), lib.Dataset.range(10, 13)], [0.0, 1.0]
    ),
    "choose_past_an_end": lambda lib: lib.Dataset.choose_from_datasets(
        [lib.Dataset.range(1), lib.Dataset.range(10, 13)], lib.Dataset.range(2).repeat(), False
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_elements_types_and_cardinality(name):
    ours, theirs = CASES[name](FEEDLINE), CASES[name](TENSORFLOW)
    assert plain(ours) == from_tensorflow(theirs)
    assert outline(ours.element_spec) == outline(theirs.element_spec)
    if theirs.cardinality() >= 0:
        assert ours.cardinality() == theirs.cardinality()


@pytest.mark.parametrize("reads", [None, 2, 3, 7])
@pytest.mark.parametrize("batch", [1, 64])
def test_parallel_reads(tmp_path, reads, batch):
    paths = write_shards(tmp_path, [50, 0, 3, 200, 41, 41])
    ours = fl.TFRecordDataset(paths, num_parallel_reads=reads).batch(batch)
    theirs = tf.data.TFRecordDataset(paths, num_parallel_reads=reads).batch(batch)
    assert plain(ours) == from_tensorflow(theirs)


def test_text_lines_and_fixed_length_records(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"one\r\n\nthree\nfour")
    assert plain(fl.TextLineDataset(path)) == from_tensorflow(tf.data.TextLineDataset(str(path)))
    ours = fl.FixedLengthRecordDataset(path, 3, 1, 3)
    assert plain(ours) == from_tensorflow(tf.data.FixedLengthRecordDataset(str(path), 3, 1, 3))


def test_zip_stays_aligned_after_an_error():
    checked = tf.data.Dataset.range(5).map(lambda x: x + 0 * (1 // (x - 2)))
    theirs = tf.data.Dataset.zip(checked, tf.data.Dataset.range(5)).ignore_errors()
    checked = fl.Dataset.range(5).map(lambda x: x + 0 * (1 // (int(x) - 2)))
    ours = fl.Dataset.zip(checked, fl.Dataset.range(5)).ignore_errors()
    assert plain(ours) == from_tensorflow(theirs) == [(0, 0), (1, 1), (3, 3), (4, 4)]


def test_every_corpus_file_reads_as_in_tensorflow(corpus):
    rows = [line.split("\t") for line in (corpus / "SOURCES.tsv").read_text().splitlines()[1:]]
    files = [row for row in rows if row[1] in ("example", "sequence_example", "other_records")]
    assert len(files) > 20
    for _, _, path, compression, count, *_ in files:
        theirs = tf.data.TFRecordDataset(str(corpus / path), compression.replace("none", ""))
        records = list(fl.TFRecordDataset(corpus / path))
        assert records == list(theirs.as_numpy_iterator())
        assert len(records) == int(count)
