"""Input far past each limit, given to a process that has no memory for it.

A case takes a size in its limit's unit, makes input of about that size, and returns the call that
reads it.
"""

import gzip
import io
import json
import lzma
import math
import os
import resource
import zlib
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial, wraps
from pathlib import Path

import numpy as np
import pytest
from support.folders import NUMBERED, numbered
from support.images import png_file, saved, with_stated_size
from support.records import checksum, header

import feedline as fl
from feedline.cli.app import app
from feedline.values.codec import decode_value, encode_value

SPARE_MEMORY = 512 << 20
MEGABYTE = 1 << 20
SMALL = 1 << 16


def packed(size, before=b"", after=b""):
    """Gzip members of `size` letters in all, between two texts."""
    piece = min(size, 16 * MEGABYTE)
    return (
        gzip.compress(before) + gzip.compress(b"a" * piece) * (size // piece) + gzip.compress(after)
    )


def file_of(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


def first(dataset):
    return lambda: next(iter(dataset))


def record_checksum(size):
    return checksum(b"a" * size) if size == SMALL else b""


def tfrecord(folder, size):
    path = file_of(folder, "plain", header(size) + b"a" * SMALL + record_checksum(size))
    os.truncate(path, size + 16)
    return first(fl.TFRecordDataset(path))


def compressed_tfrecord(folder, size):
    data = packed(size, header(size), record_checksum(size))
    return first(fl.TFRecordDataset(file_of(folder, "records.gz", data)))


def line(folder, size):
    return first(fl.TextLineDataset(file_of(folder, "lines.gz", packed(size))))


def csv_row(folder, size):
    path = file_of(folder, "rows.csv.gz", packed(size, b'"', b'"\n'))
    return first(fl.experimental.CsvDataset(path, [b""], compression_type="GZIP"))


def converting(path):
    def convert():
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            arguments = ["convert", str(path), f"{path}.tfrecord", "--overwrite"]
            if app(arguments, standalone_mode=False):
                raise ValueError(errors.getvalue())

    return convert


def converted_csv_row(folder, size):
    return converting(file_of(folder, "in.csv.gz", packed(size, b'a,b\n1,"', b'"\n')))


def converted_json_line(folder, size):
    return converting(file_of(folder, "in.jsonl.gz", packed(size, b'{"a": "', b'"}\n')))


def compressed_string(folder, size):
    return partial(fl.io.decode_compressed, packed(size), "GZIP")


def compressed_tensor(folder, size):
    feature = fl.features.Tensor(shape=(size,), dtype=np.uint8, encoding="zlib")
    record = fl.io.serialize_example({"values": zlib.compress(bytes(SMALL))})
    return partial(fl.features.FeaturesDict({"values": feature}).deserialize_example, record)


def image(make):
    return wraps(make)(lambda _, size: partial(fl.io.decode_image, make(math.isqrt(size))))


@image
def png(side):
    return png_file(side, side, 0, 8, zlib.compress(bytes(257 * 256)))


@image
def jpeg(side):
    return with_stated_size(saved(np.zeros((256, 256, 3), np.uint8), "JPEG"), side, side)


def with_side(format, offset, side_bytes):
    file = saved(np.zeros((256, 256, 3), np.uint8), format)
    return file[:offset] + 2 * side_bytes + file[offset + 2 * len(side_bytes) :]


@image
def bmp(side):
    return with_side("BMP", 18, side.to_bytes(4, "little"))


@image
def gif(side):
    return with_side("GIF", 6, side.to_bytes(2, "little"))


def resized(folder, size):
    return partial(fl.image.resize, np.zeros((2, 2, 3)), [math.isqrt(size)] * 2)


def one_long_row(size):
    """Rows of int64 that take `size` bytes once padded."""
    side = math.isqrt(size // 8)
    return [np.ones(side, np.int64), *[np.ones(1, np.int64)] * (side - 1)]


def padded_batch(folder, size):
    rows = one_long_row(size)
    return first(fl.Dataset.from_generator(lambda: rows).padded_batch(len(rows)))


def padded_examples(folder, size):
    long, *rest = one_long_row(size)
    records = [fl.io.serialize_example({"a": long}), *[fl.io.serialize_example({})] * len(rest)]
    spec = {"a": fl.io.FixedLenSequenceFeature([], np.int64, allow_missing=True)}
    return partial(fl.io.parse_example, records, spec)


def padded_ragged(folder, size):
    rows = one_long_row(size)
    return fl.RaggedTensor.from_row_lengths(np.concatenate(rows), list(map(len, rows))).to_tensor


def dense_sparse(folder, size):
    return fl.SparseTensor([[0]], np.ones(1, np.uint8), [size]).to_dense


def nested(depth, wrap):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


def in_dict(value):
    return {"a": value}


def nested_lists(folder, depth):
    return lambda: fl.RaggedTensor.constant(nested(depth, lambda value: [value]))


def nested_stored_value(folder, depth):
    return lambda: decode_value(encode_value(nested(depth, in_dict)))


def nested_features(folder, depth):
    depth = min(depth, 200)  # Any deeper, and Python's JSON parser is the first to refuse.
    fl.build(folder, NUMBERED, {"train": numbered([1])}, overwrite=True)
    inner = json.loads((folder / "features.json").read_text())
    name = json.dumps(inner["pythonClassName"])
    opening = f'{{"pythonClassName": {name}, "featuresDict": {{"features": {{"a": '
    (folder / "features.json").write_text(opening * depth + json.dumps(inner) + "}}}" * depth)
    return lambda: fl.info(folder).features


def nested_json_line(folder, depth):
    return converting(file_of(folder, "deep.jsonl", b'{"a":' * depth + b"1" + b"}" * depth))


def metadata(folder, size):
    fl.build(folder, NUMBERED, {"train": numbered([1])}, overwrite=True)
    path = folder / "dataset_info.json"
    path.write_text(path.read_text().ljust(SMALL))
    os.truncate(path, size)
    return partial(fl.info, folder)


def database(folder, size):
    path = folder / "clients.sqlite"
    path.unlink(missing_ok=True)
    fl.federated.ClientData(["a"], lambda _: fl.Dataset.range(1)).to_sqlite(path)
    data = bytearray(path.read_bytes().ljust(SMALL, b"\0"))
    data[28:32] = (size // int.from_bytes(data[16:18], "big")).to_bytes(
        4, "big"
    )  # Its number of pages.
    compressed = lzma.compress(data, preset=0)

    def read():
        fresh = file_of(folder, f"{os.urandom(4).hex()}.lzma", compressed)  # Not yet unpacked.
        return fl.federated.ClientData.from_sqlite(fresh)

    return read


# For each limit: a size that is read, one far past the default, and the cases.
CASES = {
    "max_record_bytes": (
        SMALL,
        2**32,
        [tfrecord, compressed_tfrecord, line, csv_row, converted_csv_row, converted_json_line],
    ),
    "max_inflated_bytes": (SMALL, 2**32, [compressed_string, compressed_tensor]),
    "max_image_pixels": (
        SMALL,
        60_000**2,
        [png, jpeg, bmp, gif, resized],
    ),
    "max_padded_bytes": (
        SMALL,
        2**34,
        [padded_batch, padded_examples, padded_ragged, dense_sparse],
    ),
    "max_nesting": (
        20,
        10_000,
        [nested_lists, nested_stored_value, nested_features, nested_json_line],
    ),
    "max_metadata_bytes": (SMALL, 2**32, [metadata]),
    "max_database_bytes": (SMALL, 2**40, [database]),
}
# Nothing states their size, so they are read up to the limit, which must be below the cap.
UNSTATED = {line, csv_row, converted_csv_row, converted_json_line, compressed_string}


@contextmanager
def memory_capped():
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (pages * resource.getpagesize() + SPARE_MEMORY, before[1])
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def try_limits(folder, limits):
    for limit in limits:
        try_limit(folder, limit)


def try_limit(folder, limit):
    small, huge, cases = CASES[limit]
    default = getattr(fl.limits, limit)

    def refuses(call, value):
        setattr(fl.limits, limit, value)
        with memory_capped(), pytest.raises((fl.FeedlineError, ValueError), match=limit):
            call()
        setattr(fl.limits, limit, default)

    for case in cases:
        print(case.__name__)
        case(folder, small)()
        refuses(case(folder, small), small // 2)
        refuses(case(folder, huge), 16 * MEGABYTE if case in UNSTATED else default)
