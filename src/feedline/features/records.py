"""`decode_records`: features as a step of a pipeline."""

from typing import Any

from feedline.dataset.dataset import Dataset
from feedline.engine.handle import node_of
from feedline.features.decoding import compile_decoding
from feedline.features.features_dict import to_feature
from feedline.features.stages import DecodeRecords


def decode_records(
    dataset: Dataset,
    features: Any,
    decoders: Any = None,
    with_ids: bool = False,
    require_keys: bool = False,
) -> Dataset:
    """The values in a dataset of serialized Examples, as `deserialize_example` gives them.

    Unlike a `map`, it runs after any later `shuffle`, `skip` or `shard`, on all cores, and straight
    into a later `batch`. With `with_ids`, the dataset holds pairs `(id, record)`, and each id
    becomes the element's "tfds_id". A sequence whose key a record lacks is empty, as in TFDS, or
    with `require_keys` an error.
    """
    source = node_of(dataset, "dataset")
    decoding = compile_decoding(to_feature(features), decoders)
    return dataset._then(DecodeRecords(source, decoding, bool(with_ids), bool(require_keys)))
