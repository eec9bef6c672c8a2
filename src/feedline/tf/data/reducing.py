"""The parts of `tf.data.experimental` that read a whole dataset into something else."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline import io
from feedline.tf import lookup
from feedline.tf.core import dtypes
from feedline.tf.core.api import unsupported
from feedline.tf.core.conversion import static
from feedline.tf.core.specs import TensorSpec
from feedline.tf.data.dataset import Dataset

_ALL = 2**63 - 1


class Reducer(NamedTuple):
    init_func: Any
    reduce_func: Any
    finalize_func: Any


def group_by_reducer(key_func: Any, reducer: Reducer) -> Callable[[Dataset], Dataset]:
    """Holds all elements until the input ends, where TensorFlow holds one state for each key."""

    def reduce(key: Any, group: Dataset) -> Dataset:
        state = group.reduce(reducer.init_func(key), reducer.reduce_func)
        return Dataset.from_tensors(state).map(reducer.finalize_func)

    return lambda dataset: dataset.group_by_window(key_func, reduce, _ALL)


class TFRecordWriter:
    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._path = static(filename, "filename")
        self._compression = static(compression_type, "compression_type")

    def write(self, dataset: Dataset) -> None:
        if not TensorSpec([], dtypes.string).is_compatible_with(dataset.element_spec):
            raise TypeError(f"each element must be one string, not {dataset.element_spec}")
        with io.TFRecordWriter(self._path, self._compression) as writer:
            for record in dataset.as_numpy_iterator():
                writer.write(record)


class DatasetInitializer(lookup.KeyValueTensorInitializer):
    def __init__(self, dataset: Dataset) -> None:
        specs = dataset.element_spec
        if type(specs) is not tuple or [spec.shape.rank for spec in specs] != [0, 0]:
            raise ValueError(f"each element must be a key and a value, both scalars, not {specs}")
        pairs = list(dataset.as_numpy_iterator())
        keys, values = (
            np.array([pair[place] for pair in pairs], spec.dtype.storage)
            for place, spec in enumerate(specs)
        )
        super().__init__(keys, values)


def table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = None,
    hasher_spec: Any = None,
    key_dtype: Any = dtypes.string,
    name: Any = None,
) -> Any:
    unsupported("data.experimental.table_from_dataset", hasher_spec=hasher_spec is not None)
    if vocab_size is not None:
        if vocab_size < 1:
            raise ValueError(f"vocab_size must be above 0, not {vocab_size}")
        dataset = dataset.take(vocab_size).assert_cardinality(vocab_size)
    entries = DatasetInitializer(dataset)
    if default_value is None:
        if not (entries.value_dtype.is_integer or entries.value_dtype.is_floating):
            raise ValueError(f"a table of {entries.value_dtype.name} values needs a default_value")
        default_value = -1
    if num_oov_buckets:
        return lookup.StaticVocabularyTable(entries, num_oov_buckets, key_dtype)
    return lookup.StaticHashTable(entries, default_value)


def index_table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = -1,
    hasher_spec: Any = None,
    key_dtype: Any = dtypes.string,
    name: Any = None,
) -> Any:
    pairs = dataset.enumerate().map(lambda number, key: (key, number))
    return table_from_dataset(
        pairs, num_oov_buckets, vocab_size, default_value, hasher_spec, key_dtype
    )
