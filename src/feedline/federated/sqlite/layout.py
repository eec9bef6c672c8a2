"""The tables and indexes of TensorFlow Federated's files."""

import os
from pathlib import Path

COLUMNS = {
    "examples": ("split_name", "client_id", "serialized_example_proto"),
    "client_metadata": ("client_id", "split_name", "num_examples"),
}

TABLES = """
CREATE TABLE examples (
    split_name TEXT NOT NULL, client_id TEXT NOT NULL, serialized_example_proto BLOB NOT NULL);
CREATE TABLE client_metadata (
    client_id TEXT NOT NULL, split_name TEXT NOT NULL, num_examples INTEGER NOT NULL);
"""

# The published files have the first three. The last finds a split without reading every client.
INDEXES = """
CREATE INDEX idx_examples_client_id ON examples (client_id);
CREATE INDEX idx_examples_client_id_split ON examples (split_name, client_id);
CREATE INDEX idx_metadata_client_id ON client_metadata (client_id);
CREATE INDEX idx_metadata_split ON client_metadata (split_name, client_id);
"""

# Present only if the rows are feedline's encoding of elements that were not records.
ELEMENTS_TABLE = "feedline_elements"
ELEMENTS_VERSION = 1

MAGIC = b"SQLite format 3\0"


def logs_of(path: str) -> list[str]:
    """The files beside it that may hold changes which SQLite has yet to apply or to undo."""
    logs = f"{path}-wal", f"{path}-journal"
    return [log for log in logs if os.path.isfile(log) and os.path.getsize(log)]


def uri_of(path: str) -> str:
    return Path(path).absolute().as_uri()
