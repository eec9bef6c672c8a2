"""`Dataset`: the methods that build plans. What each does is in its stage.

The rarer stages are imported on first use, so that a process starts quickly.
"""

import builtins
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

import numpy as np

from feedline.backports import Self
from feedline.dataset import consuming, sources
from feedline.dataset.division import refuse_division_by_sampler
from feedline.dataset.iterator import Iterator
from feedline.dataset.overlap import refuse_split_by_number, refuse_zip_with_itself, unless_it_leaks
from feedline.engine import arguments
from feedline.engine.handle import DatasetHandle, dataset_of, node_of
from feedline.engine.node import ALL, Node
from feedline.engine.options import AUTOTUNE, Options
from feedline.io.files import PathArg, PathsArg, as_path
from feedline.ops.assert_cardinality import AssertCardinality
from feedline.ops.batch import Batch, PaddedBatch, RaggedBatch, SparseBatch
from feedline.ops.concatenate import Concatenate
from feedline.ops.functions import Function, label
from feedline.ops.global_shuffle import GlobalShuffle, known_length
from feedline.ops.indexed import RandomNumbers, Range
from feedline.ops.interleave import Interleave
from feedline.ops.map import Map, RandomMap
from feedline.ops.numbering import Enumerate, RandomKeys
from feedline.ops.parse_example import ParseExample
from feedline.ops.prefetch import Prefetch, WithOptions, options_of
from feedline.ops.repeat import Repeat
from feedline.ops.shard import Shard
from feedline.ops.shuffle import Shuffle
from feedline.ops.skip import Skip
from feedline.ops.slices import Slices
from feedline.ops.stateful import Process, Processor, Scan
from feedline.ops.take import Take
from feedline.ops.zip import Zip
from feedline.values.nest import Nest
from feedline.values.padding import Padding

if TYPE_CHECKING:
    from feedline.dataset.explain import Explanation

T = TypeVar("T")
Seed = SupportsIndex | None


class Dataset(DatasetHandle):
    """An immutable plan for a sequence of elements, with the methods of `tf.data.Dataset`.

    As there, methods take `name=` and some take `deterministic=`; neither has any effect, since
    results are always in order. To add methods of your own, subclass it and wrap a dataset:
    `MyDataset(ds).map(...)` is again a `MyDataset`.
    """

    def __init__(self, dataset: "Dataset") -> None:
        self._stage = node_of(dataset, "dataset")

    def _then(self, node: Node) -> Self:
        following = object.__new__(type(self))
        if type(self) is not Dataset:
            vars(following).update(vars(self))
        following._stage = node
        return following

    # Sources

    @staticmethod
    def from_tensor_slices(tensors: Nest, name: str | None = None) -> "Dataset":
        """The rows of a nest of arrays. They are copied, unless read-only or mapped from a file."""
        return _new(Slices(tensors))

    @staticmethod
    def from_tensors(tensors: Nest, name: str | None = None) -> "Dataset":
        """A dataset whose only element is `tensors`."""
        return _new(sources.single(tensors))

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Nest = None,
        output_shapes: Nest = None,
        args: Sequence[Any] | None = None,
        output_signature: Nest = None,
        name: str | None = None,
    ) -> "Dataset":
        """What `generator(*args)` yields, converted to the declared type if there is one.

        A restore calls the generator again, skips ahead, and fails if the elements are not those
        that it gave before. If its iterator has `state_dict` and `load_state_dict`, it uses those.
        """
        from feedline.ops.generator import Generator

        signature = sources.signature(output_signature, output_types, output_shapes)
        return _new(Generator(generator, args, signature))

    @staticmethod
    def range(*args: Any, output_type: Any = np.int64, name: str | None = None) -> "Dataset":
        """The numbers of Python's `range(*args)`."""
        numbers = builtins.range(*[arguments.integer("each argument", arg) for arg in args])
        return _new(Range(numbers.start, numbers.step, len(numbers), output_type))

    @staticmethod
    def counter(
        start: int = 0, step: int = 1, dtype: Any = np.int64, name: str | None = None
    ) -> "Dataset":
        """The numbers from `start` on, `step` apart, without end."""
        first, stride = arguments.integer("start", start), arguments.integer("step", step)
        return _new(Range(first, stride, None, dtype))

    @staticmethod
    def random(
        seed: Seed = None, rerandomize_each_iteration: bool | None = None, name: str | None = None
    ) -> "Dataset":
        """Endless random int64 numbers below 2**32. With a seed, every epoch has the same."""
        return _new(RandomNumbers(seed, _rerandomizes(rerandomize_each_iteration, seed)))

    @staticmethod
    def list_files(
        file_pattern: PathsArg,
        shuffle: bool | None = None,
        seed: Seed = None,
        name: str | None = None,
    ) -> "Dataset":
        """The file names that match, as bytes. They are shuffled unless `shuffle` is False."""
        names = sources.file_names(file_pattern)
        if shuffle is None or shuffle:
            return _new(Shuffle(names, names.length or 1, seed, True))
        return _new(names)

    @staticmethod
    def load(
        path: PathArg,
        element_spec: Nest = None,
        compression: str | None = None,
        reader_func: Callable[["Dataset"], "Dataset"] | None = None,
    ) -> "Dataset":
        """The elements that `save` wrote, in feedline or in tf.data.

        `reader_func` gets a dataset of the shards, and returns one dataset of their elements.
        """
        return _new(sources.saved(path, element_spec, reader_func))

    # Combining datasets

    @staticmethod
    def zip(*args: Nest, datasets: Nest = None, name: str | None = None) -> "Dataset":
        """Takes one element from each dataset at a time, until the shortest ends.

        A tuple of datasets gives tuples of elements, and a dict gives dicts.
        """
        if bool(args) == (datasets is not None):
            raise TypeError("pass the datasets either by position or as datasets=")
        node = Zip(datasets if not args else args[0] if len(args) == 1 else args)
        refuse_zip_with_itself(node.inputs)
        return _new(node)

    @staticmethod
    def choose_from_datasets(
        datasets: Iterable["Dataset"], choice_dataset: "Dataset", stop_on_empty_dataset: bool = True
    ) -> "Dataset":
        """Takes each element from the dataset whose index `choice_dataset` gives."""
        from feedline.ops.mixture import Choose

        choices = node_of(choice_dataset, "choice_dataset")
        return _new(Choose(_stages(datasets), choices, stop_on_empty_dataset))

    @staticmethod
    def sample_from_datasets(
        datasets: Iterable["Dataset"] | Mapping[str, "Dataset"],
        weights: "Sequence[float] | Mapping[str, float] | Dataset | None" = None,
        seed: Seed = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> "Dataset":
        """Takes each element from a dataset drawn by weight. Weights need not sum to one.

        Given as dicts, the datasets have names, by which a later recipe may add and remove them.
        """
        from feedline.ops.mixture import Sample

        given = weights._stage if isinstance(weights, Dataset) else weights
        rerandomize = _rerandomizes(rerandomize_each_iteration, seed)
        names = list(datasets) if isinstance(datasets, Mapping) else None
        branches = _stages(datasets.values() if isinstance(datasets, Mapping) else datasets)
        return _new(Sample(branches, names, given, seed, stop_on_empty_dataset, rerandomize))

    def concatenate(self, dataset: "Dataset", name: str | None = None) -> Self:
        """These elements, and then the other dataset's."""
        return self._then(Concatenate(self._stage, node_of(dataset, "dataset")))

    # One element at a time

    def map(
        self,
        map_func: Function,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
        *,
        output_signature: Nest = None,
        executor: str = "thread",
        batched: bool = False,
    ) -> Self:
        """Calls `map_func` on each element; a tuple is unpacked into arguments.

        With `batched`, it gets batches of a size that feedline chooses, and must treat each row
        by itself and return as many. The elements stay single, and `output_signature` is theirs.

        With `executor="process"`, a function that holds the GIL runs in `num_parallel_calls`
        worker processes, by default one a core. `synchronous` and `use_unbounded_threadpool` have
        no effect.
        """
        settings = num_parallel_calls, output_signature, name, executor
        return self._then(Map(self._stage, map_func, *settings, batched))

    def random_map(
        self,
        map_func: Callable[[Any, Any], Any],
        seed: Seed = None,
        num_parallel_calls: int | None = None,
        name: str | None = None,
        *,
        output_signature: Nest = None,
        executor: str = "thread",
    ) -> Self:
        """Calls `map_func(element, rng)`, with a NumPy generator that a restore reproduces.

        The generator depends on `seed`, the epoch and the element's position. A tuple is not
        unpacked. The other arguments are those of `map`.
        """
        settings = num_parallel_calls, output_signature, name, executor
        return self._then(RandomMap(RandomKeys(self._stage, seed), map_func, *settings))

    def parse_example(
        self,
        features: Mapping[str, Any],
        num_parallel_calls: int | None = AUTOTUNE,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Parses `tf.Example` records, or batches of them, into dicts with the keys of `features`.

        Many records are parsed in each native call, and only after any later `shuffle` or `skip`.
        """
        return self._then(ParseExample(self._stage, features, num_parallel_calls))

    def enumerate(self, start: int = 0, name: str | None = None) -> Self:
        """Yields `(number, element)`, counting from `start`."""
        return self._then(Enumerate(self._stage, start))

    def scan(self, initial_state: Nest, scan_func: Function, name: str | None = None) -> Self:
        """Calls `scan_func(state, element)`, which returns the next state and an element."""
        return self._then(Scan(self._stage, initial_state, scan_func))

    def process(
        self, make_processor: Callable[[], Processor], *, output_signature: Nest = None
    ) -> Self:
        """Runs a stateful stage of your own: a new `Processor` for each epoch."""
        return self._then(Process(self._stage, make_processor, output_signature))

    # Choosing and ordering

    def filter(
        self, predicate: Function, name: str | None = None, *, batched: bool = False
    ) -> Self:
        """The elements for which `predicate` is true.

        With `batched`, it gets batches of a size that feedline chooses, and returns a bool a row.
        """
        from feedline.ops.filter import Filter

        refuse_split_by_number(self._stage, predicate)
        return self._then(Filter(self._stage, predicate, batched))

    def take_while(self, predicate: Function, name: str | None = None) -> Self:
        """The elements before the first for which `predicate` is false."""
        from feedline.ops.selecting import TakeWhile

        return self._then(TakeWhile(self._stage, predicate))

    def unique(self, name: str | None = None) -> Self:
        """Drops the elements that have come before. A saved state holds every distinct element."""
        from feedline.ops.selecting import Unique

        return self._then(Unique(self._stage))

    def take(self, count: int, name: str | None = None) -> Self:
        """The first `count` elements; all of them if it is -1."""
        number = arguments.count_or_all("count", count)
        if number is None:
            return self._then(self._stage)
        return self._then(unless_it_leaks(Take(self._stage, number)))

    def skip(self, count: int, name: str | None = None) -> Self:
        """All but the first `count` elements; none if it is -1."""
        number = arguments.count_or_all("count", count)
        if number is None:
            return self._then(Take(self._stage, 0))
        return self._then(unless_it_leaks(Skip(self._stage, number)))

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Self:
        """Every `num_shards`-th element, from `index`. Any shuffle before it needs a seed."""
        return self._then(Shard(self._stage, num_shards, index))

    def repeat(self, count: int | None = None, name: str | None = None) -> Self:
        """`count` passes, each a new epoch; endless if it is None or -1."""
        return self._then(Repeat(self._stage, arguments.count_or_all("count", count)))

    def shuffle(
        self,
        buffer_size: int,
        seed: Seed = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Self:
        """Draws each element at random from a buffer of the next `buffer_size` elements.

        Each epoch has a new order, unless `reshuffle_each_iteration` is False.
        """
        reshuffles = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        return self._then(Shuffle(self._stage, buffer_size, seed, reshuffles))

    def global_shuffle(
        self, seed: Seed = None, reshuffle_each_iteration: bool = True, name: str | None = None
    ) -> Self:
        """All the elements in a random order, with no buffer. The dataset must allow `ds[i]`."""
        return self._then(GlobalShuffle(self._stage, seed, reshuffle_each_iteration))

    def rejection_resample(
        self,
        class_func: Function,
        target_dist: Sequence[float],
        initial_dist: Sequence[float] | None = None,
        seed: Seed = None,
        name: str | None = None,
    ) -> Self:
        """Drops elements until the classes follow `target_dist`; yields `(class, element)`."""
        from feedline.ops.selecting import Resample

        return self._then(Resample(self._stage, class_func, target_dist, initial_dist, seed))

    def ignore_errors(
        self,
        log_warning: bool = False,
        name: str | None = None,
        *,
        errors: type[BaseException] | Iterable[type[BaseException]] = (),
    ) -> Self:
        """Skips damaged data, and the elements that a function raises an error about.

        I/O failures, time-outs, `MemoryError`, `NameError`, `AttributeError` and `ImportError` are
        raised unless `errors` names them. So is the last error if nothing else came.
        """
        from feedline.ops.ignore_errors import IgnoreErrors

        return self._then(IgnoreErrors(self._stage, log_warning, errors))

    # Batching

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
        *,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> Self:
        """Stacks elements, or makes each batch by calling `collate` on a list of them."""
        node = Batch(self._stage, batch_size, drop_remainder, num_parallel_calls, collate)
        return self._then(node)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Nest = None,
        padding_values: Nest = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Batches elements of different sizes, padded to `padded_shapes` or to the largest.

        The padding is `padding_values`, by default zeros and empty strings.
        """
        padding = Padding(padded_shapes, padding_values)
        return self._then(PaddedBatch(self._stage, batch_size, padding, drop_remainder))

    def ragged_batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        row_splits_dtype: Any = np.int64,
        name: str | None = None,
    ) -> Self:
        """Batches arrays into `RaggedTensor`s."""
        return self._then(RaggedBatch(self._stage, batch_size, drop_remainder, row_splits_dtype))

    def sparse_batch(
        self, batch_size: int, row_shape: Sequence[int | None], name: str | None = None
    ) -> Self:
        """Batches arrays no larger than `row_shape` into `SparseTensor`s."""
        return self._then(SparseBatch(self._stage, batch_size, row_shape))

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Nest = None,
        padding_values: Nest = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Padded batches of elements of similar length.

        `bucket_boundaries` cuts the lengths into buckets, and `bucket_batch_sizes` has a batch size
        for each bucket, so it is one longer.
        """
        from feedline.ops.grouping import Buckets

        padding = None if no_padding else Padding(padded_shapes, padding_values)
        buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
        return self._then(
            Buckets(self._stage, *buckets, padding, pad_to_bucket_boundary, drop_remainder)
        )

    def pack(
        self,
        length: int | Mapping[str, int],
        method: str = "first_fit",
        *,
        pad_value: Any = 0,
        overlong: str = "error",
        open_rows: int = 32,
        drop_remainder: bool = False,
    ) -> Self:
        """Lays sequences end to end in rows of `length`, with segment ids and positions.

        "first_fit" keeps each sequence whole, in the first of `open_rows` rows that has room;
        `overlong` ("error", "split" or "truncate") says what becomes of one that fits in none.
        "concatenate" fills every row, and splits sequences where rows end.
        """
        from feedline.ops.pack import Pack

        settings = length, method, pad_value, overlong, open_rows, drop_remainder
        return self._then(Pack(self._stage, *settings))

    def distribute(
        self,
        global_batch_size: int,
        rank: int | None = None,
        world_size: int | None = None,
        remainder: str = "short",
        *,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> Self:
        """This rank's slice of each global batch. Its state restores on any number of ranks.

        Write it in place of `batch`. Without `rank` and `world_size`, it asks PyTorch, JAX or the
        launcher for them. By `remainder`, the last batch is split evenly ("short"), dropped
        ("drop"), or padded ("pad"), in which case every element is `(batch, mask)`.
        """
        from feedline.ops.lane_batches import distributed

        settings = global_batch_size, rank, world_size, remainder, collate
        return self._then(distributed(self._stage, *settings))

    def lanes(self, count: int) -> Self:
        """Runs all that comes before as `count` copies, each over its share of every source.

        Their elements are dealt out in turn. A later `distribute` runs only this rank's lanes, and
        `prefetch(workers=)` divides them among processes.
        """
        from feedline.ops.lanes import Lanes
        from feedline.ops.workers import with_workers_of

        return self._then(with_workers_of(self._stage, Lanes(self._stage, count)))

    def unbatch(self, name: str | None = None) -> Self:
        """Splits each element along its first dimension, which undoes `batch`."""
        from feedline.ops.unbatch import Unbatch

        return self._then(Unbatch(self._stage))

    def rebatch(
        self, batch_size: int | Sequence[int], drop_remainder: bool = False, name: str | None = None
    ) -> Self:
        """The same rows in batches of another size, or of several sizes in turn."""
        from feedline.ops.unbatch import Rebatch

        return self._then(Rebatch(self._stage, batch_size, drop_remainder))

    # Nested datasets

    def flat_map(
        self, map_func: Function, name: str | None = None, *, output_signature: Nest = None
    ) -> Self:
        """The elements of the dataset that `map_func` makes of each element."""
        return self._then(Interleave("flat_map", self._stage, map_func, signature=output_signature))

    def interleave(
        self,
        map_func: Function,
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
        *,
        output_signature: Nest = None,
    ) -> Self:
        """Like `flat_map`, with `cycle_length` datasets (16 unless given) read in turn."""
        settings = cycle_length, block_length, num_parallel_calls, output_signature
        return self._then(Interleave("interleave", self._stage, map_func, *settings))

    def window(
        self,
        size: int,
        shift: int | None = None,
        stride: int = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Windows of `size` elements that are `stride` apart. A window starts every `shift`.

        A window has the structure of an element, with a dataset in the place of every leaf.
        """
        from feedline.ops.window import Window

        return self._then(Window(self._stage, size, shift, stride, drop_remainder))

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: int | None = None,
        window_size_func: Function | None = None,
        name: str | None = None,
        *,
        max_open_groups: int | None = None,
    ) -> Self:
        """The elements of `reduce_func(key, window)` for windows of elements that share a key.

        When a new key would exceed `max_open_groups`, the oldest window is reduced early.
        """
        from feedline.ops.grouping import Windows

        windows = Windows(self._stage, key_func, window_size, window_size_func, max_open_groups)
        reduce_func = arguments.function("reduce_func", reduce_func)
        return self._then(Interleave("reduce_window", windows, reduce_func))

    # How it runs

    def prefetch(
        self,
        buffer_size: int | None = AUTOTUNE,
        name: str | None = None,
        *,
        workers: int = 0,
        executor: str = "process",
    ) -> Self:
        """Prepares up to `buffer_size` elements ahead, by default 32 MiB, on another thread.

        With `workers`, everything before it runs in that many processes, or with `executor="ray"`
        in actors of a Ray cluster. The elements and the state stay the same.
        """
        size = 0 if buffer_size == 0 else arguments.count_or_autotune("buffer_size", buffer_size)
        size = None if size == AUTOTUNE else size
        if arguments.choice("executor", executor, "process", "ray") == "ray" and not workers:
            raise ValueError("executor='ray' needs the number of workers")
        if not workers:
            return self._then(Prefetch(self._stage, size))
        from feedline.ops.workers import PrefetchInWorkers

        return self._then(PrefetchInWorkers(self._stage, size, workers, executor))

    def cache(self, filename: PathArg = "", name: str | None = None, *, key: Any = None) -> Self:
        """Keeps the first whole epoch, in memory or in files whose names start with `filename`.

        The files are used only by the same code over the same data. If a function holds something
        that cannot be fingerprinted, such as a connection, pass a `key` that stands for it.
        """
        from feedline.ops.cache import Cache

        return self._then(Cache(self._stage, as_path(filename) if filename else "", key))

    def with_options(self, options: Options, name: str | None = None) -> Self:
        """Sets options for the whole pipeline; later calls override earlier ones."""
        return self._then(WithOptions(self._stage, options))

    def options(self) -> Options:
        """A copy of the options in force."""
        return Options().merge(options_of(self._stage.walk()))

    def assert_cardinality(self, expected_cardinality: int) -> Self:
        """Declares the number of elements; reading raises `DataLossError` if it is wrong."""
        return self._then(AssertCardinality(self._stage, expected_cardinality))

    def apply(self, transformation_func: Callable[[Self], T]) -> T:
        """Returns `transformation_func(self)`."""
        result = transformation_func(self)
        node_of(result, f"what {label('apply', transformation_func)} returns")
        return result

    # Reading

    def __iter__(self) -> Iterator:
        return Iterator(self._stage)

    def as_numpy_iterator(self) -> Iterator:
        """The same as `iter(self)`."""
        return Iterator(self._stage)

    def iterator(self, epoch: int | None = None) -> Iterator:
        """An iterator over the given epoch, or like `iter(self)` over the next one."""
        number = None if epoch is None else arguments.integer("epoch", epoch, at_least=0)
        return Iterator(self._stage, number)

    def reduce(self, initial_state: Nest, reduce_func: Function, name: str | None = None) -> Any:
        """Folds `reduce_func(state, element)` over the elements."""
        return consuming.reduce(self._stage, initial_state, reduce_func)

    def get_single_element(self, name: str | None = None) -> Any:
        """The only element; ValueError if there are none or several."""
        return consuming.single_element(self._stage)

    def save(
        self, path: PathArg, compression: str | None = None, shard_func: Function | None = None
    ) -> None:
        """Writes the elements into a folder for `load`, replacing those saved there before."""
        consuming.save(self._stage, path, compression, shard_func)

    def cardinality(self) -> np.int64:
        """The number of elements, `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`.

        It reads no data. To count the records of files, use `len`.
        """
        return np.int64(min(self._stage.cardinality(), ALL))

    def __len__(self) -> int:
        """Counts files through their index. TypeError if the length is unknown or infinite."""
        if self._stage.is_portioned:
            refuse_division_by_sampler(self._stage)
        return known_length(self._stage)

    def __getitem__(self, index: SupportsIndex) -> Any:
        """The element at this position of the first epoch."""
        return consuming.element_at(self._stage, index)

    def __bool__(self) -> bool:
        return True

    @property
    def element_spec(self) -> Nest:
        """The type of the elements. To find it, your functions are called on made-up values."""
        return self._stage.spec

    def infer_spec(self) -> Nest:
        return consuming.fresh_spec(self._stage)

    def explain(self) -> "Explanation":
        """A table of how each stage will run, and of what would let it run faster."""
        from feedline.dataset.explain import Explanation

        return Explanation(self._stage)

    def __repr__(self) -> str:
        names = dict.fromkeys(node.label for node in self._stage.walk())
        return f"<{type(self).__name__}: {' -> '.join(names)}>"

    def _repr_html_(self) -> str:
        from feedline.dataset.display import dataset_html

        return dataset_html(type(self).__name__, self._stage)


DatasetHandle.front = Dataset


def _new(node: Node) -> Dataset:
    dataset: Dataset = dataset_of(node)
    return dataset


def _stages(datasets: Iterable[Dataset]) -> list[Node]:
    return [node_of(dataset, "each of datasets") for dataset in datasets]


def _rerandomizes(asked: bool | None, seed: Seed) -> bool:
    return seed is None if asked is None else bool(asked)
