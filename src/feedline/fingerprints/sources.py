"""The files that a cache was made from, and whether they still hold the same bytes."""

import errno
import hashlib
import os
import re
import stat
import time
from typing import Any

from feedline.fingerprints.reads import Reads
from feedline.io.files import disk_cache, file_digests, is_url, litter, open_file
from feedline.io.files.cache_folder import cache_folder, local_cache_folder
from feedline.io.files.threads import concurrently
from feedline.io.files.urls import is_http
from feedline.io.records.index import is_index_beside_data
from feedline.redaction import has_secret, public_name
from feedline.values.reach import is_installed

ABSENT, UNKNOWN = "absent", "unknown"
_NO_FILE = "no file"
_CACHE_FILE = re.compile(r"\.[0-9a-f]{12,32}(\.json|-p\d+t\d+m[^/]*\.tfrecord)$")
_FRESH_NS = 2 * 10**9
"""A file written this recently may be written again and show the same times."""
_HASHED_BYTES = 1 << 30
"""Sources up to this size, or a few times the cache's, are read again for their checksums."""
_HASHED_PER_STORED_BYTE = 4
_REMOTE_COST = 16
_REQUEST_BYTES = 64 << 10


def is_data(path: str) -> bool:
    """Whether a file is no part of the system, of a library, or of feedline's bookkeeping."""
    if path.startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith("/dev/shm/"):
        return False
    if is_installed(path) or litter.is_temporary(path) or _CACHE_FILE.search(path):
        return False
    shared, local = cache_folder().rstrip("/"), local_cache_folder().rstrip("/")
    own = f"{shared}/indexes/", f"{local}/federated/", f"{disk_cache.folder()}/"
    return not (path.startswith(own) or is_index_beside_data(path))


def version_of(path: str) -> str:
    """The size, and then whatever changes when the file is written. It never raises."""
    try:
        if is_url(path):
            file = open_file(path)
            # A web server's times are in whole seconds, and alike for files made together.
            sample = file_digests([path])[0].hex() if is_http(path) else ""
            return f"{file.size} {file.version and _short(public_name(path), file.version, sample)}"
        if path.endswith("/"):
            names = sorted(name for name in os.listdir(path) if is_data(path + name))
            return f"0 {_short(*names)}"
        status = os.stat(path)
    except (OSError, ValueError) as error:
        is_absent = getattr(error, "errno", None) in (errno.ENOENT, errno.ENOTDIR, None)
        return ABSENT if is_absent or getattr(error, "errno", 0) == errno.ENAMETOOLONG else UNKNOWN
    if not stat.S_ISREG(status.st_mode):
        return _NO_FILE if stat.S_ISDIR(status.st_mode) else UNKNOWN
    # Tools that copy a modification time cannot set the change time.
    return f"{status.st_size} {_short(path)} {status.st_mtime_ns} {status.st_ctime_ns}"


def versions_of(paths: list[str]) -> list[str]:
    return concurrently(version_of, paths, 16 if any(map(is_url, paths)) else 1)


def _short(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _size(version: str) -> int:
    size = version.partition(" ")[0]
    return int(size) if size.isdecimal() else -1


def _is_telling(version: str) -> bool:
    """Whether the file cannot change and keep this version."""
    if version.endswith(" "):
        return False
    parts = version.split()
    return len(parts) < 4 or abs(time.time_ns() - int(parts[3])) > _FRESH_NS


def _checksum(path: str) -> str:
    digest = hashlib.sha256()
    try:
        for piece in open_file(path).stream(0):
            digest.update(piece)
    except OSError:
        return ""
    return digest.hexdigest()[:32]


def record(reads: Reads, named: list[str], stored_bytes: int) -> dict[str, Any] | None:
    """The sources for a manifest, or None if one has changed since it was read.

    Each is its name, its version and its checksum. One of `named` goes by its number there, since
    it may move or get another signature.
    """
    versions = {path: v for path, v in reads.versions.items() if not _is_own(path, reads.own)}
    paths = list(versions)
    checksums = dict.fromkeys(paths, "")
    budget = _HASHED_BYTES + _HASHED_PER_STORED_BYTE * stored_bytes
    for path in sorted(paths, key=lambda path: _size(versions[path])):
        size = _size(versions[path])
        if size >= 0 and not path.endswith("/"):
            budget -= _REMOTE_COST * (size + _REQUEST_BYTES) if is_url(path) else size
            if budget >= 0 or versions[path].endswith(" "):
                checksums[path] = _checksum(path)
    if UNKNOWN in versions.values() or versions_of(paths) != list(versions.values()):
        return None
    files: list[list[Any]] = []
    for name, path in [*enumerate(named), *_unnamed(paths, named)]:
        if path in versions:
            is_weak = checksums[path] and not _is_telling(versions[path])
            files.append([name, _kept(versions[path], bool(is_weak)), checksums[path]])
    secrets = list(filter(has_secret, named))
    # URLs that are data, or that another client fetches, are told apart by nothing else.
    unread = "" if versions.keys() & secrets else _short(*secrets)
    return {"files": files, "folder": os.getcwd(), "unread": unread}


def _kept(version: str, is_weak: bool) -> str:
    return f"{_size(version)} " if is_weak else version


def _unnamed(paths: list[str], named: list[str]) -> list[tuple[str | None, str]]:
    """A signed URL that a function made cannot be stored, so it has no name."""
    known = set(named)
    return [(None if has_secret(path) else path, path) for path in paths if path not in known]


def _is_own(path: str, own: set[str]) -> bool:
    while own and path not in own and "/" in path:
        path = path.rpartition("/")[0]
    return path in own


def check(sources: dict[str, Any], named: list[str], trusts_unnamed: bool) -> Reads | None:
    """The sources as they are now, or None if one differs. It brings their versions up to date."""
    if sources["unread"] not in ("", _short(*filter(has_secret, named))):
        return None
    files = [file for file in sources["files"] if file[0] is not None]
    if len(files) < len(sources["files"]) and not trusts_unnamed:
        return None
    if any(type(name) is int and name >= len(named) for name, _, _ in files):
        return None
    paths = [named[name] if type(name) is int else name for name, _, _ in files]
    reads, folder = Reads(False), os.getcwd()
    for file, path, version in zip(files, paths, versions_of(paths), strict=True):
        if not _is_same(path, version, *file[1:]):
            return None
        if folder != sources["folder"] and type(file[0]) is str and not is_url(path):
            # A function may have opened it by a relative name, which now means another file.
            other = os.path.abspath(os.path.relpath(path, sources["folder"]))
            other += "/" * path.endswith("/")
            found = version_of(other)
            if found not in (ABSENT, version) and not _is_same(other, found, *file[1:]):
                return None
        if _is_telling(version):
            file[1] = version
        reads.versions[path] = version
    return reads


def _is_same(path: str, version: str, old_version: str, checksum: str) -> bool:
    if version == old_version and not version.endswith(" "):
        return True
    return bool(checksum) and _size(version) == _size(old_version) and _checksum(path) == checksum
