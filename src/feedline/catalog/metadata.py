"""`DatasetInfo`: what a folder says about itself."""

import errno
import html
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from feedline.catalog import documents
from feedline.catalog.documents import INFO_FILE, METADATA_FILE, Message
from feedline.catalog.shards import (
    DEFAULT_TEMPLATE,
    FileInstruction,
    Shard,
    SplitDict,
    SplitInfo,
    shard_names,
)
from feedline.errors import DataLossError
from feedline.features import FeatureConnector, to_feature
from feedline.features.connector import FEATURES_FILE
from feedline.io import gfile, records
from feedline.io.files.litter import is_temporary
from feedline.io.records import RecordFormat
from feedline.wording import counted

Connectors = Mapping[str, Any] | None

_FORMATS = {
    "tfrecord": "TFRecordFormat",
    "array_record": "ArrayRecordFormat",
    "parquet": "ParquetFormat",
}


class DatasetInfo:
    """The metadata of a version folder. Opening it reads no shard and imports nothing it names."""

    def __init__(
        self,
        folder: str,
        features: Any = None,
        connectors: Connectors = None,
        file_format: str | None = None,
    ) -> None:
        self.data_dir = folder
        self._given_features = None if features is None else to_feature(features)
        self._connectors = connectors
        path = gfile.join(folder, INFO_FILE)
        try:
            self._read(Message(documents.read_json(path)))
            self.file_format = file_format or self._default_format()
            self.splits = self._splits(self.file_format)
        except ValueError as error:
            raise DataLossError(f"{path} is not TFDS metadata: {error}", path=path) from None
        if self.file_format not in self.file_formats:
            raise ValueError(f"{folder} holds {self.file_formats}, but no {file_format!r} files")

    def _read(self, fields: Message) -> None:
        self._fields = fields
        self.name = fields.get("name", str)
        if not self.name:
            raise ValueError("it gives no name")
        self.version = fields.get("version", str)
        self.config_name = fields.get("configName", str) or None
        self.config_description = fields.get("configDescription", str)
        self.description = fields.get("description", str)
        self.citation = fields.get("citation", str)
        self.homepage = next(iter(fields.child("location").texts("urls")), "")
        self.license = fields.child("redistributionInfo").get("license", str)
        self.release_notes: dict[str, str] = fields.get("releaseNotes", dict)
        self.download_size = fields.count("downloadSize")
        self.disable_shuffling = fields.get("disableShuffling", bool)
        self.is_blocked = fields.get("isBlocked", str)
        self.supervised_keys = documents.read_supervised_keys(fields.child("supervisedKeys"))
        main_format = fields.get("fileFormat", str) or "tfrecord"
        self.file_formats = [main_format, *fields.texts("alternativeFileFormats")]

    def _default_format(self) -> str:
        return next((name for name in self.file_formats if name in _FORMATS), self.file_formats[0])

    def _splits(self, file_format: str) -> SplitDict:
        splits: dict[str, SplitInfo] = {}
        for fields in self._fields.children("splits"):
            name, lengths = fields.get("name", str), fields.counts("shardLengths")
            if not name or name in splits:
                raise ValueError(f"a split has no name, or shares the name {name!r}")
            template = fields.get("filepathTemplate", str) or DEFAULT_TEMPLATE
            names = shard_names(template, self.name, name, file_format, len(lengths))
            parts = [
                FileInstruction(f"{self.data_dir}/{file}", 0, length, length)
                for file, length in zip(names, lengths, strict=True)
            ]
            splits[name] = SplitInfo(name, parts, fields.count("numBytes"))
        return SplitDict(splits.values())

    @property
    def full_name(self) -> str:
        """`name/config/version`, without the parts that it lacks."""
        return "/".join(filter(None, [self.name, self.config_name, self.version]))

    @property
    def dataset_size(self) -> int:
        """The bytes of all records."""
        return sum(split.num_bytes for split in self.splits.values())

    @property
    def shards(self) -> list[Shard]:
        """Every shard of every split. One of length 0 need not exist."""
        splits = self.splits.values()
        return [Shard(part.filename, s.name, part.take) for s in splits for part in s.parts]

    @property
    def record_format(self) -> RecordFormat:
        """How to read the shards."""
        if self.file_format not in _FORMATS:
            raise ValueError(
                f"{self.data_dir} is stored as {self.file_format!r}, and feedline reads only "
                f"{', '.join(_FORMATS)}"
            )
        format: RecordFormat = getattr(records, _FORMATS[self.file_format])()
        return format

    @cached_property
    def config_dir(self) -> str:
        """Where the features and labels are: beside the shards, while a build is publishing."""
        for shard in self.shards[:1]:
            inner = shard.path.removeprefix(f"{self.data_dir}/").partition("/")[0]
            if is_temporary(inner):
                return gfile.join(self.data_dir, inner)
        return self.data_dir

    @property
    def has_given_features(self) -> bool:
        """Whether `features=` replaces those of the folder."""
        return self._given_features is not None

    @property
    def has_features(self) -> bool:
        """False for a folder from before TFDS 4, unless `features=` was given."""
        if self.has_given_features or self._fields.raw("features"):
            return True
        return gfile.exists(gfile.join(self.config_dir, FEATURES_FILE))

    @cached_property
    def features(self) -> Any:
        """The tree of feature connectors."""
        if self._given_features is not None:
            return self._given_features
        if not self.has_features:
            cause = (
                f"The folder has no {FEATURES_FILE}, as is usual before TFDS 4. Describe its "
                "examples with features=fl.features.FeaturesDict({...})"
            )
            raise FileNotFoundError(errno.ENOENT, cause, self.data_dir)
        if not self._fields.raw("features"):
            return FeatureConnector.from_config(self.config_dir, self._connectors)
        features = FeatureConnector.from_json(self._fields.raw("features"), self._connectors)
        features.load_metadata(self.config_dir, None)
        return features

    @cached_property
    def metadata(self) -> Any:
        """The content of metadata.json, or None."""
        path = gfile.join(self.config_dir, METADATA_FILE)
        return documents.read_json(path) if gfile.exists(path) else None

    def _summary(self) -> dict[str, str]:
        splits = [
            f"{name}: {split.num_examples:,} examples in {counted(split.num_shards, 'shard')}"
            for name, split in self.splits.items()
        ]
        rows = {
            "description": self.description,
            "config": self.config_description,
            "homepage": self.homepage,
            "folder": self.data_dir,
            "format": self.file_format + ", ordered" * self.disable_shuffling,
            "size": f"{self.dataset_size:,} bytes",
            "splits": "\n".join(splits),
            "features": repr(self.features) if self.has_features else f"no {FEATURES_FILE}",
            "supervised": repr(self.supervised_keys) if self.supervised_keys else "",
            "license": self.license,
            "citation": self.citation,
        }
        return {title: text.strip() for title, text in rows.items() if text.strip()}

    def __repr__(self) -> str:
        lines = [f"DatasetInfo {self.full_name}"]
        for title, text in self._summary().items():
            lines.append(f"  {title + ':':13}" + ("\n" + " " * 15).join(text.splitlines()))
        # A terminal would obey control characters in a description.
        return "".join(c if c.isprintable() or c == "\n" else " " for c in "\n".join(lines))

    def _repr_html_(self) -> str:
        style = 'style="text-align: left; vertical-align: top"'
        rows = "".join(
            f"<tr><th {style}>{title}</th><td {style}>"
            f'<pre style="white-space: pre-wrap; margin: 0">{html.escape(text)}</pre></td></tr>'
            for title, text in {"dataset": self.full_name, **self._summary()}.items()
        )
        return f"<table>{rows}</table>"
