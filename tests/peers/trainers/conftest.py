import os
import sys

import pytest
import torch


@pytest.fixture(autouse=True)
def nothing_outlives_a_trainer():
    """They keep their settings in singletons, in the environment and in PyTorch."""
    environment, threads = dict(os.environ), torch.get_num_threads()
    yield
    if states := sys.modules.get("accelerate.state"):
        states.AcceleratorState._reset_state(reset_partial_state=True)
        states.GradientState._reset_state()
    os.environ.clear()
    os.environ.update(environment)
    torch.set_num_threads(threads)
