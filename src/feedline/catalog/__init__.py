"""TFDS folders: their metadata and splits, `load` and `build`."""

from typing import TYPE_CHECKING

from feedline import lazy
from feedline.catalog.config import InputContext, ReadConfig
from feedline.catalog.metadata import DatasetInfo
from feedline.catalog.reading import (
    DatasetBuilder,
    as_numpy,
    builder,
    builder_from_directory,
    data_source,
    info,
    load,
)
from feedline.catalog.shards import FileInstruction, Shard, SplitDict, SplitInfo
from feedline.catalog.splits import ReadInstruction, Split, even_splits, split_for_jax_process

__all__ = [
    "DatasetBuilder",
    "DatasetInfo",
    "FileInstruction",
    "InputContext",
    "ReadConfig",
    "ReadInstruction",
    "Shard",
    "Split",
    "SplitDict",
    "SplitInfo",
    "as_numpy",
    "build",
    "builder",
    "builder_from_directory",
    "data_source",
    "even_splits",
    "info",
    "load",
    "split_for_jax_process",
]

if TYPE_CHECKING:
    from feedline.catalog.writing import build
else:
    __getattr__, __dir__ = lazy.attributes(__name__, {"build": f"{__name__}.writing"})
