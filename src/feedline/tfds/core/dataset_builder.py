"""Builders: classes that declare a dataset, write its folder, and read it."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

from feedline.catalog import documents, writing
from feedline.catalog.locating import holds_dataset
from feedline.catalog.publishing import publication
from feedline.io import gfile
from feedline.tfds.core import reader, registered
from feedline.tfds.core.dataset_info import DatasetInfo
from feedline.tfds.core.decode import DeserializeMethod
from feedline.tfds.core.download import DownloadConfig, DownloadManager
from feedline.tfds.core.features.connector import connector_of
from feedline.tfds.core.file_adapters import DEFAULT_FILE_FORMAT, FileFormat
from feedline.tfds.core.naming import ShardedFileTemplate
from feedline.tfds.core.split_builder import SplitBuilder
from feedline.tfds.core.splits import SplitDict
from feedline.tfds.core.utils import Path, Version
from feedline.tfds.core.utils.read_config import ReadConfig
from feedline.tfds.missing import refusing


@dataclasses.dataclass(eq=False)
class BuilderConfig:
    name: str
    version: Any = None
    release_notes: dict[str, str] | None = None
    supported_versions: list[Any] = dataclasses.field(default_factory=list)
    description: str | None = None
    tags: list[str] = dataclasses.field(default_factory=list)


class _ConfigsByName:
    def __get__(self, _: Any, cls: Any) -> dict[str, Any]:
        return {config.name: config for config in cls.BUILDER_CONFIGS}


class DatasetBuilder(registered.RegisteredDataset):
    VERSION: Any = None
    RELEASE_NOTES: ClassVar[dict[str, str]] = {}
    SUPPORTED_VERSIONS: ClassVar[list[Any]] = []
    BUILDER_CONFIGS: ClassVar[list[Any]] = []
    DEFAULT_BUILDER_CONFIG_NAME: str | None = None
    MANUAL_DOWNLOAD_INSTRUCTIONS: str | None = None
    pkg_dir_path: Any = None

    builder_configs = _ConfigsByName()

    def __init__(
        self,
        *,
        data_dir: Any = None,
        config: Any = None,
        version: Any = None,
        file_format: str | FileFormat | None = None,
    ) -> None:
        self._builder_config = self._pick_config(config, version)
        self._version, self._file_format = self._pick_version(version), file_format
        names = list(filter(None, [self.name, self.builder_config_name, str(self.version)]))
        roots = registered.data_dirs(data_dir)
        holders = (root for root in roots[::-1] if holds_dataset(gfile.join(root, *names)))
        self._data_dir_root = next(holders, roots[0]) if len(roots) > 1 else roots[0]
        self._data_dir = gfile.join(self._data_dir_root, *names)

    def _pick_config(self, config: Any, version: Any) -> Any:
        if config is None and self.BUILDER_CONFIGS:
            config = self.DEFAULT_BUILDER_CONFIG_NAME or self.BUILDER_CONFIGS[0].name
        if not isinstance(config, str):
            return config
        named = [each for each in self.BUILDER_CONFIGS if each.name == config]
        if not named:
            raise ValueError(
                f"{self.name} has no config {config!r}, only {[*self.builder_configs]}"
            )
        return next((each for each in named if str(each.version) == str(version)), named[0])

    def _pick_version(self, wanted: Any) -> Version:
        if wanted == "experimental_latest":
            return max(self.versions)
        for version in self.versions:
            if wanted is None or version.match(wanted):
                return version
        raise ValueError(f"{self.name} has no version {wanted}, only {[*map(str, self.versions)]}")

    @property
    def canonical_version(self) -> Version:
        if not (version := getattr(self.builder_config, "version", None) or self.VERSION):
            raise ValueError(f"{type(self).__name__} needs a VERSION, such as Version('1.0.0')")
        return Version(version)

    @property
    def supported_versions(self) -> list[Any]:
        return getattr(self.builder_config, "supported_versions", None) or self.SUPPORTED_VERSIONS

    @property
    def versions(self) -> list[Version]:
        return [self.canonical_version, *map(Version, self.supported_versions)]

    @property
    def version(self) -> Version:
        return self._version

    @property
    def release_notes(self) -> dict[str, str]:
        return getattr(self.builder_config, "release_notes", None) or self.RELEASE_NOTES

    @property
    def builder_config(self) -> Any:
        return self._builder_config

    @property
    def builder_config_name(self) -> str | None:
        return self._builder_config.name if self._builder_config else None

    @property
    def data_dir(self) -> str:
        """While the dataset is being written, this is a hidden folder."""
        return self._data_dir

    @property
    def data_path(self) -> Path:
        return Path(self.data_dir)

    @property
    def data_dir_root(self) -> Path:
        return Path(self._data_dir_root)

    def is_prepared(self) -> bool:
        return holds_dataset(self.data_dir)

    @abc.abstractmethod
    def _info(self) -> DatasetInfo: ...

    def _declared_info(self) -> DatasetInfo:
        if not isinstance(info := self._info(), DatasetInfo):
            raise TypeError(f"_info must return a tfds.core.DatasetInfo, not {type(info).__name__}")
        return info

    @functools.cached_property
    def info(self) -> DatasetInfo:
        info = self._declared_info()
        info.file_format = FileFormat(self._file_format) if self._file_format else info.file_format
        if self.is_prepared():
            info.read_from_directory(self.data_dir)
        info.set_file_format(None)
        return info

    def dataset_info_from_configs(self, **kwargs: Any) -> DatasetInfo:
        """Takes the description and the citation from the files beside the builder's code."""
        code = getattr(inspect.getmodule(type(self)), "__file__", None)  # A notebook has none.
        folder = self.pkg_dir_path or (code and Path(code).parent)
        for key, name in ("description", "README.md"), ("citation", "CITATIONS.bib"):
            if folder and (file := Path(folder, name)).exists() and (text := file.read_text()):
                kwargs[key] = text
        return DatasetInfo(builder=self, **kwargs)

    # Writing

    @abc.abstractmethod
    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        """Writes the shards into `data_dir`, and gives `info.set_splits` their lengths."""

    def download_and_prepare(
        self,
        *,
        download_dir: Any = None,
        download_config: DownloadConfig | None = None,
        file_format: str | FileFormat | None = None,
    ) -> None:
        """Writes the folder unless it is there. An old one stays whole until the new one is."""
        config, folder = download_config or DownloadConfig(), self.data_dir
        overwrites = config.download_mode.overwrite_dataset
        if self.is_prepared() and not overwrites:
            return
        if self.version not in (self.canonical_version, max(self.versions)):
            raise ValueError(
                f"the code writes {self.name} {self.canonical_version}, not {self.version}"
            )
        if "info" not in vars(self) or self.info.initialized:
            self.info = self._declared_info()  # With nothing of the dataset that it replaces.
        self.info.set_file_format(file_format or self._file_format, override=True)
        try:
            self._publish(self._download_manager(download_dir, config), config)
        except BaseException:
            del self.info
            raise
        finally:
            self._data_dir = folder
        self.info.read_from_directory(folder)
        self._save_default_config()

    def _download_manager(self, download_dir: Any, config: DownloadConfig) -> DownloadManager:
        return DownloadManager(
            download_dir=download_dir or self.data_dir_root / "downloads",
            extract_dir=config.extract_dir,
            manual_dir=config.manual_dir,
            manual_dir_instructions=self.MANUAL_DOWNLOAD_INSTRUCTIONS,
        )

    def _publish(self, manager: DownloadManager, config: DownloadConfig) -> None:
        info = self.info
        if info.features is None:
            raise ValueError(f"the DatasetInfo of {self.name} needs features")
        info._fields()  # It refuses bad metadata before any work is done.
        with publication(self.data_dir, config.download_mode.overwrite_dataset) as work:
            gfile.makedirs(work.staging)
            self._data_dir = work.staging
            self._download_and_prepare(dl_manager=manager, download_config=config)
            if info.metadata is not None:
                info.metadata.save_metadata(self.data_path)
            features = connector_of(info.features)
            texts = {documents.LICENSE_FILE: info.redistribution_info.license}
            written = writing.write_small_files(work.staging, features, texts)
            files = {name: name for name in written if not name.startswith(".")}
            work.publish(files, info._fields(), features)
            if config.index:
                work.publish_indexes(files)

    def _save_default_config(self) -> None:
        if self.BUILDER_CONFIGS:
            path = self.data_dir_root / self.name / ".config" / "metadata.json"
            name = self._pick_config(None, None).name
            documents.write_json(str(path), {"default_config_name": name})

    # Reading

    def as_dataset(
        self,
        split: Any = None,
        *,
        batch_size: int | None = None,
        shuffle_files: bool = False,
        decoders: Any = None,
        read_config: Any = None,
        as_supervised: bool = False,
    ) -> Any:
        """A `tf.data.Dataset`, or one for each split of a list or dict."""
        settings = {
            "decoders": decoders,
            "read_config": read_config,
            "shuffle_files": shuffle_files,
        }

        def read(split: Any) -> Any:
            examples = self._as_dataset(split=split, **settings)
            return reader.arranged(examples, self.info, batch_size, as_supervised)

        return reader.for_each_split(read, split, self.info)

    def _as_dataset(
        self, split: Any, decoders: Any = None, read_config: Any = None, shuffle_files: bool = False
    ) -> Any:
        return reader.dataset(
            self.info, split, decoders, read_config or ReadConfig(), shuffle_files
        )

    def as_data_source(
        self,
        split: Any = None,
        *,
        decoders: Any = None,
        deserialize_method: Any = DeserializeMethod.DESERIALIZE_AND_DECODE,
        file_format: str | FileFormat | None = None,
    ) -> Any:
        """feedline's own datasets, of arrays, in which `ds[i]` is example `i` of the split."""

        def read(split: Any) -> Any:
            return reader.data_source(self.info, split, decoders, deserialize_method, file_format)

        return reader.for_each_split(read, split, self.info)


def _check_split_names(split_names: Iterable[str]) -> None:
    for name in split_names:
        writing.check_split_name(name)


class GeneratorBasedBuilder(DatasetBuilder):
    """Its generators run on the calling thread, and their examples are encoded on all cores."""

    @abc.abstractmethod
    def _split_generators(self, dl_manager: DownloadManager) -> Any:
        """A dict from each split's name to what `_generate_examples` returns for it."""

    @abc.abstractmethod
    def _generate_examples(self, **kwargs: Any) -> Any:
        """Yields `(key, example)`, or returns a Beam transform that does."""

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        if download_config.max_examples_per_split == 0:
            return
        if "pipeline" in inspect.signature(self._split_generators).parameters:
            raise ValueError(
                "feedline.tfds does not give _split_generators a pipeline: return Beam transforms"
            )
        info = self.info
        settings = "max_examples_per_split", "beam_options", "beam_runner", "ignore_duplicates"
        builder = SplitBuilder(
            features=info.features,
            shard_config=download_config.get_shard_config(),
            **{name: getattr(download_config, name) for name in settings},
        )
        generators = builder.normalize_legacy_split_generators(
            self._split_generators(dl_manager), self._generate_examples
        )
        _check_split_names(generators)
        suffix = (info.file_format or DEFAULT_FILE_FORMAT).value
        splits = []
        for split, generator in generators.items():
            names = {"dataset_name": self.name, "split": split, "filetype_suffix": suffix}
            template = ShardedFileTemplate(self.data_path, **names)
            done = builder.submit_split_generation(
                split, generator, template, info.disable_shuffling
            )
            splits.append(done.result())
        info.set_splits(SplitDict(splits))


__getattr__ = refusing(__name__)
