"""Records as TFRecord shards, each holding the next stretch of them."""

from collections.abc import Iterable

from feedline.cli.convert.columns_file import columns_content, columns_path
from feedline.cli.convert.destination import Compression, Destination
from feedline.cli.ending import CommandError
from feedline.io import TFRecordWriter
from feedline.io.files import atomic_write
from feedline.io.files.litter import temporary_name
from feedline.io.progress import progress

CHANGED = "the input holds another number of records than was counted or stated"


def write_records(
    blocks: Iterable[list[bytes]], total: int | None, destination: Destination, schema: str | None
) -> int:
    """Returns their number. `total` may be None for a single file."""
    compression = "" if destination.compression is Compression.NONE else destination.compression
    remaining, written = filter(None, blocks), 0
    waiting: list[bytes] | None = []
    with destination.staged() as hidden, progress("Writing", total, "records") as advance:
        shards = list(hidden.values())
        for number, shard in enumerate(shards, 1):
            end = None if total is None else -(-total * number // len(shards))
            with TFRecordWriter(shard, compression, index=destination.index) as writer:
                while written != end and (waiting := waiting or next(remaining, None)):
                    count = len(waiting) if end is None else min(len(waiting), end - written)
                    writer.write_many(waiting[:count])
                    waiting = waiting[count:]
                    written += count
                    advance(count)
        if waiting or next(remaining, None) or total not in (None, written):
            raise CommandError(CHANGED)
        if schema is not None:
            path = columns_path(destination.paths[0])
            hidden[path] = temporary_name(path)
            with atomic_write(hidden[path]) as file:
                file.write(columns_content(schema, shards))
    return written
