import pytest
import tensorflow as tf
from support import tf_pipelines
from support.tf_ops import assert_same

import feedline.tf as ours


@pytest.mark.parametrize("name", tf_pipelines.FIXED)
def test_elements_and_their_types_are_tensorflows(name, tmp_path):
    tf_pipelines.write_data(tmp_path)
    found, expected = (tf_pipelines.FIXED[name](each, tmp_path) for each in (ours, tf))
    tf.nest.assert_same_structure(found.element_spec, expected.element_spec)
    specs = [tf.nest.flatten(each.element_spec) for each in (found, expected)]
    for mine, theirs in zip(*specs, strict=True):
        assert (type(mine).__name__, mine.dtype.name) == (type(theirs).__name__, theirs.dtype.name)
        assert mine.shape.is_subtype_of(theirs.shape.as_list() if theirs.shape else None)
    for mine, theirs in zip(found, expected, strict=True):
        assert_same(tf.nest.flatten(mine), tf.nest.flatten(theirs))
