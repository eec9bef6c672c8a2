"""The form in which every reader hands rows to every writer."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from feedline.cli.ending import CommandError
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa, pc

Path = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    schema: Any
    """Its types are those of `arrow.plain_type`."""
    rows: int
    batches: Callable[[], Iterator[Any]]
    """Each call reads the input again, in batches of about a megabyte."""
    may_hide_text: bool = False
    """Whether binary columns may be text, which records do not tell apart."""
    features: dict[str, Any] = field(default_factory=dict)
    """The connectors of those columns that need their own in a TFDS folder."""


class Tables(NamedTuple):
    """Files that have one schema."""

    schema: Any
    rows: Mapping[str, int]
    batches: Callable[[str], Iterator[Any]]
    may_hide_text: bool = False

    def of(self, paths: list[str]) -> Table:
        def batches() -> Iterator[Any]:
            return chain.from_iterable(map(self.batches, paths))

        return Table(self.schema, sum(self.rows[p] for p in paths), batches, self.may_hide_text)


def batch_of(arrays: list[Any], schema: Any) -> Any:
    return pa.RecordBatch.from_arrays(arrays, names=schema.names).cast(schema)


def map_leaves(change: Callable[[Any, Path], Any], array: Any, path: Path) -> Any:
    """The same lists and structs around changed values."""
    kind = array.type
    if pa.types.is_struct(kind):
        pairs = zip(kind, array.flatten(), strict=True)
        children = [map_leaves(change, child, (*path, each.name)) for each, child in pairs]
        return arrow.with_fields(array, children)
    if arrow.is_list(kind):
        return arrow.with_items(array, map_leaves(change, array.flatten(), path))
    return change(array, path)


def map_batch(change: Callable[[Any, Path], Any], batch: Any) -> Any:
    pairs = zip(batch.schema.names, batch.columns, strict=True)
    columns = [map_leaves(change, column, (name,)) for name, column in pairs]
    return pa.RecordBatch.from_arrays(columns, names=batch.schema.names)


def mapped(table: Table, change: Callable[[Any, Path], Any]) -> Table:
    schema = map_batch(change, arrow.empty_batch(table.schema)).schema
    batches = lambda: (map_batch(change, batch) for batch in table.batches())  # noqa: E731
    return replace(table, schema=schema, batches=batches)


def leaf_types(schema: Any) -> dict[Path, Any]:
    types = {}

    def add(array: Any, path: Path) -> Any:
        types[path] = array.type
        return array

    map_batch(add, arrow.empty_batch(schema))
    return types


def narrowed(table: Table) -> Table:
    """Rounds float64 to float32."""

    def narrow(array: Any, path: Path) -> Any:
        if array.type != pa.float64():
            return array
        result = array.cast(pa.float32())
        too_large = array.filter(pc.and_(pc.is_inf(result), pc.is_finite(array)))
        if len(too_large):
            raise CommandError(
                f"column {'/'.join(path)!r} holds {too_large[0]}, which is beyond the range of "
                "float32; leave out --float32"
            )
        return result

    return mapped(table, narrow)


def with_text(table: Table) -> Table:
    """Reads the table once to give the type of text to each binary column that is all UTF-8."""
    texts = {path for path, kind in leaf_types(table.schema).items() if kind == pa.binary()}

    def check(array: Any, path: Path) -> Any:
        try:
            if path in texts and pc.any(pc.match_substring(array.cast(pa.string()), "\0")).as_py():
                texts.remove(path)
        except pa.ArrowInvalid:
            texts.remove(path)
        return array

    for batch in table.batches():
        if not texts:
            break
        map_batch(check, batch)
    return mapped(table, lambda array, path: array.cast(pa.string()) if path in texts else array)


def stored_values(array: Any) -> Any:
    """Flat values in the types that records have: dates and times become their counts."""
    values = arrow.to_numpy(array)
    return values.view(np.int64) if values.dtype.kind in "mM" else values


def stored_form(kind: Any) -> str | None:
    """What a value of a type that records lack turns into."""
    types = pa.types
    if types.is_timestamp(kind) or types.is_date(kind):
        unit = np.datetime_data(arrow.numpy_dtype(kind))[0].replace("D", "days")
        return f"int64, in {unit} since 1970"
    if types.is_time(kind) or types.is_duration(kind):
        return f"int64, in {kind.unit}"
    return "text" if types.is_decimal(kind) else None
