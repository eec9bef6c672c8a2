"""Records, and SQLite files as other programs write them."""

import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np

import feedline as fl

PUBLISHED_INDEXES = """
CREATE INDEX idx_examples_client_id ON examples (client_id);
CREATE INDEX idx_examples_client_id_split ON examples (split_name, client_id);
CREATE INDEX idx_metadata_client_id ON client_metadata (client_id);
"""
KEY = {"key": fl.io.FixedLenFeature([], np.int64)}


def record(key, **others):
    return fl.io.serialize_example({"key": key, **others})


def keys(records):
    return [int(fl.io.decode_example(each)["key"][0]) for each in records]


def write_database(
    path, rows, script=PUBLISHED_INDEXES, id_type="TEXT", empty=(), encoding="UTF-8"
):
    """`rows` are (split, client, record); `empty` has the (split, client) of those with none."""
    sizes = Counter(row[:2] for row in rows)
    metadata = [(client, split, sizes[split, client]) for split, client in [*sizes, *empty]]
    with closing(sqlite3.connect(path)) as file, file:
        file.executescript(f"""
            PRAGMA encoding = '{encoding}';
            CREATE TABLE examples (
                split_name TEXT, client_id {id_type}, serialized_example_proto BLOB);
            CREATE TABLE client_metadata (
                client_id {id_type}, split_name TEXT, num_examples INTEGER);
            {script}
        """)
        file.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows)
        file.executemany("INSERT INTO client_metadata VALUES (?, ?, ?)", metadata)
    return path


def mixed_rows(count=60):
    """Clients a, b and c take turns, and every fifth row is in the split "test"."""
    return [("train" if n % 5 else "test", "abc"[n % 3], record(n)) for n in range(count)]
