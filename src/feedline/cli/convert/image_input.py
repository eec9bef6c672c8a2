"""A folder of images by class, `class/image` or `split/class/image`, as tables."""

import hashlib
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from feedline import features
from feedline.cli.convert.inputs import IMAGE_NAME, files_under
from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.convert.splits import SPLITS, are_splits, other_splits, split_of
from feedline.cli.convert.table import Table, batch_of
from feedline.cli.ending import CommandError
from feedline.errors import ParseError
from feedline.io import decode_image, decode_jpeg, gfile, image_info, read_file
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.tabular.arrow import pa
from feedline.machine.cores import cores
from feedline.wording import listing

_BATCH_BYTES = 4 << 20
_SCHEMA = pa.schema(
    {"image": pa.binary(), "label": pa.int64(), "label_name": pa.string(), "file": pa.string()}
)


def read_images(folder: str, options: ReadOptions, report: Report) -> dict[str | None, Table]:
    """Classes are numbered by name over all splits, and the files are stored unchanged."""
    names = files_under(folder)
    images = [name for name in names if IMAGE_NAME.search(name)]
    if others := [name for name in names if not IMAGE_NAME.search(name)]:
        report.note(f"skipped what is no JPEG, PNG, GIF, BMP or WebP: {listing(others)}")
    depth = _split_depth(folder, images)
    splits: dict[str | None, list[str]] = {}
    for name in images:
        if name.count("/") <= depth:
            raise CommandError(
                f"{gfile.join(folder, name)} is in no class's folder; images go in "
                "FOLDER/class/ or FOLDER/split/class/"
            )
        top = name.partition("/")[0]
        split = top if top.lower() in SPLITS else split_of(top)
        splits.setdefault(split if depth else None, []).append(name)
    others = list(options.like or filter(gfile.isdir, other_splits(folder) if not depth else ()))
    if others:
        report.note(f"the labels also cover the classes of {listing(others)}")
    found = {name.split("/")[depth] for name in images}
    classes = sorted(found.union(*map(_classes_in, others)))
    report.note(f"labels count from 0 through {listing(classes)}")
    connectors = {
        "image": _connector([gfile.join(folder, name) for name in images], report),
        "label": features.ClassLabel(names=classes),
    }
    return {
        split: Table(
            _SCHEMA,
            len(names),
            # Mixed, since no shuffle buffer undoes an order by class.
            partial(_batches, folder, sorted(names, key=_hash), classes, depth),
            features=connectors,
        )
        for split, names in splits.items()
    }


def _split_depth(folder: str, images: list[str]) -> int:
    """1 if the top folders are splits, and 0 if they are classes."""
    tops = {name.partition("/")[0] for name in images if "/" in name}
    deep = {name.partition("/")[0] for name in images if name.count("/") > 1}
    if tops and ({top.lower() for top in tops} <= set(SPLITS) or (deep and are_splits(tops))):
        return 1
    if any(top.lower() in SPLITS for top in tops) or len({*map(split_of, deep)} - {None}) > 1:
        raise CommandError(
            f"{folder}: cannot tell splits from classes among {listing(sorted(tops))}; "
            "convert one split's folder at a time"
        )
    return 0


def _classes_in(folder: str) -> set[str]:
    images = list(filter(IMAGE_NAME.search, files_under(folder)))
    depth = _split_depth(folder, images)
    return {name.split("/")[depth] for name in images if name.count("/") > depth}


def _connector(paths: list[str], report: Report) -> features.Image:
    """Decodes every picture, since one that is cut short would stop training hours later."""
    with progress("Checking the pictures", len(paths), "files") as advance:

        def check(path: str) -> tuple[int, int]:
            image = read_file(path)
            try:
                info = image_info(image)
                if info.format == "jpeg":
                    decode_jpeg(image, ratio=8)
                else:
                    decode_image(image, expand_animations=False)
            except ParseError as error:
                raise CommandError(f"{path}: {error}; mend or remove it") from None
            advance(1)
            return info.bit_depth, info.channels

        kinds = set(concurrently(check, paths, cores()))
    if all(depth <= 8 for depth, _ in kinds):
        return features.Image(shape=(None, None, 3))
    if any(depth <= 8 for depth, _ in kinds):
        report.note("some pictures have 16 bits, so a TFDS folder scales the others up to uint16")
    channels = 1 if all(count == 1 for _, count in kinds) else 3
    return features.Image(shape=(None, None, channels), dtype=np.uint16)


def _hash(name: str) -> bytes:
    return hashlib.blake2b(os.fsencode(name), digest_size=8).digest()


def _batches(folder: str, names: list[str], classes: list[str], depth: int) -> Iterator[Any]:
    labels = {name: label for label, name in enumerate(classes)}
    rows, size = [], 0
    for count, name in enumerate(names, 1):
        path, class_name = gfile.join(folder, name), name.split("/")[depth]
        image = read_file(path)
        try:
            rows.append((image, labels[class_name], class_name, name.encode()))
        except UnicodeEncodeError as error:
            raise CommandError(f"{path}: {error}") from None
        size += len(image)
        if size >= _BATCH_BYTES or count == len(names):
            yield batch_of([pa.array(column) for column in zip(*rows, strict=True)], _SCHEMA)
            rows, size = [], 0
