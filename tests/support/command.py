"""Runs the `feedline` command in this process, and makes files for it."""

import json
from types import SimpleNamespace

import numpy as np
from support.images import photo, saved
from support.records import written
from typer.testing import CliRunner

import feedline as fl
from feedline.cli.app import app


def feedline(*arguments, status=0):
    """The result of a command line, which must end with `status`."""
    runner = CliRunner()
    runner.mix_stderr = False  # Click before 8.2 keeps either both streams or their mixture.
    done = runner.invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    result = SimpleNamespace(stdout=done.stdout, stderr=done.stderr, exit_code=done.exit_code)
    result.output = done.stdout + done.stderr
    assert result.exit_code == status, result.output
    return result


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def facts(*arguments, status=0):
    """What the command prints with `--json`."""
    return strict_json(feedline(*arguments, "--json", status=status).stdout)


def failure(*arguments):
    """The one line with which the command fails."""
    (line,) = feedline(*arguments, status=1).stderr.splitlines()
    return line


def examples_file(path, rows, compression=None):
    return written(path, [fl.io.serialize_example(row) for row in rows], compression)


def numbered_file(path, numbers, compression=None):
    return examples_file(path, ({"id": number} for number in numbers), compression)


def printed_records(*arguments):
    return [strict_json(line) for line in feedline("head", *arguments).stdout.split("\n")[:-1]]


def printed_ids(*arguments):
    return [record["id"][0] for record in printed_records(*arguments)]


def tfds_folder(parent, **options):
    """Ids 0 to 29 in the several shards of "train", and 100 to 104 in "test"."""
    folder = parent / "numbers" / "1.0.0"
    features = fl.features.FeaturesDict(
        {"id": np.int64, "animal": fl.features.ClassLabel(names=["cat", "dog", "eel"])}
    )
    splits = {
        name: [{"id": number, "animal": int(number % 3 == 0)} for number in numbers]
        for name, numbers in {"train": range(30), "test": range(100, 105)}.items()
    }
    fl.build(folder, features, splits, max_shard_bytes=400, **options)
    return folder


def detection_row(boxes, size=(200, 100)):
    """The Object Detection API's layout, for boxes of (label, xmin, ymin, xmax, ymax)."""
    labels, *sides = zip(*boxes, strict=True)
    return {
        "image/encoded": saved(photo(size[1], size[0]), "JPEG"),
        "image/object/class/text": list(labels),
        "image/object/class/label": list(range(len(labels))),
        **{
            f"image/object/bbox/{name}": [float(value) for value in values]
            for name, values in zip(("xmin", "ymin", "xmax", "ymax"), sides, strict=True)
        },
    }
