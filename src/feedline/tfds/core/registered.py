"""Where a name is looked up: among the builder classes, and in the data folders."""

import abc
import inspect
import os
from typing import Any

from feedline.catalog.locating import folder_path
from feedline.tfds.core import naming
from feedline.tfds.missing import refusing

_classes: dict[str, Any] = {}
_data_dirs: list[str] = []


class DatasetNotFoundError(ValueError):
    """No builder class has the name, and no data folder holds such a dataset."""


class RegisteredDataset(abc.ABC):
    """A class of a name that is taken replaces the earlier one, as a notebook needs."""

    name: str

    def __init_subclass__(cls, skip_registration: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not vars(cls).get("name"):
            cls.name = _name_of(cls)
        if not skip_registration and not inspect.isabstract(cls):
            _classes[cls.name] = cls


def _name_of(cls: type) -> str:
    if cls.__name__ != "Builder":
        return naming.camelcase_to_snakecase(cls.__name__)
    *packages, module = cls.__module__.split(".")
    if module.endswith("_dataset_builder"):
        return module.removesuffix("_dataset_builder")
    if not packages:
        raise ValueError(
            "a class called Builder belongs in NAME_dataset_builder.py, or sets `name`"
        )
    return packages[-1]


def builder_cls(name: str) -> Any:
    """A builder class that has been imported. TFDS's own catalog of classes is not here."""
    parsed, arguments = naming.parse_builder_name_kwargs(name)
    if arguments:
        raise ValueError(f"builder_cls takes only a dataset's name, not {name!r}")
    if str(parsed) not in _classes:
        raise DatasetNotFoundError(f"no builder class called {parsed} has been imported")
    return _classes[str(parsed)]


def list_builders(*, with_community_datasets: bool = True) -> list[str]:
    return sorted(_classes)


def add_data_dir(data_dir: Any) -> None:
    """Makes a folder one of those that are searched when no `data_dir` is given."""
    _data_dirs.append(folder_path(data_dir))


def data_dirs(given: Any) -> list[str]:
    """The folders to search. A new dataset goes into the first."""
    if given:
        return [folder_path(given)]
    return [folder_path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"), *_data_dirs]


__getattr__ = refusing(__name__)
