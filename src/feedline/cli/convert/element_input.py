"""WebDataset shards, and folders that tf.data saved, as a table."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.convert.table import Table, Tables, batch_of
from feedline.cli.ending import CommandError
from feedline.cli.values import as_row
from feedline.io.progress import progress
from feedline.io.records.element_format import ElementFormat
from feedline.io.records.tar_samples import KEY, TarFormat
from feedline.io.tabular.arrow import pa
from feedline.io.tf_saved.folder import read_folder
from feedline.values import nest
from feedline.values.specs import SparseTensorSpec

_MOST_ENDINGS = 1000


def read_webdataset(paths: list[str], options: ReadOptions, report: Report) -> Tables:
    format, rows, names = TarFormat(), dict.fromkeys(paths, 0), {KEY: None}
    with progress("Finding the columns", unit="samples") as advance:
        for path in paths:
            for samples in _elements(format, path):
                names |= dict.fromkeys(chain.from_iterable(samples))
                if len(names) > _MOST_ENDINGS:
                    raise CommandError(
                        f"{path}: its files have over {_MOST_ENDINGS:,} endings, counted from the "
                        "first dot of each name, so they are no samples of a WebDataset"
                    )
                rows[path] += len(samples)
                advance(len(samples))
    schema = pa.schema([(name, pa.binary()) for name in names])
    return Tables(schema, rows, lambda path: _batches(format, path, schema), may_hide_text=True)


def read_saved(folder: str) -> Table:
    """The shards follow each other."""
    format, shards, length = read_folder(folder)
    schema = pa.schema(list(_with_fields(as_row(nest.map_structure(_type, format.spec)))))

    def batches() -> Iterator[Any]:
        for span in chain.from_iterable(shards):
            yield from _batches(format, span.path, schema)

    return Table(schema, length, batches, may_hide_text=True)


def _elements(format: ElementFormat, path: str) -> Iterator[list[Any]]:
    reader = format.open(path)
    while block := reader.read_block():
        yield list(map(format.element, block.records))


def _batches(format: ElementFormat, path: str, schema: Any) -> Iterator[Any]:
    for elements in _elements(format, path):
        rows = pa.array(list(map(as_row, elements)), pa.struct(list(schema)))
        yield batch_of(rows.flatten(), schema)


def _type(spec: Any) -> Any:
    if spec is None:
        return pa.string()
    if spec.shape is None:
        raise CommandError("a tensor of the elements has no known rank, and so no column's type")
    if spec.dtype is bytes:
        kind = pa.binary()
    elif spec.dtype.kind == "c":
        kind = pa.list_(pa.from_numpy_dtype(np.zeros(0, spec.dtype).real.dtype))
    else:
        is_half = spec.dtype.name.endswith("float16")
        kind = pa.float32() if is_half else pa.from_numpy_dtype(spec.dtype)
    if isinstance(spec, SparseTensorSpec):
        numbers = pa.list_(pa.int64())
        return {"indices": pa.list_(numbers), "values": pa.list_(kind), "dense_shape": numbers}
    for _ in spec.shape:
        kind = pa.list_(kind)
    return kind


def _with_fields(types: Any) -> Any:
    if not isinstance(types, dict):
        return types
    return pa.struct([(name, _with_fields(each)) for name, each in types.items()])
