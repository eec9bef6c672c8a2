"""Targets that load what feedline and TFDS store. Checksums are made right after the damage."""

import functools
import hashlib
import json
import struct
from collections import OrderedDict, namedtuple
from contextlib import suppress

import numpy as np
from support import records
from support.features import BEYOND_TFDS, READ_BY_TFDS

import feedline as fl
from feedline import CheckpointError, DataLossError, ParseError, SpecError, tables
from feedline.features.columns import UnequalItemsError
from feedline.io.records import RecordTable, TextLineFormat, TFRecordFormat
from feedline.io.records.table import read_packed
from feedline.io.stores import _checksum
from feedline.values.codec import decode_value, encode_value
from fuzz.harness import drain, pick, scratch_folder, target
from fuzz.mutation import pack, unpack


def _as_json(tree):
    """Bytes stand for themselves, so that text which is not JSON is tried too."""
    if isinstance(tree, bytes):
        return tree
    return json.dumps(tree, default=repr, skipkeys=True).encode()


def _values():
    ragged = fl.RaggedTensor.constant([[[1], []], [[2, 3]]])
    sparse = fl.SparseTensor.from_dense(np.eye(2, dtype=np.float32))
    return [
        {"a": np.eye(2), "b": (np.int8(1), None, 2**70, 1j), "c": np.array([b"x", b""], object)},
        OrderedDict({1: {2, 3}, "pair": namedtuple("Pair", "x y")(bytearray(2), np.dtype("<U2"))}),
        [ragged, sparse, np.zeros(2, [("at", "<M8[s]"), ("xy", "<f4", (2,))])],
        fl.DatasetSpec((fl.TensorSpec((None, 2), bytes), fl.SparseTensorSpec((2, 2), np.int64))),
        fl.RaggedTensorSpec((None, None), np.int32),
    ]


def _value_seeds():
    for value in _values():
        body = encode_value(value)[4:]
        yield from ({"trees": [unpack(body)]}, {"body": body})


@target(_value_seeds, runs=10000)
def stored_values(trees=(), body=b""):
    with suppress(ValueError):
        decode_value(b"FLV\1" + body + b"".join(map(pack, trees)))


_LINES = [b"one", b"", b"three and more"]
_INDEXED = [(TFRecordFormat(), records.framed(_LINES)), (TextLineFormat(), b"\n".join(_LINES))]


def _index_seeds():
    yield {"body": struct.pack("<4I", 0, 19, 16, 30), "kind": 0}
    yield {"body": struct.pack("<4I", 0, 4, 1, 14), "kind": 1}


@target(_index_seeds, runs=600)
def offset_index(body, kind):
    format, data = pick(kind, _INDEXED)
    with scratch_folder() as folder:
        path = records.saved(folder / "data", data)
        assert len(RecordTable(format, [path])) == 3
        (entry,) = (folder / "indexes").iterdir()
        head = entry.read_bytes()
        entry.write_bytes(head[:12] + struct.pack("<I", records.crc32c(body)) + head[16:32] + body)
        table = RecordTable(format, [path])
        for number in range(len(table)):
            with suppress(DataLossError):
                packed = read_packed(table, np.array([number]))
                (record,) = table.read([number])
                assert record in data
                assert packed is None or list(packed) == [record]


def _store_seeds():
    values = [encode_value(value) for value in _values()[:3]]
    shards = [{"suffix": "a", "length": 3}, {"suffix": "b", "length": 1}]
    spec = encode_value({"a": fl.TensorSpec((2, 2), np.float64)}).hex()
    manifest = {"format": "feedline.elements", "version": 1, "shards": shards}
    manifest["sources"] = {"files": [["/no such file", "absent", ""]], "folder": "/", "unread": ""}
    for cached in 0, 1:
        manifest = with_checksum(manifest | {"content": "", "spec": spec})
        for document in manifest, _as_json(manifest):
            yield {"manifests": [document], "element": values[cached], "cached": cached}


@target(_store_seeds, runs=800)
def saved_elements(manifests, element, cached):
    with scratch_folder() as folder:
        if cached % 2:
            list(fl.Dataset.range(4).cache(folder))
        else:
            fl.Dataset.range(4).save(folder)
        (path,) = folder.glob("*.json")
        path.write_bytes(b"".join(_as_json(with_checksum(each)) for each in manifests))
        sound = encode_value(np.int64(0))
        records.saved(folder / f"{path.stem}-a", records.framed([sound, element, sound]))
        records.saved(folder / f"{path.stem}-b", records.framed([sound]))
        errors = DataLossError, SpecError, FileNotFoundError
        with suppress(*errors):
            dataset = fl.Dataset.range(4).cache(folder) if cached % 2 else fl.Dataset.load(folder)
            drain(dataset, *errors)
            repr(dataset), dataset.cardinality(), dataset.element_spec
            drain(dataset.global_shuffle(0), *errors)


def _taken_apart(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    layout = json.loads(data[8:start])
    header = json.loads(layout.pop("__metadata__")["feedline.table"])
    for entry in layout.values():
        first, last = entry.pop("data_offsets")
        entry["data"] = data[start + first : start + last]
    del layout["sha256"]
    return {"header": header, "tensors": layout}


def _put_together(header, tensors):
    layout, data = {"__metadata__": {"feedline.table": _as_json(header).decode("latin-1")}}, b""
    digest = {"sha256": {"dtype": "U8", "shape": [32], "data": bytes(32)}}
    for name, entry in (tensors | digest).items():
        if isinstance(entry, dict) and isinstance(entry.get("data"), bytes):
            start, data = len(data), data + entry["data"]
            entry = {"data_offsets": [start, len(data)], **entry, "data": None}
        layout[name] = entry
    text = _as_json(layout)
    content = len(text).to_bytes(8, "little") + text + data[:-32]
    return content + hashlib.sha256(content).digest()


_TABLES = [
    {},
    {"key_dtype": bytes, "optimizer": tables.Adam(), "admission": tables.CountAdmission(2)},
    {"optimizer": tables.FTRL(), "admission": tables.BloomAdmission(2, 10)},
    {"key_dtype": bytes, "optimizer": tables.Adagrad()},
]


def _train(table, numbers):
    ids = [b"key %d" % n for n in numbers] if table.key_dtype is bytes else numbers
    table.apply_gradients(ids, table.lookup(ids))
    table.evict(max_size=2)


@functools.cache
def _table_saves(kind):
    """A full save and an increment, as bytes and in parts."""
    table = tables.EmbeddingTable(2, **_TABLES[kind])
    with scratch_folder() as folder:
        _train(table, [1, 1, 2, 2, 3])
        table.save(folder / "full", extra={"step": 1})
        _train(table, [4, 4, 5])
        table.save(folder / "next", incremental=True)
        parts = _taken_apart(folder / "full"), _taken_apart(folder / "next")
        return (folder / "full").read_bytes(), parts


def _table_seeds():
    for kind in range(len(_TABLES)):
        full, (first, second) = _table_saves(kind)
        yield from ({**first}, {**second, "after": kind}, {"file": full})
    listing = {"shards": [{"name": "first", "sha256": full[-32:].hex()}]}
    yield {"header": first["header"] | listing, "tensors": first["tensors"], "beside": kind}


@target(_table_seeds, runs=2000)
def table_files(header=None, tensors=None, file=None, after=None, beside=0):
    with scratch_folder() as folder:
        first = _table_saves((beside if after is None else after) % len(_TABLES))[0]
        paths = [records.saved(folder / "first", first)][: after is not None]
        paths.append(
            records.saved(folder / "last", _put_together(header, tensors) if file is None else file)
        )
        try:
            table = tables.EmbeddingTable.load(*paths)
        except CheckpointError:
            return
    _use(table)


def _use(table):
    """A table that loaded must work."""
    table.load_state_dict(table.state_dict())
    _train(table, [1, 3, 3, 6])
    assert len(table.export().keys) == len(table)


def _table_state_seeds():
    for kind in range(len(_TABLES)):
        parts = _table_saves(kind)[1][0]
        header = parts["header"] | {"shard": [0, 1]}
        kinds = {"I64": "<i8", "F32": "<f4", "U8": "u1"}
        arrays = {
            name: np.ndarray(entry["shape"], kinds[entry["dtype"]], entry["data"]).tolist()
            for name, entry in parts["tensors"].items()
            if name != "extra"
        }
        yield {"header": header, "arrays": arrays, "kind": kind}


@target(_table_state_seeds, runs=400)
def table_states(header, arrays, kind):
    table = tables.EmbeddingTable(2, **pick(kind, _TABLES))
    _train(table, [1, 1])
    state = {"header": np.frombuffer(_as_json(header), np.uint8)}
    sound = table.state_dict()
    for name, values in arrays.items():
        try:
            with np.errstate(all="ignore"):
                state[name] = np.array(values, sound[name].dtype)
        except (ValueError, TypeError, OverflowError, KeyError):
            state[name] = values
    with suppress(CheckpointError):
        table.load_state_dict(state)
    _use(table)


_FOLDER_ERRORS = DataLossError, ParseError, SpecError, FileNotFoundError, UnequalItemsError


def _feature_seeds():
    for name, (feature, cases) in (READ_BY_TFDS | BEYOND_TFDS).items():
        if not name.startswith(("uint", "int16", "int64", "float32_")):
            features = fl.features.FeaturesDict({"x": feature})
            record = features.serialize_example({"x": cases[0].value})
            yield {"nodes": [features.to_json()], "record": record, "labels": b"cat\nbig dog\n"}
    prefix = "tensorflow_datasets.core.features."
    label = {"type": prefix + "class_label_feature.ClassLabel", "content": {"num_classes": 2}}
    tensor = {"type": prefix + "feature.Tensor", "content": {"shape": [], "dtype": "int64"}}
    for inner in label, tensor:
        content = {"feature": inner, "length": None}
        steps = {"type": prefix + "sequence_feature.Sequence", "content": content}
        old = {"type": prefix + "features_dict.FeaturesDict", "content": {"x": steps}}
        for node in old, _as_json(old):
            yield {"nodes": [node], "record": fl.io.serialize_example({"x": 1}), "labels": b""}


@target(_feature_seeds, runs=3000)
def tfds_features(nodes, record, labels):
    with scratch_folder() as folder, suppress(*_FOLDER_ERRORS):
        (folder / "features.json").write_bytes(b"".join(map(_as_json, nodes)))
        (folder / "x.labels.txt").write_bytes(labels)
        features = fl.features.FeatureConnector.from_config(folder)
        repr(features), features.to_json(), features.get_tensor_spec()
        with suppress(ParseError):
            features.deserialize_example(record)
        dataset = fl.features.decode_records(fl.Dataset.from_tensors(record).repeat(2), features)
        for example in dataset:
            for leaf in example.values() if isinstance(example, dict) else ():
                if isinstance(leaf, fl.Dataset):
                    drain(leaf, ParseError)


_NUMBERED = fl.features.FeaturesDict({"id": np.int64, "label": fl.features.Text()})


def _info_seeds():
    template = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
    train = {"name": "train", "shardLengths": ["2", "2"], "numBytes": "99"}
    info = {
        "name": "n",
        "version": "1.0.0",
        "description": "Numbers",
        "location": {"urls": ["home"]},
        "releaseNotes": {"1.0.0": "First"},
        "fileFormat": "tfrecord",
        "splits": [train | {"filepathTemplate": template}, {"name": "test", "shardLengths": ["0"]}],
        "supervisedKeys": {"tuple": {"items": [{"featureKey": "id"}, {"featureKey": "label"}]}},
    }
    inline = {"features": _NUMBERED.to_json(), "supervisedKeys": {"input": "id", "output": "label"}}
    return ({"documents": [document]} for document in (info, info | inline, _as_json(info)))


@target(_info_seeds, runs=1500)
def tfds_info(documents):
    with scratch_folder() as folder:
        (folder / "dataset_info.json").write_bytes(b"".join(map(_as_json, documents)))
        (folder / "features.json").write_bytes(_as_json(_NUMBERED.to_json()))
        shard = records.framed([_NUMBERED.serialize_example({"id": 1, "label": "a"})] * 2)
        for number in range(2):
            (folder / f"n-train.tfrecord-0000{number}-of-00002").write_bytes(shard)
        with suppress(*_FOLDER_ERRORS):
            info = fl.info(folder)
            repr(info), info._repr_html_(), info.metadata
            for split, supervised in ("train", False), ("train[25%:]", True):
                try:
                    dataset = fl.load(folder, split=split, as_supervised=supervised)
                except ValueError:  # There is no such split, format or pair of keys.
                    continue
                drain(dataset, *_FOLDER_ERRORS)
                drain(dataset.take(4).global_shuffle(0), *_FOLDER_ERRORS)


def with_checksum(manifest):
    """So that damage reaches the code behind it."""
    try:
        return manifest | {"checksum": _checksum(manifest)}
    except (TypeError, LookupError, ValueError, RecursionError):
        return manifest
