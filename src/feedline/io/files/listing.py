"""Learns the sizes and versions of many remote files with few requests."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from feedline.io.files import gcs, s3, urls
from feedline.io.files.contents import remote_class
from feedline.io.files.remote import RemoteFile, Sighting, Status
from feedline.io.files.threads import concurrently

FRESH_SECONDS = 60
"""For this long, the listing that opened a dataset serves its first pass too."""

_MOST_ASKED = 64
"""Files that no listing covers are looked up one by one, unless there are more than this."""
_FEW_FILES = 16
_PAGES: dict[type[RemoteFile], Callable[[str, str, str], Iterator[dict[str, Status]]]] = {
    s3.S3File: s3.pages,
    gcs.GcsFile: gcs.pages,
}


class ListedUrl(str):
    """A match of a pattern, with what the listing said of it. Copies are plain strings."""

    status: Status
    listed_at: float

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def with_status(url: str, info: dict[str, Any] | None) -> str:
    is_telling = info is not None and info["type"] == "file" and _lists_versions(url)
    return stamped(url, remote_class(url).status_in(info)) if info and is_telling else url


def stamped(url: str, status: Status) -> ListedUrl:
    listed = ListedUrl(url)
    listed.status, listed.listed_at = status, time.monotonic()
    return listed


def as_listed(urls_given: list[str]) -> dict[str, Sighting]:
    """Those that a pattern has matched just now."""
    oldest = time.monotonic() - FRESH_SECONDS
    listed = (url for url in urls_given if isinstance(url, ListedUrl))
    return {url: Sighting(url.status) for url in listed if url.listed_at > oldest}


def look_up(urls_given: list[str]) -> dict[str, Sighting]:
    """The files as they are now. Any that it would take too many requests to see are left out."""
    found: dict[str, Sighting] = {}
    for part in concurrently(_listed, _groups(urls_given)):
        found |= part
    rest = [url for url in urls_given if url not in found]
    if len(rest) <= _MOST_ASKED:
        answers = zip(rest, concurrently(_asked, rest), strict=True)
        found |= {url: sighting for url, sighting in answers if sighting}
    return found


def _lists_versions(url: str) -> bool:
    return remote_class(url).checks_answers and not urls.is_http(url)


def _groups(urls_given: list[str]) -> list[list[str]]:
    """The files that are worth one listing: those of a folder, or else those of a bucket."""
    folders: dict[str, list[str]] = {}
    buckets: dict[str, list[str]] = {}
    for url in urls_given:
        # A URL may name an older version, or go on with the next link of a chain.
        is_plain = "?" not in url and "#" not in url and url.count("://") == 1
        if is_plain and not urls.is_http(url) and url.count("/") > 2:
            folders.setdefault(url.rpartition("/")[0], []).append(url)
            if remote_class(url) in _PAGES:
                buckets.setdefault("/".join(url.split("/", 3)[:3]), []).append(url)
    groups = (folders if len(folders) <= _MOST_ASKED else buckets).values()
    return [each for each in groups if len(each) > (1 if _lists_versions(each[0]) else _FEW_FILES)]


def _listed(group: list[str]) -> dict[str, Sighting]:
    with suppress(OSError):  # Leave to read is often given without leave to list.
        return (_by_prefix if remote_class(group[0]) in _PAGES else _by_folder)(group)
    return {}


def _by_prefix(group: list[str]) -> dict[str, Sighting]:
    bucket = "/".join(group[0].split("/", 3)[:3])
    wanted = {url[len(bucket) + 1 :]: url for url in group}
    prefix = os.path.commonprefix(list(wanted))  # noqa: RUF071  # Any start of a key will do.
    delimiter = "" if any("/" in key[len(prefix) :] for key in wanted) else "/"
    found: dict[str, Sighting] = {}
    for number, page in enumerate(_PAGES[remote_class(group[0])](bucket, prefix, delimiter), 1):
        found |= {wanted[key]: Sighting(status) for key, status in page.items() if key in wanted}
        # A few files among millions are quicker to ask for.
        if len(found) == len(wanted) or number > len(wanted) // 4 + 1:
            return found
    return {url: found.get(url) or Sighting(is_absent=True) for url in group}


def _by_folder(group: list[str]) -> dict[str, Sighting]:
    kind, listed = remote_class(group[0]), urls.call(group[0].rpartition("/")[0], urls.infos)
    found = {
        url: Sighting(kind.status_in(info))
        for url in group
        if (info := listed.get(url.rpartition("/")[2])) and info["type"] == "file"
    }
    # Some filesystems spell a version one way in a listing, and another way for a single file.
    for url, sighting in list(found.items())[: not _lists_versions(group[0])]:
        if kind(url).status() != sighting.status:
            return {}
    return found


def _asked(url: str) -> Sighting | None:
    try:
        return Sighting(remote_class(url)(url).status())
    except FileNotFoundError:
        return Sighting(is_absent=True)
    except OSError:  # Its reader will meet this too.
        return None
