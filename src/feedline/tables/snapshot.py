"""A store as a header and named tensors, and back. docs/formats.md gives the format."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.errors import CheckpointError
from feedline.tables.bloom import BLOCK_BYTES, BloomFilter
from feedline.tables.checks import whole_number
from feedline.tables.container import DTYPES, Stored, StoredArrays, Tensor
from feedline.tables.keys import (
    Int64s,
    KeyIndex,
    Keys,
    join_strings,
    split_strings,
    string_lengths,
)
from feedline.tables.settings import Settings
from feedline.tables.shards import PARTITIONS, Shards, partitions_of
from feedline.tables.store import Store
from feedline.tables.variable import TensibleVariable

VERSION = 1
MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_MOST_STEPS = 2**62  # Leaves the counters room to go on.
_CHUNK_KEYS = 2**16
_CHUNK_BYTES = 2**22


@contextlib.contextmanager
def loading(source: str) -> Iterator[None]:
    """Turns whatever is wrong with stored data into a `CheckpointError` that names `source`."""
    try:
        yield
    except CheckpointError as error:
        raise CheckpointError(f"cannot load {source}: {error}") from None
    except OSError as error:
        raise CheckpointError(f"cannot load {source}: {error.strerror or repr(error)}") from error
    except MALFORMED as error:
        cause = f"{type(error).__name__}: {error}"
        raise CheckpointError(f"cannot load {source}: it is malformed ({cause})") from error


def header_of(store: Store) -> dict[str, Any]:
    return {
        "version": VERSION,
        "settings": store.settings.to_json(),
        "clock": store.clock,
        "updates": store.updates,
    }


def check_version(header: dict[str, Any]) -> None:
    if header["version"] != VERSION:
        raise CheckpointError(
            f"it has format version {header['version']}, and this release of feedline reads "
            f"version {VERSION}"
        )


def tensors_of(store: Store, only_changed: bool, by_key: bool = False) -> dict[str, Tensor]:
    """Describes the store's tensors. Their chunks are read from it as they are consumed."""
    tensors: dict[str, Tensor] = {}
    for prefix, index, variables in _indexes(store):
        chunks: Callable[[], Iterable[Int64s]]
        if by_key:
            rows, size = index.rows(), _chunk_size(store)
            rows = rows[np.argsort(index.keys(rows))]
            chunks = np.split(rows, range(size, len(rows), size)).copy
        else:
            chunks = partial(index.row_chunks, _chunk_size(store), only_changed)
        tensors |= _index_tensors(prefix, index, variables, chunks)
        if only_changed:
            tensors |= _key_tensors(f"{prefix}removed.", index.strings, index.removed)
    if bloom := store.bloom:
        blocks = bloom.blocks(only_changed)
        parts = np.split(blocks, range(_CHUNK_KEYS, len(blocks), _CHUNK_KEYS))
        counters = (bloom.counters[part] for part in parts)
        tensors["bloom.blocks"] = Tensor("I64", blocks.shape, parts)
        tensors["bloom.counters"] = Tensor("U8", (len(blocks), BLOCK_BYTES), counters)
    return tensors


def adopt_header(store: Store | None, header: dict[str, Any]) -> Store:
    """Returns `store`, or a new one, with the header's settings and counters."""
    settings = Settings.from_json(header["settings"])
    store = store or Store(settings)
    store.use(settings.optimizer)
    store.settings.follows = settings.follows
    store.clock = whole_number("clock", header["clock"], most=_MOST_STEPS)
    store.updates = whole_number("updates", header["updates"], most=_MOST_STEPS)
    return store


def restore(store: Store, stored: Stored, shards: Shards, only_changed: bool) -> None:
    """Puts into `store` the part of `stored` that belongs to this shard."""
    size = _chunk_size(store)
    for prefix, index, variables in _indexes(store):
        if only_changed:
            for _, keys in _stored_keys(stored, f"{prefix}removed.", index.strings, size):
                index.remove(keys)
        count = stored.length(_per_key_name(prefix, index.strings), "I64")
        for name in ("counts", "last_seen"):
            stored.length(prefix + name, "I64", expected=count)
        for name, variable in variables.items():
            stored.length(name, "F32", variable.shape[1:], expected=count)
        for start, keys in _stored_keys(stored, prefix, index.strings, size):
            own = shards.holds(partitions_of(keys))
            rows = store.insert(keys[own]) if variables else index.insert(keys[own])
            counts = stored.read(f"{prefix}counts", start, start + size)[own]
            last_seen = stored.read(f"{prefix}last_seen", start, start + size)[own]
            index.native.set_usage(rows, counts, last_seen)
            for name, variable in variables.items():
                variable.scatter(rows, stored.read(name, start, start + size)[own])
    if store.bloom:
        _restore_bloom(store.bloom, stored, shards)


def to_arrays(store: Store, shards: Shards) -> dict[str, NDArray[Any]]:
    """In order of keys, so that the arrays of tables with the same keys can be averaged."""
    header = header_of(store) | {"shard": [shards.rank, shards.count]}
    arrays: dict[str, NDArray[Any]] = {
        "header": np.frombuffer(bytearray(json.dumps(header).encode()), np.uint8)
    }
    for name, tensor in tensors_of(store, only_changed=False, by_key=True).items():
        arrays[name] = array = np.empty(tensor.shape, DTYPES[tensor.dtype])
        start = 0
        for chunk in tensor.chunks:
            array[start : start + len(chunk)] = chunk
            start += len(chunk)
    return arrays


def from_arrays(states: Sequence[Mapping[str, ArrayLike]], shards: Shards) -> Store:
    """From this shard's own state, or from those that held its keys on any number of ranks."""
    with loading("the table's state"):
        parts = {}
        for state in states:
            arrays = {name: np.asarray(value) for name, value in state.items()}
            if "header" not in arrays:
                raise CheckpointError("the tensor 'header' is missing")
            header = json.loads(arrays["header"].tobytes())
            check_version(header)
            rank, count = header["shard"]
            parts[rank, count] = StoredArrays(header, arrays)
        count = whole_number("the number of shards", count, 1, PARTITIONS)
        needed = [(each, count) for each in shards.sources(count)]
        if own := parts.get((shards.rank, shards.count)):
            parts = {(shards.rank, shards.count): own}
        elif set(needed) <= set(parts):
            parts = {each: parts[each] for each in needed}
        else:
            raise CheckpointError(
                f"it holds shard {rank} of {count}, and this is shard {shards.rank} of "
                f"{shards.count}; use save and load to move a table between ranks"
            )
        store = adopt_header(None, header)
        for part in parts.values():
            restore(store, part, shards, only_changed=False)
    return store


def _indexes(store: Store) -> list[tuple[str, KeyIndex, dict[str, TensibleVariable]]]:
    variables: dict[str, TensibleVariable] = {"rows": store.rows}
    variables |= {f"slots.{name}": slot for name, slot in store.slots.items()}
    return [("", store.index, variables), ("waiting.", store.waiting, {})]


def _chunk_size(store: Store) -> int:
    return max(1, min(_CHUNK_KEYS, _CHUNK_BYTES // store.rows.slice_size))


def _per_key_name(prefix: str, strings: bool) -> str:
    return f"{prefix}key_lengths" if strings else f"{prefix}keys"


def _index_tensors(
    prefix: str,
    index: KeyIndex,
    variables: dict[str, TensibleVariable],
    chunks: Callable[[], Iterable[Int64s]],
) -> dict[str, Tensor]:
    def column(read: Callable[[Int64s], NDArray[Any]]) -> Iterator[NDArray[Any]]:
        return map(read, chunks())

    count = sum(map(len, chunks()))
    tensors = _key_tensors(prefix, index.strings, lambda: column(index.keys))
    tensors[f"{prefix}counts"] = Tensor("I64", (count,), column(index.counts))
    tensors[f"{prefix}last_seen"] = Tensor("I64", (count,), column(index.last_seen))
    for name, variable in variables.items():
        tensors[name] = Tensor("F32", (count, *variable.shape[1:]), column(variable.gather))
    return tensors


def _key_tensors(
    prefix: str, strings: bool, chunks: Callable[[], Iterable[Keys]]
) -> dict[str, Tensor]:
    count = total = 0
    for keys in chunks():
        count += len(keys)
        total += sum(map(len, keys)) if strings else 0
    if not strings:
        return {f"{prefix}keys": Tensor("I64", (count,), chunks())}
    return {
        f"{prefix}key_lengths": Tensor("I64", (count,), map(string_lengths, chunks())),
        f"{prefix}key_bytes": Tensor("U8", (total,), map(join_strings, chunks())),
    }


def _stored_keys(
    stored: Stored, prefix: str, strings: bool, size: int
) -> Iterator[tuple[int, Keys]]:
    """Yields the keys, `size` at a time, each chunk with the place of its first."""
    name, text, offset = _per_key_name(prefix, strings), f"{prefix}key_bytes", 0
    for start in range(0, stored.length(name, "I64"), size):
        keys = stored.read(name, start, start + size)
        if strings:
            stop = offset + sum(keys.tolist())
            if keys.min() < 0 or stop > stored.length(text, "U8"):
                raise CheckpointError(f"the tensor {name!r} does not match {text!r}")
            keys, offset = split_strings(stored.read(text, offset, stop), keys), stop
        yield start, keys


def _restore_bloom(bloom: BloomFilter, stored: Stored, shards: Shards) -> None:
    count = stored.length("bloom.blocks", "I64")
    stored.length("bloom.counters", "U8", (BLOCK_BYTES,), expected=count)
    for start in range(0, count, _CHUNK_KEYS):
        blocks = stored.read("bloom.blocks", start, start + _CHUNK_KEYS)
        own = shards.holds(blocks // bloom.blocks_per_partition)
        bloom.counters[blocks[own]] = stored.read("bloom.counters", start, start + _CHUNK_KEYS)[own]
