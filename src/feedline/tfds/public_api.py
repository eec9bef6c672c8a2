"""The top-level names. Builders in TFDS's own style import this module as `tfds`."""

from feedline.catalog import Split, even_splits, split_for_jax_process
from feedline.tfds import core, typing, version
from feedline.tfds.core import decode, download, features
from feedline.tfds.core.dataset_utils import as_numpy, benchmark
from feedline.tfds.core.download import GenerateMode
from feedline.tfds.core.image_folder import ImageFolder
from feedline.tfds.core.load import builder, data_source, load
from feedline.tfds.core.read_only_builder import builder_from_directories, builder_from_directory
from feedline.tfds.core.registered import builder_cls, list_builders
from feedline.tfds.core.utils import disable_progress_bar, display_progress_bar, enable_progress_bar
from feedline.tfds.core.utils.read_config import ReadConfig
from feedline.tfds.missing import refusing

__version__ = version.__version__

__all__ = [
    "GenerateMode",
    "ImageFolder",
    "ReadConfig",
    "Split",
    "as_numpy",
    "benchmark",
    "builder",
    "builder_cls",
    "builder_from_directories",
    "builder_from_directory",
    "core",
    "data_source",
    "decode",
    "disable_progress_bar",
    "display_progress_bar",
    "download",
    "enable_progress_bar",
    "even_splits",
    "features",
    "list_builders",
    "load",
    "split_for_jax_process",
    "typing",
    "version",
]

__getattr__ = refusing(__name__)
