"""Nests of data specs: dicts, lists and tuples, to any depth."""

from collections.abc import Callable, Mapping
from typing import Any

from feedline import limits
from feedline.federated.data_spec import DataSpec
from feedline.values import nest
from feedline.values.nest import Nest


def is_data_spec_or_structure(value: Any) -> bool:
    """Whether `value` is a `DataSpec`, or a nest that holds nothing else."""
    try:
        check_data_spec_or_structure(value)
    except TypeError:
        return False
    return True


def check_data_spec_or_structure(value: Any, name: str = "value") -> None:
    """Raises TypeError, naming the place, unless `is_data_spec_or_structure(value)`."""
    _map_specs(lambda spec: spec, value, name)


def type_signature_of(specs: Any) -> Nest:
    """The nest with each spec's `type_signature` in its place. Lists become tuples."""
    return _map_specs(lambda spec: spec.type_signature, specs, "specs")


def example_selectors(specs: Any) -> list[Any]:
    """The selector of each spec, depth first, in the order in which the nest's type prints."""
    selectors: list[Any] = []
    _map_specs(lambda spec: selectors.append(spec.example_selector_proto), specs, "specs")
    return selectors


def _map_specs(function: Callable[[DataSpec], Any], value: Any, place: str, depth: int = 0) -> Any:
    if isinstance(value, DataSpec):
        return function(value)
    if not isinstance(value, Mapping | list | tuple):
        raise TypeError(
            f"{place} must be a DataSpec, or a dict, list or tuple of them, not "
            f"{type(value).__name__}"
        )
    if depth >= limits.max_nesting:
        raise TypeError(f"{place} is nested deeper than limits.max_nesting")
    if not isinstance(value, dict | tuple):
        value = dict(value) if isinstance(value, Mapping) else tuple(value)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    children = [_map_specs(function, child, f"{place}[{key!r}]", depth + 1) for key, child in items]
    return nest.rebuild(value, children)
