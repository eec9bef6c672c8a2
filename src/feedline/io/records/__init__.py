"""Files of records: reading in order, reading by number, writing, and getting past damage."""

from typing import TYPE_CHECKING

from feedline import lazy
from feedline.io.files.cache_folder import cache_folder
from feedline.io.records.base import Block, RecordFormat, RecordReader
from feedline.io.records.tfrecord import TFRecordFormat

__all__ = [
    "ArrayRecordFormat",
    "Block",
    "Damage",
    "FixedLengthFormat",
    "ParquetFormat",
    "RecordFormat",
    "RecordReader",
    "RecordTable",
    "TFRecordFormat",
    "TFRecordOptions",
    "TFRecordWriter",
    "TextLineFormat",
    "cache_folder",
    "scan_damage",
]

# Reading TFRecord files in order needs none of these, so they are imported on first use.
_MODULES = {
    "ArrayRecordFormat": "array_record",
    "Damage": "salvage",
    "FixedLengthFormat": "fixed_length",
    "ParquetFormat": "parquet",
    "RecordTable": "table",
    "TFRecordOptions": "writer",
    "TFRecordWriter": "writer",
    "TextLineFormat": "text_lines",
    "scan_damage": "salvage",
}

if TYPE_CHECKING:
    from feedline.io.records.array_record import ArrayRecordFormat
    from feedline.io.records.fixed_length import FixedLengthFormat
    from feedline.io.records.parquet import ParquetFormat
    from feedline.io.records.salvage import Damage, scan_damage
    from feedline.io.records.table import RecordTable
    from feedline.io.records.text_lines import TextLineFormat
    from feedline.io.records.writer import TFRecordOptions, TFRecordWriter
else:
    __getattr__, __dir__ = lazy.attributes(
        __name__, {name: f"{__name__}.{module}" for name, module in _MODULES.items()}
    )
