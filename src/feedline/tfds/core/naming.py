"""The names of datasets and of their shards."""

import dataclasses
import re
from contextlib import suppress
from typing import Any

from feedline.catalog.shards import DEFAULT_TEMPLATE, shard_names
from feedline.tfds.core.utils import Path
from feedline.tfds.missing import refusing

_REFERENCE = re.compile(
    r"(?P<name>(?:[\w-]+:)?[a-zA-Z]\w*)(?:/(?P<config>[\w+.-]+))?"
    r"(?::(?P<version>(?:\d+|\*)(?:\.(?:\d+|\*)){2}))?(?:/(?P<arguments>\w+=[^,]+(?:,\w+=[^,]+)*),?)?"
)
_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z0-9])|(?<=[a-z0-9])(?=[A-Z])")


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class DatasetName:
    namespace: str | None
    name: str

    def __init__(
        self, namespace_name: str = "", *, namespace: str | None = None, name: str | None = None
    ) -> None:
        prefix, _, rest = namespace_name.rpartition(":")
        vars(self).update(namespace=namespace or prefix or None, name=name or rest)

    def __str__(self) -> str:
        return ":".join(filter(None, [self.namespace, self.name]))

    def __repr__(self) -> str:
        return f"DatasetName({str(self)!r})"


def camelcase_to_snakecase(name: str) -> str:
    return _WORD_START.sub("_", name).lower()


def parse_builder_name_kwargs(
    name: str, **builder_kwargs: Any
) -> tuple[DatasetName, dict[str, Any]]:
    """Takes `name/config:version/key=value,key=value` apart. Only the name is required."""
    if (found := _REFERENCE.fullmatch(name)) is None:
        raise ValueError(
            f"a dataset is named like mnist or glue/cola:2.*.*, not {name!r}. To open a path, "
            "use tfds.builder_from_directory"
        )
    pairs = [each.split("=", 1) for each in filter(None, (found["arguments"] or "").split(","))]
    arguments = {key: _literal(value) for key, value in pairs}
    for key in filter(found.group, ("config", "version")):
        if key in arguments:
            raise ValueError(f"{name!r} gives the {key} twice")
        arguments[key] = found[key]
    return DatasetName(camelcase_to_snakecase(found["name"])), dict(**arguments, **builder_kwargs)


def _literal(text: str) -> Any:
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return {"True": True, "False": False}.get(text, text)


@dataclasses.dataclass
class ShardedFileTemplate:
    data_dir: Any
    template: str = DEFAULT_TEMPLATE
    dataset_name: str = ""
    split: str = ""
    filetype_suffix: str = ""

    def sharded_filenames(self, num_shards: int) -> list[str]:
        parts = self.dataset_name, self.split, self.filetype_suffix
        return shard_names(self.template, *parts, num_shards)

    def sharded_filepaths(self, num_shards: int) -> list[Path]:
        return [Path(self.data_dir, name) for name in self.sharded_filenames(num_shards)]


__getattr__ = refusing(__name__)
