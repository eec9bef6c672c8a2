import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.counting_store import bytes_read, put

from feedline.io import settings
from feedline.io.files import disk_cache, open_file, read_file
from feedline.io.files.disk_cache import BLOCK_BYTES

DATA = random.Random(0).randbytes(4 * BLOCK_BYTES - 100)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "disk_cache_bytes", 10 * BLOCK_BYTES)
    monkeypatch.setattr(settings, "disk_cache_folder", str(tmp_path))
    bytes_read()
    return tmp_path / "blocks"


def blocks(folder):
    return sorted(folder.glob("*/*"))


def test_only_missing_blocks_are_fetched_and_only_of_this_version(folder):
    url = put(DATA)
    assert open_file(url).read(BLOCK_BYTES + 5, 10) == DATA[BLOCK_BYTES + 5 :][:10]
    assert (read_file(url), read_file(url), bytes_read()) == (DATA, DATA, len(DATA))
    assert read_file(put(DATA[::-1], url)) == DATA[::-1]
    assert folder.stat().st_mode & 0o077 == 0


def test_the_least_recently_used_make_room(folder):
    kept, dropped = put(DATA), put(DATA)
    read_file(kept), read_file(dropped)
    for block in blocks(folder):
        os.utime(block, (1, 1))
    read_file(kept), read_file(put(DATA)), bytes_read()
    assert (read_file(kept), bytes_read()) == (DATA, 0)
    assert read_file(dropped) == DATA
    assert bytes_read() > 0


def test_readers_at_once_keep_to_the_limit(folder):
    urls = [put(DATA[n:]) for n in range(6)] * 3
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(read_file, urls)) == [DATA[n:] for n in range(6)] * 3
    assert 0 < sum(block.stat().st_size for block in blocks(folder)) <= settings.disk_cache_bytes


def test_what_a_kill_or_a_power_cut_leaves_is_fetched_again(folder):
    url = put(DATA)
    read_file(url)
    cut, zeroed, swapped, other = blocks(folder)
    cut.write_bytes(cut.read_bytes()[:1000])
    zeroed.write_bytes(bytes(BLOCK_BYTES + 4))
    swapped.write_bytes(other.read_bytes())
    (folder / "usage").write_bytes(b"\1")
    (folder / "incoming").write_bytes(b"half")
    assert (read_file(url), bytes_read() > 0) == (DATA, True)
    assert (read_file(url), bytes_read()) == (DATA, 0)


def test_a_full_disk_only_costs_requests(folder, monkeypatch):
    def fail(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    url = put(DATA)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail)
        assert read_file(url) == DATA
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["usage"]
    assert (read_file(url), len(blocks(folder))) == (DATA, 4)


def test_the_size_can_come_from_the_environment(monkeypatch):
    for text, size in {"": 0, "1000": 1000, "1.5GB": 1_500_000_000, "2 MiB": 2 << 20}.items():
        monkeypatch.setenv("FEEDLINE_DISK_CACHE_BYTES", text)
        assert disk_cache.size_limit() == size
    monkeypatch.setenv("FEEDLINE_DISK_CACHE_BYTES", "much")
    with pytest.raises(ValueError, match="FEEDLINE_DISK_CACHE_BYTES"):
        disk_cache.size_limit()


def test_files_that_only_a_query_tells_apart_have_their_own_blocks(folder):
    def read(name):
        return disk_cache.read(
            f"https://host/get?key={name}", "v", 1, 0, 1, lambda *_: name.encode()
        )

    assert [read("a"), read("b"), read("a")] == [b"a", b"b", b"a"]
