"""What `gfile` must do on every filesystem."""

import os
from contextlib import contextmanager

import pytest

from feedline.io import gfile
from feedline.io.files import read_file


def check_folder_calls(folder, local):
    gfile.makedirs(f"{folder}/d[1]/e")
    gfile.mkdir(f"{folder}/d1")
    for name in "d[1]/a", "d[1]/e/b", "d1/keep":
        with gfile.GFile(f"{folder}/{name}", "w") as file:
            file.write(name)
    assert gfile.isdir(f"{folder}/d1")
    assert not gfile.isdir(f"{folder}/d1/keep")
    assert not gfile.exists(f"{folder}/d")
    assert gfile.stat(f"{folder}/d1/keep")[::2] == (7, False)
    assert gfile.stat(f"{folder}/d1/keep").mtime_nsec > 10**18
    assert gfile.listdir(f"{folder}/d[1]") == ["a", "e"]
    assert list(gfile.walk(f"{folder}/d[1]")) == [
        (f"{folder}/d[1]", ["e"], ["a"]),
        (f"{folder}/d[1]/e", [], ["b"]),
    ]
    assert gfile.glob([f"{folder}/d1/*", f"{folder}/none*"]) == [f"{folder}/d1/keep"]
    with pytest.raises(NotADirectoryError):
        gfile.listdir(f"{folder}/d1/keep")

    gfile.copy(f"{folder}/d1/keep", local / "copy")
    gfile.copy(local / "copy", f"{folder}/back")
    for call in gfile.copy, gfile.rename:
        with pytest.raises(FileExistsError, match="overwrite=True"):
            call(f"{folder}/d[1]/a", f"{folder}/back")
    gfile.rename(f"{folder}/back", f"{folder}/back", overwrite=True)
    assert read_file(f"{folder}/back") == b"d1/keep"
    gfile.remove(f"{folder}/back")
    with pytest.raises(FileNotFoundError):
        gfile.remove(f"{folder}/back")

    gfile.rename(f"{folder}/d[1]", f"{folder}/d[0-9]")
    assert read_file(f"{folder}/d[0-9]/e/b") == b"d[1]/e/b"
    gfile.rmtree(f"{folder}/d[0-9]")
    assert gfile.listdir(folder) == ["d1"]
    assert gfile.listdir(f"{folder}/d1") == ["keep"]


@contextmanager
def without_privileges():
    """Root may read any folder, so this acts as nobody. Use paths from the working folder."""
    user = os.geteuid()
    os.chmod(".", 0o755)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
