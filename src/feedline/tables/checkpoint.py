"""Saves on disk: one file, or for a sharded table a file for each shard and one that lists them."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.errors import CheckpointError
from feedline.io import files, gfile
from feedline.tables import container, snapshot
from feedline.tables.container import StoredFile, Tensor
from feedline.tables.shards import Shards
from feedline.tables.store import Store
from feedline.values.codec import decode_value, encode_value

_UNFINISHED = ".unfinished"


def save(store: Store, shards: Shards, path: str, incremental: bool, extra: Any) -> None:
    def prepare() -> tuple[bytes, list[str]]:
        if incremental and not store.saves:
            raise CheckpointError(f"cannot save {path} incrementally: make a full save first")
        if shards.rank == 0:
            _remove_unfinished(path)
        digest, shard_files = _existing(path)
        if incremental and digest in store.saves:
            raise CheckpointError(
                f"cannot save {path} incrementally: that would overwrite a save that it builds on"
            )
        try:
            return encode_value(extra), shard_files
        except (TypeError, ValueError) as error:
            raise CheckpointError(f"cannot save extra in {path}: {error}") from error

    encoded, replaced = shards.together(prepare)
    header = snapshot.header_of(store) | {"parent": store.saves[-1] if incremental else None}
    tensors = snapshot.tensors_of(store, only_changed=incremental)
    if shards.count == 1:
        digest = _write(path, header, tensors | _extra_tensor(encoded))
    else:
        digest = _write_shards(path, header, tensors, encoded, shards)
    store.mark_saved([*store.saves, digest] if incremental else [digest])
    shards.together(lambda: _remove(replaced if shards.rank == 0 else []))


def load(paths: Sequence[str], shards: Shards) -> Store:
    store = None
    saves: list[str] = []
    for place, path in enumerate(paths):
        with _opened(path) as stored:
            if "frozen" in stored.header:
                raise CheckpointError("it is frozen for serving; open it with FrozenTable")
            if "shard" in stored.header:
                raise CheckpointError("it is one shard; load the path that was passed to save")
            parent = stored.header["parent"]
            _check_order(parent, saves, paths[place - 1])
            store = snapshot.adopt_header(store, stored.header)
            store.extra = decode_value(stored.read("extra", 0, 2**63).tobytes())
            if "shards" in stored.header:
                _restore_shards(store, stored.header, path, shards)
            else:
                snapshot.restore(store, stored, shards, only_changed=parent is not None)
            saves.append(stored.digest)
    if store is None:
        raise ValueError("there is no save to load")
    store.mark_saved(saves)
    return store


def _check_order(parent: str | None, saves: list[str], previous: str) -> None:
    if not saves:
        if parent is not None:
            raise CheckpointError("it is an incremental save; its full save must come first")
    elif parent is None:
        raise CheckpointError(f"it is a full save, so it cannot follow {previous}")
    elif parent != saves[-1]:
        raise CheckpointError(
            f"it was not the next save after {previous}: "
            "a save is missing, repeated, out of order or of another table"
        )


@contextlib.contextmanager
def _opened(path: str) -> Iterator[StoredFile]:
    with snapshot.loading(path):
        stored = StoredFile(files.open_file(path))
        snapshot.check_version(stored.header)
        stored.verify()
        yield stored


def _write(path: str, header: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    with files.atomic_write(path) as file:
        return container.write(file, header, tensors)


def _extra_tensor(encoded: bytes) -> dict[str, Tensor]:
    data = np.frombuffer(encoded, np.uint8)
    return {"extra": Tensor("U8", data.shape, [data])}


def _write_shards(
    path: str, header: dict[str, Any], tensors: dict[str, Tensor], extra: bytes, shards: Shards
) -> str:
    """Shard files get new names each time, so the old save is whole until `path` is replaced."""
    token = shards.gather(os.urandom(6).hex())[0]

    def begin() -> None:
        if shards.rank == 0:
            with files.atomic_write(path + _UNFINISHED) as note:
                note.write(token.encode())

    shards.together(begin)
    name = f"{os.path.basename(path)}.{token}-{shards.rank:05}-of-{shards.count:05}"
    own_path, own_header = _beside(path, name), header | {"shard": [shards.rank, shards.count]}
    try:
        digest = shards.together(lambda: _write(own_path, own_header, tensors))
        listed = shards.gather({"name": name, "sha256": digest})
        shards.together(lambda: _check_visible(path, listed if shards.rank == 0 else []))
    except Exception:
        _remove([own_path])
        raise
    extras = shards.gather(extra)

    def commit() -> str:
        if shards.rank != 0:
            return ""
        _remove([path + _UNFINISHED])  # First, so that it never names a finished save's files.
        by_rank = encode_value([decode_value(encoded) for encoded in extras])
        try:
            return _write(path, header | {"shards": listed}, _extra_tensor(by_rank))
        except OSError:
            if not files.is_url(path):  # An upload that seems to fail may yet arrive.
                _remove([_beside(path, shard["name"]) for shard in listed])
            raise

    return shards.gather(shards.together(commit))[0]


def _check_visible(path: str, listed: list[dict[str, str]]) -> None:
    for shard in listed:
        if _existing(_beside(path, shard["name"]))[0] != shard["sha256"]:
            raise CheckpointError(
                f"cannot save {path}: rank 0 cannot see {shard['name']}; "
                "every rank must pass the same path, on storage that all of them share"
            )


def _restore_shards(store: Store, header: dict[str, Any], path: str, shards: Shards) -> None:
    for rank in shards.sources(len(header["shards"])):
        listed = header["shards"][rank]
        with _opened(_beside(path, listed["name"])) as stored:
            if stored.digest != listed["sha256"]:
                raise CheckpointError("it belongs to another save")
            snapshot.restore(store, stored, shards, only_changed=header["parent"] is not None)


def _beside(path: str, name: str) -> str:
    if name != os.path.basename(name) or "::" in name:
        raise CheckpointError(f"the shard name {name!r} is not a plain file name")
    return path.removesuffix(os.path.basename(path)) + name


def _existing(path: str) -> tuple[str | None, list[str]]:
    """The digest of the save now at `path`, if there is one, and the shard files made for it."""
    # Not under `loading`: from Python 3.12 on, its error would keep the callers' table in a cycle.
    try:
        stored = StoredFile(files.open_file(path))
        listed = [_beside(path, shard["name"]) for shard in stored.header.get("shards", [])]
    except (CheckpointError, OSError, *snapshot.MALFORMED):
        return None, []
    return stored.digest, [shard for shard in listed if shard.rpartition(".")[0] == path]


def _remove_unfinished(path: str) -> None:
    """Deletes the shard files, whole or partial, of a save to `path` that was killed.

    They are known by its note. Other files named like shards may be of a save that was renamed.
    """
    note = path + _UNFINISHED
    if not gfile.exists(note):
        return
    token = files.open_file(note).read(0, 13)
    if re.fullmatch(b"[0-9a-f]{12}", token):
        mark = f"{os.path.basename(path)}.{token.decode()}-"
        names = gfile.listdir(_beside(path, "") or ".")
        _remove([*(_beside(path, name) for name in names if mark in name), note])


def _remove(paths: list[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            gfile.remove(path)
