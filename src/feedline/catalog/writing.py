"""`build`: writes a folder that TFDS and `load` open."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from feedline.catalog import documents
from feedline.catalog.locating import CONFIG_NAME, DATASET_NAME, VERSION, folder_path
from feedline.catalog.metadata import DatasetInfo
from feedline.catalog.publishing import publication
from feedline.catalog.shard_writing import WRITERS, Layout
from feedline.catalog.shards import DEFAULT_TEMPLATE, shard_names
from feedline.catalog.split_writing import write_split
from feedline.catalog.splits import SPLIT_NAME
from feedline.catalog.supervised import pick
from feedline.dataset.dataset import Dataset
from feedline.engine import arguments
from feedline.engine.node import INFINITE_CARDINALITY
from feedline.features import to_feature
from feedline.io import gfile
from feedline.io.files import PathArg, atomic_write


def build(
    path: PathArg,
    features: Any,
    splits: Mapping[str, Any],
    *,
    name: str | None = None,
    version: str | None = None,
    config: str | None = None,
    description: str = "",
    citation: str = "",
    homepage: str = "",
    license: str = "",
    supervised_keys: tuple[Any, ...] | None = None,
    metadata: Mapping[str, Any] | None = None,
    shuffle: bool | None = None,
    disable_shuffling: bool = False,
    file_format: str = "tfrecord",
    max_shard_bytes: int | None = None,
    index: bool = False,
    overwrite: bool = False,
    beam_options: Any = None,
) -> DatasetInfo:
    """Writes examples into the folder `path`, which opens only once all of them are there.

    Each split is an iterable of examples or of `(key, example)` pairs, or an Apache Beam transform
    that yields them, which runs with `beam_options`. Pairs are shuffled by key, as in TFDS. Other
    examples keep their order, unless they come class after class. `shuffle=True` always shuffles,
    and `shuffle=False` always keeps the order. `disable_shuffling` sorts pairs by key, and marks
    the order as meaningful, so that readers do not interleave the shards. The name and version
    come from a path like `.../name/1.0.0` unless they are given. `index` leaves the offset index
    beside the shards, so that no reader has to scan them.
    """
    folder = folder_path(path)
    features = to_feature(features)
    arguments.choice("file_format", file_format, *WRITERS)
    if max_shard_bytes is not None:
        max_shard_bytes = arguments.integer("max_shard_bytes", max_shard_bytes, at_least=1)
    if not isinstance(shuffle, bool | None):
        raise TypeError(f"shuffle must be True, False or None, not {shuffle!r}")
    if shuffle and disable_shuffling:
        raise ValueError("shuffle=True and disable_shuffling=True contradict each other")
    is_ordered = bool(disable_shuffling)
    transforms = _check_splits(splits, shuffle, beam_options)
    info = {
        **identity(folder, name, config, version),
        **info_fields(features, description, citation, homepage, license, supervised_keys),
        "disableShuffling": is_ordered,
        "fileFormat": file_format,
    }
    info = {key: value for key, value in info.items() if value}
    texts = {
        documents.METADATA_FILE: "" if metadata is None else json.dumps(dict(metadata), indent=2),
        documents.LICENSE_FILE: license,
    }
    with publication(folder, overwrite) as work:
        files = write_small_files(work.staging, features, texts)
        prefixes = tuple(f"{info['name']}-{split}.{file_format}-" for split in splits)
        work.check_free(lambda file: file in files or file.startswith(prefixes))
        layout = Layout(work.staging, file_format, max_shard_bytes, bool(index))
        written = {}
        if transforms:
            from feedline.catalog.beam import write_splits

            written = write_splits(transforms, features, layout, is_ordered, beam_options)
        info["splits"] = []
        for split, examples in splits.items():
            if split not in written:
                written[split] = write_split(split, examples, features, layout, shuffle, is_ordered)
            shards = written[split]
            size = sum(shard.num_bytes for shard in shards)
            info["splits"].append(split_json(split, [each.length for each in shards], size))
            names = shard_names(DEFAULT_TEMPLATE, info["name"], split, file_format, len(shards))
            files.update(zip(names, (shard.name for shard in shards), strict=True))
        work.publish(files, info, features)
        if index:
            work.publish_indexes(files)
    return DatasetInfo(folder, features)


def check_split_name(split: Any) -> None:
    if not isinstance(split, str) or not SPLIT_NAME.fullmatch(split) or split == "all":
        raise ValueError(f"a split is named with letters, digits, _ and -, not {split!r}")


def _check_splits(
    splits: Mapping[str, Any], shuffle: bool | None, beam_options: Any
) -> dict[str, Any]:
    """Returns those that are Beam transforms."""
    if not isinstance(splits, Mapping) or not splits:
        raise TypeError('splits is a dict such as {"train": examples}, with at least one split')
    beam = sys.modules.get("apache_beam")
    transforms = {}
    for split, examples in splits.items():
        check_split_name(split)
        if beam is not None and isinstance(examples, beam.PTransform):
            transforms[split] = examples
        elif isinstance(examples, str | bytes | Mapping) or not (
            isinstance(examples, Iterable) or hasattr(examples, "__getitem__")
        ):
            raise TypeError(
                f"the split {split!r} must be an iterable of examples or a Beam transform, not "
                + type(examples).__name__
                + "; call it" * callable(examples)
            )
        elif isinstance(examples, Dataset) and examples.cardinality() == INFINITE_CARDINALITY:
            raise ValueError(f"the split {split!r} never ends")
    if transforms and shuffle is False:
        raise ValueError("a Beam transform gives no order that shuffle=False could keep")
    if beam_options is not None and not transforms:
        raise ValueError("beam_options was given, but no split is a Beam transform")
    return transforms


def identity(
    folder: str, name: str | None, config: str | None, version: str | None
) -> dict[str, Any]:
    grandparent, parent, last = f"//{folder}".split("/")[-3:]
    if VERSION.fullmatch(last):
        version = version or last
        if name == grandparent != parent:
            config = config or parent
        last = grandparent if config == parent else parent
    if name is None:
        name = re.sub(r"\W", "_", last, flags=re.ASCII).lower()
        name = name if DATASET_NAME.fullmatch(name) else f"dataset_{name}"
    version = version or "1.0.0"
    for what, value, form, example in [
        ("name", name, DATASET_NAME, "my_data"),
        ("version", version, VERSION, "1.0.0"),
        ("config", config or "none", CONFIG_NAME, "en-de"),
    ]:
        if not form.fullmatch(_text(what, value)):
            raise ValueError(f"TFDS opens only a {what} like {example!r}, not {value!r}")
    return {"name": name, "configName": config, "version": version}


def info_fields(
    features: Any, description: str, citation: str, homepage: str, license: str, keys: Any
) -> dict[str, Any]:
    return {
        "description": _text("description", description),
        "citation": _text("citation", citation),
        "location": _text("homepage", homepage) and {"urls": [homepage]},
        "redistributionInfo": _text("license", license) and {"license": license},
        "supervisedKeys": _supervised_keys(keys, features),
    }


def _text(what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    return value


def _supervised_keys(keys: tuple[Any, ...] | None, features: Any) -> dict[str, Any] | None:
    if keys is None:
        return None
    if not isinstance(keys, tuple | list) or len(keys) not in (2, 3):
        raise ValueError(f"supervised_keys is (input, target) or (input, target, weight): {keys!r}")
    pick(keys, features)
    return documents.supervised_keys_json(keys)


def write_small_files(staging: str, features: Any, texts: dict[str, str]) -> dict[str, str]:
    gfile.makedirs(staging)
    features.save_config(staging)
    for name, text in texts.items():
        if text:
            with atomic_write(gfile.join(staging, name)) as file:
                file.write(text.encode())
    return {name: name for name in gfile.listdir(staging)}


def split_json(split: str, lengths: list[int], num_bytes: int) -> dict[str, Any]:
    if not lengths:
        raise ValueError(f"the split {split!r} has no examples; was its generator used up before?")
    return {
        "name": split,
        "shardLengths": list(map(str, lengths)),
        "numBytes": str(num_bytes),
        "filepathTemplate": DEFAULT_TEMPLATE,
    }
