"""The JSON files of a folder, read with errors that name the file and the field."""

import json
import re
from typing import Any, TypeVar

from feedline import limits
from feedline.errors import DataLossError
from feedline.features.metadata_files import read_metadata
from feedline.io.files import atomic_write

T = TypeVar("T")

INFO_FILE = "dataset_info.json"
METADATA_FILE = "metadata.json"
LICENSE_FILE = "LICENSE"


def read_json(path: str) -> Any:
    content = read_metadata(path)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataLossError(f"{path} is not valid JSON: {error}", path=path) from None


def write_json(path: str, content: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


class Message:
    """A protocol buffer in JSON: names in camelCase or snake_case, and defaults left out."""

    def __init__(self, fields: Any, place: str = "") -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"{place.rstrip('.') or 'the content'} is not a JSON object")
        self.fields = fields
        self._place = place

    def raw(self, name: str) -> Any:
        snake_case = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
        return self.fields.get(name, self.fields.get(snake_case))

    def get(self, name: str, kind: type[T]) -> T:
        value = self.raw(name)
        if value is None:
            return kind()
        if not isinstance(value, kind):
            raise ValueError(f"{self._place}{name} is not a {kind.__name__}: {value!r:.60}")
        return value

    def texts(self, name: str) -> list[str]:
        return [str(item) for item in self.get(name, list)]

    def count(self, name: str) -> int:
        return self._count(self.raw(name) or 0, name)

    def counts(self, name: str) -> list[int]:
        return [self._count(item, name) for item in self.get(name, list)]

    def child(self, name: str) -> "Message":
        return Message(self.get(name, dict), f"{self._place}{name}.")

    def children(self, name: str) -> list["Message"]:
        items = enumerate(self.get(name, list))
        return [Message(item, f"{self._place}{name}[{index}].") for index, item in items]

    def _count(self, value: Any, name: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}(\.0)?", str(value)):
            raise ValueError(f"{self._place}{name} holds {value!r:.60}, which is not a count")
        return int(str(value).removesuffix(".0"))


def read_supervised_keys(keys: Message) -> tuple[Any, ...] | None:
    if keys.get("input", str) and keys.get("output", str):
        return keys.get("input", str), keys.get("output", str)
    return (_read_nest(keys, 0) or None) if keys.raw("tuple") else None


def _read_nest(nest: Message, depth: int) -> Any:
    if depth > limits.max_nesting:
        raise ValueError("supervisedKeys is nested deeper than feedline.limits.max_nesting")
    if nest.raw("tuple") is not None:
        return tuple(_read_nest(item, depth + 1) for item in nest.child("tuple").children("items"))
    if nest.raw("dict") is not None:
        items = nest.child("dict").child("dict")
        return {key: _read_nest(items.child(key), depth + 1) for key in sorted(items.fields)}
    return nest.get("featureKey", str)


def supervised_keys_json(keys: Any) -> dict[str, Any]:
    if isinstance(keys, str):
        return {"featureKey": keys}
    if isinstance(keys, dict):
        return {"dict": {"dict": {name: supervised_keys_json(key) for name, key in keys.items()}}}
    return {"tuple": {"items": [supervised_keys_json(key) for key in keys]}}
