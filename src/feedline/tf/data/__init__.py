"""`tf.data`."""

from feedline.dataset.iterator import Iterator as NumpyIterator
from feedline.engine.node import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from feedline.engine.options import AUTOTUNE, ThreadingOptions
from feedline.tf.core.specs import DatasetSpec
from feedline.tf.data.consuming import Iterator
from feedline.tf.data.dataset import Dataset
from feedline.tf.data.options import Options
from feedline.tf.data.readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from feedline.tf.missing import refusing

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "NumpyIterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "ThreadingOptions",
]
__getattr__ = refusing("tf.data", __name__, ["experimental"])
