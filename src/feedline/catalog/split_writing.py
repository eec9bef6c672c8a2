"""Writes the shards of one split from an iterable, in this process."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from feedline.catalog.encoding import encoded, length_hint
from feedline.catalog.metadata import _FORMATS
from feedline.catalog.ordering import (
    NO_KEY,
    ClassWatch,
    KeyOrder,
    key_and_example,
    mixed_keys,
    shard_ends,
)
from feedline.catalog.shard_writing import Layout, WrittenShard, write_shards
from feedline.catalog.sorting import Sorter
from feedline.engine.handle import dataset_of
from feedline.io import gfile
from feedline.io import records as formats
from feedline.io.files import is_url
from feedline.io.progress import progress
from feedline.io.records.base import Span
from feedline.ops.files import Files


def write_split(
    split: str,
    items: Iterable[Any],
    features: Any,
    layout: Layout,
    shuffle: bool | None,
    is_ordered: bool,
) -> list[WrittenShard]:
    """`shuffle` and `is_ordered` are the `shuffle` and `disable_shuffling` of `build`."""
    order = KeyOrder(split, is_ordered)
    watch = ClassWatch(features if shuffle is None and not is_ordered else None)
    keys: deque[bytes] = deque()
    """Of the examples that are being encoded."""

    def examples() -> Iterator[Any]:
        has_keys = None
        for number, (key, example) in enumerate(map(key_and_example, items)):
            has_keys = key is not NO_KEY if has_keys is None else has_keys
            if shuffle is not False and has_keys != (key is not NO_KEY):
                raise mixed_keys(split)
            if shuffle or (has_keys and shuffle is None):
                keys.append(order.sort_key(key if has_keys else number))
            elif watch.labels:
                watch.see(example)
            yield example

    with closing(encoded(examples(), features, split, length_hint(items))) as stream:
        if (first := next(stream, None)) is None:
            return []
        records = chain([first], stream)
        if keys:
            return _write_sorted(((keys.popleft(), each) for each in records), order, layout)
        shards = write_shards(records, f"{split}.part", layout)
    if not watch.is_grouped():
        return shards
    numbered = enumerate(_taken_back(shards, layout))
    return _write_sorted(((order.sort_key(n), record) for n, record in numbered), order, layout)


def _write_sorted(
    keyed: Iterable[tuple[bytes, bytes]], order: KeyOrder, layout: Layout
) -> list[WrittenShard]:
    with closing(Sorter(None if is_url(layout.folder) else layout.folder)) as sorter:
        for key, record in keyed:
            sorter.add(key, record)
        return write_in_order(sorter, order, layout)


def write_in_order(sorter: Sorter, order: KeyOrder, layout: Layout) -> list[WrittenShard]:
    ends = shard_ends(sorter.count, sorter.num_bytes, layout.sharding)
    with progress(f"{order.split}, in order of keys", sorter.count, "examples") as advance:

        def counted() -> Iterator[bytes]:
            for record in order.records(sorter):
                yield record
                advance(1)

        return write_shards(counted(), f"{order.split}.sorted", layout, ends)


def _taken_back(shards: list[WrittenShard], layout: Layout) -> Iterator[bytes]:
    """The records of shards, each of which is removed once it has been read."""
    for shard in shards:
        path = gfile.join(layout.folder, shard.name)
        spans = [Span(path, 0, shard.length, shard.length)]
        yield from dataset_of(
            Files("build", getattr(formats, _FORMATS[layout.file_format])(), spans)
        )
        gfile.remove(path)
