"""`tf.data.Dataset`: feedline's dataset, with traced functions and tensors in its elements."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.dataset import dataset as own
from feedline.dataset import iterator
from feedline.dataset.overlap import refuse_split_by_number
from feedline.engine.handle import DatasetHandle, dataset_of
from feedline.engine.node import Node
from feedline.ops.elements import Elements
from feedline.tf.core import dtypes
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.graph import current_graph
from feedline.tf.core.specs import inner_specs, outer_specs
from feedline.tf.core.value import Composite, Value, value_of_spec
from feedline.tf.data import consuming, elements, sources, stages
from feedline.tf.data.building import built
from feedline.tf.data.functions import ElementFunction, with_state
from feedline.tf.errors import OperatorNotAllowedInGraphError, UnimplementedError
from feedline.values import nest
from feedline.values.nest import Nest
from feedline.values.rows import unbatch_spec
from feedline.values.spec_types import DatasetSpec, TensorSpec

STRING = TensorSpec((), bytes)


def made(make: Callable[..., Any], *args: Any, **kwargs: Any) -> "Dataset":
    """See `built`."""
    result = built(make, *args, **kwargs)
    return Dataset._of_value(result) if isinstance(result, Value) else Dataset(result)


def _method(name: str, keeps_type: bool = False) -> Any:
    """feedline's method or constructor of this name, for arguments that may be tensors."""
    make = getattr(own.Dataset, name)

    @functools.wraps(make)
    def method(*args: Any, **kwargs: Any) -> "Dataset":
        is_traced = keeps_type and current_graph() is not None
        return made(make, *args, element_spec=args[0]._stage.spec if is_traced else None, **kwargs)

    return staticmethod(method) if isinstance(vars(own.Dataset)[name], staticmethod) else method


def _verdict(result: Any) -> Any:
    tensor = convert_to_tensor(result)
    if tensor.dtype is not dtypes.bool or not tensor.shape.is_compatible_with(()):
        raise ValueError(f"a predicate must return one bool, not {tensor!r}")
    if not tensor.shape:
        tensor.set_shape(())
    return tensor


def _dataset(result: Any) -> Any:
    if not isinstance(result, DatasetHandle):
        raise TypeError(f"the function must return a Dataset, not {type(result).__name__}")
    return result


def _without_draws(role: str, function: Any, spec: Nest) -> ElementFunction:
    traced = ElementFunction(function, spec)
    if traced.draws:
        raise UnimplementedError(f"{role} cannot draw random numbers: draw them in a map before it")
    return traced


def _source_data(tensors: Nest) -> Nest:
    """NumPy's arrays, which may be huge, are left for the source to copy or to map."""

    def convert(leaf: Any) -> Any:
        holds_datasets = type(leaf) is list and leaf and isinstance(leaf[0], DatasetHandle)
        is_kept = holds_datasets or (isinstance(leaf, np.ndarray) and current_graph() is None)
        return leaf if is_kept else elements.as_element(leaf)

    return nest.map_structure(convert, tensors)


def _around_none(source: Callable[[Nest], "Dataset"], tensors: Nest) -> "Dataset":
    """The source of the other leaves, with each None put back."""
    leaves = nest.flatten(tensors)

    def restore(*values: Any) -> Nest:
        rest = iter(values)
        return nest.pack_sequence_as(tensors, [None if x is None else next(rest) for x in leaves])

    return source(tuple(leaf for leaf in leaves if leaf is not None)).map(restore)


def _has_none(tensors: Nest) -> bool:
    return any(leaf is None for leaf in nest.flatten(tensors))


def _traced_spec(data: Nest) -> Nest:
    leaves = nest.flatten(data)
    is_traced = any(isinstance(leaf, Value) and leaf.data is None for leaf in leaves)
    return elements.specs_of(data) if is_traced else None


class Dataset(own.Dataset, Composite):
    """`Dataset(ds)` wraps any of feedline's datasets. All of their methods work on it."""

    _value: Value | None = None
    """If it is made inside a traced function. Its stage then only stands for its type."""

    @staticmethod
    def _of_value(value: Value) -> "Dataset":
        if value.data is not None:
            return Dataset(value.data)
        dataset = Dataset(dataset_of(Elements([], value.spec.element_spec)))
        dataset._value = value
        return dataset

    def _source(self) -> Any:
        return dataset_of(self._stage) if self._value is None else self._value

    def _parts(self) -> list[Value]:
        if self._value is not None:
            return [self._value]
        return [value_of_spec(DatasetSpec(self._stage.spec), dataset_of(self._stage))]

    def _with_parts(self, parts: list[Value]) -> Any:
        return Dataset._of_value(parts[0])

    def _may_vary(self) -> bool:
        """Whether two passes may give other elements."""
        return self._value is not None or any(
            node.seeds or node.traits.runs_user_code for node in self._stage.walk()
        )

    def _plan(self, use: str) -> Node:
        if self._value is not None:
            raise OperatorNotAllowedInGraphError(f"a dataset that is being traced has no {use}")
        return self._stage

    def _then(self, node: Node) -> Any:
        self._plan(node.name)
        return Dataset(dataset_of(node))

    # Sources

    @staticmethod
    def from_tensor_slices(tensors: Nest, name: Any = None) -> "Dataset":
        if _has_none(tensors):
            return _around_none(Dataset.from_tensor_slices, tensors)
        data = _source_data(tensors)
        spec = _traced_spec(data)
        return made(own.Dataset.from_tensor_slices, data, element_spec=spec and unbatch_spec(spec))

    @staticmethod
    def from_tensors(tensors: Nest, name: Any = None) -> "Dataset":
        if _has_none(tensors):
            return _around_none(Dataset.from_tensors, tensors)
        data = _source_data(tensors)
        return made(own.Dataset.from_tensors, data, element_spec=_traced_spec(data))

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: Any = None, seed: Any = None, name: Any = None
    ) -> "Dataset":
        return made(own.Dataset.list_files, file_pattern, shuffle, seed, element_spec=STRING)

    @staticmethod
    def from_generator(
        generator: Any,
        output_types: Nest = None,
        output_shapes: Nest = None,
        args: Any = None,
        output_signature: Nest = None,
        name: Any = None,
    ) -> "Dataset":
        generator, args = sources.generator(generator, output_signature), sources.arguments(args)
        types = output_types, output_shapes
        return made(own.Dataset.from_generator, generator, *types, args, output_signature)

    @staticmethod
    def load(
        path: Any, element_spec: Nest = None, compression: Any = None, reader_func: Any = None
    ) -> "Dataset":
        spec = inner_specs(element_spec)
        join = reader_func and functools.partial(_joined, reader_func)
        return made(own.Dataset.load, path, spec, compression, join, element_spec=spec)

    @staticmethod
    def random(
        seed: Any = None, rerandomize_each_iteration: Any = None, name: Any = None
    ) -> "Dataset":
        is_traced = isinstance(seed, Value) and seed.data is None
        if seed is None or rerandomize_each_iteration or is_traced:
            return made(own.Dataset.random, seed, rerandomize_each_iteration)
        from feedline.tf.data.seeded_numbers import number_at

        return Dataset.counter().map(functools.partial(number_at, seed=int(seed)))  # type: ignore[no-any-return]

    choose_from_datasets = _method("choose_from_datasets")
    counter = _method("counter")
    range = _method("range")
    sample_from_datasets = _method("sample_from_datasets")
    zip = _method("zip")

    # Stages without a function

    assert_cardinality = _method("assert_cardinality", keeps_type=True)
    batch = _method("batch")
    cache = _method("cache", keeps_type=True)
    concatenate = _method("concatenate")
    enumerate = _method("enumerate")
    ignore_errors = _method("ignore_errors", keeps_type=True)
    padded_batch = _method("padded_batch")
    prefetch = _method("prefetch", keeps_type=True)
    ragged_batch = _method("ragged_batch")
    rebatch = _method("rebatch")
    repeat = _method("repeat", keeps_type=True)
    shard = _method("shard", keeps_type=True)
    shuffle = _method("shuffle", keeps_type=True)
    skip = _method("skip", keeps_type=True)
    sparse_batch = _method("sparse_batch")
    take = _method("take", keeps_type=True)
    unbatch = _method("unbatch")
    unique = _method("unique", keeps_type=True)
    window = _method("window")
    with_options = _method("with_options", keeps_type=True)

    # Stages with a function

    def map(  # type: ignore[override]
        self,
        map_func: Any,
        num_parallel_calls: Any = None,
        deterministic: Any = None,
        synchronous: Any = None,
        use_unbounded_threadpool: Any = False,
        name: Any = None,
        *,
        executor: str = "thread",
    ) -> "Dataset":
        function = ElementFunction(map_func, self._stage.spec)
        settings = num_parallel_calls, name, executor
        return made(stages.mapped, self, function, *settings, element_spec=function.result_spec)

    def filter(self, predicate: Any, name: Any = None) -> "Dataset":  # type: ignore[override]
        refuse_split_by_number(self._stage, predicate)
        function = ElementFunction(predicate, self._stage.spec, _verdict)
        return made(stages.filtered, self, function, element_spec=self._stage.spec)

    def take_while(self, predicate: Any, name: Any = None) -> "Dataset":
        function = ElementFunction(predicate, self._stage.spec, _verdict)
        return made(stages.taken_while, self, function, element_spec=self._stage.spec)

    def scan(self, initial_state: Nest, scan_func: Any, name: Any = None) -> "Dataset":
        state = elements.as_element(initial_state)
        function = with_state(scan_func, elements.specs_of(state), self._stage.spec, _first_of_pair)
        return made(stages.scanned, self, state, function, element_spec=function.result_spec[1])

    def _nesting(self, stage: str, map_func: Any, *settings: Any) -> "Dataset":
        function = ElementFunction(map_func, self._stage.spec, _dataset)
        spec = function.result_spec.element_spec
        return made(stages.interleaved, self, function, stage, *settings, element_spec=spec)

    def flat_map(self, map_func: Any, name: Any = None) -> "Dataset":  # type: ignore[override]
        return self._nesting("flat_map", map_func)

    def interleave(  # type: ignore[override]
        self,
        map_func: Any,
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: Any = None,
        name: Any = None,
    ) -> "Dataset":
        return self._nesting("interleave", map_func, cycle_length, block_length, num_parallel_calls)

    def group_by_window(  # type: ignore[override]
        self,
        key_func: Any,
        reduce_func: Any,
        window_size: Any = None,
        window_size_func: Any = None,
        name: Any = None,
    ) -> "Dataset":
        key = _without_draws("key_func", key_func, self._stage.spec)
        key_spec = TensorSpec((), np.int64)
        size = window_size_func and _without_draws("window_size_func", window_size_func, key_spec)
        spec = key_spec, DatasetSpec(self._stage.spec)
        windows = made(stages.windows, self, key, window_size, size, element_spec=spec)
        return windows._nesting("reduce_window", reduce_func)

    def bucket_by_sequence_length(
        self, element_length_func: Any, *args: Any, **kwargs: Any
    ) -> "Dataset":
        length = _without_draws("element_length_func", element_length_func, self._stage.spec)
        return made(own.Dataset.bucket_by_sequence_length, self, length, *args, **kwargs)

    def rejection_resample(self, class_func: Any, *args: Any, **kwargs: Any) -> "Dataset":
        classify = _without_draws("class_func", class_func, self._stage.spec)
        pairs = made(own.Dataset.rejection_resample, self, classify, *args, **kwargs)
        from feedline.tf.math.casting import cast

        return pairs.map(lambda kind, element: (cast(kind, classify.result_spec.dtype), element))

    def snapshot(
        self, path: Any, compression: Any = "AUTO", reader_func: Any = None, **_: Any
    ) -> "Dataset":
        """A file cache in this folder. It keeps the order, so shards mean nothing."""
        if reader_func is not None:
            raise UnimplementedError("snapshot does not support reader_func: shuffle after it")
        from feedline.io import gfile

        return self.cache(gfile.join(path, "snapshot"))  # type: ignore[no-any-return]

    # Reading

    def __iter__(self) -> consuming.Iterator:
        if current_graph() is not None:
            raise OperatorNotAllowedInGraphError("Python cannot loop over a dataset while tracing")
        return consuming.Iterator(self._stage)

    def as_numpy_iterator(self) -> iterator.Iterator:
        return iterator.Iterator(self._plan("iterator"))

    def iterator(self, epoch: Any = None) -> consuming.Iterator:
        return consuming.Iterator(self._plan("iterator"), None if epoch is None else int(epoch))

    def reduce(self, initial_state: Nest, reduce_func: Any, name: Any = None) -> Any:
        return consuming.reduce(self, initial_state, reduce_func)

    def get_single_element(self, name: Any = None) -> Any:
        return consuming.single_element(self)

    def save(self, path: Any, compression: Any = None, shard_func: Any = None) -> None:
        shard = shard_func and _without_draws("shard_func", shard_func, self._stage.spec)
        super().save(path, compression, shard)

    def cardinality(self) -> Any:
        if self._value is None:
            return convert_to_tensor(super().cardinality())
        return consuming.CARDINALITY(self._value)

    def __len__(self) -> int:
        self._plan("Python length")
        return super().__len__()

    def __getitem__(self, index: Any) -> Any:
        self._plan("element by position")
        return elements.as_tensors(super().__getitem__(index))

    @property
    def element_spec(self) -> Nest:
        return outer_specs(self._stage.spec)

    @property
    def output_shapes(self) -> Nest:
        """As in version 1."""
        return nest.map_structure(lambda spec: spec.shape, self.element_spec)

    @property
    def output_types(self) -> Nest:
        return nest.map_structure(lambda spec: spec.dtype, self.element_spec)


def _joined(reader_func: Any, shards: Any) -> Any:
    return reader_func(Dataset(shards))


def _first_of_pair(result: Nest) -> Nest:
    if type(result) is not tuple or len(result) != 2:
        raise TypeError("scan_func must return a pair: the new state and an element")
    return result[0]
