"""Small TFDS folders whose examples are numbered."""

import json

import numpy as np

import feedline as fl
from feedline.catalog.shard_writing import WRITERS
from feedline.catalog.shards import DEFAULT_TEMPLATE, shard_names

NUMBERED = {"id": np.int64}


def numbered(numbers):
    return ({"id": number} for number in numbers)


def ids(dataset):
    return [int(example["id"]) for example in dataset]


def with_shards(folder, file_format="tfrecord", template=DEFAULT_TEMPLATE, **splits):
    """A folder with shards of just these lengths. Split k numbers its examples from 1000 k."""
    features = fl.features.FeaturesDict(NUMBERED)
    folder.mkdir(parents=True, exist_ok=True)
    features.save_config(folder)
    entries = []
    for order, (split, lengths) in enumerate(splits.items()):
        first = 1000 * order
        names = shard_names(template, "numbers", split, file_format, len(lengths))
        for name, length in zip(names, lengths, strict=True):
            examples = numbered(range(first, first + length))
            if length:
                WRITERS[file_format](str(folder / name), map(features.serialize_example, examples))
            first += length
        entries.append({"name": split, "shardLengths": lengths, "filepathTemplate": template})
    info = {"name": "numbers", "version": "1.0.0", "fileFormat": file_format, "splits": entries}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    return folder


def edit_info(folder, **changes):
    path = folder / "dataset_info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
