"""Writes TFRecord files."""

import os
import sys
import threading
import warnings
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import TracebackType
from typing import Any, TypeAlias

import numpy as np

from feedline import limits
from feedline._native import records as native
from feedline.backports import Self
from feedline.io.files import PathArg, PendingFile, open_file
from feedline.io.records.compression import WINDOW_BITS, checked_compression
from feedline.io.records.index import leave_beside_data
from feedline.io.records.tfrecord import FRAME_BYTES, TFRecordFormat

Record: TypeAlias = bytes | bytearray | memoryview | str

_BUFFER_BYTES = 512 << 10
_FEW_RECORDS = 32  # Fewer are buffered, which saves a system call.


@dataclass
class TFRecordOptions:
    """How to compress a file, with the arguments of `tf.io.TFRecordOptions`.

    With none of zlib's settings given, a compressor several times faster than zlib is used.
    `flush_mode` and the buffer sizes are accepted and have no effect.
    """

    compression_type: str | None = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        if (checked_compression(self.compression_type) or "GZIP") not in WINDOW_BITS:
            raise ValueError(f'{self.compression_type} can only be read; write "GZIP" or "ZLIB"')


class TFRecordWriter:
    """Writes records to a local path or URL. The file appears when the writer is closed.

    `options` is "GZIP", "ZLIB", "" or a `TFRecordOptions`. After a failed write, or an error in its
    `with` block, nothing is left. A writer that is dropped unclosed keeps its records under a
    hidden name and warns. With `index`, the offsets of its records are left beside the file, so
    that no reader has to scan it.
    """

    def __init__(
        self,
        path: PathArg,
        options: TFRecordOptions | str | None = None,
        *,
        compression_type: str | None = None,
        index: bool = False,
    ) -> None:
        if options is not None and compression_type is not None:
            raise TypeError("pass options or compression_type, not both")
        if not isinstance(options, TFRecordOptions):
            options = TFRecordOptions(compression_type if options is None else options)
        compressor = _compressor(options)
        if index and compressor:
            raise ValueError("a compressed file cannot be read by position, so it has no index")
        self._output = _Output(path, compressor, index)
        self.path = self._output.pending.path
        self._rescue = weakref.finalize(self, self._output.rescue, os.getpid())

    def write(self, record: Record) -> None:
        """Appends one record. A `str` is written as UTF-8."""
        output = self._output
        if output.ended:
            output.refuse()
        if type(record) is not bytes or len(record) > limits.max_record_bytes:
            record = _checked(record)
        output.waiting.append(record)
        output.waiting_bytes += len(record) + FRAME_BYTES
        if output.waiting_bytes >= _BUFFER_BYTES:
            output.drain()

    def write_many(self, records: Iterable[Record]) -> None:
        """Appends each of `records`. Fastest for a list or array of `bytes`."""
        if isinstance(records, bytes | bytearray | memoryview | str):
            raise TypeError("write_many takes several records; use write for one")
        if isinstance(records, np.ndarray) and records.dtype == object and records.ndim == 1:
            records = records.tolist()
        if not isinstance(records, list):
            for record in records:
                self.write(record)
            return
        done = 0
        while done < len(records):
            plain = type(records[done]) is bytes and len(records) - done >= _FEW_RECORDS
            written = self._output.write_from(records, done) if plain else 0
            if not written:
                self.write(records[done])
            done += written or 1

    def flush(self) -> None:
        """Hands the records so far to the operating system, so that a full disk shows now."""
        self._output.flush()

    def close(self) -> None:
        """Completes the file and gives it its name."""
        self._rescue.detach()
        self._output.commit()

    def abort(self) -> None:
        """Drops what was written. A file that had the name before is left as it was."""
        self._rescue.detach()
        self._output.discard("aborted")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close() if kind is None else self.abort()


class _Output:
    """The state of a writer, kept apart so that it outlives a writer that was never closed."""

    def __init__(self, path: PathArg, compressor: Any, is_indexed: bool) -> None:
        self.pending = PendingFile(path, is_worth_keeping=True)
        self.waiting: list[bytes] = []
        self.waiting_bytes = 0
        self.ended = ""
        self._compressor = compressor
        self._offsets = [np.zeros(1, np.int64)] if is_indexed else None
        self._lock = threading.RLock()

    def refuse(self) -> None:
        if self.ended == "failed":
            raise OSError(f"{self.pending.path} was not written, because an earlier write failed")
        raise ValueError(f"the writer of {self.pending.path} is {self.ended}")

    def write_from(self, records: list[Any], first: int) -> int:
        """Writes a buffer's worth of `records[first:]`, up to one that needs converting."""
        with self._writing():
            self.drain()
            return self._frame(records, first)

    def drain(self) -> None:
        with self._writing():
            self.waiting_bytes = 0
            # Another thread may append meanwhile, so only what was framed is removed.
            while self.waiting:
                del self.waiting[: self._frame(self.waiting, 0, checked=True)]

    def flush(self) -> None:
        with self._writing():
            self.drain()
            if self._compressor:
                self._put(self._compressor.flush(zlib.Z_SYNC_FLUSH))

    def commit(self) -> None:
        with self._lock:
            if self.ended in ("closed", "aborted"):
                return
            with self._writing():
                self._finish()
                self.pending.commit()
                self.ended = "closed"
            if self._offsets is not None:
                file, offsets = open_file(self.pending.path), np.concatenate(self._offsets)
                if file.size == offsets[-1]:  # Else another writer has replaced it already.
                    leave_beside_data(TFRecordFormat().index_kind(), file, offsets)

    def discard(self, reason: str) -> None:
        with self._lock:
            self.ended = self.ended or reason
            self.waiting.clear()
            self.pending.discard()

    def rescue(self, owner: int) -> None:
        if self.ended or os.getpid() != owner:
            return
        if not self.pending.is_kept:  # A part of something larger, such as a cache.
            self.discard("aborted")
            return
        with self._writing():
            self._finish()
            self.pending.file.close()
        if self.pending.temporary is not None:
            warnings.warn(
                f"{self.pending.path} was not written, because its TFRecordWriter was never "
                f"closed. The records are in {self.pending.temporary}",
                RuntimeWarning,
                stacklevel=1,
            )

    def _finish(self) -> None:
        self.drain()
        if self._compressor:
            self._put(self._compressor.flush())

    def _frame(self, records: list[Any], first: int, checked: bool = False) -> int:
        limit = sys.maxsize if checked else limits.max_record_bytes
        frames, count = native.frame(records, first, 2 * _BUFFER_BYTES, limit)
        if self._offsets is not None and count:
            bounds = native.hop_frames(frames, int(self._offsets[-1][-1]), sys.maxsize)
            self._offsets.append(np.frombuffer(bounds, np.int64)[1:])
        self._put(self._compressor.compress(frames) if self._compressor else frames)
        return count

    def _put(self, data: bytes) -> None:
        self.pending.file.write(data)
        self.pending.file.flush()  # Leaves nothing that a forked child could write again.
        self.pending.start_syncing()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            if self.ended:
                self.refuse()
            try:
                yield
            except BaseException as error:
                self.discard("failed")
                if isinstance(error, OSError) and error.errno:
                    error.filename = self.pending.path
                raise


def _checked(record: Any) -> bytes:
    if isinstance(record, np.ndarray) and record.shape == () and record.dtype == object:
        record = record.item()
    if not isinstance(record, bytes | bytearray | memoryview | str):
        raise TypeError(
            f"a record is bytes or str, not {type(record).__name__}; serialize it first"
        )
    data = record.encode() if isinstance(record, str) else bytes(record)
    if len(data) > limits.max_record_bytes:
        raise ValueError(
            f"a record of {len(data)} bytes is more than feedline.limits.max_record_bytes "
            f"({limits.max_record_bytes}), so it could not be read back"
        )
    return data


def _compressor(options: TFRecordOptions) -> Any:
    compression = checked_compression(options.compression_type)
    if not compression:
        return None
    bits = 15 if options.window_bits is None else options.window_bits
    if compression == "GZIP" and bits in range(25, 32):
        bits -= 16
    if bits not in range(9, 16):
        raise ValueError(f"window_bits must be from 9 to 15, not {options.window_bits}")
    bits += 16 * (compression == "GZIP")
    settings = {
        "level": options.compression_level,
        "method": options.compression_method,
        "memLevel": options.mem_level,
        "strategy": options.compression_strategy,
    }
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    if given or options.window_bits is not None:
        try:
            return zlib.compressobj(wbits=bits, **given)
        except (ValueError, zlib.error):
            raise ValueError(f"zlib does not accept {options}") from None
    from isal import isal_zlib

    return isal_zlib.compressobj(wbits=bits)
