"""Mappings that are no dict, dataclasses and attrs instances, as containers of named fields."""

import copy
import dataclasses
import functools
from abc import ABC
from collections import UserDict
from collections.abc import Mapping
from typing import Any


class Record(ABC):  # noqa: B024  # Only `isinstance` uses it, which remembers each type's answer.
    @classmethod
    def __subclasshook__(cls, kind: Any) -> bool:
        if kind.__module__.startswith("feedline.") or {dict, tuple} & set(kind.__mro__):
            return False
        return field_names(kind) is not None or issubclass(kind, Mapping)


@functools.lru_cache(1024)
def field_names(kind: Any) -> tuple[str, ...] | None:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    attributes = getattr(kind, "__attrs_attrs__", None)
    return None if attributes is None else tuple(attribute.name for attribute in attributes)


def fields_of(record: Any) -> dict[Any, Any]:
    kind: Any = type(record)
    names = field_names(kind)
    if names is None:
        return dict(record)
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def from_fields(kind: type, fields: dict[Any, Any]) -> Any:
    """Runs none of the class's code, whose checks are meant for single values."""
    return _filled(object.__new__(kind), {"data": fields} if issubclass(kind, UserDict) else fields)


def with_fields(record: Any, fields: dict[Any, Any], keeps_extras: bool) -> Any:
    """Extras are attributes that are no fields, and so hold for one element only."""
    kind: Any = type(record)
    if field_names(kind) is None:
        # There is no general way to make any other mapping.
        is_known = isinstance(record, UserDict)
        return _filled(copy.copy(record), {"data": fields}) if is_known else fields
    rebuilt = from_fields(kind, fields)
    if keeps_extras and len(getattr(record, "__dict__", ())) > len(fields):
        for name, value in vars(record).items():
            if not isinstance(getattr(kind, name, None), functools.cached_property):
                vars(rebuilt).setdefault(name, value)
    return rebuilt


def _filled(record: Any, attributes: dict[str, Any]) -> Any:
    for name, value in attributes.items():
        object.__setattr__(record, name, value)
    return record
