"""Finds the files of a cache that still holds what its pipeline would give, or fills new ones."""

import copy
import hashlib
from contextlib import suppress
from typing import Any

from feedline.engine.node import Node
from feedline.errors import DataLossError
from feedline.fingerprints import sources
from feedline.fingerprints.reads import Reads, report, unwatched
from feedline.io import gfile
from feedline.io.stores import Manifest, StoreWriter, encoded, read_manifest, write_manifest
from feedline.ops.cache_key import Key
from feedline.ops.shares import is_distribute
from feedline.values.alike_values import encode_alike
from feedline.values.columns import Column


def _prefix(filename: str, name: str) -> str:
    return f"{gfile.join(filename, 'cache') if gfile.isdir(filename) else filename}.{name}"


def _manifest(prefix: str) -> Manifest | None:
    return read_manifest(prefix) if gfile.exists(f"{prefix}.json") else None


def version_1_cache(filename: str, source: Node) -> Manifest | None:
    """What a state of version 1 was reading, which is named after the stages alone."""
    stages = source.walk()
    plan = [node.describe() for node in stages]
    plan += ["rank {2} of {1}".format(*s.portion or ()) for s in stages if is_distribute(s)]
    identity = repr([*filter(None, plan), source.files_digest()]).encode()
    return _manifest(_prefix(filename, hashlib.blake2b(identity, digest_size=6).hexdigest()))


class CacheFiles:
    """The files for a pipeline as it is at this moment."""

    def __init__(self, filename: str, source: Node, given: Any, shares: list[int]) -> None:
        with unwatched():
            self.key = Key(source, given, shares)
            self.prefix = _prefix(filename, self.key.name)

    def find(self) -> Manifest | None:
        with unwatched():
            manifest = _manifest(self.prefix)
            if manifest is None or manifest.sources is None:
                return None
            current = copy.deepcopy(manifest.sources)
            try:
                reads = sources.check(current, self.key.named, self.key.is_given)
            except (TypeError, ValueError, LookupError, AttributeError) as error:
                path = f"{self.prefix}.json"
                raise DataLossError(f"{path} lists no sources: {error!r}", path=path) from None
            if reads is None:
                return None
            if current != manifest.sources:
                with suppress(OSError):  # It only spares the next reader some checksums.
                    write_manifest(self.prefix, manifest._replace(sources=current))
        report(reads)
        return manifest


class FileCacheWriter:
    def __init__(self, files: CacheFiles) -> None:
        self.files, self.reads = files, Reads(watches_files=True)
        key = files.key
        with unwatched():
            self.writer = StoreWriter(files.prefix)
            self.reads.versions |= zip(key.unseen, sources.versions_of(key.unseen), strict=True)
        self.reads.versions |= key.inherited

    def add(self, values: Column) -> Column:
        with unwatched():
            self.writer.write(encode_alike(values) or encoded(values))
        return values

    def commit(self, content: str) -> None:
        key = self.files.key
        with unwatched():
            found = sources.record(self.reads, key.named, self.writer.written_bytes)
            stale = None
            with suppress(DataLossError):
                stale = _manifest(self.files.prefix)
                if stale is not None and self.files.find() is not None:
                    found = None  # Another reader finished first, and its files may be in use.
            if found is not None and not key.is_edited():
                self.writer.commit(content=content, sources=found)
                for shard in stale.shards if stale else ():
                    with suppress(FileNotFoundError):
                        gfile.remove(shard.path)
        self.abort()

    def abort(self) -> None:
        with unwatched():
            self.writer.abort()
            self.files.key.remember_own_changes(self.reads)
