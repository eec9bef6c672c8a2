"""Tells the splits of some files by their names, such as `train.csv` or `val/part-0`."""

import os
import re

from feedline.cli.convert.inputs import Inputs
from feedline.cli.convert.request import only_split
from feedline.cli.ending import CommandError
from feedline.io import gfile
from feedline.io.files.urls import is_http
from feedline.wording import listing

SPLITS = ("training", "train", "validation", "valid", "val", "dev", "eval", "testing", "test")
# A word of its own, also in `TrainData`, `mnistTest` and `testset`.
_SPLIT = re.compile(
    rf"(?:(?<![a-zA-Z])|(?<=[a-z])(?=[A-Z]))((?i:{'|'.join(SPLITS)}))"
    r"(?=(?i:sets?|data|split)?(?:(?![a-zA-Z])|(?<=[a-z])[A-Z]))"
)


def are_splits(folders: set[str]) -> bool:
    """Whether each is named after a split, and they differ in nothing else."""
    rests = {_SPLIT.sub("/", name).lower() for name in folders}
    return len(rests) == 1 and "/" in rests.pop()


def chosen_splits(
    paths: list[str], inputs: Inputs, split: str | None, keeps_apart: bool
) -> dict[str | None, list[str]]:
    """The files to convert, by split. Several splits are joined only if each file was named."""
    if inputs.is_listed and (split or not keeps_apart):
        splits: dict[str | None, list[str]] = {None: paths}
    else:
        splits = _by_split(paths)
    if split is None or (None in splits and keeps_apart):
        if not keeps_apart:
            only_split(list(splits), "the input")
        return splits
    if split not in splits:
        names = listing([name for name in splits if name])
        has = (
            f"only {names}" if names else "and --split needs a TFDS folder or names like train.csv"
        )
        raise CommandError(f"the input has no split {split!r}, {has}")
    return {split: splits[split]}


def split_of(name: str) -> str | None:
    return found[1].lower() if (found := _SPLIT.search(name)) else None


def _by_split(paths: list[str]) -> dict[str | None, list[str]]:
    """All under None, unless their names tell several splits apart."""
    start = len(os.path.commonprefix(paths).rpartition("/")[0])  # noqa: RUF071  # URLs too.
    words = [[w.lower() for w in _SPLIT.findall(p[start:].partition("?")[0])] for p in paths]
    # A word that all have is the name of the dataset, as in `dev_posts-train.csv`.
    shared = set(words[0]).intersection(*words)
    splits: dict[str | None, list[str]] = {}
    for path, found in zip(paths, words, strict=True):
        splits.setdefault(next((w for w in found if w not in shared), None), []).append(path)
    if None in splits and len(splits) > 1:
        names = listing([str(split) for split in splits if split])
        raise CommandError(
            f"some files are of the splits {names}, and {splits[None][0]} is of none; list the "
            "files to convert, with --split NAME to write them into one split"
        )
    return splits


def other_splits(path: str) -> list[str]:
    """The files or folders beside `path` whose names differ from its name only in the split."""
    folder, _, name = path.rstrip("/").rpartition("/")
    if is_http(path) or not _SPLIT.search(name):
        return []
    pattern = _SPLIT.sub("/", name)
    alike = [each for each in gfile.listdir(folder or "/") if _SPLIT.sub("/", each) == pattern]
    return [f"{folder}/{each}" for each in alike if each != name]
