"""Fingerprints data in a way that every process agrees on."""

import copyreg
import enum
import functools
import hashlib
import io
import marshal
import os
import re
import sys
import types
import weakref
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from feedline.redaction import has_secret, public_name

_PLAIN = {type(None), type(...), bool, int, float, complex, str, bytes}
_MARSHAL_VERSION = 2
"""Later ones record which objects are shared, which varies."""
_PIECE_BYTES = 16 << 20
_NATIVE_ENDINGS = (
    rb"\.(?i:h5|hdf5?|nc|mat|parquet|arrow|feather|orc|jpe?g|png|bmp|webp|tiff?|exr|wav|flac|ogg"
    rb"|mp[34]|avi|mov|mkv|webm)"
)
_NATIVE_NAME = re.compile(rb"[^\0\n]{1,4096}" + _NATIVE_ENDINGS)
"""Libraries open such files in native code, unseen, so naming one counts as reading it."""
_MAY_NAME_FILES = re.compile(_NATIVE_ENDINGS)
_WITHOUT_BEARING = {
    *("_thread.lock", "_thread.RLock", "_thread._local", "threading.Condition", "threading.Event"),
    *("threading.Semaphore", "threading.Barrier", "multiprocessing.synchronize.SemLock"),
    *("logging.Filterer", "logging.LoggerAdapter", "loguru._logger.Logger", "tqdm.std.tqdm"),
    *("concurrent.futures._base.Executor", "multiprocessing.pool.Pool", "rich.console.Console"),
}
"""Their state does not decide what a function returns."""
_UNKNOWABLE = {"queue.Queue", "multiprocessing.queues.Queue", "feedline.dataset.iterator.Iterator"}


class UnknownValueError(Exception):
    """A value cannot be fingerprinted."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.trail: list[str] = []
        """The variables and attributes that lead to it, the last first."""


def combined(*parts: bytes | str) -> bytes:
    return hashlib.sha256(marshal.dumps(parts, _MARSHAL_VERSION)).digest()


@functools.lru_cache(1024)
def _names_of(kind: type) -> frozenset[str]:
    return frozenset(f"{base.__module__}.{base.__qualname__}" for base in kind.__mro__)


class ValueDigests:
    """One look at some values. A subclass knows code, and the objects that users define."""

    def __init__(self) -> None:
        self.named: list[str] = []
        """The files and URLs whose names are left out, in the order in which they were met."""
        self.mentioned: set[str] = set()
        """Other names of files that may be read unseen."""
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._open: dict[int, int] = {}

    def of(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return self.of_all((value,))
        key = id(value)
        if key in self._open:
            return combined("cycle", str(len(self._open) - self._open[key]))
        if key not in self._known:
            self._open[key] = len(self._open)
            try:
                self._known[key] = value, self.compute(value)
            finally:
                del self._open[key]
        return self._known[key][1]

    def of_all(self, values: Iterable[Any]) -> bytes:
        items = list(values)
        if not _PLAIN.issuperset(map(type, items)):
            return combined(*map(self.of, items))
        data = marshal.dumps(items, _MARSHAL_VERSION)
        if b"://" in data or _MAY_NAME_FILES.search(data):
            data = marshal.dumps(list(map(self._public, items)), _MARSHAL_VERSION)
        return hashlib.sha256(data).digest()

    def _public(self, value: Any) -> Any:
        if not isinstance(value, str | bytes) or len(value) > 1 << 14:
            return value
        text = os.fsdecode(value)
        if has_secret(text) and len(text.split()) == 1:
            self.named.append(text)
            return public_name(text), type(value).__name__
        if "://" not in text and _NATIVE_NAME.fullmatch(text.encode(errors="replace")):
            self.mentioned.add(text)
        return value

    def of_table(self, table: dict[Any, Any]) -> bytes:
        """For a dict whose order does not matter."""
        if set(map(type, table)) in ({str}, {bytes}, {int}):
            keys = sorted(table)
            return combined("table", self.of_all(keys), self.of_all(map(table.get, keys)))
        return combined("table", *sorted(map(self.of_all, list(table.items()))))

    def compute(self, value: Any) -> bytes:
        kind = type(value)
        if kind in (tuple, list):
            return combined(kind.__name__, self.of_all(value))
        if kind in (dict, types.MappingProxyType):
            return combined("dict", self.of_all(value), self.of_all(value.values()))
        if isinstance(value, set | frozenset):
            return combined(self.of(kind), self.of_table(dict.fromkeys(value)))
        if kind in (np.ndarray, np.memmap, memoryview) or isinstance(value, np.number | np.bool_):
            return self._of_array(np.asarray(value))
        if isinstance(value, enum.Enum):
            return self.of_all((kind, value.name, value.value))
        if isinstance(value, weakref.ref):
            return self.of_all(("weak", value()))
        names = _names_of(cast(Any, kind))
        if "torch.Tensor" in names:
            return self._of_tensor(value)
        if not names.isdisjoint(_WITHOUT_BEARING) or value is sys.stdout or value is sys.stderr:
            return combined("no bearing")
        if isinstance(value, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO):
            return self._of_file(value)
        if not names.isdisjoint(_UNKNOWABLE):
            raise UnknownValueError(f"a {kind.__name__}")
        return self.of_object(value)

    def _of_array(self, array: np.ndarray[Any, Any]) -> bytes:
        form = f"{array.dtype!r}{array.shape}"
        if array.dtype.hasobject or array.dtype.kind in "SUT":
            return combined(form, self.of_all(array.ravel().tolist()))
        digest, rows = hashlib.sha256(), np.atleast_1d(array)
        step = max(_PIECE_BYTES * len(rows) // max(rows.nbytes, 1), 1)
        for start in range(0, len(rows) if rows.nbytes else 0, step):
            digest.update(rows[start : start + step].ravel().view(np.uint8).data)
        return combined(form, digest.digest())

    def _of_tensor(self, tensor: Any) -> bytes:
        """A tensor's pickle holds its address."""
        torch = sys.modules["torch"]
        try:
            data = tensor.detach().cpu()
            if data.layout != torch.strided:
                data = data.to_sparse().coalesce()
                return self.of_all(("sparse", tuple(data.shape), data.indices(), data.values()))
            data = (data.dequantize() if data.is_quantized else data).resolve_conj().resolve_neg()
            content = data.reshape(-1).contiguous().view(torch.uint8).numpy()
        except (RuntimeError, ValueError, TypeError) as error:
            raise UnknownValueError("a tensor without plain data") from error
        return combined(f"{tensor.dtype}{tuple(tensor.shape)}", self._of_array(content))

    def _of_file(self, file: Any) -> bytes:
        if file.closed or not file.readable():
            return combined("no bearing")
        name = getattr(file, "name", None)
        if not (isinstance(name, str) and os.path.isfile(name)):
            raise UnknownValueError("an open stream")
        self.mentioned.add(name)
        return self.of_all(("file", name, os.lseek(file.fileno(), 0, os.SEEK_CUR)))

    def of_object(self, value: Any) -> bytes:
        """By what a pickle of it would hold."""
        kind = type(value)
        try:
            reduce: Any = copyreg.dispatch_table.get(kind)
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
            if isinstance(parts, str):
                return self.of_all((kind, parts))
            make, arguments, state, items, pairs = (*parts, None, None, None)[:5]
            rest = list(items or ()), dict(pairs or ())
        except Exception as error:
            raise UnknownValueError(f"a {kind.__name__}") from error
        return combined(self.of_all((kind, make, arguments, *rest)), self.of_state(value, state))

    def of_state(self, value: Any, state: Any) -> bytes:
        return self.of(state)
