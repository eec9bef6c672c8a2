"""One workload a module; `benchmarks.harness` says what each defines."""
