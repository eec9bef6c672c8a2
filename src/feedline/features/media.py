"""What the connectors of images, sound and video share."""

import os
from typing import Any

from feedline.io.files import read_file


def file_contents(source: Any) -> bytes | None:
    """The contents of a path, an open file or bytes; None if `source` is none of those."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    if not hasattr(source, "read"):
        return None
    contents = source.read()
    if not isinstance(contents, bytes):
        raise TypeError("open the file in binary mode, with 'rb'")
    return contents
