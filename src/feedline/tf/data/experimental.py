"""`tf.data.experimental`: mostly other spellings of `Dataset`'s methods, for `apply`."""

from collections.abc import Callable
from typing import Any

from feedline.dataset import csv_by_name, tables
from feedline.engine.node import INFINITE_CARDINALITY as INFINITE_CARDINALITY
from feedline.engine.node import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
from feedline.engine.options import AUTOTUNE as AUTOTUNE
from feedline.engine.options import ThreadingOptions as ThreadingOptions
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.dtypes import DType
from feedline.tf.data.dataset import Dataset, made
from feedline.tf.data.options import AutoShardPolicy as AutoShardPolicy
from feedline.tf.data.options import AutotuneAlgorithm as AutotuneAlgorithm
from feedline.tf.data.options import AutotuneOptions as AutotuneOptions
from feedline.tf.data.options import ExternalStatePolicy as ExternalStatePolicy
from feedline.tf.data.options import OptimizationOptions as OptimizationOptions
from feedline.tf.data.readers import TFRecordDataset
from feedline.tf.missing import refusing

__getattr__ = refusing("tf.data.experimental")

Transformation = Callable[[Dataset], Dataset]


def _for_apply(name: str) -> Callable[..., Transformation]:
    def transformation(*args: Any, **kwargs: Any) -> Transformation:
        return lambda dataset: getattr(dataset, name)(*args, **kwargs)

    return transformation


assert_cardinality = _for_apply("assert_cardinality")
bucket_by_sequence_length = _for_apply("bucket_by_sequence_length")
dense_to_ragged_batch = _for_apply("ragged_batch")
dense_to_sparse_batch = _for_apply("sparse_batch")
enumerate_dataset = _for_apply("enumerate")
group_by_window = _for_apply("group_by_window")
ignore_errors = _for_apply("ignore_errors")
rejection_resample = _for_apply("rejection_resample")
scan = _for_apply("scan")
snapshot = _for_apply("snapshot")
take_while = _for_apply("take_while")
unbatch = _for_apply("unbatch")
unique = _for_apply("unique")

Counter = Dataset.counter
RandomDataset = Dataset.random
cardinality = Dataset.cardinality
get_single_element = Dataset.get_single_element
load = Dataset.load
sample_from_datasets = Dataset.sample_from_datasets
save = Dataset.save


def choose_from_datasets(
    datasets: Any, choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Any:
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def CsvDataset(filenames: Any, record_defaults: Any, *args: Any, **kwargs: Any) -> Dataset:
    defaults = [d if isinstance(d, DType) else convert_to_tensor(d) for d in record_defaults]
    spec = made(tables.CsvDataset, [], defaults)._stage.spec
    return made(tables.CsvDataset, filenames, defaults, *args, element_spec=spec, **kwargs)


def make_csv_dataset(*args: Any, **kwargs: Any) -> Dataset:
    return made(csv_by_name.make_csv_dataset, *args, **kwargs)


def at(dataset: Dataset, index: Any) -> Any:
    return dataset[index]


def get_structure(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.element_spec


def from_list(elements: Any, name: Any = None) -> Dataset:
    datasets = list(map(Dataset.from_tensors, elements))
    return Dataset.from_tensor_slices(datasets).flat_map(lambda dataset: dataset)


def map_and_batch(
    map_func: Any,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    return lambda ds: ds.map(map_func, num_parallel_calls).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Any,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length, AUTOTUNE)


def parse_example_dataset(
    features: Any, num_parallel_calls: Any = 1, deterministic: Any = None
) -> Transformation:
    from feedline.tf.io import parse_example

    return lambda dataset: dataset.map(lambda records: parse_example(records, features))


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: int,
    features: Any,
    reader: Any = None,
    label_key: str | None = None,
    reader_args: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10_000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: Any = None,
    parser_num_threads: Any = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Any:
    if label_key is not None and label_key not in features:
        raise ValueError(f"label_key {label_key!r} is not among the features")
    files = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    read = reader or TFRecordDataset
    records = files.interleave(lambda name: read(name, *reader_args or ()), reader_num_threads or 1)
    records = records.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else records
    batches = records.repeat(num_epochs).batch(batch_size, drop_final_batch or num_epochs is None)
    parsed = batches.apply(parse_example_dataset(features))
    parsed = parsed if label_key is None else parsed.map(lambda x: (x, x.pop(label_key)))
    return parsed.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)


def pad_to_cardinality(cardinality: int, mask_key: str = "valid") -> Transformation:
    from feedline.tf.arrays import zeros
    from feedline.values import nest

    def pad(dataset: Dataset) -> Any:
        if not 0 <= (count := int(dataset.cardinality())) <= cardinality:
            raise ValueError(f"the dataset's length must be known, and at most {cardinality}")
        empty = nest.map_structure(lambda spec: zeros(spec.shape, spec.dtype), dataset.element_spec)
        padding = Dataset.from_tensors({**empty, mask_key: False}).repeat(cardinality - count)
        return dataset.map(lambda element: {**element, mask_key: True}).concatenate(padding)

    return pad
