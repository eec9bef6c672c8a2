"""The files that an index points into, and checked reads of their byte ranges."""

import numpy as np

from feedline._native import records as native
from feedline.errors import DataLossError
from feedline.io.files import open_file
from feedline.io.files.cache_folder import cache_key
from feedline.io.files.contents import digest
from feedline.io.files.local import LocalFile
from feedline.io.files.threads import concurrently
from feedline.redaction import public_name
from feedline.values.arrays import Array
from feedline.values.columns import Indices

_REQUESTS = 64
_BRIDGED_BYTES = 16
"""The gap between two values of a list in a record is smaller than this."""


def spans_of(offsets: list[int], pieces: list[bytes]) -> Array:
    """A row for each piece: its offset, and then its size and CRC-32C in one number."""
    spans = np.empty((len(pieces), 2), np.int64)
    spans[:, 0] = offsets
    spans[:, 1] = [len(piece) << 32 | native.crc32c(piece) for piece in pieces]
    return spans


class DataFiles:
    def __init__(self, folder: str, paths: list[str]) -> None:
        self.folder = folder
        self.files = [open_file(path) for path in paths]
        self.is_remote = any(file.is_remote for file in self.files)
        self.versions = concurrently(
            lambda file: f"{file.size} {file.version or digest(file).hex()}",
            self.files,
            _REQUESTS if self.is_remote else 1,
        )

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def key(self, layout: str) -> list[str]:
        """Any write to a file changes it."""
        return [layout, *(file.path for file in self.files), *self.versions]

    def path_beside(self, layout: str) -> str:
        """It leaves out the folder and a local file's change time, which a move sets."""
        names = [file.path.removeprefix(self.folder) for file in self.files]
        versions = [each if self.is_remote else each.rpartition(" ")[0] for each in self.versions]
        return f"{self.folder}/.feedline/steps-{cache_key(layout, *names, *versions).hex()}"

    def read(self, numbers: Indices, spans: Array) -> list[bytes]:
        """The bytes of each span, from the file with that number."""
        starts, sizes = np.ascontiguousarray(spans[:, 0]), spans[:, 1] >> 32
        files = [self.files[number] for number in numbers.tolist()]
        known = [file.known for file in files if isinstance(file, LocalFile)]
        if len(known) == len(files):
            places = np.arange(len(files))
            pieces, failed = native.read_spans(known, places, starts, starts + sizes, False)
            for place in failed:  # This raises the error that names the cause.
                pieces[place] = files[place].read(int(starts[place]), int(sizes[place]))
        else:
            pieces = self._requested(numbers.tolist(), starts.tolist(), sizes.tolist())
        for place, checksum in enumerate((spans[:, 1] & 0xFFFFFFFF).tolist()):
            if native.crc32c(pieces[place]) != checksum:
                path, offset = public_name(files[place].path), int(starts[place])
                message = f"{path}: the {sizes[place]} bytes at offset {offset} fail their checksum"
                raise DataLossError(message, path=path, offset=offset)
        return pieces

    def _requested(self, numbers: list[int], starts: list[int], sizes: list[int]) -> list[bytes]:
        """Spans that touch, as those of a window do, share a request."""
        spans = list(zip(numbers, starts, sizes, strict=True))
        runs: list[list[int]] = []
        run_of = {}
        for number, start, size in sorted(set(spans)):
            if not (runs and runs[-1][0] == number and start <= runs[-1][2] + _BRIDGED_BYTES):
                runs.append([number, start, start])
            runs[-1][2] = max(runs[-1][2], start + size)
            run_of[number, start, size] = len(runs) - 1, start - runs[-1][1]
        data = concurrently(lambda r: self.files[r[0]].read(r[1], r[2] - r[1]), runs, _REQUESTS)
        places = [(*run_of[span], span[2]) for span in spans]
        return [data[run][at : at + size] for run, at, size in places]
