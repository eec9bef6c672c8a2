"""Reads from S3 and its likes, whose every answer carries the object's ETag and size."""

from collections.abc import Iterator

from feedline.io.files import urls
from feedline.io.files.remote import RemoteFile, Status, content_range


class S3File(RemoteFile):
    checks_answers = True

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        from fsspec.asyn import sync

        bucket, key, version_id = filesystem.split_path(path)
        if not key:
            raise IsADirectoryError
        asked = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{end - 1}"}
        asked |= filesystem.req_kw | ({"VersionId": version_id} if version_id else {})

        async def request() -> bytes:
            answer = await filesystem._call_s3("get_object", filesystem.kwargs, **asked)
            try:
                is_whole = not start and "ContentRange" not in answer
                size = (
                    answer["ContentLength"]
                    if is_whole
                    else content_range(answer.get("ContentRange"), start)
                )
                self._accept(Status(size, answer.get("ETag", "")))
                return bytes(await answer["Body"].read())[: end - start]
            finally:
                answer["Body"].close()

        data: bytes = sync(filesystem.loop, request)
        return data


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
