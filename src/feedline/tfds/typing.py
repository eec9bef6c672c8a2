"""Names for annotations."""

import os
from typing import Any, TypeAlias, TypeVar

from feedline.catalog.splits import SplitArg as SplitArg
from feedline.tfds.missing import refusing

T = TypeVar("T")

Dim: TypeAlias = int | None
Shape: TypeAlias = tuple[Dim, ...] | list[Dim]
Key: TypeAlias = int | str | bytes
KeySerializedExample: TypeAlias = tuple[Key, bytes]
PathLike: TypeAlias = str | os.PathLike[str]
Json: TypeAlias = dict[str, Any]

TupleOrList: TypeAlias = tuple[T, ...] | list[T]
ListOrElem: TypeAlias = T | list[T]
TreeDict: TypeAlias = T | dict[str, Any]
Tree: TypeAlias = T | dict[str, Any] | tuple[Any, ...] | list[Any]
ListOrTreeOrElem: TypeAlias = T | dict[str, Any] | list[T]

DecoderArg = FeatureConnectorArg = FeatureSpecs = JsonValue = Any
NpArrayOrScalar = NpArrayOrScalarDict = Tensor = TensorDict = TfdsDType = Any

__getattr__ = refusing(__name__)
