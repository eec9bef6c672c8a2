"""feedline beside TensorFlow: `python -m benchmarks [workload ...]`."""
