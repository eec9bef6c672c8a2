"""TensorFlow Datasets' names: `import feedline.tfds as tfds`. Nothing is ever downloaded."""

from feedline.tfds.public_api import *  # noqa: F403
from feedline.tfds.public_api import __all__ as __all__
from feedline.tfds.public_api import __getattr__ as __getattr__
from feedline.tfds.public_api import __version__ as __version__
