"""A trained table for serving: keys and rows alone, in a file that is mapped and not loaded."""

import glob
import mmap
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import CheckpointError
from feedline.io import files
from feedline.io.files.cache_folder import cache_key, local_cache_folder
from feedline.io.files.claims import claimed
from feedline.io.files.contents import digest
from feedline.tables import container, frozen_parquet, passes, snapshot
from feedline.tables.bags import Combiner
from feedline.tables.container import StoredFile, Tensor
from feedline.tables.keys import (
    Int64s,
    Keys,
    hashes_of,
    join_strings,
    string_lengths,
)
from feedline.tables.reading import Readable
from feedline.tables.rows import Floats, widened
from feedline.tables.settings import Settings
from feedline.tables.shards import Shards
from feedline.tables.store import Store
from feedline.values.arrays import bytes_array

_TYPE_NAMES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}
_CHUNK_VALUES = 2**22


def write(store: Store, shards: Shards, path: str) -> None:
    """Rank 0 gathers the keys and rows of the other shards, and writes them."""
    rows = store.index.rows()
    keys, settings = store.index.keys(rows), store.settings
    read: Callable[[Int64s], NDArray[Any]] = store.rows.gather_as_stored
    if shards.count > 1:
        route = shards.route([keys], [read(rows)], to_rank=0)
        keys, read = route.keys[0], route.values[0].__getitem__
        rows = np.arange(len(keys))

    def commit() -> None:
        if shards.rank == 0:
            _write_in_order(path, settings, keys, lambda places: read(rows[places]))

    shards.together(commit)


def _write_in_order(
    path: str, settings: Settings, keys: Keys, rows_at: Callable[[Int64s], NDArray[Any]]
) -> None:
    order = np.argsort(keys)
    if (keys[order[1:]] == keys[order[:-1]]).any():
        raise CheckpointError("it has a key twice")
    if settings.strings:
        order = order[np.argsort(hashes_of(keys[order]), kind="stable")]
    size = _CHUNK_VALUES // settings.dim
    parts = np.split(order, range(size, len(order), size))
    is_parquet = path.partition("?")[0].endswith(".parquet")
    writer = frozen_parquet.write if is_parquet else _write_tensors
    with files.atomic_write(path) as file:
        writer(file, settings, keys[order], map(rows_at, parts))


def _write_tensors(
    file: IO[bytes], settings: Settings, keys: Keys, chunks: Iterator[NDArray[Any]]
) -> None:
    if settings.strings:
        offsets = np.append(0, np.cumsum(string_lengths(keys)))
        tensors = {
            "key_hashes": Tensor("U64", keys.shape, [hashes_of(keys)]),
            "key_offsets": Tensor("I64", offsets.shape, [offsets]),
            "key_bytes": Tensor("U8", (int(offsets[-1]),), [join_strings(keys)]),
        }
    else:
        tensors = {"keys": Tensor("I64", keys.shape, [keys])}
    tensors["rows"] = Tensor(_TYPE_NAMES[settings.dtype], (len(keys), settings.dim), chunks)
    container.write(file, {"version": snapshot.VERSION, "frozen": settings.to_json()}, tensors)


def _mappable(path: str) -> str:
    """The file, or for Parquet its copy as safetensors, which one process makes in the cache."""
    source = files.open_file(path)
    if not frozen_parquet.is_parquet(source):
        return path
    version = f"{source.size} {source.version or digest(source).hex()}"
    folder = os.path.join(local_cache_folder(), "tables")
    stem = os.path.join(folder, cache_key(path).hex())
    copy = f"{stem}-{cache_key(version).hex()}"
    if os.path.exists(copy):
        return copy
    with claimed(copy, 0, waits=True):
        if os.path.exists(copy):
            return copy
        settings, keys, rows = frozen_parquet.read(source)
        try:
            for earlier in glob.glob(f"{glob.escape(stem)}-*"):
                Path(earlier).unlink(missing_ok=True)
            _write_in_order(copy, settings, keys, rows.__getitem__)
        except OSError as error:
            raise CheckpointError(
                f"Parquet is served from a copy, which cannot be written to {folder} "
                f"({error.strerror}): set FEEDLINE_CACHE_DIR, or freeze the table as safetensors"
            ) from error
    return copy


class FrozenTable(Readable):
    """The local file that `EmbeddingTable.freeze` wrote, for lookups alone.

    Opening reads only its header, and processes share its pages. With `verify`, the whole file
    is first compared with its checksum. An id with no row reads as zeros. A Parquet file cannot
    be mapped, so its first use makes a copy that can, in the cache folder.
    """

    def __init__(self, path: files.PathArg, *, verify: bool = False) -> None:
        self._path = files.as_path(path)
        if files.is_url(self._path):
            raise ValueError("a frozen table is mapped from a local file: copy it here first")
        with snapshot.loading(self._path):
            local = _mappable(self._path)
        with snapshot.loading(local), open(local, "rb") as file:
            stored = StoredFile(files.open_file(local))
            snapshot.check_version(stored.header)
            if "frozen" not in stored.header:
                raise CheckpointError("it is a save for training; load that, and call freeze")
            if verify:
                stored.verify()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._digest = stored.digest
            if mapped[-container.DIGEST_BYTES :].hex() != stored.digest:
                raise CheckpointError("it was replaced while it was opened")
            self._frozen = settings = Settings.from_json(stored.header["frozen"])
            count = stored.length("rows", _TYPE_NAMES[settings.dtype], (settings.dim,))
            name, kind = ("key_hashes", "U64") if settings.strings else ("keys", "I64")
            stored.length(name, kind, expected=count)
            self._sorted, self._rows = stored.view(name, mapped), stored.view("rows", mapped)
            if settings.strings:
                stored.length("key_offsets", "I64", expected=count + 1)
                stored.length("key_bytes", "U8")
                self._offsets = stored.view("key_offsets", mapped)
                self._text = stored.view("key_bytes", mapped).data

    @property
    def _settings(self) -> Settings:
        return self._frozen

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<FrozenTable of {len(self)} {self._frozen.key_dtype} keys, dim={self.dim}>"

    def __getstate__(self) -> tuple[str, str]:
        return self._path, self._digest

    def __setstate__(self, state: tuple[str, str]) -> None:
        FrozenTable.__init__(self, state[0])
        if self._digest != state[1]:
            raise CheckpointError(f"cannot load {state[0]}: it now holds another table")

    def keys(self) -> Keys:
        """Returns the key of each row."""
        return self._strings(np.arange(len(self))) if self._frozen.strings else self._sorted.copy()

    def rows(self) -> Floats:
        """Returns a copy of all rows, in the order of `keys()`."""
        return widened(self._rows.copy(), self._frozen.dtype)

    def row_numbers(self, ids: Any) -> Int64s:
        """Returns the place of each id in `keys()`, or `len(self)` if it has none."""
        given = self._keys(ids)
        keys, count = given.ravel(), len(self)
        wanted = hashes_of(keys) if self._frozen.strings else keys
        numbers, waiting = np.full(len(keys), count, np.int64), np.argsort(wanted)
        places = np.searchsorted(self._sorted, wanted[waiting])  # In order, it misses less cache.
        while len(waiting):  # It goes round again for strings that share a hash.
            fits = places < count
            fits[fits] = self._sorted[places[fits]] == wanted[waiting[fits]]
            waiting, places = waiting[fits], places[fits]
            same = self._strings(places) == keys[waiting] if self._frozen.strings else fits[fits]
            numbers[waiting[same]] = places[same]
            waiting, places = waiting[~same], places[~same] + 1
        return numbers.reshape(given.shape)

    def contains(self, ids: Any) -> NDArray[np.bool_]:
        """Returns, for each id, whether it has a row."""
        return self.row_numbers(ids) < len(self)

    def lookup(self, ids: Any) -> Any:
        """As `EmbeddingTable.lookup` with `insert=False`."""
        return self._lookup(ids, insert=False)

    def lookup_pooled(self, ids: Any, combiner: Combiner = "mean", weights: Any = None) -> Any:
        """As `EmbeddingTable.lookup_pooled` with `insert=False`."""
        return self._lookup_pooled(ids, combiner, weights, insert=False)

    def _fill(self, keys: Keys, feature: passes.Feature, insert: bool) -> None:
        numbers = self.row_numbers(keys)
        found = numbers < len(self)
        rows = widened(self._rows[numbers[found]], self._frozen.dtype)
        passes.pool_arrays([rows], [np.where(found, np.cumsum(found) - 1, -1)], [[feature]])

    def _strings(self, places: Int64s) -> Keys:
        bounds = zip(
            self._offsets[places].tolist(), self._offsets[places + 1].tolist(), strict=True
        )
        return bytes_array([self._text[start:stop].tobytes() for start, stop in bounds])
