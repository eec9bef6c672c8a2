"""Targets that reach the native parsers."""

import functools
import json
import math
import random
import re
import struct
import zlib
from contextlib import suppress

import numpy as np
from support import examples, images, records
from support.portable import portable_kernels

import feedline as fl
from feedline import DataLossError, ParseError, io
from feedline._native import csv as native_csv
from feedline._native import image as native_image
from feedline._native import json as native_json
from feedline._native import padding, shuffle
from feedline.cli.convert.exactness import survives_as_float
from feedline.cli.pictures import cut_pictures
from feedline.io.examples.survey import ByKey
from feedline.io.records import FixedLengthFormat, TextLineFormat, TFRecordFormat, scan_damage
from feedline.io.tabular.csv_parser import csv_layout, parser_for
from feedline.values.batching import stack
from fuzz.harness import drain, on_both_paths, outcome, pick, scratch_folder, target


def _file_seeds():
    text = b"\xef\xbb\xbfone\r\ntwo\n\n" + b"long " * 40 + b"\nlast"
    for data in [records.framed(records.random_records(count, 300)) for count in (1, 6)] + [text]:
        for pack in records.PACKERS.values():
            yield {"data": _timeless(pack(data)), "mend": 0, "packing": 0}
            yield {"data": _timeless(pack(data)) * 2, "mend": 0, "packing": 0}
        for packing in range(3):
            yield {"data": data, "mend": 1, "packing": packing}


def _timeless(data):
    return data[:4] + bytes(4) + data[8:] if data.startswith(b"\x1f\x8b") else data


def _with_frames_mended(data):
    """The checksums are right for whatever lengths the frames state."""
    mended, at = bytearray(data), 0
    while at + 12 <= len(data):
        end = at + 12 + int.from_bytes(data[at : at + 8], "little")
        mended[at + 8 : at + 12] = records.checksum(data[at : at + 8])
        if end + 4 <= len(data):
            mended[end : end + 4] = records.checksum(data[at + 12 : end])
        at = end + 4
    return bytes(mended)


@target(_file_seeds, runs=1500)
def record_files(data, mend, packing):
    data = _with_frames_mended(data) if mend % 2 else data
    with scratch_folder() as folder:
        path = records.saved(folder / "data", pick(packing, [*records.PACKERS.values()])(data))
        for format in TFRecordFormat(), TextLineFormat(), FixedLengthFormat(7, 3, 2):
            events = on_both_paths(functools.partial(_events, format, path))
            count = outcome(functools.partial(format.count, path), DataLossError)
            if all(isinstance(event, bytes) for event in events):
                assert count == len(events)
        assert _events(TFRecordFormat(), path, may_pack=True) == _events(TFRecordFormat(), path)
        list(scan_damage(path))


def _events(format, path, may_pack=False):
    # As if records had come before, since a reader packs only once it knows them to be small.
    reader = format.open(path, number=1)
    reader.may_pack = may_pack
    return [event if isinstance(event, bytes) else str(event) for event in records.drain(reader)]


def _buffer_seeds():
    for pack in records.PACKERS.values():
        yield {"data": _timeless(pack(bytes(range(64)) * 9))}
    for value in np.eye(3, dtype=np.float32), np.array([b"a", b""], object), np.int64(7):
        yield {"data": io.serialize_tensor(value)}
    yield {"data": b"\x08\x09\x12\x04\x12\x02\x08\x05\x52\x02\x01\x02"}  # Values that repeat.


@target(_buffer_seeds, runs=4000)
def buffers(data):
    for compression in "GZIP", "ZLIB":
        with suppress(ParseError):
            io.decode_compressed(data, compression)
    for dtype in np.float32, np.int64, np.float16, np.uint8, np.complex64, bool, bytes:
        with suppress(ParseError):
            io.parse_tensor(data, dtype)
    with suppress(ParseError):
        io.decode_raw([data, data], np.int32)


_SPECS = 48


@functools.cache
def _example_case(number):
    rng = random.Random(number)
    spec, contents = examples.random_examples(rng)
    encoder = examples.Encoder(rng, 0.15 * (number % 2))
    return io.ExampleParser(spec), [encoder.record(each) for each in contents]


@functools.cache
def _sequence_case(number):
    rng = random.Random(number)
    specs, contents = examples.random_sequence_examples(rng)
    encoder = examples.Encoder(rng, 0.15 * (number % 2))
    return io.SequenceExampleParser(*specs), [encoder.record(*each) for each in contents]


def _seeds_of(case):
    return lambda: ({"record": case(spec)[1][0], "spec": spec} for spec in range(_SPECS))


def _parse(parser, sound, record):
    on_both_paths(lambda: parser.parse_one(record), ParseError)
    # After a sound record, the parser expects the keys in that record's order.
    with suppress(ParseError):
        parser.parse_batch([sound[0], record, sound[-1], record])


@target(_seeds_of(_example_case), runs=15000)
def example(record, spec):
    parser, sound = _example_case(spec % _SPECS)
    _parse(parser, sound, record)
    with suppress(ParseError):
        parser.parse_each([sound[0], record])


@functools.cache
def _table_case(number):
    rng = np.random.default_rng(number)
    keys = [str(n).ljust(pick(number, [1, 5, 12, 30, 99]), "k") for n in range(12)]
    columns = {key: rng.integers(-(2**63), 2**63, 3) >> rng.integers(64, size=3) for key in keys}
    columns |= {key: rng.random(3, np.float32) for key in keys[::4]}
    spec = {key: io.FixedLenFeature([], column.dtype, 0) for key, column in columns.items()}
    return io.ExampleParser(spec), io.serialize_examples(columns)


@target(_seeds_of(_table_case), runs=6000)
def table_rows(record, spec):
    """A batch follows the order of keys that it has learned, and a lone record cannot."""
    parser, sound = _table_case(spec % _SPECS)
    rows = [sound[0], record, sound[1], record, sound[2]]
    try:
        expected = examples.plain(stack([parser.parse_one(row) for row in rows]))
    except ParseError:
        expected = None
    for portable in False, True:
        with portable_kernels(portable), suppress(*[ParseError] * (expected is None)):
            assert examples.plain(parser.parse_batch(rows)) == expected


@target(_seeds_of(_sequence_case), runs=10000)
def sequence_example(record, spec):
    _parse(*_sequence_case(spec % _SPECS), record)


def _content_seeds():
    for case in _example_case, _sequence_case:
        yield from ({"record": case(spec)[1][0]} for spec in range(12))
    yield {"record": io.serialize_example({"long": 3 ** np.arange(120) - 1})}
    yield {"record": io.serialize_example({"cut": [bytes(200), b"\x89PNG\r\n\x1a\n"]})}


@target(_content_seeds, runs=6000)
def example_contents(record):
    io.record_type(record)
    on_both_paths(lambda: io.decode_example(record), ParseError)
    with suppress(ParseError):
        io.decode_sequence_example(record)
    with suppress(ValueError):  # Besides a ParseError, for a record with no features.
        io.infer_spec([record])
    cut_pictures([record])
    with suppress(ParseError):
        _check_regrouping(record)


def _check_regrouping(record):
    """Regrouped by key, a record holds the values that it holds when it is decoded."""
    group = ByKey.of([record, b"\xff", record], keeps_values=True)
    expected = {}
    if group.types[0] != "other":
        features, lists = io.decode_sequence_example(record)
        steps = {(key, False): [values] for key, values in features.items()}
        for name, arrays in (steps | {(key, True): each for key, each in lists.items()}).items():
            if arrays := [values for values in arrays if values is not None]:
                expected[name] = [each for each in arrays if each.dtype == arrays[0].dtype] * 2
    found = {
        (key, is_list): np.split(v, splits[1:-1]) for key, is_list, v, splits in group.values()
    }
    assert found.keys() == expected.keys()
    assert all(examples.plain(found[name]) == examples.plain(expected[name]) for name in found)


def _jpeg_seeds():
    photo = images.photo(19, 37)
    variants = [{"subsampling": subsampling, "optimize": True} for subsampling in range(3)]
    variants += [{}, {"restart_marker_blocks": 2}, {"progressive": True}, {"quality": 100}]
    variants += [{"progressive": True, "restart_marker_blocks": 2, "subsampling": 0}]
    files = [images.saved(photo, "jpeg", **variant) for variant in variants]
    files += [images.saved(photo, "jpeg", mode) for mode in ("L", "CMYK")]
    return ({"file": file, "option": number} for number, file in enumerate(files))


@target(_jpeg_seeds, runs=8000)
def jpeg(file, option):
    channels = pick(option, [0, 1, 3])
    window = [option % 17, option % 29, 1 + option % 3, 1 + option % 8]
    on_both_paths(lambda: io.decode_jpeg(file, channels), ParseError)
    with suppress(ParseError):
        io.decode_and_crop_jpeg(file, window, channels)
    with suppress(ParseError):
        fl.image.decode_and_resize(file, (5, 1 + option % 11), window, option % 2, 100, 50)
    with suppress(ParseError):
        io.decode_images([file, file], (19, 37, 3))
    with suppress(ParseError):
        io.decode_jpeg(file, pick(option, [0, 1, 3, 4]), 1 << option % 4, True, True)


def _png_seeds():
    rng = np.random.default_rng(0)
    for number, (color_type, depth) in enumerate(images.PNG_KINDS * 2):
        chunks = images.chunk(b"gAMA", struct.pack(">I", 45455)) * (depth == 8)
        if color_type == 3:
            chunks += images.chunk(b"PLTE", rng.bytes(12)) + images.chunk(b"tRNS", rng.bytes(2))
        elif color_type in (0, 2):
            chunks += images.chunk(b"tRNS", bytes(2 + 2 * color_type))
        samples = images.random_samples(rng, 6, 9, color_type, depth)
        file = images.png_of(samples, color_type, depth, number % 2, chunks)
        scanlines = zlib.decompress(native_image.compressed_png(file)[0])
        yield {"file": file, "scanlines": scanlines, "option": number}


def _with_chunks_mended(file, stream):
    """The checksums are right, and the pixels are those of `stream`."""
    chunks, rest = [], file[8:]
    while (size := int.from_bytes(rest[:4], "big")) + 12 <= len(rest):
        kind, body, rest = rest[4:8], rest[8 : 8 + size], rest[12 + size :]
        if kind == b"IDAT":
            body, stream = stream, b""
        chunks.append(images.chunk(kind, body))
    return file[:8] + b"".join(chunks) + rest


@target(_png_seeds, runs=8000)
def png(file, scanlines, option):
    for data in file, _with_chunks_mended(file, zlib.compress(scanlines, 0)):
        with suppress(ParseError):
            io.decode_png(data, option % 5, pick(option, [np.uint8, np.uint16]))
        with suppress(ParseError):
            io.decode_images([data], (6, 9, 1 + option % 4))


def _other_image_seeds():
    photo = images.photo(9, 11)
    files = [images.saved(photo, format) for format in ("bmp", "gif", "webp")]
    files += [images.animation("gif", 2), images.animation("webp", 2)]
    files += [images.saved(photo, "bmp", "P"), images.saved(photo, "webp", "RGBA", lossless=True)]
    return ({"file": file, "channels": 0} for file in files)


@target(_other_image_seeds, runs=2000)
def other_images(file, channels):
    with suppress(ParseError):
        io.decode_image(file, channels % 5)


def _geometry_seeds():
    for option in range(8):
        numbers = np.array([1, 0.1, 0.2, 0.9, 1, 0.5, 0.01, 0], np.float32)
        yield {"numbers": numbers.tobytes(), "height": 9, "width": 14, "option": option}


@target(_geometry_seeds, runs=2000)
def geometry(numbers, height, width, option):
    """Boxes and transforms come from records too."""
    floats = np.frombuffer(numbers[:32].ljust(32, b"\0"), np.float32)
    shape = (1, 1 + height % 20, 1 + width % 40, pick(option, [3, 1, 3, 4, 5]))
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    pixels = pick(option // 2, [pixels, pixels / np.float32(255)])
    method, size = pick(option, ["bilinear", "nearest"]), (1 + option % 7, 1 + option % 23)
    resizing = pick(option, list(fl.image.ResizeMethod))
    on_both_paths(lambda: fl.image.resize(pixels, size, resizing, antialias=option % 3 == 0))
    on_both_paths(
        lambda: fl.image.crop_and_resize(pixels, floats.reshape(2, 4), [0, 0], size, method),
        ValueError,
    )
    dtype = pick(option, [np.float32, np.float16, np.uint8])
    outcome(lambda: fl.image.normalize(pixels, floats[0], floats[1], dtype), ValueError)
    outcome(lambda: fl.image.adjust_hue(pixels, floats[2]), ValueError)
    outcome(lambda: fl.image.adjust_saturation(pixels, floats[3]), ValueError)
    fl.image.flip_left_right(fl.image.resize_with_crop_or_pad(pixels, *size))
    outcome(lambda: fl.image.transform(pixels, floats, method), ValueError)


_CSV_DEFAULTS = [np.int32(0), np.int64, 0.5, np.float64(1), "none"]


def _csv_seeds():
    text = b'1,-2,3.5,1e-3,word\r\n,9223372036854775807,,0x1p3,"a ""b"",\nc"\n\n+1, 2 ,nan,inf,\r'
    return ({"data": data, "option": n} for n in range(8) for data in (text, text.splitlines()[0]))


@target(_csv_seeds, runs=2500)
def csv(data, option):
    options = {"use_quote_delim": option & 1 == 0, "select_cols": range(5) if option & 2 else None}
    with suppress(ParseError):
        columns = io.decode_csv([data, data], _CSV_DEFAULTS, **options)
        layout = csv_layout(_CSV_DEFAULTS, ",", na_value="", **options)
        packed = parser_for(layout).parse_batch([data, data], packs=True)
        assert packed[-1].tolist() == columns[-1].tolist()
    with scratch_folder() as folder:
        path = records.saved(folder / "table.csv", data)
        rows = fl.CsvDataset(path, _CSV_DEFAULTS, header=bool(option & 4), **options)
        drain(rows, ParseError, DataLossError)


def _cell_seeds():
    yield {"text": b"1|-0|007|2.5||1e-3|1,5|9223372036854775808|0.10000000000000001|1e999|5e-324"}
    yield {"text": b"9007199254740992|9007199254740993|0.30000000000000004|1.5E+300|nan|x9"}


@target(_cell_seeds, runs=3000)
def csv_cells(text):
    """One cell stands for all of its shape, so any number that float64 changes must be named."""
    cells = text.split(b"|")
    firsts, doubtful = native_csv.cell_shapes(b"".join(cells), np.cumsum([0, *map(len, cells)]))
    masked = {re.sub(rb"\d", b"9", cells[place]) for place in firsts.values()}
    assert masked == {re.sub(rb"\d", b"9", cell) for cell in cells if cell}
    for place, cell in enumerate(cells):
        if re.fullmatch(rb"-?\d+(\.\d+)?([eE][-+]?\d{1,9})?", cell):
            assert survives_as_float(cell.decode()) or place in np.frombuffer(doubtful, np.int64)


def _json_seeds():
    rows = [{"a": [1, 2.5, None], "b": {"c": 'x"\\', "d": [{"e": True}, []]}}, {"a": 2**53, "": {}}]
    return ({"first": json.dumps(row).encode(), "second": json.dumps(row).encode()} for row in rows)


def _sorts(value, path=()):
    """Where each sort of value is. An object comes as a tuple of pairs."""
    yield path, type(value), type(value) is int and not -(2**53) <= value < 2**53
    if isinstance(value, list | tuple):
        for key, child in value if type(value) is tuple else ((None, item) for item in value):
            yield from _sorts(child, (*path, key))


@target(_json_seeds, runs=5000)
def json_rows(first, second):
    """A row is passed over only if it shows no sort of value that an earlier one did not."""
    if native_json.telling_rows((first, second)) == [0]:
        with suppress(ValueError, RecursionError):
            seen, passed = (json.loads(row, object_pairs_hook=tuple) for row in (first, second))
            assert set(_sorts(passed)) <= set(_sorts(seen))


def _address_seeds():
    return ({"steps": random.Random(seed).randbytes(60)} for seed in range(8))


@target(_address_seeds, runs=2000)
def array_rows(steps):
    """Each three bytes are a call of a kernel that moves rows, which must act as NumPy does."""
    for step, a, b in struct.iter_unpack("Bbb", steps[: min(len(steps), 90) // 3 * 3]):
        dtype, shape = pick(step, ["u1", "f4", "i8", "c16"]), pick(step // 4, [(), (3,), (0,)])
        array = np.arange(abs(a) // 8 * math.prod(shape)).astype(dtype).reshape(abs(a) // 8, *shape)
        numbers = np.array([a // 16, b // 16, 0])
        joined = padding.join_small((array, array[: b // 8]))
        assert joined is None or np.array_equal(joined, np.concatenate([array, array[: b // 8]]))
        with suppress(ValueError):
            taken = padding.take_small(array, numbers)
            assert taken is None or np.array_equal(taken, array[numbers])
        with suppress(ValueError):
            padding.copy_ranges(array, numbers, numbers[::-1].copy(), array.copy(), numbers)
        with suppress(ValueError):
            shuffle.exchange_rows(numbers, array, array[:3].copy())


@target(_address_seeds, runs=3000)
def address_lists(steps):
    """Each three bytes are a step, which a native list and a plain one must take alike."""
    native, plain = shuffle.AddressList([]), []
    for step, a, b in struct.iter_unpack("Bbb", steps[: min(len(steps), 90) // 3 * 3]):
        span = slice(a // 8, b // 8, pick(step // 8, [1, 2, -1, -3]))
        match step % 8:
            case 0:
                offsets = np.arange(b % 9)
                native.extend(shuffle.AddressList.of_records(b"file", abs(a), offsets))
                plain += [b"file" + struct.pack("<qq", abs(a) + n, n) for n in offsets]
            case 1:
                native.extend(shuffle.AddressList([a, None]))
                plain += [a, None]
            case 2:
                native = native.labelled(a)
                plain = [None if address is None else (a, address) for address in plain]
            case 3 if len(plain) < 100:
                native.extend(native)
                plain += plain
            case 4:
                native, plain = native[span], plain[span]
            case 5 if plain:
                indices = np.array([a, b, a]) % len(plain)
                native, plain = native.take(indices), shuffle.take(plain, indices)
            case 6:
                places = np.empty(len(plain[span]), np.int64)
                shuffle.draw_places(step, 0, len(plain) + 1, places)
                for buffer in native, plain:
                    shuffle.exchange(places, buffer, buffer[span])
            case 7:
                native.extend(shuffle.AddressList.of_numbers(abs(a), abs(a) + b % 9))
                plain += range(abs(a), abs(a) + b % 9)
        assert list(native) == plain
        assert native.has_none() == (None in plain)
