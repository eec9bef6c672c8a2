"""`tfds.version`: the release of TFDS that these names follow."""

__version__ = "4.9.10"
