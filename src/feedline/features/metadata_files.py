"""Reads the files that describe a dataset, each of which is held whole."""

from feedline import limits
from feedline.errors import DataLossError
from feedline.io.files import PathArg, open_file, read_file
from feedline.io.records.tfrecord import LFS_POINTER


def read_metadata(path: PathArg) -> bytes:
    file = open_file(path)
    if file.size > limits.max_metadata_bytes:
        raise DataLossError(
            f"{file.path} has {file.size:,} bytes, which is past "
            f"feedline.limits.max_metadata_bytes ({limits.max_metadata_bytes:,})",
            path=file.path,
        )
    # A build may replace a local file at any moment, and one descriptor sees one version.
    content = b"".join(file.stream(0)) if file.is_remote else read_file(path)
    if content.startswith(LFS_POINTER):
        raise DataLossError(f"{file.path} is a Git LFS pointer; run git lfs pull", path=file.path)
    return content
