"""Reads from the Hugging Face Hub, through huggingface_hub's session and token.

Its filesystem will not do: a read lists the file's folder, and fetches megabytes beyond the range.
"""

import errno
import time
from typing import Any

from feedline.io import settings
from feedline.io.files import urls
from feedline.io.files.remote import RemoteFile, Status, content_range

_SURELY_VALID_SECONDS = 60


class HubFile(RemoteFile):
    checks_answers = True
    _links_serve_again = True
    """False once a fresh link was refused, as one that is signed for a single range would be."""
    _link: tuple[str, float] | None = None
    """Where the Hub sent this version's last request, which names the content, and when."""

    @classmethod
    def status_in(cls, info: dict[str, Any]) -> Status:
        size, version = super().status_in(info)[:2]
        # The Hub's ETag is the SHA-256 of a large file, and Git's name for another.
        return Status(size, version, info["lfs"]["sha256"] if info.get("lfs") else version)

    def _request_status(self, filesystem: urls.Filesystem, path: str) -> Status:
        return self.status_in(filesystem.info(path, refresh=True, expand_info=True))

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        from urllib.parse import urlsplit

        from huggingface_hub import hf_hub_url

        expected = self.status()
        if start >= (end := min(end, expected.size)):
            return b""
        asked = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        if link := self._link:
            response = _get(link[0], asked)
            if not 400 <= response.status_code < 500:
                return self._data_in(response, start, end)
            self._link = None
            if response.status_code == 403 and time.monotonic() - link[1] < _SURELY_VALID_SECONDS:
                HubFile._links_serve_again = False
        place = filesystem.resolve_path(path)
        url = hf_hub_url(
            place.repo_id,
            place.path_in_repo,
            repo_type=place.repo_type,
            revision=place.revision,
            endpoint=filesystem.endpoint,
        )
        response = _get(url, filesystem._api._build_hf_headers() | asked)
        linked = [each.headers.get("X-Linked-ETag") for each in (*response.history, response)]
        is_elsewhere = urlsplit(str(response.url)).netloc != urlsplit(url).netloc
        tag = next(filter(None, linked), None if is_elsewhere else response.headers.get("ETag"))
        if (
            response.status_code < 400
            and tag
            and tag.removeprefix("W/").strip('"') != expected.checksum
        ):
            raise self._changed()
        data = self._data_in(response, start, end)
        if is_elsewhere and tag and self._links_serve_again:
            self._link = str(response.url), time.monotonic()
        return data

    def _data_in(self, response: Any, start: int, end: int) -> bytes:
        if response.status_code not in (200, 206):
            raise OSError(urls.status_number(response.status_code), f"HTTP {response.status_code}")
        if response.status_code == 200:
            if len(response.content) != self.size:
                raise OSError(errno.EIO, f"{len(response.content)} bytes came for {self.size}")
            return bytes(response.content[start:end])
        stated = response.headers.get("Content-Range")
        if stated and content_range(stated, start) != self.size:
            raise self._changed()
        return bytes(response.content)


def _get(url: str, headers: dict[str, str]) -> Any:
    from huggingface_hub import get_session

    try:
        return get_session().get(url, headers=headers, timeout=settings.silence_seconds)
    except Exception as error:
        # Its text and its causes may show a signed link.
        is_offline = type(error).__name__ == "OfflineModeIsEnabled"
        raise OSError(errno.ENOTSUP if is_offline else errno.EIO, type(error).__name__) from None
