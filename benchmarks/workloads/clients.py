"""Opening one client of a federated SQLite file and taking its first batch, parsed."""

import gc
import os
import shutil
import sqlite3
import statistics
import threading
import time
import tracemalloc
from contextlib import closing

import numpy as np

from benchmarks import harness

FEW, MANY = 1_000, 100_000
EXAMPLES, BATCH, FLOATS = 10, 8, 16
ABANDONED = 10_000


def prepare(folder):
    """Files with the indexes of TFF's published ones, and with none, as its own writer makes."""
    import feedline as fl

    rng = np.random.default_rng(0)
    columns = {"x": rng.random((4093, FLOATS), np.float32), "y": np.arange(4093)}
    records = fl.io.serialize_examples(columns)
    for count in FEW, MANY:
        for layout in "indexed", "unindexed":
            (path := folder / f"{layout}-{count}.sqlite").unlink(missing_ok=True)
            with closing(sqlite3.connect(path)) as file, file:
                file.executescript("""
                    CREATE TABLE examples (
                        split_name TEXT, client_id TEXT, serialized_example_proto BLOB);
                    CREATE TABLE client_metadata (
                        client_id TEXT, split_name TEXT, num_examples INTEGER);
                """)
                rows = ((name(n // EXAMPLES), records[n % 4093]) for n in range(count * EXAMPLES))
                file.executemany("INSERT INTO examples VALUES ('train', ?, ?)", rows)
                sizes = ((name(n), EXAMPLES) for n in range(count))
                file.executemany("INSERT INTO client_metadata VALUES (?, 'train', ?)", sizes)
                if layout == "indexed":
                    file.executescript("""
                        CREATE INDEX by_client ON examples (client_id);
                        CREATE INDEX by_split ON examples (split_name, client_id);
                        CREATE INDEX of_client ON client_metadata (client_id);
                    """)


def name(number):
    return f"client_{number:06}"


def features(io, float32, int64):
    return {"x": io.FixedLenFeature([FLOATS], float32), "y": io.FixedLenFeature([], int64)}


def feedline(path, reopen=False):
    import feedline as fl

    spec = features(fl.io, np.float32, np.int64)
    opened = fl.federated.ClientData.from_sqlite(path, "train")

    def start(client):
        clients = fl.federated.ClientData.from_sqlite(path, "train") if reopen else opened
        return iter(clients.dataset(client).batch(BATCH).parse_example(spec))

    return lambda client: next(start(client))["y"], start


def tensorflow(path, traced=False):
    """As TFF's `SqlClientData` does it; `traced` builds the graph once for all clients."""
    import tensorflow as tf

    spec = features(tf.io, tf.float32, tf.int64)
    select = "SELECT serialized_example_proto FROM examples WHERE split_name = 'train'"

    def first_labels(client):
        query = tf.strings.join([select, " AND client_id = '", client, "'"])
        records = tf.data.experimental.SqlDataset("sqlite", str(path), query, tf.string)
        batches = records.batch(BATCH).map(lambda batch: tf.io.parse_example(batch, spec))
        return next(iter(batches))["y"]

    if traced:
        first_labels = tf.function(first_labels, input_signature=[tf.TensorSpec([], tf.string)])
    return lambda client: first_labels(client).numpy(), None


def median_seconds(path, count, library, opens, option=False):
    with open(path, "rb") as file:  # Into the page cache, where a race's first pass puts its files.
        while file.read(1 << 20):
            pass
    first_labels, _ = library(path, option)
    first_labels(name(0))
    seconds = []
    for number in np.random.default_rng(0).permutation(count)[:opens].tolist():
        start = time.perf_counter()
        labels = first_labels(name(number))
        seconds.append(time.perf_counter() - start)
        if labels.tolist() != [(number * EXAMPLES + n) % 4093 for n in range(BATCH)]:
            raise RuntimeError(f"client {number} gave the wrong examples")
    return statistics.median(seconds)


def peer(folder):
    indexed, unindexed = folder / f"indexed-{MANY}.sqlite", folder / f"unindexed-{MANY}.sqlite"
    return {
        "indexed": [median_seconds(indexed, MANY, tensorflow, 50, how) for how in (False, True)],
        "unindexed": [median_seconds(unindexed, MANY, tensorflow, 9, how) for how in (False, True)],
    }


def abandon(folder):
    _, start = feedline(folder / f"indexed-{MANY}.sqlite")

    def in_use(clients):
        for number in clients:
            next(start(name(number)))
        gc.collect()
        files, memory = len(os.listdir("/dev/fd")), tracemalloc.get_traced_memory()[0]
        return np.array([files, threading.active_count(), memory, harness.peak_megabytes()])

    tracemalloc.start()
    before = in_use(range(1000))
    files, threads, memory, peak = in_use(range(1000, 1000 + ABANDONED)) - before
    return (
        f"{ABANDONED:,} abandoned iterators leave {files:.0f} files, {threads:.0f} threads and "
        f"{memory / 1e3:.0f} kB of objects; peak memory grows by {peak:.1f} MB"
    )


def report(folder):
    import feedline as fl

    os.environ["FEEDLINE_CACHE_DIR"] = str(folder / "cache")
    shutil.rmtree(folder / "cache", ignore_errors=True)
    from_sqlite, start = fl.federated.ClientData.from_sqlite, time.perf_counter()
    from_sqlite(folder / f"unindexed-{MANY}.sqlite", "train")
    lines = [f"indexing a file of {MANY:,} clients, once: {time.perf_counter() - start:.1f} s"]
    for layout, (eager, traced) in harness.in_process("clients", "peer", str(folder)).items():
        few, many, few_anew, many_anew = (
            median_seconds(folder / f"{layout}-{count}.sqlite", count, feedline, 1000, reopen)
            for reopen in (False, True)
            for count in (FEW, MANY)
        )
        lines += [
            f"{layout}: {many * 1e6:.0f} us among {MANY:,} clients, {few * 1e6:.0f} us among "
            f"{FEW:,}: {many / few:.2f}x (target at most 2x); opening the file each time too, "
            f"{many_anew * 1e6:.0f} and {few_anew * 1e6:.0f} us",
            f"{layout}: SqlDataset {eager * 1e6:,.0f} us: {eager / many:.0f}x (target 10x); inside "
            f"one tf.function {traced * 1e6:,.0f} us: {traced / many:.0f}x",
        ]
    return [*lines, harness.in_process("clients", "abandon", str(folder))]
