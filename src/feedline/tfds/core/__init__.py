"""`tfds.core`: builders and their metadata."""

from feedline.tfds.core import (
    dataset_builder,
    dataset_info,
    decode,
    download,
    features,
    naming,
    registered,
    splits,
    utils,
)
from feedline.tfds.core.dataset_builder import BuilderConfig, DatasetBuilder, GeneratorBasedBuilder
from feedline.tfds.core.dataset_info import DatasetIdentity, DatasetInfo, Metadata, MetadataDict
from feedline.tfds.core.file_adapters import FileFormat
from feedline.tfds.core.lazy_imports_lib import lazy_imports
from feedline.tfds.core.naming import ShardedFileTemplate
from feedline.tfds.core.registered import DatasetNotFoundError, add_data_dir
from feedline.tfds.core.split_builder import SplitGeneratorLegacy as SplitGenerator
from feedline.tfds.core.splits import ReadInstruction, SplitDict, SplitInfo
from feedline.tfds.core.utils import Path, Version
from feedline.tfds.missing import refusing

as_path = Path

__all__ = [
    "BuilderConfig",
    "DatasetBuilder",
    "DatasetIdentity",
    "DatasetInfo",
    "DatasetNotFoundError",
    "FileFormat",
    "GeneratorBasedBuilder",
    "Metadata",
    "MetadataDict",
    "Path",
    "ReadInstruction",
    "ShardedFileTemplate",
    "SplitDict",
    "SplitGenerator",
    "SplitInfo",
    "Version",
    "add_data_dir",
    "as_path",
    "dataset_builder",
    "dataset_info",
    "decode",
    "download",
    "features",
    "lazy_imports",
    "naming",
    "registered",
    "splits",
    "utils",
]

__getattr__ = refusing(__name__)
