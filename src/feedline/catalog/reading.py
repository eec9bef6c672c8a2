"""`load`, `info` and the builders: a prepared folder as datasets."""

from collections.abc import Mapping
from typing import Any, TypeVar

from feedline.catalog.config import InputContext, ReadConfig
from feedline.catalog.locating import DataDir, find_folder, folder_path
from feedline.catalog.metadata import Connectors, DatasetInfo
from feedline.catalog.shards import FileInstruction
from feedline.catalog.splits import SplitArg, parse_split
from feedline.catalog.supervised import Supervised
from feedline.dataset.dataset import Dataset
from feedline.engine import arguments
from feedline.engine.handle import dataset_of, node_of
from feedline.engine.options import AUTOTUNE
from feedline.engine.randomness import Seed
from feedline.engine.traits import Portion
from feedline.features import decode_records
from feedline.io.files import PathArg, is_url
from feedline.io.records.base import Span
from feedline.ops.cycle import AUTOMATIC_CYCLE_LENGTH
from feedline.ops.files import Files

T = TypeVar("T")

_STAGE = "load"


class DatasetBuilder:
    """A prepared folder, with the reading half of TFDS's builders."""

    def __init__(self, info: DatasetInfo) -> None:
        self.info = info
        self.name = info.name
        self.version = info.version
        self.data_dir = info.data_dir

    def download_and_prepare(self, **_: Any) -> None:
        """Does nothing: the data is there, or this object could not have been made."""

    def as_dataset(
        self,
        split: Any = None,
        *,
        batch_size: int | None = None,
        shuffle_files: bool = False,
        decoders: Any = None,
        read_config: ReadConfig | None = None,
        as_supervised: bool = False,
    ) -> Any:
        """As `load`: a dataset, or one for each split of a list or dict."""
        config = read_config or ReadConfig()
        info = self.info
        if config.file_format not in (None, info.file_format):
            info = DatasetInfo(info.data_dir, info.features, file_format=config.file_format)
        if info.is_blocked:
            raise ValueError(f"{info.full_name} is blocked by its makers: {info.is_blocked}")
        if as_supervised and not info.supervised_keys:
            raise ValueError(f"{info.full_name} names no supervised keys: use map to pick features")

        def read(split: Any) -> Any:
            if isinstance(split, Mapping):
                return {key: read(each) for key, each in split.items()}
            if isinstance(split, list | tuple):
                return (list if isinstance(split, list) else tuple)(map(read, split))
            records = records_of(info, split, shuffle_files, config)
            # TFDS stores the key of an empty sequence too, so one that is absent is misspelt.
            dataset = decode_records(
                records, info.features, decoders, config.add_tfds_id, self.info.has_given_features
            )
            if as_supervised:
                dataset = dataset_of(Supervised(node_of(dataset, "dataset"), info.supervised_keys))
            return _batched(dataset, batch_size)

        return read({name: name for name in info.splits} if split is None else split)

    def as_data_source(self, split: Any = None, *, decoders: Any = None) -> Any:
        """Datasets in plain shard order, so that `ds[i]` is example `i` of the split."""
        in_order = ReadConfig(interleave_cycle_length=1)
        return self.as_dataset(split, decoders=decoders, read_config=in_order)


def info(
    name: PathArg,
    *,
    data_dir: DataDir = None,
    config: str | None = None,
    version: str | None = None,
    file_format: str | None = None,
    features: Any = None,
    connectors: Connectors = None,
) -> DatasetInfo:
    """The metadata of a folder, or of `name/config:version` under `data_dir`.

    `features` replaces those of the folder. `connectors` maps the names of connector classes that
    feedline does not know to classes of your own.
    """
    folder = find_folder(name, data_dir, config, version)
    return DatasetInfo(folder, features, connectors, file_format)


def builder(name: PathArg, *, try_gcs: bool = False, **options: Any) -> DatasetBuilder:
    """The builder of a prepared dataset. The options are those of `info`."""
    return DatasetBuilder(info(name, **options))


def builder_from_directory(builder_dir: PathArg, **options: Any) -> DatasetBuilder:
    """The builder of a version folder. The options are those of `info`."""
    return DatasetBuilder(info(folder_path(builder_dir), **options))


def load(
    name: PathArg,
    split: Any = None,
    *,
    data_dir: DataDir = None,
    batch_size: int | None = None,
    shuffle_files: bool = False,
    as_supervised: bool = False,
    decoders: Any = None,
    read_config: ReadConfig | None = None,
    with_info: bool = False,
    file_format: str | None = None,
    features: Any = None,
    connectors: Connectors = None,
    builder_kwargs: Mapping[str, Any] | None = None,
    download: bool = False,
    try_gcs: bool = False,
) -> Any:
    """The examples of a TFDS folder, or of `name/config:version` under `data_dir`.

    `split` is an expression such as "train[:80%]", or a list or dict of them; with none, the
    result is a dict of all splits. `batch_size` makes padded batches, and -1 returns the whole
    split as one. `with_info` returns `(dataset, info)`. Nothing is ever downloaded.
    """
    options = {"data_dir": data_dir, "file_format": file_format, **(builder_kwargs or {})}
    source = builder(name, features=features, connectors=connectors, **options)
    datasets = source.as_dataset(
        split,
        batch_size=batch_size,
        shuffle_files=shuffle_files,
        decoders=decoders,
        read_config=read_config,
        as_supervised=as_supervised,
    )
    return (datasets, source.info) if with_info else datasets


def data_source(name: PathArg, split: Any = None, *, decoders: Any = None, **options: Any) -> Any:
    """Like `load`, but reads one shard after another. The options are those of `info`."""
    return builder(name, **options).as_data_source(split, decoders=decoders)


def as_numpy(dataset: T) -> T:
    """Returns its argument, since elements are NumPy values already."""
    return dataset


def records_of(info: DatasetInfo, split: SplitArg, shuffle: bool, config: ReadConfig) -> Dataset:
    asked = arguments.count_or_autotune("interleave_cycle_length", config.interleave_cycle_length)
    default = 1 if info.disable_shuffling else AUTOMATIC_CYCLE_LENGTH
    cycle = default if asked is None or asked == AUTOTUNE else asked
    if info.disable_shuffling and config.enable_ordering_guard and (shuffle or cycle > 1):
        raise ValueError(
            f"{info.full_name} is ordered, and shuffling or interleaving its files would lose "
            "that order. To do so anyway, pass ReadConfig(enable_ordering_guard=False)"
        )
    reshuffles = config.shuffle_reshuffle_each_iteration is not False
    block = arguments.optional_count("interleave_block_length", config.interleave_block_length)
    files = Files(
        _STAGE,
        info.record_format,
        [_span(part, config.assert_cardinality) for part in _instructions(info, split, config)],
        cycle_length=cycle,
        block_length=block or 1,
        # Local files gain nothing from threads, which would hold a block of each file.
        parallel=is_url(info.data_dir) and config.num_parallel_calls_for_interleave_files != 1,
        seed=Seed(_STAGE, config.shuffle_seed, reshuffles=reshuffles) if shuffle else None,
        with_ids=config.add_tfds_id,
        share=_portion(split, config.input_context),
    )
    files.advice_if_missing = (
        "the folder's metadata lists this shard. To go on without it, slice the split, as in "
        "train[:3shard], or copy what is there with `feedline verify --salvage`"
    )
    records: Dataset = dataset_of(files)
    if config.options is not None:
        records = records.with_options(config.options)
    return records.repeat() if config.repeat_filenames else records


def _portion(split: SplitArg, context: InputContext | None) -> Portion | None:
    count, index = parse_split(split).share()
    if context is not None:
        pipelines = int(context.num_input_pipelines)
        count, index = count * pipelines, index * pipelines + int(context.input_pipeline_id)
    return Portion("source", count, index) if count > 1 else None


def _instructions(info: DatasetInfo, split: SplitArg, config: ReadConfig) -> list[FileInstruction]:
    parts = info.splits.select(split).file_instructions
    # With more ranks than examples, some of the even splits are rightly empty.
    if not parts and not info.splits.select(parse_split(split).whole()).num_examples:
        sizes = {name: each.num_examples for name, each in info.splits.items()}
        raise ValueError(f"{split} selects no examples of {info.full_name}, which lists {sizes}")
    if config.experimental_interleave_sort_fn is not None:
        parts = list(config.experimental_interleave_sort_fn(parts))
    return parts if config.input_context is None else _share(parts, config.input_context)


def _share(parts: list[FileInstruction], context: InputContext) -> list[FileInstruction]:
    count, index = int(context.num_input_pipelines), int(context.input_pipeline_id)
    if not 0 <= index < count:
        raise ValueError(f"there is no input pipeline {index} among {count}")
    if count > max(len(parts), 1):
        raise ValueError(
            f"{len(parts)} shards cannot be divided among {count} input pipelines: "
            "use even_splits or Dataset.distribute"
        )
    return parts[index::count]


def _span(part: FileInstruction, check_length: bool) -> Span:
    stop = part.skip + part.take
    if check_length:
        return Span(part.filename, part.skip, stop, part.examples_in_shard)
    return Span(part.filename, part.skip, None if stop == part.examples_in_shard else stop)


def _batched(dataset: Dataset, batch_size: int | None) -> Any:
    if batch_size == -1:
        return dataset.padded_batch(len(dataset)).get_single_element()
    return dataset.padded_batch(batch_size) if batch_size else dataset
