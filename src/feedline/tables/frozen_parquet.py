"""A frozen table as Parquet: the columns `key` and `row`, with the settings in the schema."""

import dataclasses
import json
from collections.abc import Iterator
from typing import IO, Any

from numpy.typing import NDArray

from feedline.errors import CheckpointError
from feedline.io.files import ByteFile
from feedline.io.files.seekable import SeekableFile
from feedline.io.records.parquet import require_pyarrow
from feedline.tables.keys import Keys
from feedline.tables.rows import Floats, widened
from feedline.tables.settings import Settings

_SETTINGS = b"feedline.table"


def _schema(settings: Settings) -> Any:
    arrow = require_pyarrow()
    key_type = arrow.large_binary() if settings.strings else arrow.int64()
    columns = [("key", key_type), ("row", arrow.list_(arrow.float32(), settings.dim))]
    stored = dataclasses.replace(settings, dtype="float32").to_json()
    return arrow.schema(columns, {_SETTINGS: json.dumps(stored)})


def write(file: IO[bytes], settings: Settings, keys: Keys, chunks: Iterator[NDArray[Any]]) -> None:
    arrow, schema, start = require_pyarrow(), _schema(settings), 0
    options = {"use_dictionary": False, "write_page_checksum": True}
    with arrow.parquet.ParquetWriter(file, schema, **options) as writer:
        for chunk in chunks:
            values = arrow.array(widened(chunk, settings.dtype).ravel())
            columns = [
                arrow.array(keys[start : start + len(chunk)], schema.field("key").type),
                arrow.FixedSizeListArray.from_arrays(values, settings.dim),
            ]
            writer.write_table(arrow.table(columns, schema=schema))
            start += len(chunk)


def is_parquet(source: ByteFile) -> bool:
    return source.read(0, 4) == b"PAR1"


def read(source: ByteFile) -> tuple[Settings, Keys, Floats]:
    arrow = require_pyarrow()
    try:
        file = arrow.parquet.ParquetFile(SeekableFile(source), page_checksum_verification=True)
        if not (stored := (file.schema_arrow.metadata or {}).get(_SETTINGS)):
            raise CheckpointError("it is a Parquet file, but not one that freeze wrote")
        settings = Settings.from_json(json.loads(stored))
        table = file.read(["key", "row"], use_threads=False).cast(_schema(settings))
        keys, rows = (column.combine_chunks() for column in table.columns)
    except arrow.ArrowException as error:
        raise CheckpointError(f"it is damaged: {error}") from None
    values = rows.flatten()
    if keys.null_count or rows.null_count or values.null_count:
        raise CheckpointError("it has missing values")
    flat = values.to_numpy()
    return settings, keys.to_numpy(zero_copy_only=False), flat.reshape(-1, settings.dim)
