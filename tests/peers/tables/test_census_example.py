import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "census_embeddings.py"


@pytest.mark.parametrize("real", [False, True], ids=["made-up", "census"])
def test_beats_the_majority_and_ends_the_same_after_a_kill(request, tmp_path, real):
    command = [sys.executable, EXAMPLE]
    if real:
        command.append(request.getfixturevalue("corpus") / "ydf-adult" / "adult_test.recordio.gz")
    unbroken = subprocess.check_output(command, text=True)
    accuracy, baseline = re.search(r"accuracy (.*), majority baseline (.*)", unbroken).groups()
    assert float(accuracy) > float(baseline) + 0.05

    command += ["--checkpoint", tmp_path / "run", "--save-every", "70"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        next(line for line in run.stdout if line.startswith("step 140:"))
        run.kill()
    resumed = subprocess.check_output(command, text=True)
    assert resumed.startswith("resumed at step")
    assert resumed.splitlines()[-2:] == unbroken.splitlines()[-2:]
