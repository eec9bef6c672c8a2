"""Reads from Cloud Storage's JSON API, through gcsfs's session and credentials.

gcsfs's own calls will not do: a read drops the headers and takes no precondition, it cannot read
part of an object with `Content-Encoding: gzip`, and `info` lists a folder too.
"""

import errno
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any

from feedline import limits
from feedline.io.files import copies, urls
from feedline.io.files.local import LocalFile
from feedline.io.files.remote import Status, content_range
from feedline.io.files.scattered import LoopFile
from feedline.io.files.seekable import SeekableFile
from feedline.io.files.web import what_arrives


class _VersionUntoldError(Exception):
    """The first answer did not say which version it is of."""


class _Stored(LoopFile):
    """An object's bytes as the store keeps them."""

    @classmethod
    def status_in(cls, info: dict[str, Any]) -> Status:
        size, version = super().status_in({"type": "file", **info})[:2]
        return Status(size, version, info.get("crc32c", ""), info.get("contentEncoding") == "gzip")

    def _request_status(self, filesystem: urls.Filesystem, path: str) -> Status:
        bucket, key, generation = filesystem.split_path(path)
        try:
            if key and not key.endswith("/"):
                options = {"json_out": True, "generation": generation}
                return self.status_in(filesystem.call("GET", "b/{}/o/{}", bucket, key, **options))
        except FileNotFoundError:
            if not self.may_be_folder:
                raise
        return super()._request_status(filesystem, path)

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        try:
            return super()._request_range(filesystem, path, start, end)
        except _VersionUntoldError:
            self._accept(self._request_status(filesystem, path))
        return super()._request_range(filesystem, path, start, end)

    async def _ask(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        expected = self._first_status
        query = filesystem._get_params(
            {"ifGenerationMatch": (expected and expected.version) or None}
        )
        # Accepting gzip makes the store send the stored bytes, and so honour the range.
        asked = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "gzip"}
        session = await filesystem._set_session()
        async with session.get(
            filesystem.url(path),
            params=query,
            headers=filesystem._get_headers(asked),
            timeout=filesystem.requests_timeout,
            auto_decompress=False,
        ) as response:
            await self._check_answer(response)
            if expected is None and not self._learn_from(response, start):
                raise _VersionUntoldError
            if start and response.status != 206:
                raise OSError(errno.EIO, f"The whole object came for byte {start}")
            return await what_arrives(response, end - start)

    async def _check_answer(self, response: Any) -> None:
        if response.status == 412:
            raise self._changed()
        if response.status not in (200, 206):
            text = (await response.content.read(500)).decode(errors="replace")
            # A token that has just run out is renewed for the next attempt.
            has_expired = response.status == 401 and "Invalid Credentials" in text
            number = errno.EIO if has_expired else urls.status_number(response.status)
            cause = "" if number == errno.ENOENT else f": {' '.join(text.split())}"
            raise OSError(number, f"HTTP {response.status} {response.reason}{cause}")

    def _learn_from(self, response: Any, start: int) -> bool:
        """Whether the headers tell the version, as the service's do and some emulators' do not."""
        headers = response.headers
        if response.status != 206 or "X-Goog-Generation" not in headers:
            return False
        hashes = ",".join(headers.getall("X-Goog-Hash", ())).split(",")
        crc = dict(each.strip().partition("=")[::2] for each in hashes).get("crc32c", "")
        size = content_range(headers.get("Content-Range"), start)
        is_zipped = headers.get("Content-Encoding") == "gzip"
        self._accept(Status(size, headers["X-Goog-Generation"], crc, is_zipped))
        return True


class GcsFile(_Stored):
    """An object that was uploaded with `Content-Encoding: gzip` is read from an inflated copy."""

    _inflated: LocalFile | None = None

    @property
    def size(self) -> int:
        return self._inflated_copy().size if self.status().is_zipped else super().size

    def read_ranges(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        if not self._is_zipped():
            pieces = self._stored().read_ranges(ranges)
            if not self._is_zipped():
                return pieces
        return self._inflated_copy().read_ranges(ranges)

    def _is_zipped(self) -> bool:
        return bool((status := self._known_status()) and status.is_zipped)

    def _stored(self) -> _Stored:
        file = _Stored(self.path, self._sighting)
        file._first_status, file.may_be_folder = self._first_status, self.may_be_folder
        return file

    def _inflated_copy(self) -> LocalFile:
        self._inflated = self._inflated or copies.recall(self.path, self.version)
        if self._inflated is None:
            copy = copies.TemporaryCopy()
            try:
                self._inflate_into(copy.path)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                cause = f"The object has Content-Encoding: gzip, but does not inflate ({error})"
                raise OSError(errno.EINVAL, cause, self.path) from None
            copies.remember(self.path, self.version, copy)
            self._inflated = copy
        return self._inflated

    def _inflate_into(self, target: str) -> None:
        source = io.BufferedReader(SeekableFile(self._stored()), 8 << 20)
        with gzip.GzipFile(fileobj=source) as inflated, open(target, "wb") as file:
            while piece := inflated.read(1 << 20):
                if file.tell() + len(piece) > limits.max_inflated_bytes:
                    cause = "The object inflates to more than feedline.limits.max_inflated_bytes"
                    raise OSError(errno.EFBIG, cause, self.path)
                file.write(piece)


def pages(bucket_url: str, prefix: str, delimiter: str) -> Iterator[dict[str, Status]]:
    """The objects whose names start with `prefix`, with one request for each page."""
    bucket = bucket_url.partition("://")[2]
    asked = {"prefix": prefix, "delimiter": delimiter or None, "json_out": True}
    while True:
        page = urls.call(bucket_url, lambda fs, _: fs.call("GET", "b/{}/o", bucket, **asked))
        yield {each["name"]: GcsFile.status_in(each) for each in page.get("items", ())}
        if "nextPageToken" not in page:
            return
        asked["pageToken"] = page["nextPageToken"]
