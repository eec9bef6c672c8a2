"""`as_numpy` and `benchmark`."""

import itertools
import time
from typing import Any, NamedTuple

from feedline.engine.handle import DatasetHandle, dataset_of, node_of
from feedline.tf.core import structures
from feedline.tf.core.blocks import as_leaf
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value


def as_numpy(dataset: Any) -> Any:
    """Of a nest of tensors and datasets. A dataset becomes feedline's own, which yields arrays."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, DatasetHandle):
            return dataset_of(node_of(leaf, "dataset"))
        if isinstance(leaf, Tensor):
            return leaf.numpy()
        return as_leaf(leaf.concrete("turned into NumPy")) if isinstance(leaf, Value) else leaf

    return structures.mapped(convert, dataset)


class BenchmarkResult(NamedTuple):
    num_examples: int
    seconds: float
    seconds_to_first: float

    def __str__(self) -> str:
        rate = self.num_examples / self.seconds
        return (
            f"{self.num_examples:,} examples in {self.seconds:.2f} s: {rate:,.1f} a second, "
            f"the first after {self.seconds_to_first:.2f} s"
        )


def benchmark(ds: Any, *, num_iter: int | None = None, batch_size: int = 1) -> BenchmarkResult:
    """Reads `num_iter` elements, each of `batch_size` examples, and prints the rate."""
    start, first, count = time.perf_counter(), 0.0, 0
    for _ in itertools.islice(ds, num_iter):
        first, count = first or time.perf_counter() - start, count + 1
    result = BenchmarkResult(count * batch_size, time.perf_counter() - start, first)
    print(result)
    return result
