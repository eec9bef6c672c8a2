"""Writes the splits of a builder, one after another."""

import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from feedline.catalog.ordering import Keyed, KeyOrder
from feedline.catalog.shard_writing import Layout, WrittenShard
from feedline.catalog.split_writing import write_split
from feedline.io import gfile
from feedline.tfds.core.features.connector import connector_of
from feedline.tfds.core.naming import ShardedFileTemplate
from feedline.tfds.core.splits import SplitInfo
from feedline.tfds.core.writer import ShardConfig, name_shards
from feedline.tfds.missing import refusing


@dataclasses.dataclass
class SplitGeneratorLegacy:
    """A split's name, and the arguments of `_generate_examples` for it."""

    name: str
    gen_kwargs: dict[str, Any] | None = None


class SplitBuilder:
    """Builders with processes of their own replace `_build_from_generator`."""

    def __init__(
        self,
        *,
        features: Any,
        split_dict: Any = None,
        dataset_size: int = 0,
        max_examples_per_split: int | None = None,
        beam_options: Any = None,
        beam_runner: Any = None,
        file_format: Any = None,
        shard_config: ShardConfig | None = None,
        ignore_duplicates: bool = False,
    ) -> None:
        self._features, self._split_dict, self._dataset_size = features, split_dict, dataset_size
        self._max_examples_per_split = max_examples_per_split
        self._beam_options, self._beam_runner = beam_options, beam_runner
        self._file_format, self._shard_config = file_format, shard_config or ShardConfig()
        self._ignore_duplicates = ignore_duplicates

    def normalize_legacy_split_generators(
        self, split_generators: Any, generator_fn: Callable[..., Any], is_beam: bool = False
    ) -> Mapping[str, Any]:
        if isinstance(split_generators, Mapping):
            return split_generators
        if not isinstance(split_generators, list | tuple):
            found = type(split_generators).__name__
            raise TypeError(f"_split_generators must return a dict of generators, not {found}")
        return {each.name: generator_fn(**each.gen_kwargs or {}) for each in split_generators}

    def submit_split_generation(
        self,
        split_name: str,
        generator: Any,
        filename_template: ShardedFileTemplate,
        disable_shuffling: bool,
    ) -> Any:
        """Writes the split. The `result()` of what it returns is the `SplitInfo`."""
        beam = sys.modules.get("apache_beam")
        is_beam = beam is not None and isinstance(generator, beam.PTransform)
        build = self._build_from_transform if is_beam else self._build_from_generator
        return build(split_name, generator, filename_template, disable_shuffling)

    def _build_from_generator(
        self,
        split_name: str,
        generator: Any,
        filename_template: ShardedFileTemplate,
        disable_shuffling: bool,
    ) -> Any:
        if not isinstance(generator, Iterable):
            found = type(generator).__name__
            raise TypeError(f"the split {split_name!r} must yield (key, example), but is {found}")
        pairs = _pairs(itertools.islice(generator, self._max_examples_per_split), split_name)
        if self._ignore_duplicates:
            pairs = _first_of_each_key(pairs, KeyOrder(split_name, disable_shuffling))
        layout, features = (
            self._shard_config.layout(filename_template),
            connector_of(self._features),
        )
        shards = write_split(split_name, pairs, features, layout, None, disable_shuffling)
        return _finished(shards, filename_template, layout)

    def _build_from_transform(
        self, split: str, transform: Any, template: ShardedFileTemplate, is_ordered: bool
    ) -> Any:
        from feedline.catalog.beam import write_splits

        for name in "beam_runner", "ignore_duplicates", "max_examples_per_split":
            if getattr(self, f"_{name}"):
                raise ValueError(f"feedline.tfds does not support {name} for a split made by Beam")
        layout, features = self._shard_config.layout(template), connector_of(self._features)
        # All that is not hidden gets published, and Beam leaves lists and retried shards behind.
        layout = layout._replace(folder=gfile.join(layout.folder, ".beam"))
        gfile.makedirs(layout.folder)
        written = write_splits({split: transform}, features, layout, is_ordered, self._beam_options)
        return _finished(written[split], template, layout)


def _pairs(items: Iterable[Any], split: str) -> Iterator[Keyed]:
    for item in items:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise TypeError(f"the split {split!r} must yield (key, example), not {item!r:.100}")
        yield Keyed(*item)


def _first_of_each_key(pairs: Iterable[Keyed], order: KeyOrder) -> Iterator[Keyed]:
    seen = set()
    for pair in pairs:
        if (key := order.sort_key(pair.key)) not in seen:
            seen.add(key)
            yield pair


def _finished(
    shards: list[WrittenShard], template: ShardedFileTemplate, layout: Layout
) -> Future[SplitInfo]:
    future: Future[SplitInfo] = Future()
    future.set_result(SplitInfo(template.split, *name_shards(shards, template, layout), template))
    return future


__getattr__ = refusing(__name__)
