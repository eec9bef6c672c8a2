"""For tests that need a GPU, or that also run on one."""

import pytest
import torch

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ON_EACH_DEVICE = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])


def delay(stream=None):
    """Keeps a stream busy for about 20 ms, while the host runs ahead."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(40_000_000)
