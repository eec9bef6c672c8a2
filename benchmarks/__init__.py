"""feedline beside TensorFlow: `python -m benchmarks [workload ...]`."""

import os

SCALE = int(os.environ.get("FEEDLINE_BENCHMARK_SCALE", "1"))
"""How many times its usual data a race gets. `--scale` sets it for the processes that measure."""
