"""What all commands share: their paths, their endings, and their manners in a pipe."""

import signal
import subprocess
import sys

import pytest
from support.command import (
    examples_file,
    facts,
    failure,
    feedline,
    numbered_file,
    printed_ids,
    tfds_folder,
)

COMMANDS = ["inspect", "head", "verify", "index", "view"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def started(*arguments):
    command = [sys.executable, "-m", "feedline", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, preexec_fn=_heed_ctrl_c, **pipes)


def _heed_ctrl_c():
    """The children of a background job ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_every_way_of_naming_files(tmp_path):
    names = [numbered_file(tmp_path / f"in/a-0000{i}-of-00002", [i]) for i in range(2)]
    for paths in (names, ["in/a-*"], ["in/a@2"], ["in"], [f"file://{tmp_path}/in/"]):
        assert printed_ids(*paths) == [0, 1]
    numbered_file("memory://feedline-command/a", [7], "GZIP")
    assert printed_ids("memory://feedline-command") == [7]
    assert facts("inspect", "memory://feedline-command/*")["records"] == 1


def test_tfds_folders(tmp_path):
    folder = tfds_folder(tmp_path / "data")
    for path in (folder, f"{folder}/", folder.parent, "data"):
        assert facts("inspect", path)["tfds_folder"] == str(folder)
    assert "it has train, test" in failure("head", folder, "--split", "dev")
    assert "needs a TFDS folder" in failure("head", f"{folder}/*train*", "--split", "train")
    tfds_folder(tmp_path / "data/other")
    assert "name one: numbers/1.0.0, other/numbers/1.0.0" in failure("head", "data")


@pytest.mark.parametrize("command", COMMANDS)
def test_bad_input_ends_in_one_line(tmp_path, command):
    (tmp_path / "empty").mkdir()
    (tmp_path / "table.txt").write_text("a,b\n1,2\n3,4\n5,6\n")
    assert "No file matches" in failure(command, "*.tfrecord")
    assert "holds no TFRecord" in failure(command, "empty")
    for name, cause in {"absent": "No such file", "table.txt": "but text"}.items():
        result = feedline(command, name, status=1)
        assert len(result.stderr.splitlines()) == 1
        assert f"{tmp_path / name}: " in result.output
        assert cause in result.output


@pytest.mark.parametrize("options", [["inspect"], ["inspect", "--json"], ["head"], ["verify"]])
def test_data_cannot_steer_the_terminal(tmp_path, options):
    text = "[red]\x1b]0;x\x07\r\x9b\u202e\x7f"
    examples_file(tmp_path / "in" / "a", [{text: text}])
    (tmp_path / "in" / f"{text}.txt").write_text("notes")
    output = feedline(*options, "in").output
    assert output.replace("\n", "").isprintable()
    assert "[red]" in output
    assert failure(*options[:1], f"a{text[5:]}").isprintable()


@pytest.mark.parametrize("ending", ["closed pipe", "interrupt"])
def test_being_stopped_is_quiet(tmp_path, ending):
    with started("head", numbered_file(tmp_path / "a", range(50_000)), "--at", ":") as process:
        assert process.stdout.readline() == b'{"id": [0]}\n'
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == (130 if ending == "interrupt" else 141)


def test_json_is_whole_where_the_output_is_ascii(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    with started("head", examples_file(tmp_path / "a", [{"é": "\U0001f642"}])) as process:
        assert process.communicate() == (b'{"\\u00e9": ["\\ud83d\\ude42"]}\n', b"")
