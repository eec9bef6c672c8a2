"""A filesystem of fsspec in memory that cannot list, and logs what is read."""

import threading
import uuid

import fsspec


class CountingStore(fsspec.AbstractFileSystem):
    protocol = "counting"
    objects = {}  # noqa: RUF012
    reads = []  # noqa: RUF012
    lookups = []  # noqa: RUF012

    def info(self, path, **_):
        self.lookups.append(path)
        if path not in self.objects:
            raise FileNotFoundError(path)
        data, version = self.objects[path]
        return {"name": path, "type": "file", "size": len(data), "ETag": version}

    def cat_file(self, path, start=None, end=None, **_):
        data = self.objects[path][0][start:end]
        self.reads.append((path, start, len(data)))
        return data


fsspec.register_implementation("counting", CountingStore, clobber=True)


def put(data, url=None):
    url = url or f"counting://{uuid.uuid4().hex}/data"
    CountingStore.objects[url.partition("://")[2]] = data, uuid.uuid4().hex
    return url


def wait_for_requests():
    """Those that were made ahead. Their threads start others, which cannot be joined at once."""
    while threads := [each for each in threading.enumerate() if each.name == "feedline-io"]:
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


def reads():
    """The (path, offset, size) of each since the last call, those that were made ahead too."""
    wait_for_requests()
    found, CountingStore.reads[:] = CountingStore.reads[:], []
    return found


def bytes_read():
    return sum(size for _, _, size in reads())
