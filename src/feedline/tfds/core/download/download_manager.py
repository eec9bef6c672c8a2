"""What a builder's `_split_generators` is given, and the settings of a build."""

import dataclasses
import enum
import os
from collections.abc import Iterator
from typing import Any

from feedline.backports import Self
from feedline.errors import FeedlineError
from feedline.io.files import is_url
from feedline.redaction import public_name
from feedline.tf.core import structures
from feedline.tfds.core.download import extractor
from feedline.tfds.core.download.extractor import ExtractMethod, guess_extract_method
from feedline.tfds.core.utils import Path
from feedline.tfds.core.writer import ShardConfig


class DownloadError(FeedlineError):
    """A builder needs a file that is not here."""


class GenerateMode(enum.Enum):
    REUSE_DATASET_IF_EXISTS = "reuse_dataset_if_exists"
    REUSE_CACHE_IF_EXISTS = "reuse_cache_if_exists"
    FORCE_REDOWNLOAD = "force_redownload"

    @property
    def overwrite_dataset(self) -> bool:
        return self is not GenerateMode.REUSE_DATASET_IF_EXISTS


@dataclasses.dataclass(eq=False)
class DownloadConfig:
    """The settings for downloads have no effect. `index` is that of `feedline.build`."""

    extract_dir: Any = None
    manual_dir: Any = None
    download_mode: GenerateMode = GenerateMode.REUSE_DATASET_IF_EXISTS
    compute_stats: Any = None
    max_examples_per_split: int | None = None
    register_checksums: bool = False
    force_checksums_validation: bool = False
    beam_runner: Any = None
    beam_options: Any = None
    try_download_gcs: bool = True
    verify_ssl: bool = True
    override_max_simultaneous_downloads: int | None = None
    num_shards: int | None = None
    min_shard_size: int | None = None
    max_shard_size: int | None = None
    ignore_duplicates: bool = False
    nondeterministic_order: bool = False
    index: bool = False

    def get_shard_config(self) -> ShardConfig:
        return ShardConfig(self.num_shards, self.min_shard_size, self.max_shard_size, self.index)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class Resource:
    """A file, with the way to unpack it where its name does not tell."""

    def __init__(
        self, *, url: Any = None, extract_method: ExtractMethod | None = None, path: Any = None
    ) -> None:
        self.url, self.path = url, path
        self.extract_method = extract_method or guess_extract_method(path or url)


def _resource(value: Any) -> Resource:
    return value if isinstance(value, Resource) else Resource(path=value)


class DownloadManager:
    """Each method takes a path or a `Resource`, and all but `iter_archive` a nest of them."""

    downloaded_size = 0

    def __init__(
        self,
        *,
        download_dir: Any,
        extract_dir: Any = None,
        manual_dir: Any = None,
        manual_dir_instructions: str | None = None,
        dataset_name: str | None = None,
    ) -> None:
        self.download_dir = Path(download_dir).expanduser()
        self._extract_dir = Path(extract_dir or self.download_dir / "extracted").expanduser()
        self._manual_dir = Path(manual_dir or self.download_dir / "manual").expanduser()
        self._instructions = (manual_dir_instructions or "").strip()

    @property
    def manual_dir(self) -> Path:
        folder = self._manual_dir
        if not folder.is_dir() or next(folder.iterdir(), None) is None:
            raise DownloadError(f"manual_dir, {folder}, is missing or empty. {self._instructions}")
        return folder

    def download(self, url_or_urls: Any) -> Any:
        """A local path is returned as it is, and a URL is an error."""
        return structures.mapped(self._local, url_or_urls)

    def _local(self, value: Any) -> Path:
        resource = _resource(value)
        name = os.fspath(resource.url or resource.path)
        if is_url(name):
            raise DownloadError(
                f"the builder asks for {public_name(name)}, and feedline downloads nothing. Put "
                f"the file in {self._manual_dir}, and have the builder take it from "
                "dl_manager.manual_dir"
            )
        Path(name).stat()
        return Path(name)

    def extract(self, path_or_paths: Any) -> Any:
        return structures.mapped(lambda each: self._extracted(each, False), path_or_paths)

    def download_and_extract(self, url_or_urls: Any) -> Any:
        return structures.mapped(lambda each: self._extracted(each, True), url_or_urls)

    def _extracted(self, value: Any, is_download: bool) -> Path:
        resource = _resource(value)
        path = self._local(resource) if is_download else Path(resource.path)
        return extractor.extracted(path, resource.extract_method, self._extract_dir)

    def iter_archive(self, resource: Any) -> Iterator[tuple[str, Any]]:
        resource = _resource(resource)
        return extractor.iter_archive(resource.path, resource.extract_method)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"feedline.tfds does not have DownloadManager.{name}")
