"""Names unfinished files after their writer, so that a later one can remove what a kill left.

A lock would not do: on many shared filesystems, one machine does not see another's.
"""

import os
import re
import time
import zlib
from contextlib import suppress
from functools import lru_cache

# Whether a writer on another machine still runs cannot be asked, so it gets this long.
_IDLE_SECONDS = 24 * 3600
_UNKNOWN_MACHINE = "0" * 8

_STAMP = re.compile(r"p([0-9]+)t([0-9]+)m([0-9a-f]{8})")
_TEMPORARY = re.compile(r"(?:^|/)\.[^/]*\.[0-9a-f]{16}\.tmp(?:/|$)")
_KEPT = re.compile(r"(k[0-9a-f]{8})\.[0-9a-f]{16}\.tmp$")


def stamp() -> str:
    """This process, as a part of a file's name."""
    return _stamp_of(os.getpid())


def temporary_name(path: str, kept_for: str = "") -> str:
    """A fresh hidden name beside `path`, which no pattern matches.

    With `kept_for`, an abandoned file of this name stays until a `sweep` for the same text.
    """
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name[:40]}.{stamp()}{_mark(kept_for)}.{os.urandom(8).hex()}.tmp"


def new_scratch_file(kept_for: str = "") -> tuple[int, str]:
    """The descriptor and path of a private file in the system's temporary folder."""
    import tempfile

    sweep(folder := tempfile.gettempdir(), kept_for)
    path = temporary_name(f"{folder}/feedline", kept_for)
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), path


def is_temporary(path: str) -> bool:
    """Whether `path` is, or lies in, something named by `temporary_name`."""
    return _TEMPORARY.search(path) is not None


def is_stamped(path: str) -> bool:
    return _STAMP.search(os.path.basename(path)) is not None


def sweep(folder: str, kept_for: str = "") -> None:
    """Removes the abandoned temporary files in a local folder, and never a folder."""
    for path in abandoned(folder, "") + abandoned(folder, _mark(kept_for)):
        with suppress(OSError):
            os.unlink(path)


def abandoned(folder: str, start: str) -> list[str]:
    """The files named `start` and a stamp whose writer is gone. Each is returned once."""
    names = _stamped(folder, os.getpid()).pop(start, [])
    return [path for name in names if _is_abandoned(path := os.path.join(folder, name))]


@lru_cache(1024)
def _stamped(folder: str, process: int) -> dict[str, list[str]]:
    """One listing a process is enough, since every killed writer was a process that looked too."""
    found: dict[str, list[str]] = {}
    with suppress(OSError):
        for name in os.listdir(folder):
            if match := _STAMP.search(name):
                kept = _KEPT.search(name)
                start = (kept[1] if kept else "") if is_temporary(name) else name[: match.start()]
                found.setdefault(start, []).append(name)
    return found


def _is_abandoned(path: str) -> bool:
    process, start, machine = _STAMP.findall(os.path.basename(path))[-1]
    try:
        if machine != _UNKNOWN_MACHINE and stamp().endswith(machine):
            return _running(process) != (process, start)
        return time.time() - os.lstat(path).st_mtime > _IDLE_SECONDS
    except OSError:
        return False


def _mark(kept_for: str) -> str:
    return kept_for and f"k{zlib.crc32(os.fsencode(kept_for)):08x}"


@lru_cache(1)
def _stamp_of(process: int) -> str:
    """The machine stands for all the processes that this one can look up by number."""
    from pathlib import Path

    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        machine = repr((boot, os.uname().nodename, os.readlink("/proc/self/ns/pid"), os.getuid()))
        if own := _running("self"):
            return f"p{own[0]}t{own[1]}m{zlib.crc32(machine.encode()):08x}"
    return f"p{process}t0m{_UNKNOWN_MACHINE}"


def _running(process: str) -> tuple[str, str] | None:
    """A process's number, and its start time, which tells it from a later one of that number."""
    from pathlib import Path

    try:
        status = Path(f"/proc/{process}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = status.rpartition(b")")[2].decode().split()
    return None if fields[0] == "Z" else (status.split()[0].decode(), fields[19])
