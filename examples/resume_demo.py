"""Kills a run in the middle of an epoch, resumes it in a new process, and compares the streams.

    python examples/resume_demo.py [FOLDER_OF_TEXT_FILES]

Each line of text becomes a record. With no folder, the text is Python's standard library.
"""

import argparse
import hashlib
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

import feedline as fl

SHARDS, BATCH_SIZE, SAVE_EVERY = 4, 256, 25
FEATURES = {
    "file": fl.io.FixedLenFeature([], bytes),
    "line": fl.io.FixedLenFeature([], np.int64),
    "words": fl.io.RaggedFeature(bytes),
}


def write_records(texts, folder):
    count = 0
    for shard in range(SHARDS):
        with fl.io.TFRecordWriter(folder / f"text-{shard}.tfrecord") as writer:
            for path in texts[shard::SHARDS]:
                for number, line in enumerate(path.read_bytes().splitlines(), 1):
                    if words := line.split():
                        example = {"file": path.name, "line": number, "words": words}
                        writer.write(fl.io.serialize_example(example))
                        count += 1
    return count


def pipeline(folder):
    records = fl.TFRecordDataset(folder / "text-*.tfrecord", num_parallel_reads=SHARDS)
    return records.shuffle(10_000, seed=0).batch(BATCH_SIZE).parse_example(FEATURES).prefetch()


def digest(batch):
    content = batch["file"].tolist(), batch["line"].tolist(), batch["words"].to_list()
    return hashlib.sha256(repr(content).encode()).hexdigest()[:12]


def train(folder, step_seconds):
    """Stands in for a training script: it resumes if it can, and saves now and then."""
    batches, checkpoint = iter(pipeline(folder)), folder / "input.ckpt"
    if checkpoint.exists():
        batches.restore(checkpoint)
    for step, batch in enumerate(batches, batches.state_dict()["delivered"] + 1):
        print(step, digest(batch), flush=True)
        time.sleep(step_seconds)
        if step % SAVE_EVERY == 0:
            batches.save(checkpoint)


def start_training(folder, step_seconds):
    command = [sys.executable, __file__, "--train", folder, "--step-seconds", str(step_seconds)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def demonstrate(texts, folder):
    print(f"Wrote {write_records(texts, folder):,} lines of {len(texts)} files as TFRecords.")
    unbroken = [f"{step} {digest(batch)}" for step, batch in enumerate(pipeline(folder), 1)]
    print(f"An unbroken epoch has {len(unbroken)} shuffled batches of {BATCH_SIZE}.")
    if len(unbroken) < 4 * SAVE_EVERY:
        sys.exit(f"The demo needs at least {4 * SAVE_EVERY * BATCH_SIZE:,} lines of text.")

    with start_training(folder, step_seconds=0.01) as first:
        before = [first.stdout.readline().strip() for _ in range(2 * SAVE_EVERY + 10)]
        first.kill()
        before += first.stdout.read().splitlines()
    size = (folder / "input.ckpt").stat().st_size
    print(f"Killed a run at batch {len(before)}. It left a checkpoint of {size / 1000:.0f} kB.")

    with start_training(folder, step_seconds=0) as second:
        after = second.stdout.read().splitlines()
    kept = int(after[0].split()[0]) - 1
    print(f"A new process resumed after batch {kept}, and read the other {len(after)}.")
    if before[:kept] + after != unbroken:
        sys.exit("The streams differ.")
    print("Together they are the unbroken stream, batch for batch.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("texts", nargs="?", type=Path, help="a folder of text files")
    parser.add_argument("--train", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--step-seconds", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.train:
        train(arguments.train, arguments.step_seconds)
        return
    library = Path(sysconfig.get_path("stdlib"))
    paths = arguments.texts.rglob("*") if arguments.texts else library.glob("*.py")
    with tempfile.TemporaryDirectory() as folder:
        demonstrate(sorted(path for path in paths if path.is_file()), Path(folder))


if __name__ == "__main__":
    main()
