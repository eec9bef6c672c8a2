"""`builder`, `load` and `data_source`: a dataset by its name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from feedline.catalog.locating import find_folder
from feedline.tfds.core import naming, registered
from feedline.tfds.core.decode import DeserializeMethod
from feedline.tfds.core.read_only_builder import builder_from_directory
from feedline.tfds.core.registered import DatasetNotFoundError
from feedline.tfds.core.utils.read_config import ReadConfig

_FOR_FOLDERS = {"config", "data_dir", "file_format", "version"}


def builder(name: str, *, try_gcs: bool = False, **builder_kwargs: Any) -> Any:
    """By an imported class of that name, or else by a prepared folder. `try_gcs` has no effect.

    As in TFDS, a folder comes before the class if a version, or a config that it lacks, is named.
    """
    parsed, arguments = naming.parse_builder_name_kwargs(name, **builder_kwargs)
    if parsed.namespace:
        raise DatasetNotFoundError(
            f"{parsed} is a community dataset, and feedline downloads nothing"
        )
    if parsed.name not in registered.list_builders():
        return _from_folder(parsed.name, arguments)
    cls, config = registered.builder_cls(parsed.name), arguments.get("config")
    is_foreign = isinstance(config, str) and config not in cls.builder_configs
    if is_foreign or arguments.get("version") not in (None, "experimental_latest"):
        default = cls.DEFAULT_BUILDER_CONFIG_NAME or next(iter(cls.builder_configs), None)
        try:
            return _from_folder(parsed.name, {**arguments, "config": config or default})
        except DatasetNotFoundError:
            pass
    return cls(**arguments)


def _from_folder(name: str, arguments: Mapping[str, Any]) -> Any:
    if extra := sorted(arguments.keys() - _FOR_FOLDERS):
        raise DatasetNotFoundError(f"{extra} are for a builder class, and none is called {name}")
    config, roots = arguments.get("config"), registered.data_dirs(arguments.get("data_dir"))
    version = (
        None if arguments.get("version") == "experimental_latest" else arguments.get("version")
    )
    try:
        folder = find_folder(name, roots, getattr(config, "name", config), version)
    except FileNotFoundError as error:
        raise DatasetNotFoundError(f"{error}. No builder class of that name is imported") from None
    return builder_from_directory(folder, arguments.get("file_format"))


def _prepared(name: str, data_dir: Any, download: bool, arguments: Any, for_preparing: Any) -> Any:
    found = builder(name, **{**({"data_dir": data_dir} if data_dir else {}), **(arguments or {})})
    if download:
        found.download_and_prepare(**for_preparing or {})
    return found


def load(
    name: str,
    *,
    split: Any = None,
    data_dir: Any = None,
    batch_size: int | None = None,
    shuffle_files: bool = False,
    download: bool = True,
    as_supervised: bool = False,
    decoders: Any = None,
    read_config: Any = None,
    with_info: bool = False,
    builder_kwargs: Mapping[str, Any] | None = None,
    download_and_prepare_kwargs: Mapping[str, Any] | None = None,
    as_dataset_kwargs: Mapping[str, Any] | None = None,
    try_gcs: bool = False,
    file_format: Any = None,
) -> Any:
    """With `download`, an imported builder class writes its folder if that is not there."""
    source = _prepared(name, data_dir, download, builder_kwargs, download_and_prepare_kwargs)
    if file_format is not None:
        read_config = dataclasses.replace(read_config or ReadConfig(), file_format=file_format)
    arguments = {
        "split": split,
        "batch_size": batch_size,
        "shuffle_files": shuffle_files,
        "decoders": decoders,
        "read_config": read_config,
        "as_supervised": as_supervised,
    }
    datasets = source.as_dataset(**{**arguments, **(as_dataset_kwargs or {})})
    return (datasets, source.info) if with_info else datasets


def data_source(
    name: str,
    *,
    split: Any = None,
    data_dir: Any = None,
    download: bool = True,
    decoders: Any = None,
    deserialize_method: Any = DeserializeMethod.DESERIALIZE_AND_DECODE,
    builder_kwargs: Mapping[str, Any] | None = None,
    download_and_prepare_kwargs: Mapping[str, Any] | None = None,
    try_gcs: bool = False,
) -> Any:
    """Examples by index, as arrays. Unlike in TFDS, TFRecord shards will do."""
    source = _prepared(name, data_dir, download, builder_kwargs, download_and_prepare_kwargs)
    return source.as_data_source(split, decoders=decoders, deserialize_method=deserialize_method)
