"""A run with lanes that is killed, and goes on with another number of processes."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import lane_ranks
from support.launching import free_port, loopback_variables


def launch(framework, ranks, *arguments):
    """The exit codes, and what was printed."""
    program, variables = ["-m", lane_ranks.__name__, framework, *arguments], loopback_variables()
    if framework == "torch":
        options = [f"--nproc-per-node={ranks}", f"--master-port={variables['MASTER_PORT']}"]
        runs = [(["-m", "torch.distributed.run", "--master-addr=127.0.0.1", *options], variables)]
    else:
        variables |= {"COORDINATOR": f"127.0.0.1:{free_port()}", "WORLD_SIZE": str(ranks)}
        runs = [([], variables | {"RANK": str(rank)}) for rank in range(ranks)]

    def run(each):
        command = [sys.executable, *each[0], *program]
        return subprocess.run(command, env=each[1], capture_output=True, text=True)

    with ThreadPoolExecutor(ranks) as threads:
        done = list(threads.map(run, runs))
    return [each.returncode for each in done], "".join(each.stderr[:6000] for each in done)


def global_steps(folder, ranks, name):
    """Fails unless all ranks took the same number."""
    seen = [json.loads((folder / f"seen-{ranks}-{rank}").read_text()) for rank in range(ranks)]
    steps = zip(*[each[name] for each in seen], strict=True)
    return [[row for rows in step for row in rows] for step in steps]


def check_resume(framework, folder, before, after):
    codes, errors = launch(framework, after, folder, f"checkpoint-{before}")
    assert not any(codes), errors
    held, train = (
        global_steps(folder, before, name) + global_steps(folder, after, name)
        for name in ("held", "train")
    )
    assert held == [batch.tolist() for batch in lane_ranks.evaluation().distribute(16, 0, 1)]
    assert global_steps(folder, after, "again") == held
    expected = filter(lane_ranks.is_evaluated, range(lane_ranks.EVALUATED))
    assert sorted(number for step in held for number in step) == list(expected)
    unbroken = lane_ranks.training().distribute(48, 0, 1).take(len(held))
    assert train == [batch.tolist() for batch in unbroken]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("framework", "before", "after"), [("torch", 8, 3), ("jax", 2, 3)])
def test_it_continues_exactly_and_all_ranks_end_on_one_step(framework, before, after, tmp_path):
    codes, errors = launch(framework, before, tmp_path)
    assert all(codes)
    assert len(list(tmp_path.glob("seen-*"))) == before, errors
    check_resume(framework, tmp_path, before, after)
