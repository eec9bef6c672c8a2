"""Writes shards on Apache Beam's workers.

A runner may run any bundle twice. So every attempt writes files under names of its own, and only
the files that the runner's one committed result names are published.
"""

import hashlib
import math
import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from feedline.catalog.documents import read_json, write_json
from feedline.catalog.encoding import without_key
from feedline.catalog.shard_writing import WrittenShard, write_shards
from feedline.io import gfile

_FILL = 0.9
"""Buckets aim below the limit, so that chance seldom spills one into a second, tiny file."""

_Bucket = tuple[int, list[WrittenShard]]


def write_splits(
    transforms: Mapping[str, Any],
    features: Any,
    folder: str,
    file_format: str,
    max_bytes: int,
    options: Any,
) -> dict[str, list[WrittenShard]]:
    """Runs one pipeline for all splits. `options` is `PipelineOptions`, flags, a dict or None."""
    lists = {split: gfile.join(folder, f"{split}.shards.json") for split in transforms}
    with _run_to_the_end(options) as pipeline:
        for split, transform in transforms.items():
            examples = pipeline | f"{split} examples" >> transform
            records = examples | f"{split} encode" >> beam.Map(_encode, features, split)
            sizes = records | f"{split} sizes" >> beam.Map(len)
            total = beam.pvalue.AsSingleton(sizes | f"{split} total" >> beam.CombineGlobally(sum))
            _ = (
                records
                | f"{split} assign" >> beam.Map(_assign, total, max_bytes)
                | f"{split} group" >> beam.GroupByKey()
                | f"{split} write" >> beam.Map(_write, folder, split, file_format, max_bytes)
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


def _encode(item: Any, features: Any, split: str) -> bytes:
    try:
        record: bytes = features.serialize_example(without_key(item))
    except Exception as error:
        error.add_note(f"in an example of the split {split!r}")
        raise
    return record


def _digest(record: bytes) -> int:
    return int.from_bytes(hashlib.sha256(record).digest()[:16])


def _assign(record: bytes, total_bytes: int, max_bytes: int) -> tuple[int, bytes]:
    """By content, so that a retried bundle sends each record where it went before."""
    buckets = 1 if total_bytes <= max_bytes else math.ceil(total_bytes / (_FILL * max_bytes))
    return _digest(record) % buckets, record


def _write(
    group: tuple[int, Iterable[bytes]], folder: str, split: str, file_format: str, max_bytes: int
) -> _Bucket:
    bucket, records = group
    prefix = f"{split}.{bucket}.{os.urandom(8).hex()}"
    return bucket, write_shards(_in_fixed_order(records), folder, prefix, file_format, max_bytes)


def _in_fixed_order(records: Iterable[bytes]) -> Iterator[bytes]:
    """Shuffled, yet the same on every runner. Equal records, however many, are held once."""
    counts = Counter(records)
    for record in sorted(counts, key=_digest):
        for _ in range(counts[record]):
            yield record


def _write_list(buckets: list[_Bucket], path: str) -> None:
    write_json(path, [shard for _, shards in sorted(buckets) for shard in shards])


def _read_list(path: str) -> list[WrittenShard]:
    try:
        return [WrittenShard(*shard) for shard in read_json(path)]
    except FileNotFoundError as error:
        error.add_note("The pipeline left no result: do its workers see the same folder?")
        raise
