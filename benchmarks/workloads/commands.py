"""`verify`, `inspect` and `convert`, from the start of their process to its end, and `fl.build`.

Each peer is the script that one would write in its place, as a process too.
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np

from benchmarks import SCALE, harness, side_by_side
from benchmarks.workloads import clicks

VERIFIED, WIDE, ROWS, PICTURES = (count * SCALE for count in (600_000, 2000, 50_000, 5000))


def prepare(folder):
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    import feedline as fl

    clicks.write_files(folder, 2, VERIFIED // 2)
    rng = np.random.default_rng(0)
    wide = {f"feature_{n}": rng.random(WIDE, np.float32) for n in range(500)}
    wide |= {f"feature_{n}": rng.integers(0, 10 ** (n % 9), WIDE) for n in range(500, 1000)}
    with fl.io.TFRecordWriter(folder / "wide") as writer:
        writer.write_many(fl.io.serialize_examples(wide))
    columns = clicks.columns(ROWS, 0)
    columns |= {name: [f"x{n:x}" for n in columns[name].tolist()] for name in clicks.IDS[::2]}
    table = pa.table(columns)
    pyarrow.csv.write_csv(table, folder / "table.csv")
    pyarrow.parquet.write_table(table, folder / "table.parquet")
    rows = pyarrow.csv.read_csv(folder / "table.csv").to_pylist()
    (folder / "table.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def script(function, *arguments):
    """The command line that prints what a function of this module returns."""
    call = f"commands.{function.__name__}(*sys.argv[1:])"
    return [
        "-c",
        f"import sys; from benchmarks.workloads import commands; print({call})",
        *arguments,
    ]


def count_by_tensorflow(*paths):
    import tensorflow as tf

    return sum(len(batch) for batch in tf.data.TFRecordDataset(paths).batch(4096).prefetch(-1))


def read_and_crc(*paths):
    """The limit for `verify`, but for its start: the bytes, read and checksummed on all cores."""
    from concurrent.futures import ThreadPoolExecutor

    from feedline._native.records import crc32c

    def check(path):
        with open(path, "rb", buffering=0) as file:
            buffer = memoryview(bytearray(1 << 20))
            while size := file.readinto(buffer):
                crc32c(buffer[:size])

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, paths))
    return VERIFIED


def highest_by_tensorflow(path):
    import tensorflow as tf

    records, spec = tf.data.TFRecordDataset(path), {}
    for key, value in tf.train.Example.FromString(
        next(iter(records)).numpy()
    ).features.feature.items():
        spec[key] = tf.io.VarLenFeature(tf.int64 if value.HasField("int64_list") else tf.float32)
    parsed = tf.io.parse_example(next(iter(records.batch(WIDE))), spec)
    return sum(int(column.values.numpy().max()) for column in parsed.values())


def convert_by_tensorflow(path, out):
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet
    import tensorflow as tf

    readers = {"csv": pyarrow.csv.read_csv, "jsonl": pyarrow.json.read_json}
    table = readers.get(path.rpartition(".")[2], pyarrow.parquet.read_table)(path)
    with tf.io.TFRecordWriter(out) as writer:
        for row in table.to_pylist():
            feature = (example := tf.train.Example()).features.feature
            for name, value in row.items():
                if type(value) is str:
                    feature[name].bytes_list.value.append(value.encode())
                elif type(value) is int:
                    feature[name].int64_list.value.append(value)
                else:
                    feature[name].float_list.value.append(value)
            writer.write(example.SerializeToString())


def pictures():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 8, (PICTURES, 32, 32, 3), np.uint8).cumsum(1, np.uint8)
    return ((n, {"image": image, "label": n % 10}) for n, image in enumerate(images))


def features(module):
    image, label = module.Image(shape=(32, 32, 3)), module.ClassLabel(num_classes=10)
    return module.FeaturesDict({"image": image, "label": label})


def build_by_feedline(out):
    import feedline as fl

    fl.build(f"{out}/pictures/1.0.0", features(fl.features), {"train": pictures()}, overwrite=True)


def build_by_tfds(out):
    import shutil

    import tensorflow_datasets as tfds

    shutil.rmtree(out, ignore_errors=True)
    tree, splits = features(tfds.features), {"train": pictures()}
    tfds.dataset_builders.store_as_tfds_dataset("pictures", "1.0.0", tree, splits, data_dir=out)


def timed(arguments):
    """The seconds by the clock and of the processors, and what the process printed."""
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=harness.ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return time.perf_counter() - start, used, done.stdout


def races(folder):
    """A name, the peer's name, both command lines, and for each how to sum up what it did."""
    import feedline as fl

    def command(*arguments):
        return ["-m", "feedline", *arguments, "--json"]

    def highest(printed):
        return sum(int(each["range"][1]) for each in json.loads(printed)["features"].values())

    def loaded(out):
        return lambda _: side_by_side.total(list(fl.load(out / "pictures/1.0.0", split="train")))

    files, ours, theirs = clicks.files(folder), folder / "ours.tfrecord", folder / "theirs.tfrecord"
    sums = lambda printed: json.loads(printed)["intact_records"], int
    for peer, function in {"read and CRC": read_and_crc, "tensorflow": count_by_tensorflow}.items():
        yield "verify", peer, command("verify", *files), script(function, *files), sums
    lines = command("inspect", folder / "wide"), script(highest_by_tensorflow, folder / "wide")
    yield "inspect", "tensorflow", *lines, (highest, int)
    sums = lambda _: side_by_side.total(ours), lambda _: side_by_side.total(theirs)
    for table in sorted(folder.glob("table.*")):
        line = command("convert", table, ours, "--overwrite", "--float32")
        peer_line = script(convert_by_tensorflow, table, theirs)
        yield f"convert {table.suffix[1:]}", "tensorflow", line, peer_line, sums
    outs = folder / "built", folder / "built_by_tfds"
    lines = map(script, (build_by_feedline, build_by_tfds), outs)
    yield "build", "tfds", *lines, tuple(map(loaded, outs))


def report(folder):
    """A peer takes seconds and runs once. Of feedline's three runs, the slowest counts."""
    lines = []
    for name, peer, our_line, their_line, sums in races(folder):
        ours, theirs = max(timed(our_line) for _ in range(3)), timed(their_line)
        found = [total(run[2]) for total, run in zip(sums, (ours, theirs), strict=True)]
        if not np.isclose(*found, rtol=1e-9):
            raise RuntimeError(
                f"{name}: the outputs differ: feedline {found[0]}, {peer} {found[1]}"
            )
        lines.append(f"{name}: {side_by_side.figures(ours[:2], peer, theirs[:2])}")
    return lines
