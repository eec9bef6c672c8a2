import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support.values import (
    assert_same,
    dtypes,
    fixed_shapes,
    kinds,
    loose_shapes,
    random_array,
    random_leaf,
    rngs,
)

from feedline.values import batching, collating, rows
from feedline.values.codec import decode_value, encode_value
from feedline.values.padding import Padding
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.specs import (
    RaggedTensorSpec,
    SparseTensorSpec,
    TensorSpec,
    as_dtype,
    conform,
)

examples = settings(max_examples=40)


def tf_dtype(dtype):
    return tf.string if dtype is bytes else tf.as_dtype(dtype)


def to_tf(value):
    if isinstance(value, RaggedTensor):
        return tf.RaggedTensor.from_row_splits(to_tf(value.values), value.row_splits)
    if isinstance(value, SparseTensor):
        return tf.SparseTensor(value.indices, to_tf(value.values), value.dense_shape)
    return tf.constant(value, tf_dtype(as_dtype(np.asarray(value).dtype)))


def from_tf(value):
    if isinstance(value, tf.RaggedTensor):
        return RaggedTensor(from_tf(value.values), value.row_splits.numpy())
    if isinstance(value, tf.SparseTensor):
        return SparseTensor(*map(from_tf, (value.indices, value.values, value.dense_shape)))
    return value.numpy()


def spec_from_tf(spec):
    shape = spec.shape.as_list()
    if isinstance(spec, tf.RaggedTensorSpec) and spec.ragged_rank:
        return RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
    kind = SparseTensorSpec if isinstance(spec, tf.SparseTensorSpec) else TensorSpec
    return kind(shape, spec.dtype)


def dataset(elements, spec):
    return tf.data.Dataset.from_generator(lambda: map(to_tf, elements), output_signature=spec)


def assert_agree(batch, spec, theirs):
    assert_same(batch, from_tf(next(iter(theirs))))
    assert spec == spec_from_tf(theirs.element_spec)


@examples
@given(rngs, kinds, fixed_shapes, dtypes)
def test_batch_and_unbatch(rng, kind, shape, dtype):
    elements = [random_leaf(rng, kind, shape, dtype) for _ in range(3)]
    spec = {
        "dense": tf.TensorSpec(shape, tf_dtype(dtype)),
        "ragged": tf.RaggedTensorSpec((None, None, *shape), tf_dtype(dtype), 1),
        "sparse": tf.SparseTensorSpec((None, *shape), tf_dtype(dtype)),
    }[kind]
    theirs = dataset(elements, spec).batch(3, drop_remainder=True)
    batch, batch_spec = batching.stack(elements), batching.batch_spec(spec_from_tf(spec), 3)
    assert_agree(batch, batch_spec, theirs)
    assert_same(rows.unstack(batch), [from_tf(row) for row in theirs.unbatch()])
    assert rows.unbatch_spec(batch_spec) == spec_from_tf(theirs.unbatch().element_spec)


@examples
@given(rngs, loose_shapes, dtypes, st.booleans(), st.booleans())
def test_padded_batch(rng, shape, dtype, give_shape, give_value):
    elements = [random_leaf(rng, "dense", shape, dtype) for _ in range(3)]
    shapes = [rng.choice([None, 5]) for _ in shape] if give_shape else None
    value = random_leaf(rng, "dense", (), dtype) if give_value else None
    theirs = dataset(elements, tf.TensorSpec(shape, tf_dtype(dtype))).padded_batch(3, shapes, value)
    padding = Padding(shapes, value)
    assert_agree(padding(elements), padding.spec(TensorSpec(shape, dtype), None), theirs)


@examples
@given(rngs, loose_shapes, dtypes)
def test_ragged_batch(rng, shape, dtype):
    # TensorFlow fails on int32 splits for more than one ragged dimension.
    splits = np.int32 if len(shape) == 1 else np.int64
    elements = [random_leaf(rng, "dense", shape, dtype) for _ in range(3)]
    source = dataset(elements, tf.TensorSpec(shape, tf_dtype(dtype)))
    theirs = source.ragged_batch(3, row_splits_dtype=tf_dtype(splits))
    spec = TensorSpec(shape, dtype)
    batch = collating.ragged_stack(elements, splits, spec)
    assert_agree(batch, batching.ragged_batch_spec(spec, None, splits, declared=True), theirs)
    if shape:
        assert collating.ragged_stack(elements).to_list() == [row.tolist() for row in elements]


@examples
@given(rngs, loose_shapes.filter(len), dtypes)
def test_sparse_batch(rng, shape, dtype):
    elements = [random_array(rng, shape, dtype) for _ in range(3)]
    row_shape = [rng.choice([None, 5]) for _ in shape]
    theirs = dataset(elements, tf.TensorSpec(shape, tf_dtype(dtype))).sparse_batch(3, row_shape)
    spec = batching.sparse_batch_spec(TensorSpec(shape, dtype), row_shape)
    assert_agree(batching.sparse_stack(elements, row_shape), spec, theirs)


NESTED = [[[[1, 2], [3, 4]], []], [], [[[5, 6]], [[7, 8], [9, 0], [1, 1]], [[2, 2]]]]
OPERATIONS = [
    *[
        lambda r, key=key: r[key]
        for key in np.s_[2, -1, 1:, ::-1, 2:1, (2, 1), (2, 1, 0), (..., slice(1)), (2, slice(1, 3))]
    ],
    lambda r: r[:, :1],
    lambda r: r[:, -2:, ::2],
    lambda r: r[::2, ::-1],
    lambda r: r.to_tensor(),
    lambda r: r.to_tensor(-1, shape=[4, 2, None, 2]),
    lambda r: r.to_tensor(shape=[1, 1, 1, 2]),
    lambda r: r.row_lengths(),
    lambda r: r.row_lengths(2),
    lambda r: r.row_lengths(3),
    lambda r: r.value_rowids(),
    lambda r: r.bounding_shape(),
    lambda r: r.with_flat_values(r.flat_values * 2),
    lambda r: type(r).from_tensor(r.to_tensor(), padding=[0, 0], ragged_rank=2),
    lambda r: type(r).from_tensor(r.to_tensor(), lengths=[1, 0, 2]),
    lambda r: type(r).from_tensor(r.to_tensor(), ragged_rank=2)[:, 1],
    lambda r: type(r).from_uniform_row_length(r, 1),
    lambda r: type(r).from_value_rowids(r, [0, 2, 2], nrows=5),
]


@pytest.mark.parametrize("ragged_rank", [2, 3])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_ragged_methods(operation, ragged_rank):
    found = operation(RaggedTensor.constant(NESTED, np.int64, ragged_rank))
    expected = operation(tf.ragged.constant(NESTED, tf.int64, ragged_rank))
    assert_same(found, from_tf(expected))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float8_e4m3fn", "int4"])
def test_the_dtypes_that_tensorflow_and_jax_add(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    spec = TensorSpec((2,), dtype)
    array = conform(spec, [1, 2])
    value = (spec, array, array[0], batching.stack(list(array)), Padding(3, 1)([array]))
    assert [part.dtype for part in value] == [dtype] * 5
    assert_same(decode_value(encode_value(value)), value)
