"""The spellings that `tf.data.experimental` has for `Dataset`'s methods, mostly for `apply`."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from feedline.dataset.csv_by_name import make_csv_dataset
from feedline.dataset.dataset import Dataset
from feedline.dataset.tables import CsvDataset
from feedline.engine.node import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from feedline.engine.options import AUTOTUNE

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "CsvDataset",
    "assert_cardinality",
    "bucket_by_sequence_length",
    "cardinality",
    "choose_from_datasets",
    "dense_to_ragged_batch",
    "dense_to_sparse_batch",
    "get_single_element",
    "group_by_window",
    "ignore_errors",
    "make_csv_dataset",
    "parse_example_dataset",
    "rejection_resample",
    "sample_from_datasets",
    "scan",
    "take_while",
    "unbatch",
    "unique",
]

P = ParamSpec("P")


def _for_apply(
    method: Callable[Concatenate[Dataset, P], Any],
) -> Callable[P, Callable[[Dataset], Dataset]]:
    def transformation(*args: P.args, **kwargs: P.kwargs) -> Callable[[Dataset], Dataset]:
        return lambda dataset: method(dataset, *args, **kwargs)

    transformation.__doc__ = f"`Dataset.{method.__name__}`, as a function for `Dataset.apply`."
    return transformation


assert_cardinality = _for_apply(Dataset.assert_cardinality)
bucket_by_sequence_length = _for_apply(Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _for_apply(Dataset.ragged_batch)
dense_to_sparse_batch = _for_apply(Dataset.sparse_batch)
group_by_window = _for_apply(Dataset.group_by_window)
ignore_errors = _for_apply(Dataset.ignore_errors)
parse_example_dataset = _for_apply(Dataset.parse_example)
rejection_resample = _for_apply(Dataset.rejection_resample)
scan = _for_apply(Dataset.scan)
take_while = _for_apply(Dataset.take_while)
unbatch = _for_apply(Dataset.unbatch)
unique = _for_apply(Dataset.unique)

cardinality = Dataset.cardinality
choose_from_datasets = Dataset.choose_from_datasets
get_single_element = Dataset.get_single_element
sample_from_datasets = Dataset.sample_from_datasets
