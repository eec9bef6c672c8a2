"""Real ranks of a program, on loopback."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from support.docs import ROOT


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def loopback_variables():
    return {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(ROOT / "tests"),
    }


def run_python(arguments, variables):
    """The lines that it prints."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout.splitlines()


def run_ranks(count, *arguments):
    """With the variables that torchrun sets."""
    shared = loopback_variables() | dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(count))
    each = [shared | dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)) for rank in range(count)]
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda variables: run_python(arguments, variables), each))
