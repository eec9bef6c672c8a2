"""The hidden file beside converted records that keeps their columns' order and types.

Records are complete without it. It names its shards by fingerprint, so a stale one is ignored.
"""

import json
import re

from feedline.io import gfile, read_file
from feedline.io.files import file_digests
from feedline.io.files.urls import is_http

_VERSION = 1


def columns_path(shard: str) -> str:
    folder, slash, name = shard.rpartition("/")
    return f"{folder}{slash}.{re.sub(r'-[0-9]{5,}-of-[0-9]{5,}', '', name)}.columns.json"


def columns_content(schema: str, shards: list[str]) -> bytes:
    """`schema` is an Arrow IPC schema message in base64."""
    digests = [digest.hex() for digest in file_digests(shards)]
    return json.dumps({"version": _VERSION, "arrow_schema": schema, "shards": digests}).encode()


def saved_schema(shards: list[str]) -> str | None:
    """The schema that all of `shards` were written with, if that is known."""
    families: dict[str, list[str]] = {}
    for shard in shards:
        families.setdefault(columns_path(shard), []).append(shard)
    schemas = set()
    for path, members in families.items():
        if is_http(path) or not gfile.exists(path):
            return None
        try:
            saved = json.loads(read_file(path))
            digests = {digest.hex() for digest in file_digests(members)}
            if saved["version"] != _VERSION or not digests.issubset(saved["shards"]):
                return None
            schemas.add(str(saved["arrow_schema"]))
        except (ValueError, TypeError, KeyError):
            return None
    return schemas.pop() if len(schemas) == 1 else None
