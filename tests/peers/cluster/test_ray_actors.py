"""`executor="ray"`, on a real cluster of two nodes."""

import subprocess
import sys
from pathlib import Path

import pytest

# Ray listens on every interface, so it gets a network of its own.
ALONE = Path(__file__).resolve().parents[3] / ".ci" / "loopback-only"


@pytest.mark.timeout(900)
def test_losing_an_actor_and_a_node_loses_nothing():
    if subprocess.run([ALONE, "true"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be made here")
    command = [ALONE, sys.executable, Path(__file__).with_name("two_nodes.py")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    assert "all alike" in done.stdout
