"""Turns a stream of examples into records, in order, on the pipeline's threads."""

import copy
import io
import operator
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np

from feedline import limits
from feedline.backports import add_note
from feedline.dataset.dataset import Dataset
from feedline.engine.handle import dataset_of
from feedline.engine.options import AUTOTUNE, Options
from feedline.features import Audio, FeaturesDict, Image, LabeledImage, Sequence, Video
from feedline.io.files import is_url, read_file
from feedline.io.progress import progress
from feedline.ops import generator
from feedline.values.elements import nbytes

_IMMUTABLE = {bool, bytes, float, int, str, type(None)}
_IMMUTABLE_FAMILIES = (np.generic, Dataset, os.PathLike)
_MEDIA = (Audio, Image, LabeledImage, Video)
_BYTES_PER_CORE = 20 << 20
"""Of examples in flight. Below the pipeline's default, since encoding makes copies as it works."""


def encoded(
    examples: Iterable[Any], features: Any, split: str, length: int | None
) -> Generator[bytes, None, None]:
    """The iterable is advanced on the calling thread, a few examples ahead of the records."""

    def numbered() -> Iterator[_Example]:
        for number, example in enumerate(examples):
            yield _Example(number, _detached(example, features, 0))

    def encode(example: _Example) -> bytes:
        try:
            record: bytes = features.serialize_example(example.value)
        except Exception as error:
            add_note(error, f"in example {example.number} of the split {split!r}")
            raise
        return record

    source = generator.Generator(numbered, None, None)
    source.traits = source.traits._replace(may_wait=False)  # So it needs no thread of its own.
    options = Options()
    options.autotune.ram_budget = _BYTES_PER_CORE
    records = iter(dataset_of(source).map(encode, AUTOTUNE).with_options(options))
    with closing(records), progress(split, length, "examples") as advance:
        for record in records:
            yield record
            advance(1)


def length_hint(examples: Iterable[Any]) -> int | None:
    if isinstance(examples, Dataset):  # `len` would read its files to count them.
        return int(examples.cardinality()) if examples.cardinality() >= 0 else None
    return operator.length_hint(examples) or None


class _Example:
    """Hides a value from the pipeline, which would convert it before its feature could."""

    __slots__ = ("number", "value")

    def __init__(self, number: int, value: Any) -> None:
        self.number = number
        self.value = value

    @property
    def nbytes(self) -> int:
        return nbytes(self.value)


def _detached(value: Any, feature: Any, depth: int) -> Any:
    """A copy that stays as it is while the generator goes on to reuse or close what it yielded."""
    while isinstance(feature, Sequence) and type(feature) not in _MEDIA:
        feature = feature.feature
    takes_files = type(feature) in _MEDIA
    if takes_files and isinstance(value, str | os.PathLike) and not is_url(str(value)):
        with suppress(OSError, ValueError):  # The feature will report it, with its own name.
            return io.BytesIO(read_file(value))
    if type(value) in _IMMUTABLE or isinstance(value, _IMMUTABLE_FAMILIES):
        return value
    if depth > limits.max_nesting:
        raise ValueError("an example is nested deeper than feedline.limits.max_nesting")
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.copy()
    if isinstance(value, Mapping):
        inner = dict(feature.items()) if isinstance(feature, FeaturesDict) else {}
        return {key: _detached(child, inner.get(key), depth + 1) for key, child in value.items()}
    if hasattr(value, "read"):
        return io.BytesIO(value.read())
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if type(value) is list and not takes_files and _IMMUTABLE.issuperset(map(type, value)):
        return value.copy()
    if type(value) in (list, tuple) or isinstance(value, Iterator):
        items = [_detached(item, feature, depth + 1) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return copy.deepcopy(value)
