"""Object stores on loopback that log their requests: MinIO, and stand-ins for GCS and the Hub."""

import base64
import gzip
import hashlib
import http.client
import json
import os
import re
import socket
import subprocess
import threading
import time
import zlib
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from support import web_server

PAGE = 1000


class Handler(web_server.Handler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind, status, headers, content = self.server.answer(
            self, unquote(url.path), dict(parse_qsl(url.query)), body
        )
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.server.pass_through_link(kind, len(content))
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET


class Store(ThreadingHTTPServer):
    """Each request takes `delay` seconds, and all share a link of `bytes_a_second`."""

    request_queue_size = 512
    delay = 0
    bytes_a_second = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.counts, self.lock = {}, Counter(), threading.Lock()
        self._link_free_at = 0

    def handle_error(self, request, address):
        pass

    def pass_through_link(self, kind, size):
        with self.lock:
            self.counts[kind] += 1
            done = time.monotonic() + self.delay
            if self.bytes_a_second:
                done = self._link_free_at = (
                    max(done, self._link_free_at) + size / self.bytes_a_second
                )
        time.sleep(max(done - time.monotonic(), 0))

    def requests(self):
        """Those since the last call, by kind."""
        with self.lock:
            counts, self.counts = self.counts, Counter()
        return dict(counts)

    def put(self, name, data):
        self.objects[name] = data
        return f"{self.root}/{name}"


def ranged(request, data, headers):
    asked = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
    if not asked:
        return "read", 200, headers, data
    start = int(asked[1])
    if not (part := data[start : int(asked[2]) + 1]):
        return "read", 416, {}, b""
    span = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
    return "read", 206, {**headers, "Content-Range": span}, part


class Gcs(Store):
    """The reading side of the JSON API."""

    root = "gs://bucket"

    def __init__(self):
        super().__init__()
        self.described = {}
        self.settings = "gs", {"token": "anon", "endpoint_url": self.endpoint}

    def put(self, name, data, is_zipped=False):
        data = gzip.compress(data) if is_zipped else data
        self.described[name] = {
            "name": name,
            "size": str(len(data)),
            "generation": str(time.time_ns()),
            "crc32c": base64.b64encode(zlib.crc32(data).to_bytes(4, "big")).decode(),
            **({"contentEncoding": "gzip"} if is_zipped else {}),
        }
        return super().put(name, data)

    def answer(self, request, path, query, body):
        if not (name := path.partition("/o/")[2]):
            return "list", 200, {}, self._page(query)
        kind, info = "read" if query.get("alt") == "media" else "stat", self.described.get(name)
        if info is None:
            return kind, 404, {}, {"error": {"code": 404, "message": "No such object"}}
        if kind == "stat":
            return kind, 200, {}, info
        if query.get("ifGenerationMatch", info["generation"]) != info["generation"]:
            return kind, 412, {}, b""
        headers = {
            "X-Goog-Generation": info["generation"],
            "X-Goog-Hash": f"crc32c={info['crc32c']}",
        }
        if "contentEncoding" in info:
            if "gzip" not in request.headers.get("Accept-Encoding", ""):
                return kind, 200, headers, gzip.decompress(self.objects[name])
            headers["Content-Encoding"] = "gzip"
        return ranged(request, self.objects[name], headers)

    def _page(self, query):
        prefix, start = query.get("prefix", ""), int(query.get("pageToken", 0))
        rests = {name[len(prefix) :] for name in self.objects if name.startswith(prefix)}
        if query.get("delimiter"):
            rests = {"".join(rest.partition("/")[:2]) for rest in rests}
        names = [prefix + rest for rest in sorted(rests)[start : start + PAGE]]
        return {
            "kind": "storage#objects",
            "prefixes": [name for name in names if name.endswith("/")],
            "items": [self.described[name] for name in names if not name.endswith("/")],
            **({"nextPageToken": str(start + PAGE)} if start + PAGE < len(rests) else {}),
        }


class Hub(Store):
    """One repository. Files named `*.lfs` are large ones, which come from `content_server`."""

    root = "hf://datasets/org/data"

    def __init__(self, content_server):
        super().__init__()
        self.content_server = content_server
        self.entries = {}
        self.settings = "hf", {"token": "dummy", "endpoint": self.endpoint}

    def put(self, name, data):
        entry = {
            "type": "file",
            "path": name,
            "size": len(data),
            "oid": hashlib.sha1(data).hexdigest(),
        }
        if name.endswith(".lfs"):
            digest = hashlib.sha256(data).hexdigest()
            entry["lfs"] = {"oid": digest, "size": len(data), "pointerSize": 130}
            self.content_server.objects[digest] = data
        self.entries[name] = entry
        return super().put(name, data)

    def answer(self, request, path, query, body):
        if name := path.partition("/resolve/main/")[2]:
            if (entry := self.entries.get(name)) is None:
                return "read", 404, {"X-Error-Code": "EntryNotFound"}, b""
            if "lfs" not in entry:
                return ranged(request, self.objects[name], {"ETag": f'"{entry["oid"]}"'})
            digest = entry["lfs"]["oid"]
            link = f"{self.content_server.endpoint}/{digest}?Signature=HIDDENMARK"
            return "redirect", 302, {"Location": link, "X-Linked-ETag": f'"{digest}"'}, b""
        if "/paths-info/" in path:
            names = [value for key, value in parse_qsl(body.decode()) if key == "paths"]
            return "stat", 200, {}, [self.entries[name] for name in names if name in self.entries]
        if "/tree/" not in path:
            return "repository", 200, {}, {"id": "org/data", "sha": "0" * 40}
        prefix = f"{path.partition('/tree/main')[2]}/".lstrip("/")
        rests = {
            name[len(prefix) :].partition("/")[0]
            for name in self.entries
            if name.startswith(prefix)
        }
        folder = {"type": "directory", "oid": "0", "size": 0}
        found = [
            self.entries.get(prefix + rest, {**folder, "path": prefix + rest}) for rest in rests
        ]
        return (
            ("list", 200, {}, found)
            if found
            else ("list", 404, {"X-Error-Code": "EntryNotFound"}, b"")
        )


class ContentServer(Store):
    refusals = 0

    def answer(self, request, path, query, body):
        if "Authorization" in request.headers:
            return "token", 400, {}, b""
        if self.refusals:
            self.refusals -= 1
            return "refusal", 403, {}, b""
        return ranged(request, self.objects[path[1:]], {"ETag": '"of the content server"'})


class S3(Store):
    """Passes each request on to a real server."""

    root = "s3://bucket"

    def __init__(self, port):
        super().__init__()
        self.port = port
        login = {"key": "dummy-user", "secret": "dummy-password"}
        self.settings = "s3", {"endpoint_url": self.endpoint, **login}
        self._direct = {"endpoint_url": f"http://127.0.0.1:{port}", **login}

    def client(self):
        import s3fs

        return s3fs.S3FileSystem(**self._direct)

    def put(self, name, data):
        self.client().pipe_file(f"bucket/{name}", data)
        return f"{self.root}/{name}"

    def answer(self, request, path, query, body):
        if not hasattr(request, "upstream"):
            request.upstream = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = {name: value for name, value in request.headers.items() if name != "Expect"}
        request.upstream.request(request.command, request.path, body, headers)
        answer = request.upstream.getresponse()
        kind = (
            "list"
            if "list-type" in query
            else {"GET": "read", "HEAD": "stat"}.get(request.command, "write")
        )
        headers = {name.title(): value for name, value in answer.getheaders()}
        headers.pop("Transfer-Encoding", None)
        return kind, answer.status, headers, answer.read()


@contextmanager
def minio(folder):
    """The port of a server. `make test-peers` installs the program."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "ROOT_USER": "dummy-user",
        "ROOT_PASSWORD": "dummy-password",
        "UPDATE": "off",
        "BROWSER": "off",
    }
    server = subprocess.Popen(
        [
            "minio",
            "server",
            "--quiet",
            "--certs-dir",
            f"{folder}/certs",
            "--address",
            f"127.0.0.1:{port}",
            f"{folder}/data",
        ],
        env=os.environ | {f"MINIO_{name}": value for name, value in settings.items()},
        stdout=subprocess.DEVNULL,
    )
    try:
        while not _is_ready(port):
            assert server.poll() is None, "minio did not start"
            time.sleep(0.05)
        yield port
    finally:
        server.kill()
        server.wait()


def _is_ready(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False
