"""Tables as a TFDS folder."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline import features
from feedline.catalog import build
from feedline.cli.convert.destination import Destination
from feedline.cli.convert.request import Report
from feedline.cli.convert.table import Path, Table, stored_values
from feedline.cli.ending import CommandError
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa, pc
from feedline.wording import listing

PRESENT = ".present"

_Gap = tuple[Path, int]
"""A leaf that has nulls inside this many lists."""


def write_folder(
    tables: Mapping[str, Table], destination: Destination, report: Report
) -> list[str]:
    """TFDS reads no missing value back as missing, so a flag beside the column tells it."""
    gaps = {gap for table in tables.values() for batch in table.batches() for gap in _gaps(batch)}
    first = next(iter(tables.values()))
    leaves = _leaves(arrow.empty_batch(first.schema), gaps)
    connectors = {path: _connector(array.type) for path, array in leaves.items()}
    connectors.update({(name,): feature for name, feature in first.features.items()})
    if gaps:
        names = sorted({"/".join(path) for path, _ in gaps})
        report.note(
            f"where {listing(names)} had no value there is NaN, 0 or an empty one, and the "
            f"feature NAME{PRESENT} is false"
        )
    is_labelled = {"image", "label"} <= set(first.features)
    info = build(
        destination.stem,
        _nested(connectors),
        {split: _examples(table, gaps) for split, table in tables.items()},
        supervised_keys=("image", "label") if is_labelled else None,
        shuffle=False,
        index=destination.index,
        overwrite=destination.overwrite,
    )
    return [shard.path for shard in info.shards]


def _fields(batch: Any) -> Iterator[tuple[Path, Any]]:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        yield from arrow.fields(column, (name,))


def _gaps(batch: Any) -> Iterator[_Gap]:
    for path, array in _fields(batch):
        depth = 0
        while True:
            if array.null_count:
                yield path, depth
            if not arrow.is_list(array.type):
                break
            array, depth = array.flatten(), depth + 1


def _leaves(batch: Any, gaps: set[_Gap]) -> dict[Path, Any]:
    leaves = {path: _filled(array) for path, array in _fields(batch)}
    for path, array in _fields(batch):
        for depth in sorted(depth for at, depth in gaps if at == path):
            flag = (*path[:-1], f"{path[-1]}{PRESENT}{depth or ''}")
            if flag in leaves:
                raise CommandError(f"two columns would be the feature {'/'.join(flag)!r}")
            leaves[flag] = _presence(array, depth)
    return leaves


def _filled(array: Any) -> Any:
    if arrow.is_list(array.type):
        items = _filled(array.flatten())
        return arrow.lists(items, arrow.row_splits(array))
    if pa.types.is_floating(array.type):
        return array.fill_null(arrow.numpy_dtype(array.type).type("nan"))
    values = stored_values(array)
    return pa.array(values, pa.binary() if values.dtype == object else None)


def _presence(array: Any, depth: int) -> Any:
    if not depth:
        return pc.is_valid(array)
    return arrow.lists(_presence(array.flatten(), depth - 1), arrow.row_splits(array))


def _connector(kind: Any) -> Any:
    if arrow.is_list(kind):
        return features.Sequence(_connector(kind.value_type))
    dtype = arrow.numpy_dtype(kind)
    return features.Text() if dtype is bytes else features.Scalar(np.dtype(dtype))


def _nested(leaves: Mapping[Path, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, value in leaves.items():
        branch = tree
        for name in path[:-1]:
            branch = branch.setdefault(name, {})
        branch[path[-1]] = value
    return tree


def _examples(table: Table, gaps: set[_Gap]) -> Iterator[dict[str, Any]]:
    for batch in table.batches():
        leaves = _leaves(batch, gaps)
        for row in zip(*(array.to_pylist() for array in leaves.values()), strict=True):
            yield _nested(dict(zip(leaves, row, strict=True)))
