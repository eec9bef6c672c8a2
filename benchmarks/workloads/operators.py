"""Each operator, reader and kind of feature in a small pipeline, with small batches.

The same code runs on `feedline.tf` and TensorFlow, and with NumPy for its functions on feedline.
"""

import tempfile
from functools import partial

import numpy as np

from benchmarks import SCALE, pipelines, side_by_side
from benchmarks.workloads import photos

CASES = pipelines.Cases()
case = CASES.add(tolerance=1e-6)
run = partial(side_by_side.run, CASES)

_rng = np.random.default_rng(0)
ROWS, LABELS = _rng.random((20_000 * SCALE, 16), np.float32), _rng.integers(0, 10, 20_000 * SCALE)
CSV_DEFAULTS = [[0], [0.0], [""], [0.0], [0]]


def prepare(folder):
    import feedline as fl

    rng = np.random.default_rng(0)

    def write(name, count, make, serialize=fl.io.serialize_example):
        with fl.io.TFRecordWriter(folder / name) as writer:
            writer.write_many(serialize(make()) for _ in range(count * SCALE))

    def words(most):
        return [f"w{number}" for number in rng.integers(0, 9999, rng.integers(1, most))]

    def steps():
        count = rng.integers(5, 60)
        return {"state": rng.random((count, 8), np.float32), "token": rng.integers(0, 999, count)}

    picture, sequence = photos.picture(rng), partial(fl.io.serialize_sequence_example, {})
    frames = [fl.io.encode_jpeg(picture[top : top + 96, :96]) for top in range(8)]
    write("vectors", 2000, lambda: {"x": rng.random(10_000, np.float32)})
    write("raw", 5000, lambda: {"x": rng.random(3072, np.float32).tobytes()})
    write("tensors", 8000, lambda: {"x": fl.io.serialize_tensor(rng.random((20, 30), np.float32))})
    write("lists", 20_000, lambda: {"ids": np.arange(rng.integers(1, 30)), "words": words(9)})
    write("wide", 3000, lambda: dict(zip(map(str, range(600)), rng.random(600, "f"), strict=True)))
    write("steps", 6000, steps, sequence)
    write("videos", 400, lambda: {"frames": frames}, sequence)
    for number in range(200):
        write(f"short-{number}", 50, lambda: {"x": 1})
    (folder / "cifar").write_bytes(rng.bytes(3073 * 10_000 * SCALE))
    lines = range(30_000 * SCALE)
    cells = (f"{n},{rng.random():.4f},w{n % 97},{rng.random():.3f},{n % 2}\n" for n in lines)
    (folder / "table").write_text("".join(cells))
    (folder / "text").write_text("".join(" ".join(words(40)) + "\n" for _ in lines))
    for number in range(1500 * SCALE):
        crop = picture[: 120 + number % 50, : 160 + number % 30]
        (folder / f"{number}.jpg").write_bytes(fl.io.encode_jpeg(crop))


def slices(lib, count=None):
    return lib.data.Dataset.from_tensor_slices((ROWS[:count], LABELS[:count]))


def pictures(lib, count):
    return lib.data.Dataset.from_tensor_slices(pipelines.arrays(count * SCALE, 64, 64, 3)[0])


def lines(lib, name):
    return lib.data.TextLineDataset(f"{lib.folder}/{name}")


def decoded(lib, name, decode):
    features = {"x": lib.io.FixedLenFeature([], lib.string)}
    return lib.records(name).map(
        lambda record: decode(lib.io.parse_single_example(record, features)["x"]), lib.calls
    )


# Records


@case
def long_vectors(lib):
    features = {"x": lib.io.FixedLenFeature([10_000], lib.ops.float32)}
    return lib.parsed("vectors", features).shuffle(500).batch(64)


@case
def raw_bytes(lib):
    def decode(raw):
        return lib.ops.reshape(lib.io.decode_raw(raw, lib.ops.float32), [32, 32, 3])

    return decoded(lib, "raw", decode).batch(64)


@case
def serialized_tensors(lib):
    return decoded(lib, "tensors", lambda x: lib.io.parse_tensor(x, lib.ops.float32)).batch(64)


@case
def sparse_features(lib):
    listed = lib.io.VarLenFeature
    return lib.parsed("lists", {"ids": listed(lib.ops.int64), "words": listed(lib.string)}).batch(
        128
    )


@case
def sparse_to_dense(lib):
    def dense(record):
        ids = lib.io.parse_single_example(record, {"ids": lib.io.VarLenFeature(lib.ops.int64)})[
            "ids"
        ]
        return ids.to_dense() if lib.ops is np else lib.ops.sparse.to_dense(ids)

    return lib.records("lists").map(dense, lib.calls).padded_batch(128)


@case
def ragged_features(lib):
    ragged = lib.io.RaggedFeature
    features = {"ids": ragged(lib.ops.int64), "words": ragged(lib.string)}
    return (
        lib.records("lists").batch(256).map(lambda x: lib.io.parse_example(x, features), lib.calls)
    )


@case
def wide_records(lib):
    features = dict.fromkeys(map(str, range(600)), lib.io.FixedLenFeature([], lib.ops.float32))
    return (
        lib.records("wide").batch(128).map(lambda x: lib.io.parse_example(x, features), lib.calls)
    )


@case
def single_sequences(lib):
    step = lib.io.FixedLenSequenceFeature
    lists = {"state": step([8], lib.ops.float32), "token": step([], lib.ops.int64)}
    parse = lambda record: lib.io.parse_single_sequence_example(record, None, lists)[1]  # noqa: E731
    return lib.records("steps").map(parse, lib.calls).padded_batch(64)


@case
def video_frames(lib):
    lists, decode = {"frames": lib.io.FixedLenSequenceFeature([], lib.string)}, lib.io.decode_jpeg

    def video(record):
        frames = lib.io.parse_single_sequence_example(record, None, lists)[1]["frames"]
        if lib.ops is np:
            return np.stack([*map(decode, frames)])
        return lib.ops.map_fn(decode, frames, fn_output_signature=lib.ops.uint8)

    return lib.records("videos").map(video, lib.calls).batch(8)


# Files


@case
def short_files(lib):
    return lib.records("short-*").batch(256)


@case
def short_files_interleaved(lib):
    names = lib.data.Dataset.list_files(f"{lib.folder}/short-*", seed=0)
    return names.interleave(lib.data.TFRecordDataset, 8, num_parallel_calls=lib.calls).batch(256)


@case
def fixed_length(lib):
    def decode(record):
        numbers = lib.io.decode_raw(record, lib.ops.uint8)
        pixels = lib.ops.transpose(lib.ops.reshape(numbers[1:], [3, 32, 32]), [1, 2, 0])
        return lib.cast(pixels, lib.ops.float32) / 255, numbers[0]

    records = lib.data.FixedLengthRecordDataset(f"{lib.folder}/cifar", 3073)
    return records.map(decode, lib.calls).batch(128)


@case
def csv_by_line(lib):
    parse = lambda line: tuple(lib.io.decode_csv(line, CSV_DEFAULTS))  # noqa: E731
    return lines(lib, "table").map(parse, lib.calls).batch(128)


@case
def csv_by_batch(lib):
    parse = lambda batch: tuple(lib.io.decode_csv(batch, CSV_DEFAULTS))  # noqa: E731
    return lines(lib, "table").batch(128).map(parse, lib.calls)


@case
def make_csv_dataset(lib):
    make = lib.data.experimental.make_csv_dataset
    return make(f"{lib.folder}/table", 128, list("abcde"), header=False, num_epochs=1)


@case
def text_lines(lib):
    return lines(lib, "text").shuffle(1000).batch(128)


@case
def image_folder(lib):
    def load(name):
        return lib.image.resize(lib.io.decode_jpeg(lib.io.read_file(name), 3), (96, 96))

    return lib.data.Dataset.list_files(f"{lib.folder}/*.jpg").map(load, lib.calls).batch(32)


@case
def file_cache(lib):
    return slices(lib).cache(f"{tempfile.mkdtemp(dir=lib.folder)}/cache").repeat(3).batch(64)


@case
def saved_elements(lib):
    if not (path := lib.folder / f"saved by {lib.name}").exists():
        slices(lib).save(str(path))
    return lib.data.Dataset.load(str(path)).batch(64)


# Arrays in memory


@case
def generator(lib):
    spec = (lib.data if lib.ops is np else lib.ops).TensorSpec
    signature = spec([16], lib.ops.float32), spec([], lib.ops.int64)
    pairs = partial(zip, ROWS[:3000], LABELS)
    return lib.data.Dataset.from_generator(lambda: pairs(), output_signature=signature).batch(32)


@case
def single_elements(lib):
    return slices(lib, 5000)


@case
def shuffled_columns(lib):
    columns = {str(number): column for number, column in enumerate(ROWS.T)}
    return lib.data.Dataset.from_tensor_slices(columns).shuffle(5000).batch(64)


@case
def one_hot(lib):
    encode = np.eye(10).__getitem__ if lib.ops is np else partial(lib.ops.one_hot, depth=10)
    return slices(lib).map(lambda row, label: (row * 2, encode(label)), lib.calls).batch(64)


@case
def ragged_rows(lib):
    count = np.arange if lib.ops is np else lib.ops.range
    numbers = lib.data.Dataset.range(10_000 * SCALE)
    return numbers.map(lambda number: count(number % 20 + 1), lib.calls).ragged_batch(64)


@case
def scaled_batches(lib):
    batches = pictures(lib, 4000).shuffle(4000).batch(64)
    return batches.map(lambda pixels: lib.cast(pixels, lib.ops.float32) / 255, lib.calls)


@case
def colours(lib):
    def change(pixels, image=lib.image):
        pixels = image.adjust_brightness(image.convert_image_dtype(pixels, lib.ops.float32), 0.1)
        return image.adjust_hue(
            image.adjust_saturation(image.adjust_contrast(pixels, 1.2), 1.3), 0.05
        )

    return pictures(lib, 1500).map(change, lib.calls).batch(64)


@case
def geometry(lib):
    def change(pixels, image=lib.image):
        pixels = image.central_crop(image.resize_with_pad(pixels, 80, 96), 0.8)
        return image.rgb_to_grayscale(image.rot90(pixels))

    return pictures(lib, 1500).map(change, lib.calls).batch(64)


# Choosing and grouping


@case
def scan(lib):
    numbers = lib.data.Dataset.range(20_000 * SCALE)
    return numbers.scan(np.int64(0), lambda total, number: (total + number, total)).batch(64)


@case
def unique(lib):
    return (
        lib.data.Dataset.from_tensor_slices(np.int64(ROWS[:, :2].ravel() * 9999)).unique().batch(64)
    )


@case
def take_while(lib):
    return lib.data.Dataset.counter().take_while(lambda number: number < 30_000 * SCALE).batch(64)


@case
def numbered(lib):
    return slices(lib).enumerate().batch(64)


@case
def shard(lib):
    return lib.records("lists").shard(4, 1).repeat(3).batch(64)


@case
def rebatch(lib):
    return slices(lib).batch(50).rebatch(64)


@case
def choose(lib):
    choices = lib.data.Dataset.range(3).repeat(8000 * SCALE)
    return lib.data.Dataset.choose_from_datasets([slices(lib)] * 3, choices).batch(64)


@CASES.add(tolerance=0.1)
def rejection_resample(lib):
    resampled = slices(lib).rejection_resample(lambda _, label: label % 2, [0.8, 0.2], [0.5, 0.5])
    return resampled.take(5000 * SCALE).batch(64)


@case
def group_by_window(lib):
    return slices(lib).group_by_window(lambda _, label: label, lambda _, rows: rows.batch(32), 32)


# Small nested datasets


@case
def words(lib):
    split = (lib.data if lib.ops is np else lib.ops).strings.split
    text = lines(lib, "text").take(5000 * SCALE)
    return text.flat_map(lambda line: lib.data.Dataset.from_tensor_slices(split(line))).batch(256)


@case
def nested_repeat(lib):
    dataset = lib.data.Dataset
    return (
        dataset.range(4000 * SCALE).flat_map(lambda x: dataset.from_tensors(x).repeat(3)).batch(64)
    )


@case
def nested_map(lib):
    dataset = lib.data.Dataset
    rows = dataset.from_tensor_slices(ROWS[:2000])
    return rows.flat_map(lambda row: dataset.from_tensor_slices(row).map(lambda x: x + 1)).batch(64)


@case
def interleaved_slices(lib):
    dataset = lib.data.Dataset
    return (
        dataset.from_tensor_slices(ROWS[:3000]).interleave(dataset.from_tensor_slices, 8).batch(64)
    )


@case
def zipped_windows(lib):
    windows = slices(lib, 5000).window(8, 1, drop_remainder=True)
    return windows.flat_map(lambda a, b: lib.data.Dataset.zip(a.batch(8), b.batch(8))).batch(32)


def report(folder):
    return side_by_side.compare(folder, "operators", "tensorflow", ("feedline", "feedline.tf"))
