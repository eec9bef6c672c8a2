"""A prepared folder as datasets of tensors, and as data sources."""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from typing import Any

from feedline import catalog, tf
from feedline.catalog.reading import records_of
from feedline.catalog.supervised import Supervised
from feedline.engine.handle import dataset_of, node_of
from feedline.features import decode_records
from feedline.features.stages import ID_KEY
from feedline.tfds.core.dataset_info import DatasetInfo
from feedline.tfds.core.decode import DeserializeMethod, SkipDecoding
from feedline.tfds.core.features import planning
from feedline.tfds.core.features.connector import connector_of
from feedline.tfds.core.file_adapters import FileFormat
from feedline.tfds.core.registered import DatasetNotFoundError


def for_each_split(read: Callable[[Any], Any], split: Any, info: DatasetInfo) -> Any:
    if split is None:
        if not info.splits:
            _folder(info, None)  # It raises if that is because nothing is prepared.
        split = {name: name for name in info.splits}
    if isinstance(split, Mapping):
        return {key: for_each_split(read, each, info) for key, each in split.items()}
    if isinstance(split, list | tuple):
        return type(split)(for_each_split(read, each, info) for each in split)
    return read(split)


def _folder(info: DatasetInfo, file_format: Any) -> catalog.DatasetInfo:
    if (stored := info._stored) is None:
        raise DatasetNotFoundError(
            f"{info.full_name} is not in {info.data_dir}: call download_and_prepare() first"
        )
    if stored.is_blocked:
        raise ValueError(f"{info.full_name} is blocked by its makers: {stored.is_blocked}")
    if file_format is None or FileFormat(file_format).value == stored.file_format:
        return stored
    return catalog.DatasetInfo(stored.data_dir, file_format=FileFormat(file_format).value)


def _features(info: DatasetInfo) -> Any:
    if info.features is None:
        raise ValueError(
            f"{info.data_dir} does not describe its features: import its builder class"
        )
    return info.features


def dataset(info: DatasetInfo, split: Any, decoders: Any, config: Any, shuffles: bool) -> Any:
    if config.shuffle_seed is not None:
        config = dataclasses.replace(config, shuffle_seed=operator.index(config.shuffle_seed))
    records = records_of(_folder(info, config.file_format), split, bool(shuffles), config)
    stage, finish = planning.for_tensors(_features(info), decoders)
    has_ids = config.add_tfds_id
    examples = tf.data.Dataset(decode_records(records, connector_of(info.features), stage, has_ids))
    if finish is None:
        return examples

    def decode(example: Any) -> Any:
        if not has_ids:
            return finish(example)
        stored = {key: value for key, value in example.items() if key != ID_KEY}
        return {**finish(stored), ID_KEY: example[ID_KEY]}

    return examples.map(decode, config.num_parallel_calls_for_decode or tf.data.AUTOTUNE)


def arranged(examples: Any, info: DatasetInfo, batch_size: int | None, as_supervised: bool) -> Any:
    if as_supervised:
        if not info.supervised_keys:
            raise ValueError(f"{info.full_name} names no supervised keys: use map to pick features")
        picked = Supervised(node_of(examples, "dataset"), info.supervised_keys)
        examples = tf.data.Dataset(dataset_of(picked))
    if batch_size == -1:
        return examples.padded_batch(len(examples)).get_single_element()
    return examples.padded_batch(batch_size) if batch_size else examples


def data_source(info: DatasetInfo, split: Any, decoders: Any, method: Any, file_format: Any) -> Any:
    in_order = catalog.ReadConfig(interleave_cycle_length=1)
    source = records_of(_folder(info, file_format), split, False, in_order)
    if (method := DeserializeMethod(method)) is not DeserializeMethod.RAW_BYTES:
        decoders = SkipDecoding() if method is DeserializeMethod.DESERIALIZE_NO_DECODE else decoders
        stage = planning.for_numpy(_features(info), decoders)
        source = decode_records(source, connector_of(info.features), stage)
    vars(source).update(dataset_info=info, split=split)
    return source
