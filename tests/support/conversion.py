"""Small steps that the tests of `feedline convert` share."""

import json

from support.command import facts


def saved(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def there_and_back(source, *options, folder=None):
    """The rows of `source` after a trip through records, and the notes on the way there."""
    folder = folder or source.parent
    report = facts("convert", source, folder / "trip.tfrecord", "--overwrite", *options)
    facts("convert", folder / "trip.tfrecord", folder / "back.jsonl", "--overwrite")
    return json_lines(folder / "back.jsonl"), "\n".join(report["notes"])
