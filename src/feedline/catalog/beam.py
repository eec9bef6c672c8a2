"""Writes shards on Apache Beam's workers.

A runner may run any bundle twice. So every attempt writes files under names of its own, and only
the files that the runner's one committed result names are published.
"""

import hashlib
import math
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from feedline.backports import add_note
from feedline.catalog.documents import read_json, write_json
from feedline.catalog.ordering import NO_KEY, KeyOrder, key_and_example, mixed_keys, shard_count
from feedline.catalog.shard_writing import DEFAULT_SHARD_BYTES, Layout, WrittenShard, write_shards
from feedline.catalog.sorting import Sorter
from feedline.io import gfile

_FILL = 0.9
"""Buckets aim below the limit, so that chance seldom spills one into a second, tiny file."""

_Bucket = tuple[int, list[WrittenShard]]
_Keyed = tuple[bytes, bytes]
"""The key to sort by, which is empty if the example has none, and the record."""


class _Totals(NamedTuple):
    records: int = 0
    with_keys: int = 0
    num_bytes: int = 0
    largest_rank: int = 0


def write_splits(
    transforms: Mapping[str, Any], features: Any, layout: Layout, is_ordered: bool, options: Any
) -> dict[str, list[WrittenShard]]:
    """Runs one pipeline for all splits. `options` is `PipelineOptions`, flags, a dict or None."""
    lists = {split: gfile.join(layout.folder, f"{split}.shards.json") for split in transforms}
    with _run_to_the_end(options) as pipeline:
        for split, transform in transforms.items():
            order = KeyOrder(split, is_ordered)
            examples = pipeline | f"{split} examples" >> transform
            records = examples | f"{split} encode" >> beam.Map(_encode, features, order)
            sizes = records | f"{split} sizes" >> beam.Map(_measure, order)
            totals = sizes | f"{split} total" >> beam.CombineGlobally(_add_up)
            _ = (
                records
                | f"{split} assign"
                >> beam.Map(_assign, beam.pvalue.AsSingleton(totals), order, layout)
                | f"{split} group" >> beam.GroupByKey()
                | f"{split} write" >> beam.Map(_write, order, layout)
                | f"{split} collect" >> beam.combiners.ToList()
                | f"{split} list" >> beam.Map(_write_list, lists[split])
            )
    return {split: _read_list(path) for split, path in lists.items()}


@contextmanager
def _run_to_the_end(options: Any) -> Iterator[Any]:
    """A job that outlived the build would write into a folder that the build has cleared."""
    if isinstance(options, str):
        options = shlex.split(options)
    if isinstance(options, Mapping):
        options = PipelineOptions([], **options)
    elif not isinstance(options, PipelineOptions):
        options = PipelineOptions(options or [])
    # Left to choose, Beam downloads a program to run the pipeline with.
    pipeline = beam.Pipeline(options.view_as(StandardOptions).runner or "FnApiRunner", options)
    pipeline.options.view_as(StandardOptions).no_wait_until_finish = False
    try:
        with pipeline:
            yield pipeline
    except KeyboardInterrupt:
        # On a cluster, Ctrl-C ends only the waiting.
        if (job := getattr(pipeline, "result", None)) is not None:
            with suppress(NotImplementedError):
                job.cancel()
        raise


def _encode(item: Any, features: Any, order: KeyOrder) -> _Keyed:
    key, example = key_and_example(item)
    if order.is_ordered and not isinstance(key, int | np.integer):
        raise ValueError(
            "a Beam transform gives no order that disable_shuffling could keep, unless it yields "
            "(key, example) pairs with integer keys"
        )
    try:
        record: bytes = features.serialize_example(example)
    except Exception as error:
        add_note(error, f"in an example of the split {order.split!r}")
        raise
    return b"" if key is NO_KEY else order.sort_key(key), record


def _measure(keyed: _Keyed, order: KeyOrder) -> _Totals:
    key, record = keyed
    return _Totals(1, int(bool(key)), len(record), order.rank(key))


def _add_up(parts: Iterable[_Totals]) -> _Totals:
    *counts, ranks = zip(_Totals(), *parts, strict=True)
    records, with_keys, num_bytes = map(sum, counts)
    return _Totals(records, with_keys, num_bytes, max(ranks))


def _digest(record: bytes) -> bytes:
    return hashlib.sha256(record).digest()[:16]


def _assign(keyed: _Keyed, totals: _Totals, order: KeyOrder, layout: Layout) -> tuple[int, _Keyed]:
    """By key or else by content, so that a retried bundle sends a record where it went before."""
    key, record = keyed
    if 0 < totals.with_keys < totals.records:
        raise mixed_keys(order.split)
    if key and layout.max_bytes is None:
        buckets = shard_count(totals.records, totals.num_bytes, _FILL, layout.sharding)
    else:
        most = layout.max_bytes or DEFAULT_SHARD_BYTES
        buckets = 1 if totals.num_bytes <= most else math.ceil(totals.num_bytes / (_FILL * most))
    if not key:
        return int.from_bytes(_digest(record), "big") % buckets, keyed
    return min(int(order.rank(key) * buckets / (totals.largest_rank or 1)), buckets - 1), keyed


def _write(group: tuple[int, Iterable[_Keyed]], order: KeyOrder, layout: Layout) -> _Bucket:
    """In an order that is the same on every runner."""
    bucket, members = group
    prefix, has_keys = f"{order.split}.{bucket}.{os.urandom(8).hex()}", False
    with closing(Sorter()) as sorter:
        for key, record in members:
            sorter.add(key or _digest(record), record)
            has_keys = bool(key)
        if has_keys:
            return bucket, write_shards(order.records(sorter, False), prefix, layout, ends=())
        return bucket, write_shards((record for _, _, record in sorter), prefix, layout)


def _write_list(buckets: list[_Bucket], path: str) -> None:
    write_json(path, [shard for _, shards in sorted(buckets) for shard in shards])


def _read_list(path: str) -> list[WrittenShard]:
    try:
        return [WrittenShard(*shard) for shard in read_json(path)]
    except FileNotFoundError as error:
        add_note(error, "The pipeline left no result: do its workers see the same folder?")
        raise
