"""Reads from S3 and its likes, whose every answer carries the object's ETag and size."""

from collections.abc import Iterator
from typing import Any

from feedline.io.files import urls
from feedline.io.files.remote import Status, content_range
from feedline.io.files.s3_signatures import SignedRequest
from feedline.io.files.scattered import LoopFile


class S3File(LoopFile):
    _signed: SignedRequest | None = None
    _signatures_serve_again = True
    """False once one was refused at its second use, as by a gateway that forbids replays."""

    async def _ask(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        bucket, key, version_id = filesystem.split_path(path)
        if not key:
            raise IsADirectoryError
        asked = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{end - 1}"}
        asked |= filesystem.req_kw | ({"VersionId": version_id} if version_id else {})
        await filesystem.set_session()
        client = await filesystem.get_s3(bucket)
        data = await self._as_signed_before(client, asked["Range"], start)
        if data is None:
            data = await self._through_client(filesystem, client, asked, start)
        return data[: end - start]

    async def _through_client(
        self, filesystem: urls.Filesystem, client: Any, asked: dict[str, str], start: int
    ) -> bytes:
        signed = SignedRequest(client)
        with signed.recording():
            answer = await filesystem._call_s3("get_object", filesystem.kwargs, **asked)
        try:
            is_whole = not start and "ContentRange" not in answer
            size = (
                answer["ContentLength"]
                if is_whole
                else content_range(answer.get("ContentRange"), start)
            )
            self._accept(Status(size, answer.get("ETag", "")))
            if self._signatures_serve_again and not is_whole:
                self._signed = signed
            return bytes(await answer["Body"].read())
        finally:
            answer["Body"].close()

    async def _as_signed_before(self, client: Any, byte_range: str, start: int) -> bytes | None:
        """None leaves it to the client, which renews credentials, backs off and names the cause."""
        signed = self._signed
        if signed is None or not signed.suits(client):
            return None
        try:
            response = await signed.send(byte_range)
        except Exception:
            return None
        # Reading even a refusal to its end frees the connection.
        data, headers = await response.content, response.headers
        if response.status_code != 206:
            self._signed = None
            if response.status_code in (400, 401, 403) and not signed.has_served:
                self._signatures_serve_again = False
            return None
        signed.has_served = True
        size = content_range(headers.get("Content-Range"), start)
        self._accept(Status(size, headers.get("ETag", "")))
        return bytes(data)


def pages(bucket_url: str, prefix: str, delimiter: str) -> Iterator[dict[str, Status]]:
    """The objects whose keys start with `prefix`, with one request for each page."""
    asked = {"Bucket": bucket_url.partition("://")[2], "Prefix": prefix, "Delimiter": delimiter}
    while True:
        page = urls.call(
            bucket_url, lambda fs, _: fs.call_s3("list_objects_v2", **asked, **fs.req_kw)
        )
        yield {
            each["Key"]: Status(each["Size"], each.get("ETag", ""))
            for each in page.get("Contents", ())
        }
        if not page.get("IsTruncated"):
            return
        asked["ContinuationToken"] = page["NextContinuationToken"]
