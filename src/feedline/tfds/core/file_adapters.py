"""The formats of shards."""

import enum
from types import SimpleNamespace

from feedline.tfds.missing import refusing


class FileFormat(enum.Enum):
    TFRECORD = "tfrecord"
    RIEGELI = "riegeli"
    ARRAY_RECORD = "array_record"
    PARQUET = "parquet"

    @property
    def file_suffix(self) -> str:
        return self.value

    @classmethod
    def from_value(cls, file_format: "str | FileFormat") -> "FileFormat":
        return cls(file_format)


DEFAULT_FILE_FORMAT = FileFormat.TFRECORD
ADAPTER_FOR_FORMAT = {each: SimpleNamespace(FILE_SUFFIX=each.value) for each in FileFormat}

__getattr__ = refusing(__name__)
