"""Ops on whole files, and the writer of TFRecord files."""

import os
import weakref
from functools import partial
from typing import Any

from feedline import io
from feedline.io.files import atomic_write
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.op import Op
from feedline.tf.io import gfile
from feedline.values.arrays import bytes_array


def _one(strings: Any, role: str) -> Any:
    if strings.ndim:
        raise ValueError(f"{role} must be a scalar, not of shape {strings.shape}")
    return strings[()]


def _write_file(filename: Any, contents: Any) -> tuple[()]:
    path = os.fsdecode(_one(filename, "filename"))
    if folder := os.path.dirname(path):
        gfile.makedirs(folder)
    with atomic_write(path) as file:
        file.write(_one(contents, "contents"))
    return ()


def _matching_files(patterns: Any) -> Any:
    return bytes_array(sorted(map(os.fsencode, gfile.glob(patterns.ravel().tolist()))))


# As in TensorFlow, reading is no effect: it is left out if unused, and may be done ahead.
_READ_FILE = Op("read_file", lambda name: io.read_file(_one(name, "filename")), shape=lambda _: ())
_MATCHING_FILES = Op("matching_files", _matching_files, shape=lambda patterns: [None])
_WRITE_FILE = Op("write_file", _write_file, spec=lambda *inputs: (), effect="outside")


def _path(path: Any) -> Any:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    return convert_to_tensor(name, dtypes.string)


@api
def read_file(filename: Any) -> Any:
    return _READ_FILE(_path(filename))


@api
def write_file(filename: Any, contents: Any) -> None:
    _WRITE_FILE(_path(filename), convert_to_tensor(contents, dtypes.string))


@api
def matching_files(pattern: Any) -> Any:
    return _MATCHING_FILES(_path(pattern))


def _complete(output: Any, owner: int) -> None:
    if os.getpid() == owner and not output.ended:
        output.commit()


class TFRecordWriter(io.TFRecordWriter):
    """The file appears when the writer is closed or, as in TensorFlow, dropped."""

    def __init__(self, path: Any, options: Any = None) -> None:
        super().__init__(gfile.plain(path), options)
        self._rescue.detach()
        self._rescue = weakref.finalize(self, partial(_complete, self._output), os.getpid())

    def write(self, record: Any) -> None:
        super().write(record if type(record) is bytes else gfile.plain(record))
