"""Writing records, compressed files, strings, sequence examples, and each feature of TFDS."""

import io
import itertools
import wave
from functools import partial

import numpy as np

from benchmarks import SCALE, harness, side_by_side
from benchmarks.workloads import clicks

RECORDS, WRITTEN, EXAMPLES, BATCH = 20_000 * SCALE, 1000 * SCALE, 3000 * SCALE, 64
CASES = {}
run = partial(side_by_side.run, CASES)


def case(function, *arguments):
    CASES[" ".join([function.__name__, *arguments]).lower()] = partial(function, *arguments)
    return function


def sentence(rng, words):
    return " ".join(f"w{number}" for number in rng.integers(0, 30_000, words))


def sound(rng):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(rng.integers(-9000, 9000, 4000, np.int16).tobytes())
    return io.BytesIO(file.getvalue())


def tfds_features(f, rng):
    """By name, a feature and a function that makes a value for it."""

    def pixels(*shape):
        return lambda: rng.integers(0, 8, shape, np.uint8).cumsum(0, np.uint8)

    def floats(*shape):
        return lambda: rng.random(shape, np.float32)

    def text():
        return sentence(rng, 20)

    def box():
        return f.BBox(*np.sort(rng.random(4)).tolist())

    def some(make):
        return lambda: [make() for _ in range(rng.integers(1, 12))]

    def label():
        return int(rng.integers(10))

    labels = f.ClassLabel(num_classes=10)
    tensor = partial(f.Tensor, shape=(16, 8), dtype=np.float32)
    return {
        "scalar": (f.Scalar(np.int32), label),
        "class_label": (labels, label),
        "text": (f.Text(), text),
        "tensor": (tensor(), floats(16, 8)),
        "tensor_zlib": (tensor(encoding="zlib"), floats(16, 8)),
        "png": (f.Image(shape=(28, 28, 1)), pixels(28, 28, 1)),
        "labeled_image": (
            f.LabeledImage(labels=8, shape=(32, 32, 1)),
            lambda: pixels(32, 32, 1)() % 8,
        ),
        "video": (f.Video((4, 16, 16, 3)), lambda: list(pixels(4, 16, 16, 3)())),
        "audio": (f.Audio(shape=(4000,), file_format="wav"), lambda: sound(rng)),
        "bounding_box": (f.BBoxFeature(), box),
        "translation": (f.Translation(["de", "en"]), lambda: {"de": text(), "en": text()}),
        "translations": (f.TranslationVariableLanguages(), lambda: {"de": some(text)()}),
        "sequence": (
            f.Sequence({"box": f.BBoxFeature(), "label": labels}),
            some(lambda: {"box": box(), "label": label()}),
        ),
        "nested_sequence": (f.Sequence(f.Sequence(np.int64)), some(some(label))),
        "dataset": (f.Dataset({"state": tensor()}), some(lambda: {"state": floats(16, 8)()})),
    }


def prepare(folder):
    import feedline as fl

    rng = np.random.default_rng(0)
    for compression in "GZIP", "ZLIB":
        options = fl.io.TFRecordOptions(compression, compression_level=6)
        with fl.io.TFRecordWriter(folder / compression, options) as writer:
            writer.write_many(fl.io.serialize_examples(clicks.columns(RECORDS, 0)))
    with fl.io.TFRecordWriter(folder / "strings") as writer:
        for _ in range(RECORDS):
            words = sentence(rng, rng.integers(5, 60))
            row = {"id": sentence(rng, 1), "text": words, "tags": words.split()[::4]}
            writer.write(fl.io.serialize_example(row))
    with fl.io.TFRecordWriter(folder / "sequences") as writer:
        for steps in rng.integers(5, 60, RECORDS // 2):
            lists = {
                "state": rng.random((steps, 8), np.float32),
                "token": rng.integers(0, 999, steps),
            }
            writer.write(fl.io.serialize_sequence_example({"steps": steps}, lists))
    for name, (feature, make) in tfds_features(fl.features, rng).items():
        examples = ({"value": make()} for _ in range(EXAMPLES))
        features = fl.features.FeaturesDict({"value": feature})
        fl.build(folder / name / "1.0.0", features, {"train": examples})


def modules(library):
    """The `data`, `io` and `train` of a library, and where it has its dtypes."""
    if library == "feedline":
        import feedline as fl

        return fl, fl.io, fl.train, np
    import tensorflow as tf

    return tf.data, tf.io, tf.train, tf


def forms(library, build):
    """`build` takes `num_parallel_calls`. Tracing is not timed."""
    settings = itertools.product(harness.SETTINGS["calls"], harness.SETTINGS["ahead"])
    settings = [(harness.AUTOTUNE,) * 2] if library == "feedline" else settings
    return [partial(build(calls).prefetch, ahead) for calls, ahead in settings]


def parsed(path, library, parse, compression=None):
    batches = modules(library)[0].TFRecordDataset(str(path), compression).batch(256)
    return forms(library, partial(batches.map, parse))


def read(compression, folder, library):
    _, io, _, types = modules(library)
    spec = clicks.features(io, types.int64, types.float32)
    return parsed(folder / compression, library, lambda x: io.parse_example(x, spec), compression)


@case
def strings(folder, library):
    _, io, _, types = modules(library)
    text = getattr(types, "string", bytes)
    spec = dict.fromkeys(["id", "text"], io.FixedLenFeature([], text))
    spec["tags"] = io.VarLenFeature(text)
    return parsed(folder / "strings", library, lambda records: io.parse_example(records, spec))


@case
def sequence_examples(folder, library):
    _, io, _, types = modules(library)
    context, step = {"steps": io.FixedLenFeature([], types.int64)}, io.FixedLenSequenceFeature
    lists = {"state": step([8], types.float32), "token": step([], types.int64)}
    parse = lambda records: io.parse_sequence_example(records, context, lists)  # noqa: E731
    return parsed(folder / "sequences", library, parse)


def write(compression, folder, library):
    """Each library compresses at its default level."""
    import feedline as fl

    records = fl.io.serialize_examples(clicks.columns(5 * WRITTEN, 0))

    def form():
        with modules(library)[1].TFRecordWriter(str(folder / library), compression) as writer:
            for record in records:
                writer.write(record)
        yield folder / library

    return [form]


def write_one_by_one(way, folder, library):
    """TensorFlow has only the messages. feedline has those, and `serialize_example`."""
    _, io, train, _ = modules(library)
    columns = {name: column.tolist() for name, column in clicks.columns(WRITTEN, 0).items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def feature(value):
        if type(value) is int:
            return train.Feature(int64_list=train.Int64List(value=[value]))
        return train.Feature(float_list=train.FloatList(value=[value]))

    def nested(row):
        features = train.Features(feature={name: feature(value) for name, value in row.items()})
        return train.Example(features=features).SerializeToString()

    def in_place(row):
        feature = (example := train.Example()).features.feature
        for name, value in row.items():
            kind = feature[name].int64_list if type(value) is int else feature[name].float_list
            kind.value.append(value)
        return example.SerializeToString()

    def form(serialize):
        with io.TFRecordWriter(str(folder / library)) as writer:
            for row in rows:
                writer.write(serialize(row))
        yield folder / library

    if way == "messages":
        return [partial(form, nested)]
    return [partial(form, io.serialize_example if library == "feedline" else in_place)]


def load(name, folder, library):
    """TFDS would replay so small a dataset from memory in each pass but the first."""
    if library == "feedline":
        from feedline import builder_from_directory

        options = {}
    else:
        from tensorflow_datasets import ReadConfig, builder_from_directory

        options = {"read_config": ReadConfig(try_autocache=False)}
    builder = builder_from_directory(str(folder / name / "1.0.0"))
    examples = builder.as_dataset(split="train", **options)
    if name == "dataset":
        examples = examples.flat_map(lambda example: example["value"])
    is_ragged = name in ("translations", "sequence", "nested_sequence")
    batches = examples.ragged_batch(BATCH) if is_ragged else examples.batch(BATCH)
    return [lambda: batches, partial(batches.prefetch, harness.AUTOTUNE)]


for _compression in "GZIP", "ZLIB":
    case(read, _compression)
    case(write, _compression)
for _way in "messages", "fastest":
    case(write_one_by_one, _way)
for _name in [
    *("scalar", "class_label", "text", "tensor", "tensor_zlib", "png", "labeled_image", "video"),
    *("audio", "bounding_box", "translation", "translations", "sequence", "nested_sequence"),
    "dataset",
]:
    case(load, _name)


def report(folder):
    return side_by_side.compare(folder, "formats", "tensorflow")
