"""What a selector says: the name of a collection, and criteria for its records."""

import hashlib
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

import numpy as np

from feedline.engine import arguments
from feedline.errors import ParseError
from feedline.federated import protos
from feedline.io.examples import decode_example

_URI = re.compile(r"(?:app|simulation):(?://([^/?#]*)|(?=/))([^?#]*)", re.IGNORECASE)
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OF_LISTS = ("in", "not in")
_OPERATORS = ("==", "!=", *_ORDERINGS, *_OF_LISTS)


def make_selector(
    collection_uri: str,
    *,
    split: str | None = None,
    limit: int | None = None,
    where: Iterable[tuple[str, str, Any]] = (),
) -> Any:
    """An `ExampleSelector` for the first `limit` records of `split` that pass all of `where`.

    A comparison is `(feature, operator, value)`, such as `("label", "in", [0, 1])`.
    """
    collection_name(collection_uri)
    if split is not None and not (isinstance(split, str) and split):
        raise ValueError(f"split must be the name of a split, not {split!r}")
    criteria = protos.Criteria(split=split, where=map(_comparison, where))
    if limit is not None:
        criteria.limit = arguments.integer("limit", limit, at_least=0)
    packed = protos.pack(criteria) if criteria.ListFields() else None
    return protos.ExampleSelector(collection_uri=collection_uri, criteria=packed)


def _comparison(triple: Any) -> Any:
    if not (isinstance(triple, tuple | list) and len(triple) == 3 and isinstance(triple[0], str)):
        raise TypeError(f"where is a list of (feature, operator, value), and holds {triple!r}")
    feature, relation, value = triple
    arguments.choice("an operator", relation, *_OPERATORS)
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_list != (relation in _OF_LISTS):
        wanted = "one value" if is_list else "a list of values"
        raise TypeError(f"{relation!r} compares {feature!r} with {wanted}, not {value!r}")
    comparison = protos.Comparison(feature=feature, operator=relation)
    for each in value if is_list else [value]:
        if isinstance(each, str | bytes):
            comparison.strings.append(each.encode() if isinstance(each, str) else bytes(each))
        elif isinstance(each, int | np.integer | np.bool_):
            comparison.ints.append(int(each))
        elif isinstance(each, float | np.floating):
            comparison.floats.append(float(each))
        else:
            raise TypeError(f"{feature!r} can be compared with numbers or strings, not {each!r}")
    for values in comparison.ints, comparison.floats, comparison.strings:
        values.sort()  # A set has another order in each process.
    Condition(comparison)
    return comparison


def collection_name(uri: str, app: str = "") -> str:
    """The decoded path of the URI, after its authority unless that is empty or `app`."""
    match = _URI.fullmatch(uri)
    if match is None:
        raise ValueError(
            f"{uri!r} is not a collection URI, which is app:/name or app://owner/name (or "
            "simulation: for app:), with no query or fragment"
        )
    owner, path = match[1] or "", match[2].removesuffix("/")
    quoted = ([] if owner in ("", app) else [owner]) + path.split("/")[1:]
    parts = [unquote(part, errors="surrogateescape") for part in quoted]
    for part in parts:
        check_part(part, f"the collection URI {uri!r}")
    return "/".join(parts)


def check_part(part: str, whole: str) -> None:
    """Refuses what could lead out of a folder, so that no store has to."""
    if part in ("", ".", "..") or re.search(r"[/\\\x00-\x1f\ud800-\udfff]", part):
        raise ValueError(f"{whole} has the part {part!r}, which is not a plain name")


class Condition:
    """One comparison, ready to be made."""

    def __init__(self, comparison: Any) -> None:
        self.feature, self.relation = comparison.feature, comparison.operator
        arguments.choice("an operator", self.relation, *_OPERATORS)
        numbers = [*comparison.ints, *comparison.floats]
        self.of_strings = bool(comparison.strings)
        if numbers and self.of_strings:
            raise ValueError(f"{self.feature!r} is compared with both numbers and strings")
        if self.relation not in _OF_LISTS and len(numbers or comparison.strings) != 1:
            raise ValueError(f"{self.relation!r} compares {self.feature!r} with one value")
        self.values = frozenset(numbers or comparison.strings)
        # A float feature holds 0.1 as the nearest float32, which must equal the 0.1 asked for.
        with np.errstate(over="ignore"):
            self.rounded = frozenset(np.array(numbers, np.float32).tolist())

    def holds(self, found: Any) -> bool:
        if found is None or not len(found):
            return False
        if self.values and (found.dtype == object) != self.of_strings:
            held, given = ("numbers", "a string") if self.of_strings else ("strings", "a number")
            message = f"feature {self.feature!r} holds {held}, and is compared with {given}"
            raise ParseError(message, key=self.feature)
        values = self.rounded if found.dtype.kind == "f" else self.values
        if compare := _ORDERINGS.get(self.relation):
            (bound,) = values
            return any(compare(each, bound) for each in found.tolist())
        return values.isdisjoint(found.tolist()) == (self.relation in ("!=", "not in"))


class Criteria:
    """The criteria of a selector, which may have come from another machine."""

    def __init__(self, selector: Any) -> None:
        packed = selector.criteria
        try:
            is_set = protos.is_set(packed)
            message = protos.unpack(packed, protos.Criteria) if is_set else protos.Criteria()
            self.conditions = [Condition(comparison) for comparison in message.where]
            if message.split:
                check_part(message.split, "the split")
        except ValueError as error:
            uri = selector.collection_uri
            raise ValueError(f"the criteria for {uri!r} cannot be used: {error}") from None
        self.split: str | None = message.split or None
        self.limit: int | None = message.limit if message.HasField("limit") else None
        self.digest = hashlib.sha256(message.SerializeToString(deterministic=True)).digest()[:8]

    def accepts(self, record: bytes) -> bool:
        if not self.conditions:
            return True
        features = decode_example(record)
        return all(each.holds(features.get(each.feature)) for each in self.conditions)
