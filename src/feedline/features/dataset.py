"""`Dataset`: any number of items of one feature, decoded one by one."""

from typing import Any

from feedline.features.connector import FeatureConnector
from feedline.features.decoders import Decoder
from feedline.features.decoding import Decoding, compile_decoding, leaf_decoding
from feedline.features.places import Path
from feedline.features.sequence import Sequence
from feedline.features.stages import Lazy
from feedline.features.tensor_info import Sizes
from feedline.values.nest import Nest
from feedline.values.specs import DatasetSpec


class Dataset(Sequence, tfds_module="dataset_feature"):
    """Stored as a `Sequence` is, but gives a `feedline.Dataset` of the items, such as steps.

    An item is decoded only when it is read, and items may differ in shape. `shape` and `dtype` are
    those of one item.
    """

    def get_tensor_info(self) -> Nest:
        return self.feature.get_tensor_info()

    def get_tensor_spec(self) -> Nest:
        return DatasetSpec(self.feature.get_tensor_spec())

    def _decoding(self, decoders: Any, lengths: Sizes, path: Path) -> Decoding:
        if isinstance(decoders, Decoder):
            return leaf_decoding(self, decoders, lengths, path)
        # Inside a Sequence, as in TFDS, the outermost dimension becomes the dataset.
        length, *inner = (*lengths, self.length)
        return Lazy(compile_decoding(self.feature, decoders, tuple(inner), path), length, path)

    def _of(self, feature: FeatureConnector) -> FeatureConnector:
        return Dataset(feature, self.length, doc=self.doc)
