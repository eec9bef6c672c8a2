"""Names, reads and atomic writes of local files and fsspec URLs.

A file that cannot be read is an `OSError` that names it. Local paths never import fsspec.
"""

from feedline.io.files.atomic import PendingFile, atomic_write
from feedline.io.files.base import ByteFile
from feedline.io.files.contents import file_digests, open_file, read_file
from feedline.io.files.names import PathArg, PathsArg, as_path, is_url
from feedline.io.files.patterns import expand_paths

__all__ = [
    "ByteFile",
    "PathArg",
    "PathsArg",
    "PendingFile",
    "as_path",
    "atomic_write",
    "expand_paths",
    "file_digests",
    "is_url",
    "open_file",
    "read_file",
]
