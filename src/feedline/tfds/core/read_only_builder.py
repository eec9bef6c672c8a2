"""Builders for folders that are prepared, with no class of their own."""

from collections.abc import Sequence
from typing import Any

from feedline import catalog
from feedline.catalog.locating import folder_path
from feedline.tfds.core.dataset_builder import BuilderConfig, DatasetBuilder
from feedline.tfds.core.dataset_info import DatasetInfo
from feedline.tfds.core.features.connector import OWN_CONNECTORS
from feedline.tfds.core.file_adapters import FileFormat
from feedline.tfds.core.utils import Path, Version


class ReadOnlyBuilder(DatasetBuilder, skip_registration=True):
    def __init__(self, builder_dir: Any, *, file_format: str | FileFormat | None = None) -> None:
        wanted = FileFormat(file_format).value if file_format else None
        stored = catalog.info(
            folder_path(builder_dir), file_format=wanted, connectors=OWN_CONNECTORS
        )
        self.name, self._data_dir = stored.name, stored.data_dir
        self.VERSION = self._version = Version(stored.version or "0.0.0")
        vars(self)["RELEASE_NOTES"] = stored.release_notes
        self._builder_config = None
        if stored.config_name:
            about = {"version": self.version, "description": stored.config_description}
            self._builder_config = BuilderConfig(stored.config_name, **about)  # type: ignore[arg-type]
        dataset = Path(self._data_dir).parent
        self._data_dir_root = str((dataset.parent if stored.config_name else dataset).parent)
        self.info = self._info()
        self.info._adopt(stored)

    def _info(self) -> DatasetInfo:
        return DatasetInfo(builder=self)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        raise ValueError(f"to write {self.name} again, import its builder class first")

    def download_and_prepare(self, *, download_config: Any = None, **_: Any) -> None:
        """Does nothing, since the data is there."""
        if download_config is not None and download_config.download_mode.overwrite_dataset:
            self._download_and_prepare(None, download_config)


def builder_from_directory(
    builder_dir: Any, file_format: str | FileFormat | None = None
) -> DatasetBuilder:
    return ReadOnlyBuilder(builder_dir, file_format=file_format)


def builder_from_directories(
    builder_dirs: Sequence[Any], *, filetype_suffix: str | None = None
) -> DatasetBuilder:
    """One dataset from several folders of the same features. Their splits are laid end to end."""
    if not builder_dirs:
        raise ValueError("builder_dirs is empty")
    builders = [builder_from_directory(folder, filetype_suffix) for folder in builder_dirs]
    first, merged = builders[0].info, dict[str, catalog.SplitInfo]()
    for info in (each.info for each in builders):
        if (repr(info.features), info.file_format) != (repr(first.features), first.file_format):
            raise ValueError(
                f"{info.data_dir} and {first.data_dir} differ in features or in format"
            )
        for name, split in info.splits.items():
            before = merged.get(name, catalog.SplitInfo(name, []))
            size = before.num_bytes + split.num_bytes
            merged[name] = catalog.SplitInfo(name, [*before.parts, *split.parts], size)
    first.set_splits(catalog.SplitDict(merged.values()))
    return builders[0]
