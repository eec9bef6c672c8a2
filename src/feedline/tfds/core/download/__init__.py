"""`tfds.download`: files that are already here, and their extraction. Nothing is downloaded."""

from feedline.tfds.core.download.download_manager import (
    DownloadConfig,
    DownloadError,
    DownloadManager,
    GenerateMode,
    Resource,
)
from feedline.tfds.core.download.extractor import ExtractMethod, iter_archive
from feedline.tfds.missing import refusing

__all__ = [
    "DownloadConfig",
    "DownloadError",
    "DownloadManager",
    "ExtractMethod",
    "GenerateMode",
    "Resource",
    "iter_archive",
]

__getattr__ = refusing(__name__)
