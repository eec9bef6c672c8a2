"""Files of records: reading in order, reading by number, writing, and getting past damage."""

from feedline.io.records.array_record import ArrayRecordFormat
from feedline.io.records.base import Block, RecordFormat, RecordReader
from feedline.io.records.fixed_length import FixedLengthFormat
from feedline.io.records.index import cache_folder
from feedline.io.records.parquet import ParquetFormat
from feedline.io.records.salvage import Damage, scan_damage
from feedline.io.records.table import RecordTable
from feedline.io.records.text_lines import TextLineFormat
from feedline.io.records.tfrecord import TFRecordFormat
from feedline.io.records.writer import TFRecordOptions, TFRecordWriter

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
