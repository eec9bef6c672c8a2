"""Fast, exactly resumable input pipelines, without TensorFlow."""

from typing import TYPE_CHECKING

from feedline import io, lazy, limits
from feedline.dataset.dataset import Dataset
from feedline.dataset.iterator import Iterator, restore
from feedline.dataset.readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from feedline.engine.node import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from feedline.engine.options import AUTOTUNE, Options
from feedline.engine.randomness import set_seed
from feedline.errors import (
    CheckpointError,
    DataLossError,
    FeedlineError,
    ParseError,
    SpecError,
    WorkerError,
)
from feedline.ops.stateful import Processor
from feedline.values import nest
from feedline.values.buckets import bucketize
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.specs import DatasetSpec, RaggedTensorSpec, SparseTensorSpec, TensorSpec

__version__ = "0.1.0"

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "CheckpointError",
    "CsvDataset",
    "DataLossError",
    "Dataset",
    "DatasetSpec",
    "FeedlineError",
    "FixedLengthRecordDataset",
    "Iterator",
    "JsonLinesDataset",
    "Options",
    "ParquetDataset",
    "ParseError",
    "Processor",
    "RaggedTensor",
    "RaggedTensorSpec",
    "SparseTensor",
    "SparseTensorSpec",
    "SpecError",
    "TFRecordDataset",
    "TensorSpec",
    "TextLineDataset",
    "WebDataset",
    "WorkerError",
    "bucketize",
    "io",
    "limits",
    "nest",
    "restore",
    "set_seed",
]

_SUBPACKAGES = [
    "audio",
    "catalog",
    "decode",
    "episodes",
    "experimental",
    "features",
    "federated",
    "image",
    "jax",
    "strings",
    "tables",
    "testing",
    "tf",
    "tfds",
    "torch",
    "train",
]
_FROM_CATALOG = [
    "DatasetInfo",
    "InputContext",
    "ReadConfig",
    "ReadInstruction",
    "Split",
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
_TABLE_SOURCES = dict.fromkeys(["CsvDataset", "ParquetDataset"], f"{__name__}.dataset.tables")

if TYPE_CHECKING:
    from feedline import audio as audio
    from feedline import catalog as catalog
    from feedline import decode as decode
    from feedline import episodes as episodes
    from feedline import experimental as experimental
    from feedline import features as features
    from feedline import federated as federated
    from feedline import image as image
    from feedline import jax as jax
    from feedline import strings as strings
    from feedline import tables as tables
    from feedline import testing as testing
    from feedline import tf as tf
    from feedline import tfds as tfds
    from feedline import torch as torch
    from feedline import train as train
    from feedline.catalog import DatasetInfo as DatasetInfo
    from feedline.catalog import InputContext as InputContext
    from feedline.catalog import ReadConfig as ReadConfig
    from feedline.catalog import ReadInstruction as ReadInstruction
    from feedline.catalog import Split as Split
    from feedline.catalog import as_numpy as as_numpy
    from feedline.catalog import build as build
    from feedline.catalog import builder as builder
    from feedline.catalog import builder_from_directory as builder_from_directory
    from feedline.catalog import data_source as data_source
    from feedline.catalog import even_splits as even_splits
    from feedline.catalog import info as info
    from feedline.catalog import load as load
    from feedline.catalog import split_for_jax_process as split_for_jax_process
    from feedline.dataset.corpora import JsonLinesDataset, WebDataset
    from feedline.dataset.tables import CsvDataset, ParquetDataset
else:
    __all__ += _FROM_CATALOG
    __getattr__, __dir__ = lazy.attributes(
        __name__,
        {name: f"{__name__}.{name}" for name in _SUBPACKAGES}
        | dict.fromkeys(_FROM_CATALOG, f"{__name__}.catalog")
        | _TABLE_SOURCES
        | dict.fromkeys(["JsonLinesDataset", "WebDataset"], f"{__name__}.dataset.corpora"),
    )
