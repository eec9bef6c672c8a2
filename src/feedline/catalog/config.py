"""Settings for reading a folder, under the names that TFDS gives them."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.backports import Self
from feedline.catalog.shards import FileInstruction
from feedline.engine.options import Options


@dataclass(frozen=True)
class InputContext:
    """Which of several readers this is. Each reads every `num_input_pipelines`-th shard."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1


@dataclass(slots=True)
class ReadConfig:
    """The fields of `tfds.ReadConfig`. They may be set later; a misspelt one is an error.

    `try_autocache`, `skip_prefetch`, `override_buffer_size` and `num_parallel_calls_for_decode`
    have no effect: `load` adds no cache or prefetch, and sizes its own buffers and threads.
    """

    options: Options | None = dataclasses.field(default_factory=Options)
    try_autocache: bool = True
    repeat_filenames: bool = False
    add_tfds_id: bool = False
    shuffle_seed: int | None = None
    shuffle_reshuffle_each_iteration: bool | None = None
    interleave_cycle_length: int | None = None
    interleave_block_length: int | None = 16
    input_context: InputContext | None = None
    experimental_interleave_sort_fn: (
        Callable[[Sequence[FileInstruction]], Sequence[FileInstruction]] | None
    ) = None
    skip_prefetch: bool = False
    num_parallel_calls_for_decode: int | None = None
    num_parallel_calls_for_interleave_files: int | None = None
    enable_ordering_guard: bool = True
    assert_cardinality: bool = True
    override_buffer_size: int | None = None
    file_format: str | None = None

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)
