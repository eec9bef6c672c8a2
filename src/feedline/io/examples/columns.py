"""The native parser, with its refusals put into words."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._native import examples as native
from feedline._native.records import PackedRecords
from feedline.errors import ParseError
from feedline.io.examples.kinds import DTYPE_OF, Kind, dtype_name

_MOST_KEYS_SHOWN = 8


class Column(NamedTuple):
    """What the native parser reads from one key, and under which name it returns it."""

    name: Hashable
    key: bytes
    kind: Kind
    in_steps: bool = False
    shape: tuple[int, ...] = ()
    fixed: bool = False
    """Whether there is exactly one item of `shape`, rather than any number."""
    sparse: bool = False
    required: bool = False
    fallback: bytes = b""


class Misfit(Exception):
    """A record whose values were read, but do not make what the feature describes."""

    def __init__(self, key: str, record: int, problem: str) -> None:
        super().__init__(key, record, problem)


def as_record(record: Any) -> bytes:
    if isinstance(record, bytes):
        return record
    if isinstance(record, bytearray | memoryview):
        return bytes(record)
    if isinstance(record, np.ndarray) and record.ndim == 0:
        return as_record(as_records(record[None])[0])
    raise TypeError(f"A serialized record is bytes, not {_sort_of(record)}.")


def as_records(records: Any) -> Sequence[bytes]:
    """The batch in a form that the native parser takes, which checks the items."""
    if isinstance(records, np.ndarray) and records.ndim == 1:
        if records.dtype.kind == "S":
            raise TypeError(
                f"An array of dtype {records.dtype} drops the zero bytes that end a record. "
                "Pass a list, or np.array(records, dtype=object)."
            )
        is_taken = type(records) is np.ndarray and records.dtype == object and records.flags.carray
        return records if is_taken else records.tolist()  # type: ignore[return-value]
    if not isinstance(records, list | tuple | PackedRecords):
        raise TypeError(
            f"A batch of records is a list or a 1-d object array of bytes, not {_sort_of(records)}."
        )
    return records  # type: ignore[return-value]


def is_batch(serialized: Any) -> bool:
    if isinstance(serialized, np.ndarray):
        return serialized.ndim > 0
    return isinstance(serialized, list | tuple | PackedRecords)


def _sort_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return type(value).__name__


def parse_error(
    failure: Exception,
    columns: Sequence[Column],
    records: Sequence[bytes],
    parse: Callable[[Sequence[bytes]], Any] | None,
) -> ParseError:
    """The error for the first bad record. `parse` is what failed on a batch, or None for one."""
    # The checks run one after another over the whole batch, so a later one may fail sooner.
    while parse and failure.args[1] > 0:
        try:
            parse(records[: failure.args[1]])
        except (native.Refused, Misfit) as earlier:
            failure = earlier
        else:
            break
    index = failure.args[1]
    if isinstance(failure, Misfit):
        key, message = failure.args[0], f"Feature {failure.args[0]!r}: {failure.args[2]}."
    else:
        key, message = _explain(failure, columns, bytes(records[index]))
    if parse is None:
        return ParseError(message, key=key)
    return ParseError(f"{message} (Record {index} of the batch.)", key=key, index=index)


def malformed(cause: str) -> str:
    return f"The record is not a valid Example or SequenceExample: {cause}."


def _explain(
    refused: Exception, columns: Sequence[Column], record: bytes
) -> tuple[str | None, str]:
    reason, _, number, step, kind, count, cause = refused.args
    if number < 0:
        return None, malformed(cause)
    column = columns[number]
    key = column.key.decode()
    subject = f"Feature list {key!r}" if column.in_steps else f"Feature {key!r}"
    if step >= 0:
        subject += f", step {step}"
    if reason == "malformed":
        return key, f"{subject} is malformed: {cause}."
    found, remedy = _values(count, Kind(kind)), ""
    if reason == "missing":
        found, remedy = "no such key", _about_keys(column, key, record)
    if kind == Kind.NONE and step < 0:
        option = "allow_missing=True" if column.in_steps else "a default_value"
        remedy += f" If it may be missing, give it {option}."
    elif kind == column.kind:
        remedy = " For a list of any length, use RaggedFeature or VarLenFeature."
    return key, f"{subject}: expected {_wanted(column)}, found {found}.{remedy}"


def _values(count: int, kind: Kind) -> str:
    if kind is Kind.NONE:
        return "a Feature with no values and no type"
    return f"{count} {dtype_name(DTYPE_OF[kind])} value{'' if count == 1 else 's'}"


def _wanted(column: Column) -> str:
    width, shape = math.prod(column.shape), list(column.shape)
    if column.fixed:
        return f"{_values(width, column.kind)} (shape {shape})"
    if width > 1:
        return f"a multiple of {_values(width, column.kind)} (items of shape {shape})"
    return f"{dtype_name(DTYPE_OF[column.kind])} values"


def _about_keys(column: Column, key: str, record: bytes) -> str:
    import difflib

    try:
        features, lists, _ = native.outline(record)
    except ValueError:
        return ""
    if key in features:
        return " The record has it as a context feature."
    if key in lists:
        return " The record has it as a feature list, which parse_sequence_example reads."
    keys = sorted(lists if column.in_steps else features)
    if not keys:
        return f" The record has no {'feature lists' if column.in_steps else 'features'}."
    if len(keys) <= _MOST_KEYS_SHOWN:
        return f" The record has {', '.join(repr(each[:100]) for each in keys)}."
    nearest = difflib.get_close_matches(key, [each[:100] for each in keys[:2000]])
    like = f", such as {', '.join(map(repr, nearest))}" if nearest else ""
    return f" The record has {len(keys)} other keys{like}."
