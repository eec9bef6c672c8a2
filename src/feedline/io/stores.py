"""Elements kept in files, for `Dataset.save`, `Dataset.load` and a file `cache`.

A store is TFRecord files of encoded elements, and a manifest that names them. The manifest is
written last, so a store that has one is whole.
"""

import json
import os
import re
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from feedline.errors import DataLossError
from feedline.io import gfile
from feedline.io.files import as_path, atomic_write, is_url, litter, read_file
from feedline.io.records import TFRecordWriter
from feedline.io.records.base import Span
from feedline.values import columns
from feedline.values.alike_values import encode_alike
from feedline.values.codec import decode_value, encode_value
from feedline.values.columns import Column
from feedline.values.dataset_value import DatasetValue
from feedline.values.elements import owned
from feedline.values.nest import Nest, flatten
from feedline.values.spec_types import Spec
from feedline.values.specs import CoveringSpec

FORMAT = "feedline.elements"
VERSION = 1
_CHECKED = ("format", "version", "shards", "spec", "content")
_SHARD_ENDING = re.compile(r"-[0-9a-f]{8}--?[0-9]+\.tfrecord$")


class Manifest(NamedTuple):
    shards: list[Span]
    spec: Nest
    content: str
    """What the writer says the elements are."""
    sources: dict[str, Any] | None = None
    """For a cache, the files that it was made from."""


def read_manifest(prefix: str) -> Manifest:
    path = f"{prefix}.json"
    text = read_file(path)
    try:
        fields = json.loads(text)
        if (fields["format"], fields["version"]) != (FORMAT, VERSION):
            raise ValueError(
                f"it is {fields['format']} {fields['version']}, not {FORMAT} {VERSION}"
            )
        shards = [_shard(prefix, shard["suffix"], shard["length"]) for shard in fields["shards"]]
        if len({shard.path for shard in shards}) < len(shards):
            raise ValueError("it lists a shard twice")
        if sum(shard.length or 0 for shard in shards) >= sys.maxsize:
            raise ValueError("its shards are too long")
        spec = decode_value(bytes.fromhex(fields["spec"]))
        if not all(isinstance(leaf, Spec | None) for leaf in flatten(spec)):
            raise ValueError("its spec is not a type")
        if fields.get("checksum") != _checksum(fields):
            raise ValueError("its checksum is wrong")
        return Manifest(shards, spec, str(fields["content"]), fields.get("sources"))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DataLossError(
            f"{path} is not a manifest that can be read: {error}", path=path
        ) from None


def write_manifest(prefix: str, manifest: Manifest) -> None:
    shards = [{"suffix": s.path[len(prefix) + 1 :], "length": s.length} for s in manifest.shards]
    fields = {"format": FORMAT, "version": VERSION, "shards": shards, "content": manifest.content}
    fields["spec"] = encode_value(manifest.spec).hex()
    if manifest.sources is not None:
        fields["sources"] = manifest.sources
    with atomic_write(f"{prefix}.json") as file:
        file.write(json.dumps({**fields, "checksum": _checksum(fields)}, indent=1).encode())


def _checksum(fields: dict[str, Any]) -> str:
    names = [*_CHECKED, "sources"] if "sources" in fields else _CHECKED
    text = json.dumps([fields[name] for name in names], separators=(",", ":"), sort_keys=True)
    return f"{zlib.crc32(text.encode()):08x}"


def _shard(prefix: str, suffix: Any, length: Any) -> Span:
    if not re.fullmatch("[ -.0-~]{1,128}", suffix):  # Printable ASCII, but no slash.
        raise ValueError(f"{suffix!r:.80} is in another folder, or is not a shard's name")
    if type(length) is not int or length < 0:
        raise ValueError(f"a shard's length is {length!r:.80}")
    return Span(f"{prefix}-{suffix}", 0, length, length)


class StoreWriter:
    def __init__(self, prefix: str, compression: str | None = None) -> None:
        self.prefix = prefix
        self.compression = compression
        self.token = f"{litter.stamp()}-{os.urandom(4).hex()}"
        self.writers: dict[int, TFRecordWriter] = {}
        self.lengths: dict[int, int] = {}
        self.written_bytes = 0
        self.unlisted: list[str] = []
        """Shards that have their names, while no manifest lists them."""
        if not is_url(prefix):
            folder, name = os.path.split(as_path(prefix))
            _remove_unlisted(prefix, litter.abandoned(folder, f"{name}-"))

    def _suffix(self, shard: int) -> str:
        return f"{self.token}-{shard:05}.tfrecord"

    def write(self, records: list[bytes], shard: int = 0) -> None:
        if not records:
            return
        if shard not in self.writers:
            path = f"{self.prefix}-{self._suffix(shard)}"
            self.writers[shard], self.lengths[shard] = TFRecordWriter(path, self.compression), 0
        self.writers[shard].write_many(records)
        self.written_bytes += sum(map(len, records))
        self.lengths[shard] += len(records)

    def commit(
        self, spec: Nest = None, content: str = "", sources: dict[str, Any] | None = None
    ) -> None:
        for writer in self.writers.values():
            self.unlisted.append(writer.path)
            writer.close()
        if is_url(self.prefix):
            self.unlisted.clear()  # An upload of the manifest that seems to fail may yet arrive.
        shards = [
            _shard(self.prefix, self._suffix(n), self.lengths[n]) for n in sorted(self.lengths)
        ]
        write_manifest(self.prefix, Manifest(shards, spec, content, sources))
        self.unlisted.clear()

    def abort(self) -> None:
        for writer in self.writers.values():
            writer.abort()
        _remove_unlisted(self.prefix, self.unlisted)


def _remove_unlisted(prefix: str, paths: list[str]) -> None:
    """Removes those of these shards that are no part of the store. If in doubt, they stay."""
    with suppress(OSError, DataLossError):
        shards = read_manifest(prefix).shards if paths and gfile.exists(f"{prefix}.json") else []
        listed = {os.path.basename(shard.path) for shard in shards}
        for path in paths:
            if _SHARD_ENDING.search(path) and os.path.basename(path) not in listed:
                with suppress(FileNotFoundError):
                    gfile.remove(path)


def encoded(elements: Column) -> list[bytes]:
    rows = columns.rows(elements, copies=False)
    return [encode_value(row, _elements_of) for row in rows]


def _elements_of(value: Any) -> list[Any]:
    if not isinstance(value, DatasetValue):
        raise TypeError(f"a {type(value).__name__} cannot be stored as data")
    if value._is_endless():
        raise TypeError("an endless nested dataset cannot be stored")
    return [element for element in value]  # noqa: C416  # `list` would ask for the length.


def save_elements(
    prefix: str, parts: Iterable[tuple[Column, int]], compression: str | None, spec: Nest
) -> None:
    """Replaces the store at `prefix` with some elements for one shard after another.

    Its type is `spec`, widened to fit what was written.
    """
    previous = _shards_to_replace(prefix)
    writer = StoreWriter(prefix, compression)
    covering = CoveringSpec(spec)
    try:
        for elements, shard in parts:
            if (records := encode_alike(elements)) is None:
                rows = list(map(owned, columns.rows(elements, copies=False)))
                records = encoded(rows)
            else:
                rows = columns.rows(elements[:1])
            writer.write(records, shard)
            for row in rows:
                covering.add(row)
        writer.commit(covering.spec)
    finally:
        writer.abort()
    for path in previous:
        if gfile.exists(path):
            gfile.remove(path)


def _shards_to_replace(prefix: str) -> list[str]:
    if not gfile.exists(f"{prefix}.json"):
        return []
    try:
        return [shard.path for shard in read_manifest(prefix).shards]
    except DataLossError:
        folder = prefix.rpartition("/")[0]
        paths = [f"{folder}/{name}" for name in gfile.listdir(folder or "/")]
        shards = [p for p in paths if p.startswith(f"{prefix}-") and _SHARD_ENDING.search(p)]
        if not shards:  # Then it may be a file of the user's that has the manifest's name.
            raise
        return shards
