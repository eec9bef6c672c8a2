"""The datasets of files, which are classes in TensorFlow."""

from typing import Any, ClassVar

from feedline.dataset import readers
from feedline.tf.data.dataset import STRING, Dataset, made


class _Reader(Dataset):
    _own: ClassVar[Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        dataset = made(self._own, *args, element_spec=STRING, **kwargs)
        self._stage, self._value = dataset._stage, dataset._value


class TFRecordDataset(_Reader):
    _own = readers.TFRecordDataset


class TextLineDataset(_Reader):
    _own = readers.TextLineDataset


class FixedLengthRecordDataset(_Reader):
    _own = readers.FixedLengthRecordDataset
