"""Reads and unpacks archives."""

import enum
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from feedline.io.files.litter import temporary_name
from feedline.tfds.core.utils import Path


class ExtractMethod(enum.Enum):
    NO_EXTRACT = 1
    TAR = 2
    TAR_GZ = 3
    GZIP = 4
    ZIP = 5
    BZIP2 = 6
    TAR_STREAM = 7
    TAR_GZ_STREAM = 8


_ENDINGS = {
    ExtractMethod.TAR_GZ: (".tar.gz", ".tgz"),
    ExtractMethod.TAR: (".tar", ".tar.bz2", ".tbz2", ".tbz", ".tb2", ".tar.xz"),
    ExtractMethod.ZIP: (".zip",),
    ExtractMethod.GZIP: (".gz",),
    ExtractMethod.BZIP2: (".bz2",),
}


def guess_extract_method(path: Any) -> ExtractMethod:
    found = (method for method, ends in _ENDINGS.items() if os.fspath(path).endswith(ends))
    return next(found, ExtractMethod.NO_EXTRACT)


def iter_archive(path: Any, method: ExtractMethod) -> Iterator[tuple[str, Any]]:
    """The name and the open file of each member. The archive may be an open file itself."""
    with ExitStack() as stack:
        file = path if hasattr(path, "read") else stack.enter_context(Path(path).open("rb"))
        for name, member in _members(file, method):
            name = name and os.path.normpath(name)
            # As in TFDS. It also keeps every name inside the folder that it is unpacked into.
            is_hidden = name.startswith((".", "/")) or os.path.basename(name).startswith(".")
            if not is_hidden and not name.endswith("~"):
                yield name, member


def _members(file: Any, method: ExtractMethod) -> Iterator[tuple[str, Any]]:
    import bz2
    import gzip
    import tarfile
    import zipfile

    if method is ExtractMethod.NO_EXTRACT:
        yield "", file
    elif method in (ExtractMethod.GZIP, ExtractMethod.BZIP2):
        yield "", gzip.GzipFile(fileobj=file) if method is ExtractMethod.GZIP else bz2.BZ2File(file)
    elif method is ExtractMethod.ZIP:
        with zipfile.ZipFile(file) as zipped:
            files = [member for member in zipped.infolist() if not member.is_dir()]
            yield from ((member.filename, zipped.open(member)) for member in files)
    else:
        is_stream = method in (ExtractMethod.TAR_STREAM, ExtractMethod.TAR_GZ_STREAM)
        with tarfile.open(mode="r|*" if is_stream else "r:*", fileobj=file) as tar:
            for member in tar:
                try:
                    content = tar.extractfile(member)
                except (KeyError, tarfile.StreamError):
                    if member.islnk() or member.issym():  # Its target cannot be reached.
                        continue
                    raise
                if content is not None:
                    yield member.name, content


def extracted(archive: Path, method: ExtractMethod, folder: Path) -> Path:
    """Where the archive is unpacked. That is done once for each version of it."""
    if method is ExtractMethod.NO_EXTRACT:
        return archive
    version = hashlib.sha256(repr((archive.resolve(), archive.stat())).encode()).hexdigest()[:16]
    target = folder / f"{method.name}.{version}.{archive.name[:100]}"
    if not target.exists():
        hidden = Path(temporary_name(str(target)))
        try:
            for name, member in iter_archive(archive, method):
                (hidden / name).parent.mkdir(parents=True, exist_ok=True)
                with (hidden / name).open("wb") as file:
                    shutil.copyfileobj(member, file)
            if not hidden.exists():
                raise ValueError(f"{archive} holds no files")
            hidden.rename(target)
        finally:
            (hidden.rmtree if hidden.is_dir() else hidden.unlink)(missing_ok=True)
    return target
