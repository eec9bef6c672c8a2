"""Jobs that write, each with a check of what it leaves when it is stopped at any point.

A job reads `folder/input` and writes only under `folder/output`. `check` returns what a reader
finds there: None for nothing, or a number that a later attempt may only raise.
"""

import errno
import hashlib
import io
import os
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from unittest.mock import patch

import numpy as np
from support.pipelines import SPEC, write_shards

import feedline as fl
from feedline.io.files.patterns import glob

COUNT = 600


def examples(attempt):
    return ({"id": n, "attempt": attempt, "blob": bytes([n % 256]) * 300} for n in range(COUNT))


def attempt_of(dataset):
    """Checks that these are the examples of one attempt, each once."""
    found = sorted(dataset, key=lambda example: example["id"])
    assert found, "it opens, but is empty"
    assert found == list(examples(found[0]["attempt"]))
    return int(found[0]["attempt"])


def check_shards(paths):
    """Whatever a pattern finds is the whole set, or is refused as unfinished."""
    if not paths:
        return
    try:
        records = [record for record in fl.TFRecordDataset(paths)]  # noqa: C416
    except fl.errors.DataLossError as error:
        if "a stand-in" not in str(error):
            raise
    else:
        assert len(set(records)) == len(records) == COUNT


class Job:
    most_hidden = 1
    """The files and folders that one killed attempt can leave."""
    attempts_to_finish = 1
    replaces = False
    """Whether an attempt after a finished one writes everything again."""

    def __init__(self, folder):
        self.input, self.output = folder / "input", folder / "output"

    def prepare(self):
        write_shards(self.input, [COUNT // 20] * 20)

    def records(self):
        return fl.TFRecordDataset(self.input / "*")

    def visible(self, pattern):
        return glob(f"{self.output}/{pattern}")


class Training(Job):
    """Saves the input's state with the table, as the manual says. It prints each step it saved."""

    attempts_to_finish = 3

    def batches(self):
        parsed = self.records().parse_example(SPEC).shuffle(100, seed=0).repeat(2)
        return iter(parsed.batch(40).enumerate(1).prefetch())

    def new_table(self):
        return fl.tables.EmbeddingTable(16, optimizer=fl.tables.Adam(0.1))

    def train(self, table, batch):
        table.apply_gradients(batch["id"], table.lookup(batch["id"]) - 1)
        table.evict(max_age=20)

    def work(self, attempt):
        table, batches, path = self.new_table(), self.batches(), self.output / "table"
        if path.exists():
            table = fl.tables.EmbeddingTable.load(path)
            batches.load_state_dict(table.extra["input"])
        for step, batch in batches:
            self.train(table, batch)
            batches.save(self.output / "input.ckpt")
            table.save(path, extra={"input": batches.state_dict(), "step": step})
            print(step)

    @staticmethod
    def digest(table):
        keys, rows, counts, last_seen, slots = table.export()
        arrays = keys, rows, counts, last_seen, *slots.values()
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()

    @cached_property
    def unbroken(self):
        table, steps = self.new_table(), {}
        for step, batch in self.batches():
            self.train(table, batch)
            steps[step] = self.digest(table), batch["id"].tolist()
        return steps

    def check_input(self, batches, step):
        rest = [ids for _, ids in self.unbroken.values()][step:]
        assert [batch["id"].tolist() for _, batch in batches] == rest

    def check(self):
        assert {os.path.basename(path) for path in self.visible("*")} <= {"table", "input.ckpt"}
        if self.visible("input.ckpt"):
            batches = self.batches()
            batches.restore(self.output / "input.ckpt")
            self.check_input(batches, batches.state_dict()["delivered"])
        if not self.visible("table"):
            return None
        table, batches = fl.tables.EmbeddingTable.load(self.output / "table"), self.batches()
        step = int(table.extra["step"])
        assert self.digest(table) == self.unbroken[step][0], f"the table differs at step {step}"
        batches.load_state_dict(table.extra["input"])
        self.check_input(batches, step)
        return step


class Build(Job):
    # Four while it replaces a dataset in the last attempt's hidden folder, and the stand-ins.
    most_hidden = 4 + 11
    replaces = True

    def work(self, attempt):
        features = {"id": np.int64, "attempt": np.int64, "blob": bytes}
        splits = {"train": examples(attempt)}
        options = {"description": str(attempt), "max_shard_bytes": 20_000, "overwrite": True}
        fl.build(self.output, features, splits, **options)
        print(attempt)

    def check(self):
        check_shards(self.visible("*.tfrecord*"))
        try:
            described = int(fl.info(self.output).description)
        except FileNotFoundError:
            return None
        assert attempt_of(fl.load(self.output, "train")) == described, "old and new are mixed"
        return described


class Cache(Job):
    def dataset(self):
        made = list(examples(0))
        return fl.Dataset.range(COUNT).map(lambda n: made[n]).cache(self.output / "examples")

    def work(self, attempt):
        assert attempt_of(self.dataset()) == 0
        print(0)

    def check(self):
        if not self.visible("*.json"):
            return None
        shards, attempt = self.visible("*.tfrecord"), attempt_of(self.dataset())
        assert self.visible("*.tfrecord") == shards, "the cache was filled again"
        return attempt


class Save(Job):
    most_hidden = 3
    replaces = True

    def work(self, attempt):
        dataset = fl.Dataset.from_generator(lambda: examples(attempt)).take(COUNT)
        dataset.save(self.output, shard_func=lambda example: example["id"] % 3)
        print(attempt)

    def check(self):
        return attempt_of(fl.Dataset.load(self.output)) if self.visible("*.json") else None


class Index(Job):
    most_hidden = 8  # Each of four threads may start a file while another clears the last away.

    def work(self, attempt):
        with patch.dict(os.environ, FEEDLINE_CACHE_DIR=str(self.output)):
            assert len(self.records()) == COUNT

    def check(self):
        entries = self.visible("indexes/*")
        assert len({os.path.getsize(entry) for entry in entries}) <= 1
        with (
            patch.dict(os.environ, FEEDLINE_CACHE_DIR=str(self.output)),
            patch("feedline.io.records.index.IndexCache._save"),
        ):
            shuffled = self.records().global_shuffle(0).parse_example(SPEC).batch(2 * COUNT)
            assert sorted(next(iter(shuffled))["id"]) == list(range(COUNT))
        return len(entries) or None


class Convert(Job):
    most_hidden = 6 + 5  # The shards and their stand-ins.
    replaces = True

    def __init__(self, folder):
        from feedline.cli.app import app

        super().__init__(folder)
        self.app = app

    def work(self, attempt):
        arguments = ["convert", f"{self.input}/*", f"{self.output}/data@5", "--overwrite"]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            status = self.app(arguments, standalone_mode=False)
        if status:
            causes = [n for n in (errno.ENOSPC, errno.EFBIG) if os.strerror(n) in errors.getvalue()]
            raise OSError(min(causes, default=0), errors.getvalue())

    def check(self):
        check_shards(self.visible("*"))


class Writer(Job):
    replaces = True

    def work(self, attempt):
        with fl.io.TFRecordWriter(self.output / "data", "GZIP") as writer:
            for example in examples(attempt):
                writer.write(fl.io.serialize_example(example))
        print(attempt)

    def check(self):
        spec = {"id": np.int64, "attempt": np.int64, "blob": bytes}
        spec = {key: fl.io.FixedLenFeature([], dtype) for key, dtype in spec.items()}
        files = self.visible("*")
        return attempt_of(fl.TFRecordDataset(files).parse_example(spec)) if files else None


JOBS = {job.__name__.lower(): job for job in Job.__subclasses__()}
