import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch

EXAMPLE = Path(__file__).parents[3] / "examples" / "dlrm.py"

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback"),
    pytest.mark.skipif(torch.__version__ < "2.6", reason="needs a newer distributed checkpoint"),
]


@contextmanager
def ranks(count, folder, steps):
    """Gives the lines of rank 0, and kills the ranks that are left."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": str(count), "OMP_NUM_THREADS": "1"}
    command = [
        sys.executable,
        EXAMPLE,
        "--checkpoint",
        folder,
        f"--steps={steps}",
        "--save-every=8",
    ]
    with ExitStack() as stack:
        runs = []
        for rank in range(count):
            env = os.environ | shared | {"RANK": str(rank)}
            runs.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
            stack.enter_context(runs[-1])
            stack.callback(runs[-1].kill)
        yield runs[0].stdout


def figures(lines):
    found = re.findall(r"step (\d+): loss (.*), (\d+) keys", "".join(lines))
    return {int(step): (float(loss), int(keys)) for step, loss, keys in found}


def test_killed_on_two_ranks_it_goes_on_as_one_process_would_have(tmp_path):
    with ranks(2, tmp_path / "killed", 10**6) as lines:
        assert next(lines).startswith("step 8:")
    saved = max(int(path.parent.name) for path in tmp_path.glob("killed/*/.metadata"))
    last = saved + 8
    with (
        ranks(1, tmp_path / "killed", last) as resumed,
        ranks(1, tmp_path / "alone", last) as alone,
    ):
        assert next(resumed) == f"resumed at step {saved}\n"
        found, expected = figures(resumed), figures(alone)
    assert found[last] == pytest.approx(expected[last], abs=1e-4)
    assert expected[last][0] < expected[8][0]
