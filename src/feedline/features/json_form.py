"""The nodes of features.json, in the current form and the two older ones.

Connectors see one form of their content: snake_case keys, a shape as a list with None for unknown
sizes, numbers as numbers, and inner features already built.
"""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from feedline import limits
from feedline.errors import ParseError
from feedline.features.places import Path, unreadable

Json = dict[str, Any]

TFDS_PACKAGE = "tensorflow_datasets.core.features."

_INTEGERS = ("length", "maximum", "minimum", "num_classes", "sample_rate")
_NOT_CONTENT = ("python_class_name", "description", "value_range")
_OLD_DICT = f"{TFDS_PACKAGE}features_dict.FeaturesDict"
_OLD_SEQUENCES = (
    f"{TFDS_PACKAGE}sequence_feature.Sequence",
    f"{TFDS_PACKAGE}dataset_feature.Dataset",
)


class Node(NamedTuple):
    class_name: str
    content: Json
    description: str | None
    value_range: str | None
    path: Path
    source: Json
    """The node as it was written."""


def read(source: Any, build: Callable[[Node], Any], path: Path = (), depth: int = 0) -> Any:
    """What `build` makes of a node, after it has made the node's inner features."""
    if depth > limits.max_nesting:
        raise unreadable(path, f"it is nested past feedline.limits.max_nesting ({depth - 1})")
    try:
        fields = _snake_keys(source)
        name, kind, content = _old_parts(fields) if "type" in fields else _parts(fields)
        if kind == "features_dict":
            content["features"] = {
                key: read(child, build, (*path, key), depth + 1)
                for key, child in _object(content.get("features", {})).items()
            }
        elif kind == "sequence":
            content["feature"] = read(content["feature"], build, path, depth + 1)
        notes = fields.get("description"), fields.get("value_range")
        return build(Node(name, content, *notes, path, source))
    except ParseError:
        raise
    except KeyError as error:
        raise unreadable(path, f"its JSON lacks {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise unreadable(path, error) from error


def _parts(fields: Json) -> tuple[str, str, Json]:
    if "python_class_name" not in fields:
        raise KeyError("pythonClassName")
    kind = next((key for key in fields if key not in _NOT_CONTENT), "")
    return str(fields["python_class_name"]), kind, _from_message(kind, fields.get(kind, {}))


def _old_parts(fields: Json) -> tuple[str, str, Json]:
    name, content = str(fields["type"]), fields["content"]
    if message := fields.get("proto_cls"):
        kind = _snake(str(message).rpartition(".")[2])
        content = json.loads(content) if isinstance(content, str) else content
        return name, kind, _from_message(kind, content)
    if name == _OLD_DICT:
        return name, "features_dict", {"features": content}
    return name, "sequence" if name in _OLD_SEQUENCES else "", dict(_object(content))


def _from_message(kind: str, message: Any) -> Json:
    content = _snake_keys(message)
    if kind == "json_feature":
        return _object(json.loads(content.get("json", "{}")))
    for key in _INTEGERS:
        if content.get(key) is not None:
            content[key] = int(content[key])
    if "shape" in content:
        sizes = map(int, _object(content["shape"]).get("dimensions", []))
        content["shape"] = [None if size == -1 else size for size in sizes]
    if "label" in content:
        content["label"] = _from_message("class_label", content["label"])
    if kind == "sequence":
        length = content.get("length", 0)
        content["length"] = None if length == -1 else length
    return content


def write(class_name: str, kind: str | None, content: Json, **notes: str | None) -> Json:
    """A node in the current form. With no `kind`, the content is a user's own JSON."""
    body = _message(content) if kind else {"json": json.dumps(content)}
    node = {"pythonClassName": class_name, _camel(kind or "json_feature"): body}
    return node | {_camel(key): note for key, note in notes.items() if note}


def _message(content: Json) -> Json:
    message = {}
    for key, value in content.items():
        if key == "shape":
            sizes = [str(-1 if size is None else size) for size in value]
            value = {"dimensions": sizes} if sizes else {}
        elif key == "label":
            value = _message(value)
        elif key == "length" and value is None:
            value = -1
        if value is not None and value is not False and value != []:
            message[_camel(key)] = str(value) if key in _INTEGERS else value
    return message


def _object(value: Any) -> Json:
    if not isinstance(value, dict):
        raise TypeError(f"expected a JSON object, found {value!r:.80}")
    return value


def _snake_keys(value: Any) -> Json:
    return {_snake(key): child for key, child in _object(value).items()}


def _snake(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
