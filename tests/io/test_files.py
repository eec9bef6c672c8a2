import glob
import itertools
import os
import stat
import subprocess
import sys
import uuid

import numpy as np
import pytest
from support.gfile_checks import check_folder_calls, without_privileges
from support.records import saved

from feedline.io import gfile
from feedline.io.files import atomic_write, expand_paths, file_digests, read_file


@pytest.fixture(params=["local", "memory"])
def folder(request, tmp_path):
    return str(tmp_path) if request.param == "local" else f"memory://{uuid.uuid4().hex}"


def put(path, data=b""):
    with atomic_write(path) as file:
        file.write(data)
    return path


def test_every_form_of_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = [str(tmp_path / "a")]
    for form in "a", b"./a", tmp_path / "a", f"file://{tmp_path}/a", np.str_("a"):
        assert expand_paths(form) == expand_paths([form]) == expected
    for array in np.array("a"), np.array([b"a"], object), np.array([["a"]]):
        assert expand_paths(array) == expected
    assert expand_paths({"b", "a"}) == expand_paths(iter("ab"))
    assert expand_paths("link/../a") == [f"{tmp_path}/link/../a"]
    assert expand_paths("s3://bucket/key") == ["s3://bucket/key"]
    assert expand_paths("https://host/a?b=[*]") == ["https://host/a?b=[*]"]
    with pytest.raises(TypeError, match="not int"):
        expand_paths(3)
    with pytest.raises(ValueError, match="not a path"):
        expand_paths("")


def test_globs_are_sorted_and_skip_hidden_and_unfinished_files(folder):
    b, a, hidden, deep = (put(f"{folder}/{name}") for name in ("x-b", "x-a", ".x-c", "y/z/x-d"))
    with atomic_write(f"{folder}/x-e"):
        assert expand_paths(f"{folder}/*x-?") == expand_paths(f"{folder}/x-[ab]") == [a, b]
        assert expand_paths(f"{folder}/.x*") == [hidden]
        assert expand_paths(f"{folder}/**/x-*") == [a, b, deep]
    with pytest.raises(FileNotFoundError, match=r"No file matches.*none-\*"):
        expand_paths([a, f"{folder}/none-*"])


def test_a_glob_leaves_out_no_folder_that_it_cannot_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    modes = {"d/a": 0o755, "d/b": 0o000, "e/a": 0o111, "e/lost+found": 0o000}
    for name, mode in modes.items():
        put(f"{name}/part")
        os.chmod(name, mode)
    os.mkdir("f")
    os.symlink("../d/b/inner", "f/link")
    try:
        with without_privileges():
            for pattern in "d/*/p*", "d/*/part", "d/**/part", "d/b/*", "e/*/p*", "f/*/p*":
                for expand in expand_paths, gfile.glob:
                    with pytest.raises(PermissionError, match=r"d/b/|e/a/|f/link/"):
                        expand(pattern)
            assert gfile.glob(["d/[a]/*", "e/*/part"]) == ["d/a/part", "e/a/part"]
            assert gfile.glob(["d/*", "f/*"]) == ["d/a", "d/b", "f/link"]
    finally:
        for name in modes:
            os.chmod(name, 0o755)


def test_local_globs_match_what_pythons_do(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a/x", "a/b/x", "a/.c/x", "a/b/.y", "x", "d/y":
        put(name)
    os.symlink("a/b", "link")
    for parts in itertools.product(["*", "**", "a", ".*", "[xl]*", "."], repeat=2):
        for end in "*", "x", "../x", "?/":
            pattern = "/".join([*parts, end])
            assert gfile.glob(pattern) == sorted(set(glob.glob(pattern, recursive=True))), pattern


def test_a_glob_leaves_out_no_link_to_a_missing_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "d/a/part", "d/a/sub/part", "d/notes", "e/a/sub/part", "e/b/other", "e/c/other":
        put(name)
    os.symlink("unmounted", "d/b")
    os.symlink("unmounted", "e/b/sub")
    for pattern in "d/*/p*", "d/*/part", "d/*/sub/p*", "d/**/part", "e/*/sub/p*", "e/*/sub/part":
        with pytest.raises(FileNotFoundError, match=r"leads nowhere: '(d/b|e/b/sub)'"):
            expand_paths(pattern)
    assert gfile.glob("d/*") == ["d/a", "d/b", "d/notes"]
    assert gfile.glob(["e/[ac]/sub/p*", "d/notes/x/*", "/absent/x/*"]) == ["e/a/sub/part"]


def test_a_loop_of_links_does_not_repeat_files(tmp_path):
    put(tmp_path / "part")
    (tmp_path / "again").symlink_to(".")
    with pytest.raises(OSError, match="symbolic links"):
        expand_paths(tmp_path / "**" / "part")


@pytest.mark.parametrize(
    "links",
    [
        {"a/up": "..", "b/up": ".."},
        {"a/next": "../b", "a/other": "../b", "b/back": "../a"},
    ],
)
def test_several_loops_of_links_are_refused_at_once(tmp_path, links):
    put(tmp_path / "a" / "part")
    put(tmp_path / "b" / "part")
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    with pytest.raises(OSError, match="loop of symbolic links"):
        expand_paths(tmp_path / "**" / "part")


def test_a_file_named_like_a_pattern_is_itself(folder):
    put(f"{folder}/a1")
    for name in "a[1]", "icon@2.png":
        assert expand_paths(put(f"{folder}/{name}", b"x")) == [f"{folder}/{name}"]
        assert read_file(f"{folder}/{name}") == b"x"


def test_a_working_folder_named_like_a_pattern(tmp_path, monkeypatch):
    path = put(f"{tmp_path}/run[1]/a")
    monkeypatch.chdir(tmp_path / "run[1]")
    assert expand_paths("*") == [path]


def test_sharded_names(folder):
    assert expand_paths(f"{folder}/a@2") == [f"{folder}/a-0000{i}-of-00002" for i in range(2)]
    assert expand_paths(f"{folder}/a@1.gz") == [f"{folder}/a-00000-of-00001.gz"]


def test_a_write_appears_whole_or_not_at_all(folder):
    path = put(f"{folder}/new/sub/file", b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:  # noqa: PT012
        file.write(b"half")
        file.flush()
        assert read_file(path) == b"old"
        raise KeyboardInterrupt
    assert read_file(path) == b"old"
    with atomic_write(path) as file, file:
        file.write(b"new")
    assert read_file(path) == b"new"
    assert gfile.listdir(f"{folder}/new/sub") == ["file"]


def test_permissions_links_and_long_names(tmp_path):
    plain, path = saved(tmp_path / "plain", b""), put(str(tmp_path / "a"))
    assert os.stat(path).st_mode == os.stat(plain).st_mode
    os.chmod(path, 0o600)
    (tmp_path / "link").symlink_to(path)
    put(tmp_path / "link", b"through")
    assert (read_file(path), stat.S_IMODE(os.stat(path).st_mode)) == (b"through", 0o600)
    assert read_file(put(tmp_path / ("n" * 255), b"x")) == b"x"


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        put(tmp_path / "pipe", b"x")
        assert reader.read() == b"x"
    assert (tmp_path / "pipe").is_fifo()


def test_digests_depend_on_content_alone_and_never_change(folder):
    large = bytes(range(256)) * 1000
    contents = [b"", b"abc", large, b"abd", large + b"\0", large[:-1] + b"x", b"x" + large[1:]]
    digests = file_digests([put(f"{folder}/{i}", data) for i, data in enumerate(contents)])
    assert len(set(digests)) == len(contents)
    assert [digest.hex() for digest in digests[:3]] == [
        "0000000000000000e4a6a0577479b2b4",
        "0300000000000000d8bb14d833d59559",
        "00e80300000000002cecd8fc6d6f8378",
    ]


def test_missing_files_are_named(folder):
    for call in read_file, lambda path: file_digests([path]):
        with pytest.raises(FileNotFoundError) as caught:
            call(f"{folder}/missing")
        assert caught.value.filename == f"{folder}/missing"


def test_an_unknown_scheme_fails_before_anything_is_written():
    with pytest.raises(OSError, match="nonesuch://a"), atomic_write("nonesuch://a"):
        pytest.fail("the block ran")


def test_local_files_import_nothing_heavy(tmp_path):
    program = """
import sys
from feedline.io import files, gfile, records
with records.TFRecordWriter("a") as writer:
    writer.write(b"x")
assert records.RecordTable(records.TFRecordFormat(), files.expand_paths("*")).read([0]) == [b"x"]
assert gfile.exists("a")
assert not {"fsspec", "rich", "isal", "pyarrow", "array_record"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_gfile_reads_and_writes(folder):
    path = gfile.join(folder, "text")
    with gfile.GFile(path, "w") as file:
        file.write("é\r\n")
        file.write(b"b\n")
        assert file.size() == 6
    gfile.GFile(path, "a").write("c")
    lines = gfile.GFile(path).readlines()
    with gfile.GFile(path) as file:
        assert list(file) == lines == ["é\r\n", "b\n", "c"]
    with gfile.GFile(path, "rb") as file:
        file.seek(-3, 2)
        assert (file.readline(), file.tell(), file.read(), file.size()) == (b"b\n", 6, b"c", 7)
    assert file.closed
    with gfile.GFile(gfile.join(folder, "array"), "wb") as file:
        np.save(file, np.arange(3))
    with gfile.GFile(gfile.join(folder, "array"), "rb") as file:
        assert np.load(file).tolist() == [0, 1, 2]
    with pytest.raises(FileNotFoundError):
        gfile.GFile(gfile.join(folder, "missing"))


def test_gfile_folders(folder, tmp_path_factory):
    check_folder_calls(folder, tmp_path_factory.mktemp("other"))
