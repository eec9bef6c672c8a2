"""What a later writer removes of a killed one's files, and what it must leave."""

import os
import re
import subprocess

import pytest
from support.pipelines import python_command, run_python

import feedline as fl
from feedline.io.files import atomic_write
from feedline.io.files.litter import temporary_name


def killed_after(code, *arguments):
    done = subprocess.run(python_command(f"{code}\nimport os; os.kill(os.getpid(), 9)", *arguments))
    assert done.returncode == -9


def write(path):
    with atomic_write(path) as file:
        file.write(b"whole")


def hidden(folder):
    return sorted(path.name.split(".")[1] for path in folder.glob(".*"))


def test_records_stay_until_their_name_is_written_again(tmp_path):
    code = """
first = fl.io.files.PendingFile(sys.argv[1] + "/step-1")
writer = fl.io.TFRecordWriter(sys.argv[1] + "/log")
writer.write(b"the only copy")
writer.flush()
    """
    killed_after(code, tmp_path)
    assert hidden(tmp_path) == ["log", "step-1"]
    write(tmp_path / "step-2")
    assert list(fl.TFRecordDataset(list(tmp_path.glob(".*")))) == [b"the only copy"]
    write(tmp_path / "log")
    assert hidden(tmp_path) == []


def test_a_running_writer_keeps_its_files_however_old(tmp_path):
    filling = iter(fl.Dataset.range(9).cache(tmp_path / "cache"))
    next(filling)
    with fl.io.TFRecordWriter(tmp_path / "a") as writer:
        writer.write(b"mine")
        for path in tmp_path.iterdir():
            os.utime(path, (0, 0))
        code = """
            fl.io.TFRecordWriter(sys.argv[1] + "/a").close()
            with iter(fl.Dataset.range(9).cache(sys.argv[1] + "/cache")) as other:
                next(other)
        """
        run_python(code, tmp_path)
    assert list(fl.TFRecordDataset(tmp_path / "a")) == [b"mine"]
    assert list(filling) == list(range(1, 9))


@pytest.mark.parametrize(
    ("field", "other", "is_old", "stays"),
    [
        (r"m[0-9a-f]{8}\.", "m12345678.", False, True),
        (r"m[0-9a-f]{8}\.", "m12345678.", True, False),
        (r"t\d+m", "t1m", False, False),
        (r"p\d+t", "t", True, True),
    ],
    ids=["another machine", "another machine, idle", "a reused number", "not ours"],
)
def test_whose_file_it_is(tmp_path, field, other, is_old, stays):
    path = tmp_path / re.sub(field, other, temporary_name("a"))
    path.touch()
    if is_old:
        os.utime(path, (0, 0))
    write(tmp_path / "b")
    assert path.exists() == stays


def test_a_killed_upload_is_cleared_from_the_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for _ in range(2):
        killed_after("pending = fl.io.files.PendingFile('memory://a')")
        (staged,) = tmp_path.iterdir()
        assert staged.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("step", ["atomic_write", "gfile.remove"])
def test_shards_that_no_manifest_lists_are_cleared(tmp_path, step):
    run_python("fl.Dataset.range(3).save(sys.argv[1])", tmp_path)
    code = f"""
import os
from feedline.io import stores
stores.{step} = lambda path: os.kill(os.getpid(), 9)
fl.Dataset.range(4).save(sys.argv[1])
    """
    killed_after(code, tmp_path)
    assert len(list(tmp_path.glob("*.tfrecord"))) == 2
    with pytest.raises(ZeroDivisionError):
        fl.Dataset.range(1).map(lambda _: 1 / 0).save(tmp_path)
    assert len(list(tmp_path.glob("*.tfrecord"))) == 1
    assert len(list(fl.Dataset.load(tmp_path))) == (3 if step == "atomic_write" else 4)


def test_the_longest_name_can_be_written(tmp_path):
    with fl.io.TFRecordWriter(path := tmp_path / ("\U0001f642" * 63)) as writer:
        writer.write(b"a")
    assert list(fl.TFRecordDataset(path)) == [b"a"]
