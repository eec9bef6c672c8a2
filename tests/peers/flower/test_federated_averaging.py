import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

pytest.importorskip("flwr", reason="Flower needs an older protobuf, so an environment of its own")

APP = Path(__file__).resolve().parents[3] / "examples" / "federated_averaging"


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    monkeypatch.setenv("FLWR_DISABLE_UPDATE_CHECK", "1")
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flower"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def command(*arguments):
    return [sys.executable, APP / "run.py", *map(str, arguments)]


def rounds(arguments):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return re.findall(r"round \d+: clients .* model \w{8}", done.stdout)


def accuracy(line):
    return float(re.search(r"accuracy ([\d.]+)", line)[1])


@pytest.mark.parametrize("data", ["mnist", "made up"])
def test_accuracy_rises_and_a_killed_run_resumes(request, tmp_path, data):
    records = []
    if data == "mnist":
        records = [request.getfixturevalue("corpus") / "tfx-mnist" / "mnist.tfrecord"]
    unbroken = rounds(command(*records))
    assert len(unbroken) == 30
    assert accuracy(unbroken[0]) < 0.6
    assert accuracy(unbroken[-1]) > 0.8

    stoppable = command(*records, "--folder", tmp_path / "run")
    with subprocess.Popen(stoppable, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("round 8:"))
        process.kill()
    resumed = rounds(stoppable)
    assert 0 < len(resumed) <= 23
    assert resumed == unbroken[-len(resumed) :]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def serve(stack, log, program, *arguments):
    """Starts one of Flower's servers on loopback, and returns its address."""
    port = free_port()
    process = subprocess.Popen(
        [program, "--insecure", "--host", "127.0.0.1", "--port", str(port), *arguments],
        stdout=log,
        stderr=log,
    )
    stack.callback(process.wait)
    stack.callback(process.terminate)
    while process.poll() is None:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"
        time.sleep(0.1)
    pytest.fail(Path(log.name).read_text())


def test_flowers_own_runtime_gives_the_same_rounds(tmp_path):
    small = ["--clients-per-round", 2]
    unbroken = rounds(command(*small, "--rounds", 9))
    rounds(command(*small, "--rounds", 8, "--folder", tmp_path / "run"))
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "servers.log").open("w"))
        link = serve(stack, log, "flower-superlink", "--disable-runtime-dependency-installation")
        serve(stack, log, "flower-supernode", "--superlink", link)
        (tmp_path / "flower").mkdir(exist_ok=True)
        (tmp_path / "flower" / "config.toml").write_text(
            f'[superlink.test]\naddress = "{link}"\ninsecure = true\n'
        )
        config = f"folder='{tmp_path / 'run'}' rounds=9 clients-per-round=2"
        assert (
            rounds(["flwr", "run", APP, "test", "--stream", "--run-config", config]) == unbroken[8:]
        )
