"""`DatasetInfo`: what a builder declares, and what its folder adds."""

import abc
import dataclasses
import json
import textwrap
from types import SimpleNamespace
from typing import Any

from feedline import catalog
from feedline.catalog import documents, writing
from feedline.catalog.documents import METADATA_FILE
from feedline.io import gfile
from feedline.tfds.core.features.connector import OWN_CONNECTORS, connector_of, wrapped
from feedline.tfds.core.file_adapters import DEFAULT_FILE_FORMAT, FileFormat
from feedline.tfds.core.utils import Path, Size, Version
from feedline.tfds.missing import refusing


class Metadata(dict[str, Any], abc.ABC):
    """What else a builder stores with its data. It may be filled while the examples are made."""

    @abc.abstractmethod
    def save_metadata(self, data_dir: Any) -> None: ...

    @abc.abstractmethod
    def load_metadata(self, data_dir: Any) -> None: ...


class MetadataDict(Metadata):
    def save_metadata(self, data_dir: Any) -> None:
        documents.write_json(gfile.join(data_dir, METADATA_FILE), self)

    def load_metadata(self, data_dir: Any) -> None:
        stored = documents.read_json(gfile.join(data_dir, METADATA_FILE))
        self.clear()
        self.update(stored)


@dataclasses.dataclass(eq=False)
class DatasetIdentity:
    name: str
    version: Any
    data_dir: str
    module_name: str
    config_name: str | None = None
    config_description: str | None = None
    config_tags: list[str] | None = None
    release_notes: dict[str, str] | None = None

    @classmethod
    def from_builder(cls, builder: Any) -> "DatasetIdentity":
        config = builder.builder_config
        about: Any = (config.name, config.description, config.tags) if config else ()
        names = builder.name, builder.version, builder.data_dir, type(builder).__module__
        return dataclasses.replace(cls(*names, *about), release_notes=builder.release_notes)


def _tidied(text: str | None) -> str:
    return textwrap.dedent(text or "").strip()


class DatasetInfo:
    def __init__(
        self,
        *,
        builder: Any,
        description: str | None = None,
        features: Any = None,
        supervised_keys: tuple[Any, ...] | None = None,
        disable_shuffling: bool = False,
        nondeterministic_order: bool = False,
        homepage: str | None = None,
        citation: str | None = None,
        metadata: Metadata | None = None,
        license: str | None = None,
        redistribution_info: dict[str, str] | None = None,
        split_dict: Any = None,
    ) -> None:
        is_identity = isinstance(builder, DatasetIdentity)
        identity = builder if is_identity else DatasetIdentity.from_builder(builder)
        self.name, self.version = identity.name, Version(identity.version)
        self.data_dir, self.module_name = str(identity.data_dir), identity.module_name
        self.config_name, self.config_tags = identity.config_name or "", identity.config_tags or []
        self.config_description = identity.config_description
        self.release_notes = identity.release_notes or {}
        self.description, self.citation = _tidied(description), _tidied(citation)
        self._features = None if features is None else wrapped(connector_of(features))
        self.supervised_keys = None if supervised_keys is None else tuple(supervised_keys)
        self.disable_shuffling = bool(disable_shuffling)
        self.nondeterministic_order = nondeterministic_order
        self._homepage = homepage or ""
        if not isinstance(metadata, Metadata | None):
            raise ValueError(f"metadata must be a tfds.core.MetadataDict, not {metadata!r:.100}")
        self.metadata = metadata
        license = _tidied(license or (redistribution_info or {}).get("license"))
        self.redistribution_info = SimpleNamespace(license=license)
        self.splits = split_dict or catalog.SplitDict([])
        self.file_format: FileFormat | None = None
        self.download_size = Size()
        self._stored: catalog.DatasetInfo | None = None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"feedline.tfds does not have DatasetInfo.{name}")

    @property
    def features(self) -> Any:
        """None for a folder from before TFDS 4, which does not describe them."""
        if self._features is None and self._stored is not None and self._stored.has_features:
            self._features = wrapped(self._stored.features)
        return self._features

    @property
    def full_name(self) -> str:
        return "/".join(filter(None, [self.name, self.config_name, str(self.version)]))

    @property
    def homepage(self) -> str:
        return self._homepage or f"https://www.tensorflow.org/datasets/catalog/{self.name}"

    @property
    def dataset_size(self) -> Size:
        return Size(sum(split.num_bytes for split in self.splits.values()))

    @property
    def initialized(self) -> bool:
        return self._stored is not None

    def set_splits(self, split_dict: Any) -> None:
        self.splits = split_dict
        if self._stored is not None:
            self._stored.splits = split_dict

    def set_file_format(self, file_format: str | FileFormat | None, override: bool = False) -> None:
        wanted = FileFormat(file_format or self.file_format or DEFAULT_FILE_FORMAT)
        if self.file_format not in (None, wanted) and (self.initialized or not override):
            raise ValueError(f"{self.full_name} is stored as {self.file_format}, not as {wanted}")
        self.file_format = wanted

    def read_from_directory(self, dataset_info_dir: Any) -> None:
        file_format = self.file_format and self.file_format.value
        self._adopt(catalog.DatasetInfo(str(dataset_info_dir), None, OWN_CONNECTORS, file_format))

    def _adopt(self, stored: catalog.DatasetInfo) -> None:
        """What the code declares stays, except for what is a fact about the shards."""
        if self._features is not None:
            self._features.load_metadata(stored.config_dir, None)
        self._stored, self.data_dir, self.splits = stored, stored.data_dir, stored.splits
        self.file_format = FileFormat(stored.file_format)
        self.disable_shuffling = stored.disable_shuffling
        self.download_size = Size(stored.download_size)
        for name in "description", "citation", "supervised_keys":
            setattr(self, name, getattr(self, name) or getattr(stored, name))
        self._homepage = self._homepage or stored.homepage
        self.redistribution_info.license = self.redistribution_info.license or stored.license
        has_file = gfile.exists(gfile.join(stored.config_dir, METADATA_FILE))
        if self.metadata is None and has_file:
            self.metadata = MetadataDict()
        if self.metadata is not None and (has_file or not isinstance(self.metadata, MetadataDict)):
            self.metadata.load_metadata(Path(stored.config_dir))

    def _fields(self) -> dict[str, Any]:
        """The content of dataset_info.json."""
        texts = self.description, self.citation, self._homepage, self.redistribution_info.license
        fields = {
            **writing.identity("", self.name, self.config_name or None, str(self.version)),
            **writing.info_fields(self.features, *texts, self.supervised_keys),
            "configDescription": self.config_description,
            "configTags": self.config_tags,
            "moduleName": self.module_name,
            "releaseNotes": {str(key): note for key, note in self.release_notes.items()},
            "disableShuffling": self.disable_shuffling,
            "fileFormat": (self.file_format or DEFAULT_FILE_FORMAT).value,
        }
        splits = self.splits.values()
        listed = [writing.split_json(str(s.name), s.shard_lengths, s.num_bytes) for s in splits]
        return {**{key: value for key, value in fields.items() if value}, "splits": listed}

    @property
    def as_json(self) -> str:
        return json.dumps(self._fields(), indent=2, sort_keys=True)

    def __repr__(self) -> str:
        """It depends only on the folder and its path, so code may use it as the key of a cache."""
        splits = "".join(f"\n    {name!r}: {self.splits[name]}," for name in sorted(self.splits))
        license = self.redistribution_info.license
        about_config = self.config_description
        rows = {
            "name": repr(self.name),
            "full_name": repr(self.full_name),
            "description": f'"""\n{self.description}\n"""',
            "config_description": f'"""\n{about_config}\n"""' if about_config else "",
            "config_tags": ", ".join(self.config_tags),
            "homepage": repr(self.homepage),
            "data_dir": repr(self.data_dir),
            "file_format": (self.file_format or DEFAULT_FILE_FORMAT).value,
            "download_size": repr(self.download_size),
            "dataset_size": repr(self.dataset_size),
            "features": repr(self.features),
            "supervised_keys": repr(self.supervised_keys),
            "disable_shuffling": repr(self.disable_shuffling),
            "nondeterministic_order": repr(self.nondeterministic_order),
            "splits": f"{{{splits}\n}}",
            "citation": f'"""{self.citation}"""',
            "redistribution_info": license and f"license: {json.dumps(license)}",
        }
        body = "\n".join(f"{key}={text}," for key, text in rows.items() if text)
        return f"tfds.core.DatasetInfo(\n{body}".replace("\n", "\n    ") + "\n)"


__getattr__ = refusing(__name__)
