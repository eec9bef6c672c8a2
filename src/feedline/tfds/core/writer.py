"""`Writer`: for builders that encode examples in processes of their own."""

import dataclasses
from contextlib import closing
from typing import Any

from feedline.catalog.ordering import KeyOrder, Sharding
from feedline.catalog.shard_writing import WRITERS, Layout, WrittenShard, move_index
from feedline.catalog.sorting import Sorter
from feedline.catalog.split_writing import write_in_order
from feedline.engine import arguments
from feedline.io import gfile
from feedline.io.files import is_url
from feedline.tfds.core.file_adapters import FileFormat
from feedline.tfds.core.naming import ShardedFileTemplate
from feedline.tfds.missing import refusing


@dataclasses.dataclass(frozen=True)
class ShardConfig:
    num_shards: int | None = None
    min_shard_size: int | None = None
    max_shard_size: int | None = None
    index: bool = False

    def layout(self, template: ShardedFileTemplate) -> Layout:
        arguments.choice("file_format", template.filetype_suffix, *WRITERS)
        sharding = Sharding(self.num_shards, self.min_shard_size, self.max_shard_size)
        return Layout(str(template.data_dir), template.filetype_suffix, None, self.index, sharding)


def name_shards(
    shards: list[WrittenShard], template: ShardedFileTemplate, layout: Layout
) -> tuple[list[int], int]:
    """Gives the shards their final names. Returns their lengths, and the bytes of all records."""
    if not shards:
        raise ValueError(f"the split {template.split!r} has no examples")
    for shard, path in zip(shards, template.sharded_filepaths(len(shards)), strict=True):
        gfile.rename(written := gfile.join(layout.folder, shard.name), path)
        if layout.has_index:
            move_index(written, str(path))
    return [shard.length for shard in shards], sum(shard.num_bytes for shard in shards)


class _Shuffler:
    def __init__(self, order: KeyOrder, folder: str) -> None:
        self.order, self.sorter = order, Sorter(None if is_url(folder) else folder)

    def add(self, key: Any, data: bytes) -> None:
        self.sorter.add(self.order.sort_key(key), data)


class Writer:
    """Such builders use `_serializer`, `_shuffler` and `_num_examples`, so those names stay."""

    def __init__(
        self,
        serializer: Any,
        filename_template: ShardedFileTemplate,
        hash_salt: str,
        disable_shuffling: bool,
        file_format: str | FileFormat | None = None,
        shard_config: ShardConfig | None = None,
    ) -> None:
        self._serializer, self._template = serializer, filename_template
        self._layout = (shard_config or ShardConfig()).layout(filename_template)
        if file_format and FileFormat(file_format).value != self._layout.file_format:
            raise ValueError(f"{file_format} is not the format that {filename_template} names")
        self._shuffler = _Shuffler(KeyOrder(hash_salt, disable_shuffling), self._layout.folder)
        self._num_examples = 0

    def write(self, key: Any, example: Any) -> None:
        self._shuffler.add(key, self._serializer.serialize_example(example))
        self._num_examples += 1

    def finalize(self) -> tuple[list[int], int]:
        with closing(self._shuffler.sorter) as sorter:
            shards = write_in_order(sorter, self._shuffler.order, self._layout)
        return name_shards(shards, self._template, self._layout)


__getattr__ = refusing(__name__)
